//! The keys whose signatures a reader trusts.

use std::ffi::OsStr;
use std::path::Path;

use ssh_key::{Fingerprint, PrivateKey, PublicKey};

use super::fingerprint;
use crate::bytes::show;
use crate::error::{Error, Result};

#[derive(Debug, Clone, Default)]
pub struct Pin(Vec<Fingerprint>);

impl Pin {
    /// What `--key` takes: a `SHA256:` fingerprint, a public key or a line of allowed signers, or
    /// a file with any number of those.
    pub fn parse(argument: impl AsRef<OsStr>) -> Result<Self> {
        let path = Path::new(&argument);
        // A file that the agent named like a fingerprint must not stand in for one.
        let text = path.to_string_lossy();
        let mut pin = Self::of_text(&text);
        if pin.0.is_empty() && !text.starts_with("SHA256:") && path.exists() {
            pin = Self::of_text(&super::read_text(path)?);
        }
        if pin.0.is_empty() {
            return Err(Error::new(format_args!("found no key in {}", show(path))).hint(
                "give a .pub file, an allowed_signers file or line, or a SHA256: fingerprint",
            ));
        }
        Ok(pin)
    }

    /// Any of the keys in any of the arguments. `None` if there is no argument.
    pub fn parse_all(arguments: &[impl AsRef<OsStr>]) -> Result<Option<Self>> {
        let pins = arguments.iter().map(Self::parse).collect::<Result<Vec<_>>>()?;
        Ok(pins.into_iter().reduce(|all, one| Self([all.0, one.0].concat())))
    }

    pub(super) fn of_text(text: &str) -> Self {
        match PrivateKey::from_openssh(text) {
            Ok(key) => Self(vec![key.fingerprint(Default::default())]),
            Err(_) => Self(text.lines().filter_map(key_in).collect()),
        }
    }

    pub fn allows(&self, key: &PublicKey) -> bool {
        self.0.iter().any(|pinned| key.fingerprint(pinned.algorithm()) == *pinned)
    }

    pub fn check(&self, key: &PublicKey) -> Result<()> {
        if self.allows(key) {
            return Ok(());
        }
        Err(Error::new(format_args!("the signer is {}, not the pinned key", fingerprint(key)))
            .hint("if that key is trusted too, give another --key for it"))
    }
}

fn key_in(line: &str) -> Option<Fingerprint> {
    let words: Vec<_> = line.split_whitespace().collect();
    // An authority's key signs certificates, and holdfs uses none.
    let is_authority = |word: &&str| word.split(',').any(|it| it == "cert-authority");
    if words.first()?.starts_with('#') || words.iter().any(is_authority) {
        return None;
    }
    let key = words.windows(2).find_map(|pair| PublicKey::from_openssh(&pair.join(" ")).ok());
    key.map(|key| key.fingerprint(Default::default()))
        .or_else(|| words.iter().find_map(|word| word.parse().ok()))
}
