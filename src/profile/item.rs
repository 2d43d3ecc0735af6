//! One thing that a flag or a profile asks for.

use std::fmt::{self, Display};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::bytes::show;
use crate::error::{Error, Result};
use crate::jail::{self, HostRule, Service, shell_word};
use crate::policy::{Options, Policy};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Preset(String),
    Net(HostRule),
    /// In a profile it starts from the project's top, or with `~/`.
    Read(#[serde(with = "crate::bytes")] PathBuf),
    Env(String),
    Hide(String),
    Service(Service),
}

impl Item {
    pub fn preset(&self) -> Option<&str> {
        if let Self::Preset(name) = self { Some(name) } else { None }
    }

    pub(super) fn leads_upward(&self) -> bool {
        matches!(self, Self::Read(path) if path.iter().any(|name| name == ".."))
    }

    pub(super) fn parse_read(text: &str) -> Result<Self> {
        if text.is_empty() || text.contains('\0') {
            return Err(Error::new("a path cannot be empty or have a NUL in it"));
        }
        if text.starts_with('$') || text.starts_with('~') && !text.starts_with("~/") {
            return Err(Error::new(format_args!("`{text}` is not expanded"))
                .hint("start a path in your home with ~/, and one in the project with ./"));
        }
        // With a symlink before it, `..` leads elsewhere than it seems to.
        let mut names =
            Path::new(text).components().skip_while(|name| !matches!(name, Component::Normal(_)));
        if names.any(|name| name == Component::ParentDir) {
            return Err(Error::new(format_args!("`{text}` has `..` after a name"))
                .hint("write the path without it"));
        }
        Ok(Self::Read(text.into()))
    }

    pub(super) fn parse_env(text: &str) -> Result<Self> {
        jail::variable_name(text).map(Self::Env).map_err(|error| {
            // What follows an equals sign may be a key.
            let name = text.split('=').next().unwrap_or_default();
            Error::new(format_args!("cannot pass `{name}`: {error}"))
        })
    }

    pub fn parse_hide(glob: &str) -> Result<Self> {
        Policy::new(&Options { hide: vec![glob.into()], ..Options::default() }, &[], None)
            .map_err(|error| error.hint("write it from the project's top, as in \"customers/\""))?;
        Ok(Self::Hide(glob.into()))
    }

    /// The profile's field that lists it, and its text there.
    pub(super) fn as_written(&self) -> Result<(&'static str, String)> {
        Ok(match self {
            Self::Preset(name) => ("presets", name.clone()),
            Self::Net(rule) => ("net", rule.to_string()),
            Self::Read(path) => {
                let text = path.to_str().ok_or_else(|| {
                    Error::new(format_args!("cannot save {}: it is not UTF-8", show(path)))
                        .hint("grant it without --save, or save a directory above it")
                })?;
                ("read", text.into())
            }
            Self::Env(name) => ("env", name.clone()),
            Self::Hide(glob) => ("hide", glob.clone()),
            Self::Service(service) => match service.option() {
                ("key", Some(value)) => ("keys", value),
                ("remote", Some(value)) => ("remotes", value),
                (field, value) => (field, value.unwrap_or_default()),
            },
        })
    }
}

/// As an option of `holdfs run`.
impl Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Preset(name) => write!(f, "--preset {}", shell_word(name)),
            Self::Net(rule) => write!(f, "--net {}", shell_word(rule.to_string())),
            Self::Read(path) => match path.as_os_str().as_bytes() {
                [b'~', b'/', rest @ ..] => write!(f, "--read ~/{}", shell_word(rest)),
                whole => write!(f, "--read {}", shell_word(whole)),
            },
            Self::Env(name) => write!(f, "--env {}", shell_word(name)),
            Self::Hide(glob) => write!(f, "--hide {}", shell_word(glob)),
            Self::Service(service) => f.write_str(&service.as_option()),
        }
    }
}
