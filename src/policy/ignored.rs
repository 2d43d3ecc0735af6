//! Files that git ignores, and that would be held only for their kind. They are private instead.
//!
//! This only ever turns a hold into `private`. So a wrong answer keeps a file from the queue, and
//! never lands one.

use gix_glob::pattern::Case;
use gix_glob::{Pattern, wildmatch};

use super::packs::PACKS;
use super::subject::{Finding, Subject};
use super::{Builtin, Ignored, Verdict, ignore_patterns, pack_ids};
use crate::path::RelPath;
use crate::version::Kind;

/// The patterns of one directory's ignore lists, in the order in which git reads them.
#[derive(Default)]
pub struct IgnoreList(Vec<Pattern>);

impl IgnoreList {
    pub fn add(&mut self, text: &[u8]) {
        self.0.extend(ignore_patterns(text).into_iter().filter_map(Pattern::from_bytes));
    }

    /// Whether the last pattern to match ignores `path`, which counts from the list's directory.
    pub fn decide(&self, path: &RelPath, kind: Kind) -> Option<bool> {
        let text = path.as_bytes();
        let name_at = text.iter().rposition(|&byte| byte == b'/').map(|at| at + 1);
        let (is_dir, mode) = (Some(kind == Kind::Dir), wildmatch::Mode::NO_MATCH_SLASH_LITERAL);
        let last = self.0.iter().rfind(|pattern| {
            pattern.matches_repo_relative_path(text.into(), name_at, is_dir, Case::Sensitive, mode)
        })?;
        Some(!last.is_negative())
    }
}

/// The rule that makes a held file private. `plain` is the finding for a plain file of its name.
pub fn output(subject: &Subject, plain: &Finding) -> Option<Finding<'static>> {
    let (id, is_named) = (plain.rule.id.as_str(), subject.context.named(subject.path).is_some());
    let is_vague = plain.verdict == Verdict::Pass
        || plain.is(Builtin::Unknown)
        || pack_ids::BUILT_KINDS.contains(&id);
    let is_held_for_its_place =
        plain.is(Builtin::DotFile) || plain.is(Builtin::Named) || pack_ids::BY_PLACE.contains(&id);
    if !is_vague && !is_held_for_its_place {
        return None;
    }
    // A makefile names the files that it writes for itself.
    let known = PACKS.outputs.leaf(subject, 0);
    let known = known.filter(|known| !is_named || known.rule.id == pack_ids::MAKE_STATE);
    let may_be_new = is_vague && !is_named;
    if known.is_none() && !may_be_new {
        return None;
    }
    match subject.context.ignored(subject.path) {
        Ignored::No => None,
        Ignored::OnHost => known,
        Ignored::Replaceable => known.or(Some(Builtin::Ignored.into())),
    }
}
