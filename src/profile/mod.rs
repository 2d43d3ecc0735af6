//! Saved grants. `docs/profiles.md` describes the three profiles that a run has.

mod format;
mod item;
mod kept;

use std::fmt::{self, Display};
use std::io;
use std::path::PathBuf;

pub use self::item::Item;
pub use self::kept::{Edit, Kept};
use crate::bytes::show;
use crate::error::{Error, Result};
use crate::jail::{Preset, Presets};
use crate::path::RelPath;
use crate::policy::Options;
use crate::project::Project;
use crate::settings::Settings;
use crate::tree::Tree;
use crate::written::Written;

/// Where a team keeps its profile.
pub const IN_PROJECT: &str = ".holdfs/profile.ron";

#[derive(Debug, Clone)]
pub struct Entry {
    pub item: Item,
    /// `FILE:LINE:COLUMN`
    pub place: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Settings,
    Project,
    Saved,
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Settings => "settings.ron",
            Self::Project => IN_PROJECT,
            Self::Saved => "grant --save",
        })
    }
}

pub struct Profile {
    pub source: Source,
    pub file: PathBuf,
    pub entries: Vec<Entry>,
}

/// The project's profile, which counts only while it is the one that the user accepted.
pub struct ProjectProfile {
    pub profile: Profile,
    pub bytes: Vec<u8>,
    /// The version that the user last accepted.
    pub trusted: Option<Vec<u8>>,
}

impl ProjectProfile {
    /// It is read from the real tree, so an agent's held edit has no effect.
    pub fn read(project: &Project) -> Result<Option<Self>> {
        let file = project.root.join(IN_PROJECT);
        let path = RelPath::new(IN_PROJECT.as_bytes()).expect("the path is valid");
        let opened = match Tree::of_project(&project.root)?.open(&path) {
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                return Err(Error::new(format_args!("{} is reached by a symlink", show(&file)))
                    .hint("make it a plain file, or run with --no-profile"));
            }
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => return Ok(None),
            opened => opened,
        };
        let Some(bytes) = Written::bytes(&file, opened)? else { return Ok(None) };
        let entries = format::parse(&Written::new(show(&file), &bytes)?)?;
        let profile = Profile { source: Source::Project, file, entries };
        Ok(Some(Self { profile, bytes, trusted: Kept::of(project).trusted()? }))
    }

    pub fn is_trusted(&self) -> bool {
        self.trusted.as_ref() == Some(&self.bytes)
    }

    /// The entries of the version that the user last accepted.
    pub fn trusted_entries(&self) -> Result<Vec<Entry>> {
        let name = format_args!("the accepted copy of {IN_PROJECT}");
        format::parse(&Written::new(name, self.trusted.as_deref().unwrap_or_default())?)
    }

    /// Hiding grants nothing, so it needs no trust. To stop hiding something does.
    pub fn in_force(self) -> Result<Profile> {
        if self.is_trusted() {
            return Ok(self.profile);
        }
        let mut entries = [self.profile.entries.clone(), self.trusted_entries()?].concat();
        entries.retain(|entry| matches!(entry.item, Item::Hide(_)));
        Ok(Profile { entries, ..self.profile })
    }

    /// What a run says while the profile is not trusted.
    pub fn warning(&self) -> Option<Error> {
        let (state, shows) = match &self.trusted {
            _ if self.is_trusted() => return None,
            Some(_) => ("has changed since you trusted it", "what changed"),
            None => ("is not trusted", "it"),
        };
        let warning = Error::new(format_args!("{IN_PROJECT} {state}, so it grants nothing"));
        Some(warning.hint(format_args!("`holdfs trust` shows {shows}, and asks")))
    }
}

/// What the user's settings say about jails.
pub struct UserSetup {
    pub profile: Profile,
    pub presets: Vec<Preset>,
}

impl UserSetup {
    pub fn read() -> Result<Self> {
        let file = Settings::path();
        let (entries, presets) = format::parse_settings(&Written::open(&file)?)?;
        Ok(Self { profile: Profile { source: Source::Settings, file, entries }, presets })
    }
}

impl Profile {
    /// Fails at the first preset that is neither built in nor among the user's `own`.
    pub fn check_presets(&self, own: &[Preset]) -> Result<()> {
        self.entries.iter().try_for_each(|Entry { item, place }| match item {
            Item::Preset(name) => Presets::check_names(std::slice::from_ref(name), own)
                .map_err(|error| error.at(place)),
            _ => Ok(()),
        })
    }
}

/// The profiles that count for a project.
#[derive(Default)]
pub struct Profiles {
    pub in_force: Vec<Profile>,
    /// Says so if the project's profile is not trusted.
    pub warning: Option<Error>,
}

impl Profiles {
    pub fn read(project: &Project) -> Result<Self> {
        let UserSetup { profile: in_settings, presets } = UserSetup::read()?;
        let in_project = ProjectProfile::read(project)?;
        let saved = Kept::of(project).saved()?;
        let offered = in_project.as_ref().map(|offered| &offered.profile);
        for profile in [&saved, &in_settings].into_iter().chain(offered) {
            profile.check_presets(&presets)?;
        }
        let warning = in_project.as_ref().and_then(ProjectProfile::warning);
        let in_project = in_project.map(ProjectProfile::in_force).transpose()?;
        let in_force = [Some(saved), in_project, Some(in_settings)].into_iter().flatten().collect();
        Ok(Self { in_force, warning })
    }

    /// Adds what the profiles hide.
    pub fn tighten(&self, mut options: Options) -> Options {
        for (_, entry) in self.entries() {
            if let Item::Hide(glob) = &entry.item
                && !options.hide.contains(glob)
            {
                options.hide.push(glob.clone());
            }
        }
        options
    }

    pub fn entries(&self) -> impl Iterator<Item = (Source, &Entry)> {
        let all = self.in_force.iter();
        all.flat_map(|profile| profile.entries.iter().map(|entry| (profile.source, entry)))
    }
}
