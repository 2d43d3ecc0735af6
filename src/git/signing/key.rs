//! Chooses the key, the program and the identity with which the host's git would sign.

use std::env;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::bytes::{encode, show};
use crate::error::{Doing, Error, Result};
use crate::git::config::{self, Config, Scope, Setting};
use crate::{mounts, programs};

/// A value of `gpg.format`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    OpenPgp,
    X509,
    Ssh,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::OpenPgp, Self::X509, Self::Ssh];

    pub fn name(self) -> &'static str {
        match self {
            Self::OpenPgp => "openpgp",
            Self::X509 => "x509",
            Self::Ssh => "ssh",
        }
    }

    pub fn default_program(self) -> &'static str {
        match self {
            Self::OpenPgp => "gpg",
            Self::X509 => "gpgsm",
            Self::Ssh => "ssh-keygen",
        }
    }

    /// The setting that names another program.
    pub fn program_key(self) -> String {
        format!("gpg.{}.program", self.name())
    }

    pub fn is_program_in(self, setting: &Setting) -> bool {
        setting.key.is(&self.program_key())
            || self == Self::OpenPgp && setting.key.is("gpg.program")
    }

    fn of(config: &Config) -> Result<Self> {
        let name = config.get("gpg.format").map_or(&b"openpgp"[..], Setting::text);
        Self::ALL.into_iter().find(|format| format.name().as_bytes() == name).ok_or_else(|| {
            Error::new(format_args!("git knows no gpg.format `{}`", encode(name)))
                .hint("set it to ssh, openpgp or x509")
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Source {
    /// An SSH key's file, private or public.
    File(#[serde(with = "crate::bytes")] PathBuf),
    /// A public SSH key, whose private half an agent has.
    Public(String),
    /// What gpg or gpgsm finds the key by.
    Named(String),
}

/// What a grant signs with. None of it is secret.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SigningKey {
    pub(super) format: Format,
    pub(super) source: Source,
    #[serde(with = "crate::bytes")]
    pub(super) program: PathBuf,
    /// The addresses of the committers and taggers that it signs for.
    emails: Vec<String>,
}

impl SigningKey {
    pub fn choose(config: &Config, project: &Path) -> Result<Self> {
        let format = Format::of(config)?;
        let named = config.get("user.signingKey").map(Setting::text).filter(|key| !key.is_empty());
        let source = match (format, named) {
            (Format::Ssh, Some(key)) => ssh_source(key, project)?,
            (Format::Ssh, None) => return Err(no_key()),
            (_, Some(key)) => Source::Named(String::from_utf8_lossy(key).into()),
            (_, None) => Source::Named(own_identity(config).ok_or_else(no_key)?),
        };
        let (program, emails) = (program(format, config, project)?, emails(config)?);
        Ok(Self { format, source, program, emails })
    }

    /// Fails unless the committer or tagger with this address is the user.
    pub fn check_owner(&self, email: &[u8]) -> Result<()> {
        let email = encode(email);
        if self.emails.iter().any(|own| own.eq_ignore_ascii_case(&email)) {
            return Ok(());
        }
        let email = crate::text::start_of(&email, 100);
        Err(Error::new(format_args!("the key does not sign for <{email}>"))
            .hint(format_args!("commit and tag as {}", self.emails.join(" or "))))
    }
}

impl Display for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let key = match &self.source {
            Source::File(path) => show(path).into(),
            Source::Public(line) => ssh_key::PublicKey::from_openssh(line).map_or_else(
                |_| line.clone(),
                |key| key.fingerprint(ssh_key::HashAlg::Sha256).to_string(),
            ),
            Source::Named(name) => name.clone(),
        };
        write!(f, "the {} key {key}, as {}", self.format.name(), self.emails.join(" or "))
    }
}

fn no_key() -> Error {
    Error::new("--sign needs a key, and git has no user.signingKey here")
        .hint("name yours with `git config --global user.signingKey KEY`, and set gpg.format")
}

fn is_users_own(setting: &Setting) -> bool {
    matches!(setting.origin.scope, Scope::System | Scope::Global)
}

fn ssh_source(key: &[u8], project: &Path) -> Result<Source> {
    if let Some(line) = key.strip_prefix(b"key::").or(key.starts_with(b"ssh-").then_some(key)) {
        return Ok(Source::Public(String::from_utf8_lossy(line).into()));
    }
    let (path, views) = (project.join(config::expand(key)), mounts::views()?);
    let hint = "set user.signingKey to a key's file outside the project";
    let real = mounts::resolve(&views, &path).map_err(|error| error.hint(hint))?;
    let is_in_view = mounts::view_around(&views, &real).is_some();
    if path.starts_with(project) || real.starts_with(project) || is_in_view {
        let why = "is in the project, where the agent could replace it";
        return Err(Error::new(format_args!("the signing key {} {why}", show(&path))).hint(hint));
    }
    let finding = format!("find the signing key {}", show(&path));
    path.metadata().doing(finding).map_err(|error| error.hint(hint))?;
    Ok(Source::File(path))
}

/// What git gives gpg when no key is named. A view may set the repository's `user.email` unasked,
/// so an identity from there chooses no key.
fn own_identity(config: &Config) -> Option<String> {
    let part = |name: &str| {
        let given = env::var(format!("GIT_COMMITTER_{}", name.to_uppercase())).ok();
        given.or_else(|| {
            let of = |section| config.get(&format!("{section}.{name}"));
            let setting = of("committer").or_else(|| of("user"))?;
            is_users_own(setting).then(|| String::from_utf8_lossy(setting.text()).into())
        })
    };
    Some(format!("{} <{}>", part("name")?, part("email")?))
}

/// Those of every branch count, since the jail may switch to any.
fn emails(config: &Config) -> Result<Vec<String>> {
    let mut emails = Vec::from_iter(env::var("GIT_COMMITTER_EMAIL").ok());
    for key in ["committer.email", "user.email"] {
        let on_other_branches = config.settings().iter().filter(|setting| {
            let origin = &setting.origin;
            setting.key.is(key) && config.may_apply(origin) && !config.applies(origin)
        });
        let settings = config.get(key).into_iter().chain(on_other_branches);
        emails.extend(settings.map(|setting| encode(setting.text()).into_owned()));
    }
    emails.sort();
    emails.dedup();
    if emails.is_empty() {
        return Err(Error::new("--sign signs only as you, and git has no user.email here")
            .hint("set it with `git config --global user.email ADDRESS`"));
    }
    Ok(emails)
}

/// The repository's settings never choose it.
fn program(format: Format, config: &Config, project: &Path) -> Result<PathBuf> {
    let setting = config.settings().iter().rfind(|setting| {
        format.is_program_in(setting) && is_users_own(setting) && config.applies(&setting.origin)
    });
    let name = setting.map_or(format.default_program().into(), |set| config::expand(set.text()));
    let found = if name.components().count() > 1 {
        programs::first_trusted([name.clone()], project)?
    } else {
        programs::find_on_path(&name.to_string_lossy(), project)?
    };
    found.ok_or_else(|| {
        let (name, key) = (show(&name), format.program_key());
        Error::new(format_args!("cannot find the signing program {name} outside the project"))
            .hint(format_args!("install it, or give its full path in your global {key}"))
    })
}
