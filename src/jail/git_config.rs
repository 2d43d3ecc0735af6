//! The jail's git configuration: the user's name, email and ignore file, and nothing else of theirs.

use std::env;
use std::path::{Path, PathBuf};

use gix_config::file::{Metadata, includes, init};
use gix_config::path::interpolate;

use super::layout::{Entry, Layout};
use crate::bytes::Bytes;
use crate::error::{Error, Result};
use crate::project;

pub const PATH: &str = "/etc/gitconfig";

pub fn add(layout: &mut Layout) -> Result<()> {
    let home = project::home();
    let config = read(&layout.bounds.project, home.as_deref())?;
    let get = |key: &str| Some(config.as_ref()?.string(key)?.to_vec());
    // Without it, `git add -A` would commit the editor's files, or fail on a secret.
    let ignore = match get("core.excludesFile").map(PathBuf::from_bytes) {
        Some(file) => match file.strip_prefix("~") {
            Ok(rest) => home.map(|home| home.join(rest)),
            Err(_) => Some(file),
        },
        None => in_xdg("ignore"),
    };
    let ignore = ignore.filter(|file| file.is_file()).and_then(|file| layout.share(file));
    let mut text = Vec::new();
    for (section, key, value) in [
        ("user", "name", get("user.name")),
        ("user", "email", get("user.email")),
        ("core", "excludesFile", ignore.map(|file| file.into_os_string().into_encoded_bytes())),
    ] {
        let Some(value) = value else { continue };
        text.extend(format!("[{section}]\n\t{key} = \"").bytes());
        text.extend(value.iter().flat_map(|byte| match byte {
            b'"' => b"\\\"",
            b'\\' => b"\\\\",
            b'\n' => b"\\n",
            other => std::slice::from_ref(other),
        }));
        text.extend(b"\"\n");
    }
    layout.put(PATH, Entry::Text(text));
    Ok(())
}

fn in_xdg(name: &str) -> Option<PathBuf> {
    project::xdg("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("git").join(name))
}

fn read(root: &Path, home: Option<&Path>) -> Result<Option<gix_config::File>> {
    let files = match env::var_os("GIT_CONFIG_GLOBAL") {
        Some(file) => vec![Some(file.into())],
        None => vec![in_xdg("config"), home.map(|home| home.join(".gitconfig"))],
    };
    let files = files.into_iter().flatten().filter(|file: &PathBuf| file.is_file());
    let files = files.map(|file| Metadata::from(gix_config::Source::User).at(file));
    // Only the name of the git directory is used, to match `includeIf "gitdir:..."`.
    let git_dir = root.join(".git");
    let includes = includes::Options::follow(
        interpolate::Context { home_dir: home, ..Default::default() },
        includes::conditional::Context { git_dir: Some(&git_dir), branch_name: None },
    );
    let options = init::Options { includes, ..Default::default() };
    gix_config::File::from_paths_metadata(files, options).map_err(|error| {
        Error::new(format_args!("cannot read your git configuration: {error}"))
            .hint("`git config --global --includes --list` shows where it is wrong")
    })
}
