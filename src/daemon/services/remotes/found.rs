//! A remote of the project, as the user's git has it at the moment of a grant.

use std::path::{Path, PathBuf};

use super::user_git::UserGit;
use crate::bytes::{encode, show};
use crate::error::{Error, Result};
use crate::git::remote::{Added, Address, without_secrets};
use crate::git::{self, Repository};
use crate::path::RelPath;
use crate::project::{self, Project};
use crate::text::shell_word;
use crate::tree::{Layout, Tree};
use crate::user_environment::UserEnvironment;

/// Where fetches or pushes go.
pub struct Place {
    /// It may have a password.
    pub url: String,
    pub address: Address,
}

/// The host's repository.
pub struct Local {
    /// The git directory with the objects, as the project names it and as the host does.
    pub dir: RelPath,
    pub path: PathBuf,
    pub hash: gix_hash::Kind,
}

pub struct Found {
    pub(super) name: String,
    pub(super) git: UserGit,
    pub(super) local: Local,
    pub(super) fetch: Place,
    pub(super) push: Place,
    mark: Added,
}

impl Found {
    pub fn look_up(project: &Project, name: &str, user: &UserEnvironment) -> Result<Self> {
        let (local, own_dir) = Local::of(project)?;
        let git = UserGit::find(&project.root, &own_dir, user)?;
        let first =
            |key| git.values(&format!("remote.{name}.{key}")).first().map(|url| url.to_vec());
        let url = first("url").ok_or_else(|| unknown(name, &git))?;
        let rewritten = |url: &[u8]| git.rewrite(url, "url.*.insteadOf").unwrap_or(url.into());
        let for_push = match first("pushurl") {
            Some(own) => rewritten(&own),
            None => git.rewrite(&url, "url.*.pushInsteadOf").unwrap_or_else(|| rewritten(&url)),
        };
        let place = |url| {
            Place::new(url, project, &local).map_err(|error| error.at(format!("remote {name}")))
        };
        let (fetch, push) = (place(rewritten(&url))?, place(for_push)?);
        let mark = Added::mark_of(name.as_bytes(), &url)?;
        Ok(Self { name: name.into(), git, local, fetch, push, mark })
    }

    /// What `--remote` shows.
    pub fn shown_for_fetch(&self) -> String {
        self.fetch.shown()
    }

    /// What `--push` shows.
    pub fn shown_for_push(&self) -> String {
        match (self.push.shown(), self.fetch.shown()) {
            (push, fetch) if push == fetch => push,
            (push, fetch) => format!("{push} (fetching from {fetch})"),
        }
    }

    /// The error for a remote that a view added, until a person has agreed to use it.
    pub fn doubt(&self) -> Result<Option<Error>> {
        let (name, url) = (&self.name, self.shown_for_push());
        let doubt = Error::new(format_args!("a view added the remote {name}, at {url}"));
        let word = shell_word(name);
        let hint = format!("give `--remote {word}` once in a terminal, and answer its question");
        Ok(self.mark.is_set()?.then(|| doubt.hint(hint)))
    }

    pub fn accept(&self) -> Result<()> {
        self.mark.clear()
    }
}

fn unknown(name: &str, git: &UserGit) -> Error {
    let names: Vec<_> = git.remotes().iter().map(|name| encode(name).into_owned()).collect();
    let error = Error::new(format_args!("this repository has no remote {name}"));
    if names.is_empty() {
        return error.hint("add it on the host with `git remote add`");
    }
    error.hint(format_args!("it has {}; `git remote add` adds another", names.join(", ")))
}

impl Local {
    /// Also returns the git directory of the project's own work tree.
    fn of(project: &Project) -> Result<(Self, PathBuf)> {
        let tree = Tree::of_project(&project.root)?;
        let own = Repository::dir_of(&tree, &project.root, &RelPath::root()).ok_or_else(|| {
            Error::new("the project is not the top of a git repository, so it has no remotes")
                .hint("run holdfs at the top of the work tree")
        })?;
        let dir = Repository::common(&own);
        let hash = git::hash_of(&tree, &dir).map_err(|fault| {
            Error::new(format_args!("holdfs cannot check this repository, because {fault}"))
                .hint("fetch and push on the host")
        })?;
        let grafted = Layout::find(&project.root).and_then(|layout| layout.sources(&own));
        let grafted = grafted.unwrap_or_default();
        let in_project = |dir: &RelPath| project.root.join(dir.as_os_str());
        let path = grafted.last().cloned().unwrap_or_else(|| in_project(&dir));
        let own = grafted.first().cloned().unwrap_or_else(|| in_project(&own));
        Ok((Self { dir, path, hash }, own))
    }
}

impl Place {
    fn new(url: Vec<u8>, project: &Project, local: &Local) -> Result<Self> {
        let url = String::from_utf8(url).map_err(|_| Error::new("its URL is not UTF-8"))?;
        match Address::parse(&url)? {
            Address::Path(path) => {
                let path = outside(&path, project, local)?;
                let url = path.to_str().ok_or_else(|| Error::new("its path is not UTF-8"))?;
                Ok(Self { url: url.into(), address: Address::Path(path) })
            }
            Address::Other(transport) => Err(Error::new(format_args!(
                "holdfs serves SSH, HTTP, HTTPS and paths, and not {transport}"
            ))
            .hint("if it needs no credentials, grant its host with --net")),
            address => Ok(Self { url, address }),
        }
    }

    pub fn shown(&self) -> String {
        without_secrets(&self.url)
    }
}

/// The real path of a repository. The host's git runs its hooks, so no view may write there.
fn outside(named: &Path, project: &Project, local: &Local) -> Result<PathBuf> {
    let views = crate::mounts::views()?;
    let named = project::expand_home(named, &project.root);
    let mut with_ending = named.clone().into_os_string();
    with_ending.push(".git");
    let real = [named.clone(), with_ending.into()]
        .iter()
        .find_map(|path| crate::mounts::resolve(&views, path).ok().filter(|real| real.is_dir()))
        .ok_or_else(|| {
            Error::new(format_args!("there is no directory {}", show(&named)))
                .hint("mend its URL with `git remote set-url`")
        })?;
    let writable = [&project.root, &local.path, &project::states()?];
    if writable.iter().any(|dir| real.starts_with(dir))
        || real.join(".git") == local.path
        || crate::mounts::view_around(&views, &real).is_some()
    {
        return Err(Error::new(format_args!("the jail can write to {}", show(&real)))
            .hint("a remote in the project needs no grant"));
    }
    Ok(real)
}
