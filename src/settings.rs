//! The user's settings for every project: which key signs, and where the journal is forwarded.
//! They are never read from a project. The `profile` module reads the parts that concern a jail.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::bytes::show;
use crate::error::{Error, Result};
use crate::project;
use crate::written::{FirstVersion, Written};

const EXAMPLE: &str = r#"(version: 1, signing_key: "~/.ssh/id_ed25519", syslog: "tcp://HOST:514")"#;

/// Under rsyslog's default limit of 8096 bytes.
const DEFAULT_MESSAGE_SIZE: usize = 8000;
/// What RFC 5424 says that every receiver should take.
const LEAST_MESSAGE_SIZE: usize = 2048;

#[derive(Debug, Default, PartialEq)]
pub struct Settings {
    /// An absolute path. Without it, holdfs signs with a key of its own.
    pub signing_key: Option<PathBuf>,
    pub syslog: Option<Syslog>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Syslog {
    pub address: Address,
    /// The most bytes in a message, with its header.
    pub message_size: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Address {
    /// `HOST:PORT`
    Tcp(String),
    /// A datagram socket.
    Unix(PathBuf),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename = "Settings")]
struct Document {
    #[serde(rename = "version")]
    _version: Option<FirstVersion>,
    #[serde(rename = "profile")]
    _profile: IgnoredAny,
    #[serde(rename = "presets")]
    _presets: IgnoredAny,
    signing_key: Option<String>,
    syslog: Option<String>,
    syslog_message_size: Option<usize>,
}

impl Settings {
    /// The file need not exist.
    pub fn path() -> PathBuf {
        let config = project::xdg("XDG_CONFIG_HOME", ".config");
        config.unwrap_or_else(|| "/.config".into()).join("holdfs/settings.ron")
    }

    pub fn load() -> Result<Self> {
        Self::parse(&Written::open(&Self::path())?, project::home().as_deref())
    }

    fn parse(file: &Written, home: Option<&Path>) -> Result<Self> {
        Self::of(file.parse(EXAMPLE)?, home).map_err(|error| error.at(file.name()))
    }

    fn of(written: Document, home: Option<&Path>) -> Result<Self> {
        let message_size = written.syslog_message_size.unwrap_or(DEFAULT_MESSAGE_SIZE);
        if message_size < LEAST_MESSAGE_SIZE {
            return Err(Error::new(format_args!(
                "syslog_message_size {message_size} is too small"
            ))
            .hint(format_args!("give {LEAST_MESSAGE_SIZE} or more")));
        }
        let address = written.syslog.as_deref().map(Address::parse).transpose()?;
        Ok(Self {
            signing_key: written.signing_key.map(|path| key_path(&path, home)).transpose()?,
            syslog: address.map(|address| Syslog { address, message_size }),
        })
    }
}

/// A relative path would be looked up in whatever project the command was run in.
fn key_path(written: &str, home: Option<&Path>) -> Result<PathBuf> {
    match (written.strip_prefix("~/"), home) {
        (Some(rest), Some(home)) => Ok(home.join(rest)),
        _ if written.starts_with('/') => Ok(written.into()),
        _ => Err(Error::new("signing_key is not an absolute path")
            .hint("give the path of your SSH key or its .pub file, starting with / or ~/")),
    }
}

impl Address {
    fn parse(written: &str) -> Result<Self> {
        let is_host_and_port = |text: &&str| {
            text.rsplit_once(':').is_some_and(|(host, port)| {
                let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
                (is_name && !host.is_empty() || text.parse::<std::net::SocketAddr>().is_ok())
                    && port.parse::<u16>().is_ok_and(|port| port > 0)
            })
        };
        let tcp = written.strip_prefix("tcp://").filter(is_host_and_port);
        let unix = written.strip_prefix("unix://").filter(|path| path.starts_with('/'));
        let address = tcp.map(|it| Self::Tcp(it.into())).or(unix.map(|it| Self::Unix(it.into())));
        address.ok_or_else(|| {
            Error::new(format_args!("syslog cannot be sent to \"{written}\"")).hint(
                "write tcp://HOST:PORT or unix:///PATH; for TLS or UDP, relay through a local rsyslog",
            )
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host) => write!(f, "tcp://{host}"),
            Self::Unix(path) => write!(f, "unix://{}", show(path)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: impl AsRef<[u8]>) -> Result<Settings> {
        Settings::parse(&Written::new("settings.ron", text.as_ref())?, Some(Path::new("/home/a")))
    }

    #[test]
    fn a_file_means_the_same_however_it_was_saved() {
        let clean =
            "// Mine\n(\nsigning_key: \"~/k\", // Old\nsyslog: \"tcp://[::1]:514\",\n) // End";
        let expected = parse(clean).unwrap();
        assert_eq!(expected.signing_key.as_deref(), Some(Path::new("/home/a/k")));
        assert_eq!(expected.syslog.as_ref().unwrap().address.to_string(), "tcp://[::1]:514");
        for saved in [format!("\u{feff}{}", clean.replace('\n', "\r\n")), clean.replace('\n', "\r")]
        {
            assert_eq!(parse(saved).unwrap(), expected);
        }
        for empty in ["", "// Nothing yet\n", "(version: 1)"] {
            assert_eq!(parse(empty).unwrap(), Settings::default());
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            (&b"(\nsysog: \"x\")"[..], "settings.ron:2:1: Unexpected field named `sysog`"),
            (b"(version: 2)", "not 2"),
            (b"(signing_key: \"id_ed25519\")", "absolute"),
            (b"(syslog: \"udp://a:514\")", "udp://a:514"),
            (b"(syslog: \"tcp://a\")", "tcp://a"),
            (b"(syslog_message_size: 100)", "too small"),
            (b"\xff\xfe(\0)\0", "UTF-8"),
        ] {
            let message = parse(text).unwrap_err().message;
            assert!(message.contains(words), "{message}");
        }
    }
}
