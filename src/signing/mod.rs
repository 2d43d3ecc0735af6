//! Signatures in OpenSSH's SSHSIG format, so that `ssh-keygen -Y verify` can check them.

mod agent;
mod keys;
mod pin;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use keys::Keys;
pub use pin::Pin;
pub use ssh_key::PublicKey;
use ssh_key::{Algorithm, EcdsaCurve, HashAlg, LineEnding, PrivateKey, SshSig};

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::settings::Settings;

const HASH: HashAlg = HashAlg::Sha512;

pub struct Signer {
    public: PublicKey,
    secret: Secret,
}

enum Secret {
    Here(Box<PrivateKey>),
    /// ssh-agent has to hold the key of this file.
    InAgent(PathBuf),
}

impl Signer {
    /// The key that the settings name, else holdfs's own, which is made on first use. It asks
    /// nothing of ssh-agent yet.
    pub fn load() -> Result<Self> {
        Self::of(Settings::load()?)
    }

    /// As [`Self::load`], for a caller that has read the settings.
    pub fn of(settings: Settings) -> Result<Self> {
        let keys = Keys::of_user()?;
        let signer = match settings.signing_key {
            Some(path) => Self::from_file(&path).map_err(|error| match error.hint {
                Some(_) => error,
                None => {
                    error.hint(format_args!("check signing_key in {}", show(&Settings::path())))
                }
            })?,
            None => keys.own()?,
        };
        keys.note_signer(&signer.public)?;
        Ok(signer)
    }

    /// From a private key or a `.pub` file. What cannot be used as it is, ssh-agent is asked for.
    pub fn from_file(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let in_agent = |public| Self { public, secret: Secret::InAgent(path.into()) };
        let signer = match PrivateKey::from_openssh(&text) {
            Ok(key) if key.is_encrypted() || is_on_token(&key) => in_agent(key.into()),
            Ok(key) => Self { public: key.public_key().clone(), secret: Secret::Here(key.into()) },
            Err(_) => in_agent(PublicKey::from_openssh(text.trim()).map_err(|_| {
                Error::new(format_args!("{} is not a key in OpenSSH's format", show(path)))
                    .hint("name its .pub file, and load the key with `ssh-add`")
            })?),
        };
        match signer.public.algorithm() {
            Algorithm::Ed25519
            | Algorithm::SkEd25519
            | Algorithm::Rsa { .. }
            | Algorithm::Ecdsa { curve: EcdsaCurve::NistP256 }
            | Algorithm::SkEcdsaSha2NistP256 => Ok(signer),
            other => Err(Error::new(format_args!("{} is a key of type {other}", show(path)))
                .hint("holdfs signs with Ed25519, ECDSA P-256 and RSA keys")),
        }
    }

    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// Whether signing asks ssh-agent, which may ask a person. Hold no lock over that.
    pub fn may_wait(&self) -> bool {
        matches!(self.secret, Secret::InAgent(_))
    }

    /// Fails if signing would. It signs nothing, so nobody is asked to confirm.
    pub fn probe(&self) -> Result<()> {
        match &self.secret {
            Secret::Here(_) => Ok(()),
            Secret::InAgent(path) => agent::has(&self.public).map_err(|it| not_in_agent(path, it)),
        }
    }

    /// An armoured signature.
    pub fn sign(&self, namespace: &str, message: &[u8]) -> Result<String> {
        let failed = |error| Error::new(format_args!("cannot sign: {error}"));
        let signature = match &self.secret {
            Secret::Here(key) => key.sign(namespace, HASH, message),
            Secret::InAgent(path) => {
                let data = SshSig::signed_data(namespace, HASH, message).map_err(failed)?;
                let made = agent::sign(&self.public, &data).map_err(|it| not_in_agent(path, it))?;
                SshSig::new(self.public.key_data().clone(), namespace, HASH, made)
            }
        };
        let armoured = signature.and_then(|it| it.to_pem(LineEnding::LF)).map_err(failed)?;
        // A bad signature, once stored, would pass for tampering.
        check(namespace, message, &armoured)
            .map_err(|error| Error::new(format_args!("cannot sign with this key: {error}")))?;
        Ok(armoured)
    }
}

fn is_on_token(key: &PrivateKey) -> bool {
    matches!(key.algorithm(), Algorithm::SkEd25519 | Algorithm::SkEcdsaSha2NistP256)
}

fn not_in_agent(path: &Path, cause: std::io::Error) -> Error {
    let path = show(path);
    let private = path.strip_suffix(".pub").unwrap_or(&path);
    Error::new(format_args!("cannot sign with {path}: {cause}"))
        .hint(format_args!("load the key into ssh-agent with `ssh-add {private}`"))
}

/// The key that made `armoured`, if that is a signature of `message`. Whether to trust the key is
/// for a [`Pin`] to say.
pub fn check(namespace: &str, message: &[u8], armoured: &str) -> Result<PublicKey> {
    let armoured = armoured.replace("\r\n", "\n");
    // Only one spelling is taken, so that no byte of a signature can change unnoticed.
    let is_canonical = |signature: &SshSig| {
        let again = signature.to_pem(LineEnding::LF).unwrap_or_default();
        signature.version() == SshSig::VERSION
            && (again == armoured || again.trim_end() == armoured)
    };
    let signature = SshSig::from_pem(&armoured).ok().filter(is_canonical);
    let signature = signature.ok_or_else(|| Error::new("the signature is malformed"))?;
    let key = PublicKey::from(signature.public_key().clone());
    match key.verify(namespace, message, &signature) {
        Ok(()) => Ok(key),
        Err(_) => Err(Error::new("the signature does not match what it signs")),
    }
}

/// As `ssh-keygen -l` prints it: `SHA256:…`.
pub fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

/// A file of keys, however it was saved.
fn read_text(path: &Path) -> Result<String> {
    use std::io::Read;
    const LIMIT: u64 = 4 << 20;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LIMIT + 1).read_to_end(&mut bytes))
        .doing(format_args!("read the key {}", show(path)))?;
    if bytes.len() as u64 > LIMIT {
        return Err(Error::new(format_args!("{} is too large for a file of keys", show(path))));
    }
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err(Error::new(format_args!("{} is UTF-16", show(path)))
            .hint("save it again with the UTF-8 encoding"));
    }
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
