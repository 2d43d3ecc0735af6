//! Leads the jail's git to the helpers that ask the daemon for a signature.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::git::config::{Config, Key, Origin, Scope, Setting};
use crate::git::signing::Format;
use crate::jail::layout::{Entry, Layout};
use crate::jail::{PROGRAM, Service, Wanted};

/// What `user.signingKey` is in the jail.
pub const GRANTED_KEY: &str = "holdfs-granted-key";
/// The settings that make git sign without `-S`.
const SWITCHES: [&str; 3] = ["commit.gpgSign", "tag.gpgSign", "tag.forceSignAnnotated"];

/// Whether a jail starts with `--sign`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signing {
    Granted,
    NotGranted,
}

impl Signing {
    pub fn of(wanted: &Wanted) -> Self {
        let is_granted = wanted.services.iter().any(|service| matches!(service, Service::Sign(_)));
        if is_granted { Self::Granted } else { Self::NotGranted }
    }

    /// Whether one of the user's settings comes into the jail for the sake of signing.
    pub fn needs(self, setting: &Setting) -> bool {
        self == Self::Granted && is_switch(setting)
    }

    /// Puts the helpers in place, and returns their settings. The jail of a user who signs gets
    /// them without a grant too, since one may come later.
    pub fn set_up(self, layout: &mut Layout, config: &Config) -> Vec<Setting> {
        let mut all = config.settings().iter();
        let signs = all.any(|setting| {
            setting.key.is("user.signingKey") || is_switch(setting) && setting.is_true()
        });
        if self == Self::NotGranted && !signs {
            return Vec::new();
        }
        let mut settings = Vec::new();
        let mut set = |key: &str, value: &[u8], replaces: &dyn Fn(&Setting) -> bool| {
            let in_scope = |scope| Setting {
                key: Key::new(key.as_bytes()),
                value: Some(value.into()),
                origin: Origin { scope, conditions: Vec::new() },
            };
            settings.push(in_scope(Scope::System));
            // The jail's git reads the repository's own value through the view.
            let mut all = config.settings().iter();
            if all.any(|own| own.origin.scope == Scope::Repository && replaces(own)) {
                settings.push(in_scope(Scope::Repository));
            }
        };
        set("user.signingKey", GRANTED_KEY.as_bytes(), &|own| own.key.is("user.signingKey"));
        for format in Format::ALL {
            let name = format!("holdfs-{}", format.default_program());
            let helper = Path::new(PROGRAM).with_file_name(name);
            let replaces = |own: &Setting| format.is_program_in(own);
            set(&format.program_key(), helper.as_os_str().as_bytes(), &replaces);
            layout.put(helper, Entry::Symlink(PROGRAM.into()));
        }
        if let Some(format) = config.get("gpg.format") {
            set("gpg.format", format.text(), &|_| false);
        }
        settings
    }
}

fn is_switch(setting: &Setting) -> bool {
    SWITCHES.iter().any(|key| setting.key.is(key))
}
