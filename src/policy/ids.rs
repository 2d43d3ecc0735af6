//! Keeps the ids of holdfs's own rules apart from those in rule files.
//!
//! The gate, undo and the reports know some rules by id, and the journal stores nothing else of a
//! rule. So a rule from a file never gets one of those ids: it is renamed as it is loaded.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use super::packs::{PACKS, SECRETS};
use super::subject::Subject;
use super::{Builtin, Empty, RuleInfo, builtin, git};
use crate::path::RelPath;
use crate::version::Shape;

/// No id in a rule file can have a colon, so nothing collides with a renamed rule.
const RENAMED: &str = "own:";
/// For the rules by which the user hides files.
const HIDING: &str = "secret:";
/// The sync of git also records its work under ids of this form that belong to no rule.
const RESERVED: &str = "git-";

static EMBEDDED: LazyLock<HashSet<&str>> =
    LazyLock::new(|| PACKS.infos().chain(builtin::infos()).map(|rule| rule.id.as_str()).collect());

/// The id under which a rule from a rule file is known.
pub fn for_own_rule(id: &str) -> String {
    if id.starts_with(RESERVED) || EMBEDDED.contains(id) {
        format!("{RENAMED}{id}")
    } else {
        id.into()
    }
}

/// The id under which a rule with `secret: true` is known where it hides a file.
pub fn for_hiding(id: &str) -> String {
    format!("{HIDING}{id}")
}

/// Whether `id` is that of a rule that makes a file a secret.
pub fn is_secret_rule(id: &str) -> bool {
    id.starts_with(HIDING) || SECRETS.infos().any(|rule| rule.id == id)
}

/// The rule for a stored entry at `path`, whose tree has `tree` names.
///
/// holdfs 0.1.0 stored the ids of rule files as they were. The IDE view shows what is stored as
/// git's shared data, so an entry that only has such an id gets its rule renamed.
pub fn stored_rule(rule: Arc<RuleInfo>, path: &RelPath, tree: Option<usize>) -> Arc<RuleInfo> {
    if !rule.is_shared() || is_git_data(&rule, path, tree) {
        return rule;
    }
    Arc::new(RuleInfo { id: for_own_rule(&rule.id), ..(*rule).clone() })
}

/// The first test is the quick one. The second covers a git directory of any name, and a rule
/// whose wording has changed since it was stored.
fn is_git_data(rule: &Arc<RuleInfo>, path: &RelPath, tree: Option<usize>) -> bool {
    let is_embedded = *rule == RuleInfo::builtin(Builtin::GitState)
        || PACKS.git_bookkeeping.infos().any(|embedded| embedded == rule);
    if is_embedded && path.names().any(|name| name.ends_with(b".git")) {
        return true;
    }
    let Some(depth) = tree else { return false };
    let is_state = |subject: &Subject| git::is_spelled_as_state(subject, depth);
    [Shape::FILE, Shape::DIR].into_iter().any(|shape| Subject::with(path, shape, &Empty, is_state))
}
