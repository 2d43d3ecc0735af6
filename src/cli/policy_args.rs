//! The options that change the policy.

use std::path::PathBuf;

use crate::error::Result;
use crate::policy::{Options, RuleFile};
use crate::profile::{Profile, Profiles};
use crate::project::Project;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    /// Make only the matching paths writable, still under the rules; may be repeated
    #[arg(long, value_name = "GLOB")]
    allow: Vec<String>,
    /// Hide the matching files from the agent, as secrets are hidden; may be repeated
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// Hold every write that would pass
    #[arg(long)]
    hold_all: bool,
    /// Switch to --hold-all once text is read that looks like planted instructions
    #[arg(long)]
    hold_on_hint: bool,
    /// Refuse every write
    #[arg(long)]
    read_only: bool,
    /// Add the rules in this RON file; may be repeated
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,
    /// Leave out every profile: what it grants, and what it hides
    #[arg(long)]
    no_profile: bool,
}

impl PolicyArgs {
    pub fn any_given(&self) -> bool {
        *self != Self::default()
    }

    pub fn hides_any(&self) -> bool {
        !self.hide.is_empty()
    }

    /// The hidden globs that the user chose, and not the project alone.
    pub fn own_hides(&self, profiles: &Profiles) -> Vec<String> {
        self.hide.iter().chain(profiles.accepted_hides()).cloned().collect()
    }

    /// `users` is the profile in the user's settings.
    pub fn profiles(&self, project: &Project, users: Profile) -> Result<Profiles> {
        if self.no_profile { Ok(Profiles::default()) } else { Profiles::read_with(project, users) }
    }

    /// With what the profiles hide.
    pub fn options(self, project: &Project) -> Result<Options> {
        let profiles = if self.no_profile { Profiles::default() } else { Profiles::read(project)? };
        self.options_with(&profiles)
    }

    pub fn options_with(self, profiles: &Profiles) -> Result<Options> {
        let rules = self.rules.iter().map(|path| RuleFile::read(path)).collect::<Result<_>>()?;
        Ok(profiles.tighten(Options {
            allow: self.allow,
            hide: self.hide,
            hold_all: self.hold_all,
            hold_on_hint: self.hold_on_hint,
            read_only: self.read_only,
            rules,
        }))
    }
}
