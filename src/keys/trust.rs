//! The certificates by which a key's host is verified: those of the person who granted the key.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use rustls_native_certs::load_certs_from_paths;

use super::provider;
use crate::bytes::show;
use crate::error::{Error, Result};
use crate::user_environment::UserEnvironment;

/// Where distributions keep the authorities that they trust, in one file.
pub const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const SYSTEM_DIRECTORY: &str = "/etc/ssl/certs";

#[derive(Clone)]
pub struct Trust(pub(super) Arc<ClientConfig>);

impl Trust {
    /// As in OpenSSL, `SSL_CERT_FILE` takes the place of the system's bundle and `SSL_CERT_DIR` that
    /// of its directory. `NODE_EXTRA_CA_CERTS` adds to them.
    pub fn of(user: &UserEnvironment) -> Result<Self> {
        let cwd = Path::new(user.get("PWD").unwrap_or_default());
        let mut trusted = Vec::new();
        for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
            let Some(file) = user.get(name).map(|file| cwd.join(file)) else { continue };
            let found = if file.is_file() { in_file(&file) } else { Vec::new() };
            // Node itself goes on without its file.
            if found.is_empty() && name == "SSL_CERT_FILE" {
                return Err(Error::new(format_args!("{name}: {} has no certificate", show(&file)))
                    .hint("name a file of certificates in PEM form there, or unset it"));
            }
            trusted.extend(found);
        }
        let mut directories: Vec<PathBuf> = match user.get("SSL_CERT_DIR") {
            Some(list) => env::split_paths(list).filter(|dir| dir != Path::new("")).collect(),
            None => Vec::new(),
        };
        if user.get("SSL_CERT_FILE").is_none() {
            let bundle = SYSTEM_BUNDLES.iter().map(Path::new).find(|bundle| bundle.is_file());
            trusted.extend(bundle.map(in_file).unwrap_or_default());
        } else if directories.is_empty() {
            directories.push(SYSTEM_DIRECTORY.into());
        }
        for directory in directories {
            trusted.extend(load_certs_from_paths(None, Some(&cwd.join(directory))).certs);
        }
        Self::in_certificates(trusted)
    }

    fn in_certificates(trusted: Vec<CertificateDer<'static>>) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider())
            .build()
            .map_err(|_| {
                Error::new("this machine trusts no certificate, so a key's host cannot be verified")
                    .hint("install the package ca-certificates, or set SSL_CERT_FILE")
            })?;
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(Error::new)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { chains, trusted }))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Self(Arc::new(config)))
    }
}

fn in_file(file: &Path) -> Vec<CertificateDer<'static>> {
    load_certs_from_paths(Some(file), None).certs
}

/// The usual checks, except that a server may present a trusted certificate itself. `openssl req
/// -x509` marks a self-signed certificate as an authority's, which rustls alone refuses of a server.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chains.verify_server_cert(own, others, name, ocsp, now) {
            // The dates are checked before that mark, and have errors of their own.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.trusted.iter().any(|trusted| trusted[..] == own[..]) =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    #[test]
    fn a_self_signed_certificate_counts_if_it_is_trusted_current_and_for_the_host() {
        let until = |year| -> CertificateDer<'static> {
            let mut params = CertificateParams::new(["a.test".to_owned()]).unwrap();
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.not_after = date_time_ymd(year, 1, 1);
            params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
        };
        let (current, expired, unknown) = (until(4000), until(2000), until(4000));
        let (trusted, mut roots) = (vec![current.clone(), expired.clone()], RootCertStore::empty());
        roots.add_parsable_certificates(trusted.clone());
        let chains =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().unwrap();
        let verifier = Verifier { chains, trusted };
        let counts = |(certificate, name): (&CertificateDer, &'static str)| {
            let name = name.try_into().unwrap();
            verifier.verify_server_cert(certificate, &[], &name, &[], UnixTime::now()).is_ok()
        };
        let cases = [
            (&current, "a.test"),
            (&current, "b.test"),
            (&expired, "a.test"),
            (&unknown, "a.test"),
        ];
        assert_eq!(cases.map(counts), [true, false, false, false]);
    }
}
