//! The certificate authority of one jail. Its key is only ever in the daemon's memory.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;

use crate::error::{Error, Result};
use crate::jail::hosts::Host;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// It can vouch for no names but `localhost`, `domains` and those beneath them. Addresses are
    /// not constrained, because BoringSSL refuses a chain with such a constraint.
    pub fn new<'a>(domains: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        // It is in the certificate for a loopback address. An empty list would permit every name.
        let domains = domains.into_iter().chain(["localhost"]);
        let mut params = CertificateParams::default();
        params.distinguished_name = named("holdfs authority for one jail");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.name_constraints = Some(NameConstraints {
            permitted_subtrees: domains.map(|name| GeneralSubtree::DnsName(name.into())).collect(),
            excluded_subtrees: Vec::new(),
        });
        let key = KeyPair::generate().map_err(failed)?;
        CertifiedIssuer::self_signed(params, key).map(Self).map_err(failed)
    }

    /// Its certificate.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// What it takes to answer a client as `host`.
    pub fn server_for(&self, host: &Host) -> Result<Arc<ServerConfig>> {
        let names = match host {
            // One grant covers them all, so the client may have used any of them.
            _ if host.is_localhost() => ["localhost", "127.0.0.1", "::1"].map(String::from).into(),
            Host::Name(name) => vec![name.clone()],
            Host::Address(address) => vec![address.to_string()],
        };
        let mut params = CertificateParams::new(names).map_err(failed)?;
        params.distinguished_name = named("holdfs relay for a key");
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python requires it from version 3.13.
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(failed)?;
        let certificate = params.signed_by(&key, &self.0).map_err(failed)?;
        let mut config = ServerConfig::builder_with_provider(super::provider())
            .with_safe_default_protocol_versions()
            .map_err(failed)?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], PrivateKeyDer::from(key))
            .map_err(failed)?;
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        // The configuration serves one connection, so there is nothing to resume.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

fn named(name: &str) -> DistinguishedName {
    let mut named = DistinguishedName::new();
    named.push(DnType::CommonName, name);
    named
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(format_args!("cannot make a certificate for the jail: {cause}"))
}
