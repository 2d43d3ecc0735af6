//! Version managers: their installations, and whatever makes them choose the host's version.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::above::FilesAbove;
use super::installations::{hide_credentials_of_versions, share_whole};
use super::{Toolchains, mise, read};
use crate::jail::Wanted;
use crate::jail::bounds::Traced;
use crate::jail::layout::{Entry, Layout};
use crate::project;

/// A version manager's program, the variable that names its directory, and the default for that.
/// A default in `.local/share` follows `XDG_DATA_HOME`.
const MANAGERS: [(&str, &str, &str); 9] = [
    ("asdf", "ASDF_DATA_DIR", ".asdf"),
    ("goenv", "GOENV_ROOT", ".goenv"),
    ("mise", "MISE_DATA_DIR", ".local/share/mise"),
    ("nodenv", "NODENV_ROOT", ".nodenv"),
    ("pyenv", "PYENV_ROOT", ".pyenv"),
    ("rbenv", "RBENV_ROOT", ".rbenv"),
    ("rustup", "RUSTUP_HOME", ".rustup"),
    ("uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("volta", "VOLTA_HOME", ".volta"),
];

/// Managers look for these in each directory above the project.
const VERSION_FILES: &str = ".go-version .java-version .node-version .nvmrc .python-version \
    .ruby-version .tool-versions rust-toolchain rust-toolchain.toml";

pub fn add(layout: &mut Layout, wanted: &Wanted, found: &mut Toolchains) {
    let mut above = FilesAbove::default();
    for (manager, variable, default) in MANAGERS {
        let default = match default.strip_prefix(".local/share/") {
            Some(name) => project::xdg("XDG_DATA_HOME", ".local/share").map(|dir| dir.join(name)),
            None => layout.bounds.home.as_ref().map(|home| home.join(default)),
        };
        let Some(root) = env::var_os(variable).map(PathBuf::from).or(default) else { continue };
        if !found.path.iter().any(|dir| dir.starts_with(&root))
            && found.find(layout, manager.as_ref()).is_none()
        {
            continue;
        }
        if let Some(root) = share_whole(layout, &root) {
            hide_credentials_of_versions(layout, &root);
            found.set(variable, root);
        }
        match manager {
            "asdf" => add_asdf_settings(layout, found),
            "mise" => mise::add(layout, wanted, found, &mut above),
            _ => {}
        }
        pass_chosen_versions(&manager.to_uppercase(), found);
    }
    share_version_files(layout, &mut above);
    above.link_above_editor(layout);
}

/// Passes variables such as `MISE_NODE_VERSION`, which choose a version for one shell.
fn pass_chosen_versions(manager: &str, found: &mut Toolchains) {
    for (name, value) in env::vars_os() {
        if let Some(name) = name.to_str()
            && name.strip_prefix(manager).is_some_and(|rest| rest.starts_with('_'))
            && name.ends_with("_VERSION")
        {
            found.set(name, value);
        }
    }
}

fn share_version_files(layout: &mut Layout, above: &mut FilesAbove) {
    let bounds = layout.bounds;
    for dir in bounds.project.ancestors().skip(1) {
        for file in VERSION_FILES.split(' ').map(|name| dir.join(name)) {
            if is_trusted_above(layout, &file, dir) && layout.share(&file).is_some() {
                above.note(dir, &file);
            }
        }
    }
    // asdf and mise fall back on the file in `HOME`, which is another directory in the jail. They
    // find it just as well above the project.
    let Some(home) = bounds.home.as_ref().filter(|home| !bounds.project.starts_with(home)) else {
        return;
    };
    let ancestors = bounds.project.ancestors().skip(1);
    let top = ancestors.filter(|dir| dir.parent().is_some()).last().unwrap_or(Path::new("/"));
    let place = top.join(".tool-versions");
    if !layout.shares(&place)
        && let Some(text) = read(layout, &home.join(".tool-versions"), 1 << 20)
    {
        above.note(top, &place);
        layout.put(place, Entry::Text(text));
    }
}

/// Whether a file that is found from `dir`, above the project, may decide what the jail gets.
/// Such a directory may be another project or `/tmp`. So only the home's symlinks are followed,
/// and another user's file does not count.
pub fn is_trusted_above(layout: &Layout, file: &Path, dir: &Path) -> bool {
    let owners = [0, rustix::process::geteuid().as_raw()];
    let is_home = layout.bounds.home.as_deref() == Some(dir);
    let is_plain = |traced: Traced| traced.path.is_file() && (is_home || traced.links.is_empty());
    file.symlink_metadata().is_ok_and(|file| owners.contains(&file.uid()))
        && layout.bounds.trace(file).is_ok_and(is_plain)
}

/// Of asdf's settings, one decides versions. The others include commands.
fn add_asdf_settings(layout: &mut Layout, found: &mut Toolchains) {
    const IN_JAIL: &str = "/etc/asdfrc";
    let default = || layout.bounds.home.as_ref().map(|home| home.join(".asdfrc"));
    let file = env::var_os("ASDF_CONFIG_FILE").map(PathBuf::from).or_else(default);
    let Some(text) = file.and_then(|file| read(layout, &file, 1 << 20)) else { return };
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    let kept = lines.filter(|line| line.trim_ascii_start().starts_with(b"legacy_version_file"));
    layout.put(IN_JAIL, Entry::Text(kept.flatten().copied().collect()));
    found.set("ASDF_CONFIG_FILE", IN_JAIL);
}
