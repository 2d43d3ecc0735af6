//! What the remote helper in a jail asks, and what the daemon answers. A connection carries one
//! request. The jail chooses no URL, program or option.

use gix_hash::ObjectId;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::jail::services::RemoteRule;
use crate::path::RelPath;

pub const REQUEST_LIMIT: u64 = 64 << 10;
const MOST_UPDATES: usize = 100;
const LONGEST_NAME: usize = 255;

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub remote: String,
    pub action: Action,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Answered with [`Granted`], or null. It reaches no remote and leaves no record.
    Probe,
    /// Answered with null. The connection then leads to the remote's `git upload-pack`.
    Fetch,
    /// Answered with [`Listed`] refs, for a push.
    List,
    /// Answered with [`Pushed`].
    Push { updates: Vec<Update>, is_dry_run: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Granted {
    /// Where fetches and pushes go, with no password.
    pub urls: Vec<String>,
    /// A fetch is a series of HTTP requests.
    pub is_stateless: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    pub name: RelPath,
    pub id: String,
}

/// One ref of a push, with its ids in hexadecimal.
#[derive(Debug, Serialize, Deserialize)]
pub struct Update {
    pub name: RelPath,
    /// What the jail's git took the remote to have.
    pub old: Option<String>,
    /// `None` for a deletion.
    pub new: Option<String>,
    /// The push was given `--force`, a `+` or a lease for this ref.
    #[serde(default)]
    pub wants_force: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pushed {
    /// One for each update. A success says whether it was forced.
    pub outcomes: Vec<Result<Move>>,
    /// What the remote had to say.
    pub remarks: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    New,
    Forward,
    Forced,
}

/// An update of a branch, no part of which can pass for an option or for another ref.
#[derive(Debug)]
pub struct BranchUpdate {
    pub name: RelPath,
    pub old: Option<ObjectId>,
    pub new: ObjectId,
}

impl Request {
    pub fn check(&self) -> Result<()> {
        if self.remote.len() > LONGEST_NAME {
            return Err(Error::new("the remote's name is too long"));
        }
        match &self.action {
            Action::Push { updates, .. } if updates.len() > MOST_UPDATES => {
                Err(Error::new(format_args!("a push may have at most {MOST_UPDATES} branches")))
            }
            _ => self.remote.parse::<RemoteRule>().map(drop),
        }
    }
}

impl Update {
    pub fn of_branch(&self) -> Result<BranchUpdate> {
        let on_the_host = |why| Error::new(why).hint("a person can do this outside the jail");
        let name = self.name.as_bytes();
        let Some(branch) = name.strip_prefix(b"refs/heads/") else {
            return Err(on_the_host("only branches may be pushed"));
        };
        // Git would take these for other refs.
        let is_ambiguous = ["refs/", "heads/", "tags/", "remotes/", "-"]
            .iter()
            .any(|start| branch.starts_with(start.as_bytes()))
            || branch.eq_ignore_ascii_case(b"HEAD");
        if is_ambiguous
            || branch.len() > LONGEST_NAME
            || gix_validate::reference::name(name.into()).is_err()
        {
            return Err(Error::new("a branch may not have that name").hint("choose another"));
        }
        let id = |hex: &String| {
            ObjectId::from_hex(hex.as_bytes()).map_err(|_| Error::new("that is no commit's id"))
        };
        let new = self.new.as_ref().map(id).transpose()?.filter(|new| !new.is_null());
        let new = new.ok_or_else(|| on_the_host("a branch may not be deleted"))?;
        let old = self.old.as_ref().map(id).transpose()?;
        Ok(BranchUpdate { name: self.name.clone(), old, new })
    }
}

impl BranchUpdate {
    /// The name less `refs/heads/`.
    pub fn branch(&self) -> &[u8] {
        &self.name.as_bytes()["refs/heads/".len()..]
    }
}
