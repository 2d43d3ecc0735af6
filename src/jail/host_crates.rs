//! Lets cargo in a draft go on from the host's build.
//!
//! Cargo compiles a dependency again if the path to its source has changed. So a draft has its cargo
//! home at the host's path. That only leads to the one in the private home, which gets a copy of
//! each crate that the project's lock files name. The host's other crates, its settings and its
//! credentials stay out of the jail.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use jiff::Timestamp;
use serde::Deserialize;

use super::agent_config::{Access, Files};
use super::layout::{Entry, Layout};
use super::{HOME, Traced, Wanted};
use crate::error::{Doing, Error, Result};
use crate::project::Draft;

/// What cargo keeps in its home. The last two are the locks of the first two.
const KEPT: [&str; 5] =
    ["registry", "git", "config.toml", ".package-cache", ".package-cache-mutate"];
/// Cargo puts this file in each of its caches.
const TAG: (&str, &[u8]) = ("CACHEDIR.TAG", b"Signature: 8a477f597d28d172789f06886806bc55\n");

#[derive(Default, Deserialize)]
struct LockFile {
    #[serde(default)]
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    /// Only a package from a registry has one.
    checksum: Option<String>,
}

/// The directories in which the host's cargo has built, from the top of the project.
fn targets(draft: &Draft) -> impl Iterator<Item = &Path> {
    let lent = draft.lent().map(|path| Path::new(path.as_os_str()));
    lent.filter(|path| draft.project().root.join(path).join(".rustc_info.json").exists())
}

/// `home` is the private home.
pub fn add(
    layout: &mut Layout,
    (draft, wanted): (&Draft, &Wanted),
    home: &Path,
    variables: &mut Vec<(OsString, OsString)>,
) -> Result<()> {
    let project = Files::open(&draft.project().root).doing("open the project")?;
    let mut places = Vec::from_iter(targets(draft).filter_map(Path::parent).chain([Path::new("")]));
    places.dedup();
    let locks = Vec::from_iter(places.iter().flat_map(|dir| project.read(&dir.join("Cargo.lock"))));
    let default = || layout.bounds.home.as_ref().map(|home| home.join(".cargo"));
    let Some(on_host) = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(default) else {
        return Ok(());
    };
    let is_chosen = variables.iter().any(|(name, _)| name == "CARGO_HOME");
    let place = place_for_home(layout, wanted, &on_host);
    let Some(place) = place.filter(|_| !locks.is_empty() && !is_chosen) else { return Ok(()) };
    // Cargo itself reports a lock file that it cannot read.
    let locks = locks.iter().flat_map(|text| toml::from_slice::<LockFile>(text));
    let packages = Vec::from_iter(locks.flat_map(|lock| lock.package));
    copy_crates(&on_host, home, &packages).doing("copy your crates to the jail's home")?;
    put_home(layout, &place);
    variables.push(("CARGO_HOME".into(), on_host.into()));
    variables.push(("CARGO_INSTALL_ROOT".into(), Path::new(HOME).join(".cargo").into()));
    Ok(())
}

/// Where the host's cargo home is, unless the jail needs that path for something else.
fn place_for_home(layout: &Layout, wanted: &Wanted, on_host: &Path) -> Option<Traced> {
    let traced = layout.bounds.trace(on_host).ok().filter(|_| on_host.is_absolute())?;
    let dir = &traced.path;
    let is_granted =
        wanted.reads.iter().any(|read| read.path.starts_with(dir) || dir.starts_with(&read.path));
    (dir.is_dir() && !is_granted && !layout.bounds.is_too_wide(dir)).then_some(traced)
}

fn put_home(layout: &mut Layout, place: &Traced) {
    let dir = &place.path;
    // Some version managers install the toolchain there.
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let is_cargos = KEPT.iter().any(|name| entry.file_name() == *name);
        if !is_cargos && entry.path().is_dir() && layout.shares(&entry.path()) {
            layout.share(entry.path());
        }
    }
    layout.link(place);
    layout.put(dir, Entry::Temporary);
    for name in KEPT {
        layout.put(dir.join(name), Entry::Symlink(Path::new(HOME).join(".cargo").join(name)));
    }
}

fn copy_crates(on_host: &Path, home: &Path, packages: &[Package]) -> io::Result<()> {
    let (host, home, own) = (Files::open(on_host)?, Files::open(home)?, Path::new(".cargo"));
    // Cargo cannot make a directory through a symlink that leads nowhere.
    for tag in ["registry", "git"].map(|dir| own.join(dir).join(TAG.0)) {
        if home.stamp(&tag).is_none() {
            home.write(&tag, TAG.1, Access::Data)?;
        }
    }
    let copy = |path: &Path| match host.read(path) {
        Some(content) => home.write(&own.join(path), &content, Access::Data).map(drop),
        None => Ok(()),
    };
    let lacks = |path: &Path| home.stamp(&own.join(path)).is_none();
    for index in host.list(Path::new("registry/index")) {
        let archives = Path::new("registry/cache").join(index.file_name().unwrap_or_default());
        for Package { name, version, .. } in
            packages.iter().filter(|package| package.is_published())
        {
            let entry = index.join(".cache").join(place_in_index(name));
            if host.stamp(&entry).is_none() {
                continue;
            }
            // An entry lists the crate's versions, each between two zero bytes.
            let listed = home.read(&own.join(&entry)).unwrap_or_default();
            if !listed.split(|byte| *byte == 0).any(|field| field == version.as_bytes()) {
                copy(&entry)?;
            }
            let needed =
                [index.join("config.json"), archives.join(format!("{name}-{version}.crate"))];
            needed.iter().filter(|path| lacks(path)).try_for_each(|path| copy(path))?;
        }
    }
    Ok(())
}

impl Package {
    fn is_published(&self) -> bool {
        let is_plain = |text: &str| {
            !text.is_empty()
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
        };
        self.checksum.is_some() && is_plain(&self.name) && is_plain(&self.version)
    }
}

/// See "Index files" in the Cargo Book. The name is ASCII.
fn place_in_index(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    match name.len() {
        short @ ..=2 => format!("{short}/{name}"),
        3 => format!("3/{}/{name}", &name[..1]),
        _ => format!("{}/{}/{name}", &name[..2], &name[2..4]),
    }
}

/// Cargo compares only times, so it takes a newer build of the host's for one of the draft's source.
pub fn warn_of_newer_build(draft: &Draft) -> Option<Error> {
    let is_newer = |profile: fs::DirEntry| {
        let changed = profile
            .path()
            .join("deps")
            .metadata()
            .map(|deps| Timestamp::new(deps.mtime(), deps.mtime_nsec() as i32));
        changed.is_ok_and(|changed| changed.is_ok_and(|changed| changed > draft.began()))
    };
    let profiles = |target: &Path| fs::read_dir(draft.project().root.join(target));
    let target = targets(draft)
        .find(|target| profiles(target).into_iter().flatten().flatten().any(is_newer))?;
    let warning = Error::new(format_args!(
        "you have built in {} since the draft began, and cargo in the draft may take that build for its own",
        crate::bytes::show(target)
    ));
    Some(
        warning
            .hint("after `cargo clean -p CRATE` in the draft, cargo compiles the draft's source"),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_crate_has_its_place_in_the_index_by_its_name() {
        let places = ["a", "cc", "Syn", "Serde"].map(super::place_in_index);
        assert_eq!(places, ["1/a", "2/cc", "3/s/syn", "se/rd/serde"]);
    }
}
