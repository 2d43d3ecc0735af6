//! What `grant` and `revoke` act on, from the words as typed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::paths::Paths;
use super::preset_name::PresetName;
use super::progress;
use super::services::ServiceArgs;
use crate::bytes::show;
use crate::daemon::{Request, Status, Target};
use crate::error::{Error, Result};
use crate::jail::{self, Bounds, Extent, HostRule, Presets, UserVariables};
use crate::mounts;
use crate::profile::{Item, UserSetup};
use crate::project::{self, Project};

#[derive(clap::Args)]
#[group(skip)]
#[command(group(
    clap::ArgGroup::new("targets")
        .args(["net", "read", "preset", "env", "hide", "bare"])
        .args(ServiceArgs::IDS)
        .required(true)
        .multiple(true)
))]
pub struct Targets {
    /// A host, or any under `*.domain`; ports 80 and 443 unless one is given; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    net: Vec<HostRule>,
    /// A secret of the project, a directory with the secrets in it, or a path outside; may be repeated
    #[arg(long, visible_alias = "secret", value_name = "PATH")]
    read: Vec<PathBuf>,
    /// The hosts of a preset, or with --save all of it; may be repeated
    #[arg(long, value_name = "NAME", value_parser = PresetName)]
    preset: Vec<String>,
    /// An environment variable, for later runs only; may be repeated
    #[arg(long, value_name = "NAME", value_parser = jail::variable_name, requires = "save")]
    env: Vec<String>,
    /// Files to hide from the agent, for later runs only; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = Item::parse_hide, requires = "save")]
    hide: Vec<Item>,
    #[command(flatten)]
    services: ServiceArgs,
    /// A path if it exists or starts with `.`, `/` or `~`, and otherwise a host
    #[arg(value_name = "TARGET")]
    bare: Vec<PathBuf>,
}

/// What the words name.
pub struct Named {
    /// An outside path may have symlinks in it.
    targets: Vec<Target>,
    presets: Vec<String>,
    /// What a running jail can neither gain nor lose.
    for_later_runs: Vec<Item>,
    /// It decides the presets' hosts.
    user: UserVariables,
}

impl Targets {
    pub fn resolve(self, project: &Project) -> Result<Named> {
        let paths = Paths::new(project)?;
        let path = |typed: &Path| {
            let path = project::expand_home(typed, &paths.absolute(Path::new("")));
            Ok(paths.relative(&path).map_or(Target::Read(path), Target::Secret))
        };
        // The real tree is asked, since the current directory may be in a view that is busy.
        let meant = |typed: &Path| match paths.relative(typed) {
            Ok(inside) => project.root.join(inside.as_os_str()),
            Err(_) => paths.absolute(typed),
        };
        let bare = |typed: &PathBuf| {
            if is_path(typed, &meant(typed)) {
                path(typed)
            } else if let Some(option) = missing_option(typed) {
                Err(Error::new(format_args!("{} is neither a path nor a host", show(typed)))
                    .hint(format_args!("put {option} before it, or --net if it is a host")))
            } else if looks_like_a_file(typed) {
                Err(Error::new(format_args!("there is no file {}", show(&meant(typed))))
                    .hint("give its full path, or name a host with --net"))
            } else {
                typed.to_string_lossy().parse().map(Target::Host)
            }
        };
        let hosts = self.net.into_iter().map(|rule| Ok(Target::Host(rule)));
        let all =
            hosts.chain(self.read.iter().map(|it| path(it))).chain(self.bare.iter().map(bare));
        let mut targets = all.collect::<Result<Vec<_>>>()?;
        targets.extend(self.services.services().into_iter().map(Target::Service));
        let mut user = UserVariables::of_this_process();
        if !self.preset.is_empty() {
            user = user.with_settings(Bounds::of(project)?, Extent::All);
        }
        let for_later_runs = self.env.into_iter().map(Item::Env).chain(self.hide).collect();
        Ok(Named { targets, presets: self.preset, for_later_runs, user })
    }
}

impl Named {
    /// What a running jail can gain or lose of it.
    pub fn targets(&self) -> Result<Vec<Target>> {
        let mut targets = self.targets.clone();
        if !self.presets.is_empty() {
            let own = UserSetup::read()?.presets;
            let presets = Presets::choose(&self.presets, OsStr::new(""), &own, &self.user)?;
            targets.extend(presets.hosts.into_iter().map(|granted| Target::Host(granted.host)));
        }
        targets.sort();
        targets.dedup();
        Ok(targets)
    }

    /// Those of the targets that something which is running can have.
    pub fn targets_in_use(&self, project: &Project) -> Result<Vec<Target>> {
        let Status { jails, mount_grants, .. } = progress::call(project, &Request::Status)?;
        let mut targets = self.targets()?;
        targets.retain(|it| !jails.is_empty() || !mount_grants.is_empty() && it.secret().is_some());
        Ok(targets)
    }

    /// Follows the symlinks in outside paths.
    pub fn without_symlinks(mut self) -> Result<Self> {
        for target in &mut self.targets {
            if let Target::Read(path) = target {
                *path = mounts::resolve(&mounts::views()?, path)?;
            }
        }
        Ok(self)
    }

    /// As a profile has it.
    pub fn items(&self) -> Vec<Item> {
        let item = |target: &Target| match target {
            Target::Host(rule) => Item::Net(rule.clone()),
            Target::Read(path) => Item::Read(path.clone()),
            Target::Service(service) => Item::Service(service.clone()),
            Target::Secret(path) => Item::Read(Path::new(".").join(path.as_os_str())),
        };
        let presets = self.presets.iter().cloned().map(Item::Preset);
        self.targets.iter().map(item).chain(presets).chain(self.for_later_runs.clone()).collect()
    }

    /// Refuses what would stop a later run.
    pub fn items_to_save(&self, project: &Project) -> Result<Vec<Item>> {
        Presets::check_names(&self.presets, &UserSetup::read()?.presets)?;
        let mut items = self.items();
        for item in &mut items {
            if let Item::Read(path) = item
                && path.is_absolute()
            {
                *path = Bounds::of(project)?.readable(path)?.path;
            }
        }
        Ok(items)
    }
}

/// The option that a port, a usual remote or a variable needs.
fn missing_option(typed: &Path) -> Option<&'static str> {
    match typed.to_str()? {
        port if port.parse::<u16>().is_ok() => Some("--publish"),
        "origin" | "upstream" => Some("--remote or --push"),
        name if name.ends_with("_KEY") || name.ends_with("_TOKEN") => Some("--key"),
        _ => None,
    }
}

/// A mistyped file's name must not become a host. None of these endings is a top-level domain.
fn looks_like_a_file(typed: &Path) -> bool {
    const ENDINGS: &str = "csv db doc docx env gif gz har html jpeg jpg js json key log pdf pem png \
        sql sqlite svg tar toml ts txt webp xlsx xml yaml yml";
    let ending = typed.extension().unwrap_or_default();
    let is_url = typed.as_os_str().as_bytes().contains(&b':');
    !is_url && ENDINGS.split(' ').any(|known| ending.eq_ignore_ascii_case(known))
}

/// Whether a word that could be a path or a host is a path. `meant` is where it would lead.
pub fn is_path(typed: &Path, meant: &Path) -> bool {
    matches!(typed.as_os_str().as_bytes(), [b'.' | b'/' | b'~', ..])
        || meant.symlink_metadata().is_ok()
}
