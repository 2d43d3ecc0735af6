//! What the user's own git has fetched on each remote's default branch. It counts as theirs.
//!
//! The views' remote branches land too, so the refs alone do not tell who moved them. The host's
//! reflogs do: a view's never land, and holdfs writes its own message in them.

use std::cell::LazyCell;

use gix_hash::ObjectId;

use super::Added;
use crate::git::FILE_LIMIT;
use crate::git::config::Config;
use crate::git::files::{Files, at};
use crate::git::refs::{Refs, Value};
use crate::path::RelPath;
use crate::tree::Tree;

/// How git begins a reflog's message for a fetch.
const FETCHES: [&str; 2] = ["fetch", "pull"];

/// The remote, if `name` is the ref that names its default branch.
pub fn remote_of_head(name: &RelPath) -> Option<&[u8]> {
    match Vec::from_iter(name.names())[..] {
        [b"refs", b"remotes", remote, b"HEAD"] => Some(remote),
        _ => None,
    }
}

/// For each of the user's remotes, the commit that their git last fetched on its default branch.
/// `refs` are those of the host's git directory `dir`.
pub fn fetched_tips(tree: &Tree, dir: &RelPath, refs: &Refs) -> Vec<ObjectId> {
    let config = LazyCell::new(|| Config::read(tree, dir));
    let log_of = |name: &RelPath| at(dir, "logs").append(name);
    let tip = |(head, value): (&RelPath, &Value)| {
        let remote = remote_of_head(head)?;
        let Value::Symbolic(branch) = value else { return None };
        // Under a name with a slash, such as `pr/1`, an agent's refspec could fetch any branch.
        let is_plain = branch.parent() == head.parent() && refs.get(branch).is_some();
        // Git logs the choice of a default branch. One that came from a view has no log.
        if !is_plain || !tree.has(&log_of(head)) {
            return None;
        }
        let tip = last_fetched(&tree.content(&log_of(branch), FILE_LIMIT).ok()??)?;
        is_users_remote(&config, remote).then_some(tip)
    };
    refs.0.iter().filter_map(tip).collect()
}

fn last_fetched(log: &[u8]) -> Option<ObjectId> {
    log.rsplit(|&byte| byte == b'\n').find_map(|line| {
        let message = line.splitn(2, |&byte| byte == b'\t').nth(1)?;
        let id = ObjectId::from_hex(line.split(|&byte| byte == b' ').nth(1)?).ok()?;
        FETCHES.iter().any(|start| message.starts_with(start.as_bytes())).then_some(id)
    })
}

/// A view can add a remote unasked, and `git fetch --all` would then fetch the agent's own server.
fn is_users_remote(config: &Config, remote: &[u8]) -> bool {
    let own = config.remote_urls().filter(|url| url.key.subsection.as_deref() == Some(remote));
    let marks = own.map(|url| Added::mark_of(remote, url.text()).and_then(|mark| mark.is_set()));
    let marks = Vec::from_iter(marks);
    !marks.is_empty() && marks.iter().all(|is_added| matches!(is_added, Ok(false)))
}
