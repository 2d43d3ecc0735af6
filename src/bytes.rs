//! Bytes as text, without loss, for JSON: valid UTF-8 stands for itself, any other byte is
//! `\xNN`, and a backslash that comes before an `x` is `\x5c`.
//!
//! The module also serves as `#[serde(with = "crate::bytes")]`.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serializer};

pub fn encode(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains("\\x")
    {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += &chunk.valid().replace("\\x", "\\x5cx");
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text.into()
}

pub fn decode(text: &str) -> Vec<u8> {
    let mut parts = text.split("\\x");
    let mut bytes: Vec<u8> = parts.next().unwrap_or_default().into();
    for part in parts {
        match part.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) => bytes.extend([byte].iter().chain(&part.as_bytes()[2..])),
            None => bytes.extend(b"\\x".iter().chain(part.as_bytes())),
        }
    }
    bytes
}

/// A path of the host as lossless text, for messages.
pub fn show(path: &Path) -> Cow<'_, str> {
    encode(path.as_os_str().as_bytes())
}

/// An owned string of bytes.
pub trait Bytes {
    fn bytes(&self) -> &[u8];
    fn from_bytes(bytes: Vec<u8>) -> Self;
}

impl Bytes for Vec<u8> {
    fn bytes(&self) -> &[u8] {
        self
    }
    fn from_bytes(bytes: Vec<u8>) -> Self {
        bytes
    }
}

impl Bytes for PathBuf {
    fn bytes(&self) -> &[u8] {
        self.as_os_str().as_bytes()
    }
    fn from_bytes(bytes: Vec<u8>) -> Self {
        OsString::from_vec(bytes).into()
    }
}

impl Bytes for OsString {
    fn bytes(&self) -> &[u8] {
        self.as_bytes()
    }
    fn from_bytes(bytes: Vec<u8>) -> Self {
        Self::from_vec(bytes)
    }
}

/// `#[serde(with = "crate::bytes::list")]`, for a `Vec`.
pub mod list {
    use super::{Bytes, Deserialize, Deserializer, Serializer, decode, encode};

    pub fn serialize<S: Serializer>(values: &[impl Bytes], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(values.iter().map(|value| encode(value.bytes())))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: Bytes>(from: D) -> Result<Vec<T>, D::Error> {
        let texts = Vec::<String>::deserialize(from)?;
        Ok(texts.iter().map(|text| T::from_bytes(decode(text))).collect())
    }
}

pub fn serialize<S: Serializer>(value: &impl Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&encode(value.bytes()))
}

pub fn deserialize<'de, D: Deserializer<'de>, T: Bytes>(deserializer: D) -> Result<T, D::Error> {
    Ok(T::from_bytes(decode(&String::deserialize(deserializer)?)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn ordinary_names_stand_for_themselves() {
        assert_eq!(encode("dir\\naïve.txt".as_bytes()), "dir\\naïve.txt");
        assert_eq!(encode(b"caf\xe9"), "caf\\xe9");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_bytes_survive(bytes in prop::collection::vec(prop::sample::select(&b"\\x5c\xe9\xc3\xa9"[..]), 0..12)) {
            prop_assert_eq!(decode(&encode(&bytes)), bytes);
        }
    }
}
