//! Saved grants. `docs/run.md` describes the three profiles that a run has.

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
use crate::jail::{Preset, Presets, Service};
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
    profile: Profile,
    /// `None` if the project has no such file.
    bytes: Option<Vec<u8>>,
    /// The version that the user last accepted here, or the same bytes in the main work tree.
    trusted: Option<Vec<u8>>,
}

impl ProjectProfile {
    /// It is read from the real tree, so an agent's held edit has no effect.
    pub fn read(project: &Project) -> Result<Self> {
        let project = &project.without_draft();
        let file = project.root.join(IN_PROJECT);
        let path = RelPath::new(IN_PROJECT.as_bytes()).expect("the path is valid");
        let bytes = match Tree::of_project(&project.root)?.open(&path) {
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                return Err(Error::new(format_args!("{} is reached by a symlink", show(&file)))
                    .hint("make it a plain file, or run with --no-profile"));
            }
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => None,
            opened => Written::bytes(&file, opened)?,
        };
        let entries =
            format::parse(&Written::new(show(&file), bytes.as_deref().unwrap_or_default())?)?;
        let profile = Profile { source: Source::Project, file, entries };
        let mut trusted = Kept::of(project).trusted()?;
        // A path that starts with `..` leads elsewhere from another work tree.
        if trusted != bytes
            && !profile.entries.iter().any(|entry| entry.item.leads_upward())
            && let Some(main) = project.main_project()
        {
            trusted =
                Kept::of(&main).trusted()?.filter(|copy| Some(copy) == bytes.as_ref()).or(trusted);
        }
        Ok(Self { profile, bytes, trusted })
    }

    /// What the file asks for, trusted or not.
    pub fn asked(&self) -> &Profile {
        &self.profile
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        self.bytes.as_deref()
    }

    pub fn is_trusted(&self) -> bool {
        self.trusted == self.bytes
    }

    /// The version that the user last accepted, if the file is no longer that one.
    pub fn replaced(&self) -> Option<&[u8]> {
        self.trusted.as_deref().filter(|_| !self.is_trusted())
    }

    pub fn replaced_entries(&self) -> Result<Vec<Entry>> {
        let name = format_args!("the accepted copy of {IN_PROJECT}");
        format::parse(&Written::new(name, self.replaced().unwrap_or_default())?)
    }

    /// The keys that the accepted version kept outside, if it no longer counts.
    fn withheld_keys(&self) -> Result<Vec<Item>> {
        let items = self.replaced_entries()?.into_iter().map(|entry| entry.item);
        Ok(items.filter(|item| matches!(item, Item::Service(Service::Key(_)))).collect())
    }

    /// Hiding needs no trust, and to stop hiding something does. That holds when the file has gone
    /// too, which takes only a switch to an older branch.
    fn in_force(mut self) -> Result<(Profile, Option<Error>)> {
        if self.is_trusted() {
            return Ok((self.profile, None));
        }
        let (replaced, withholds) = (self.replaced_entries()?, !self.withheld_keys()?.is_empty());
        for entry in replaced {
            if self.profile.entries.iter().all(|asked| asked.item != entry.item) {
                self.profile.entries.push(entry);
            }
        }
        self.profile.entries.retain(|entry| matches!(entry.item, Item::Hide(_)));
        let (state, hint) = match (&self.bytes, &self.trusted) {
            (None, _) if self.profile.entries.is_empty() && !withholds => {
                return Ok((self.profile, None));
            }
            (None, _) => {
                ("has gone, and what it hid stays hidden", "`holdfs trust --forget` ends that")
            }
            (_, None) => {
                ("is not trusted, so it grants nothing", "`holdfs trust` shows it, and asks")
            }
            _ => (
                "has changed since you trusted it, so it grants nothing",
                "`holdfs trust` shows what changed",
            ),
        };
        let keys = if withholds { "; the keys that it kept outside are not passed" } else { "" };
        let warning = Error::new(format_args!("{IN_PROJECT} {state}{keys}")).hint(hint);
        Ok((self.profile, Some(warning)))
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
    /// Keys that are not granted any more. Their values must not come in instead.
    pub withheld_keys: Vec<Item>,
}

impl Profiles {
    pub fn read(project: &Project) -> Result<Self> {
        Self::read_with(project, UserSetup::read()?.profile)
    }

    /// For a caller that has read the user's settings, which have the profile `users`.
    pub fn read_with(project: &Project, users: Profile) -> Result<Self> {
        let in_project = ProjectProfile::read(project)?;
        let withheld_keys = in_project.withheld_keys()?;
        let (in_project, warning) = in_project.in_force()?;
        let mut in_force = vec![Kept::of(project).saved()?];
        if project.draft.is_some() {
            in_force.push(Kept::of(&project.without_draft()).saved()?);
        }
        in_force.extend([in_project, users]);
        Ok(Self { in_force, warning, withheld_keys })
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

    /// What the profiles hide that the user wrote or trusted.
    pub fn accepted_hides(&self) -> impl Iterator<Item = &String> {
        self.entries().filter_map(|(source, entry)| match &entry.item {
            Item::Hide(glob) if source != Source::Project || self.warning.is_none() => Some(glob),
            _ => None,
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = (Source, &Entry)> {
        let all = self.in_force.iter();
        all.flat_map(|profile| profile.entries.iter().map(|entry| (profile.source, entry)))
    }
}
