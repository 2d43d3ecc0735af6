//! Sorts a draft's edits: those that stay behind, those that could run, and the ordinary ones. It
//! asks the real tree as it is now, since the host may have come to run a file after the draft began.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::fs::jobs::job::Job;
use crate::fs::jobs::live::Stored;
use crate::fs::jobs::named::NewlyNamed;
use crate::fs::parts::lent_to_drafts;
use crate::holding::{Change, Edit};
use crate::path::RelPath;
use crate::policy::inspect::style_sheet::{is_style_sheet, loads_code};
use crate::policy::{Builtin, Inspector, Policy, RuleInfo, Verdict};
use crate::references::References;
use crate::store::Store;
use crate::tree::Tree;
use crate::version::{Kind, Version};

/// Takes out the edits in trees of which a draft gets no copy, such as a build's ignored output.
/// Returns those trees.
pub fn leave_lent_trees(real: &Tree, policy: &Policy, edits: &mut Vec<Edit>) -> BTreeSet<RelPath> {
    let (is_lent, mut known) = (lent_to_drafts(real, policy), HashMap::new());
    let mut trees = BTreeSet::new();
    edits.retain(|edit| {
        let is_dir = edit.old.iter().chain(&edit.new).all(|version| version.is_dir());
        let mut dirs = edit.path.ancestors().chain(is_dir.then(|| edit.path.clone()));
        let tree =
            dirs.find(|dir| *known.entry(dir.clone()).or_insert_with(|| is_lent(dir, Kind::Dir)));
        let lands = tree.is_none();
        trees.extend(tree);
        lands
    });
    trees
}

/// Gives each edit the rule that gates it now. Takes out those that can never land, and returns their paths.
pub fn judge_again(
    job: &Job,
    (policy, store): (&Policy, &Store),
    edits: &mut Vec<Edit>,
) -> Vec<RelPath> {
    let (mut parts, mut staying) = (job.lock(), Vec::new());
    edits.retain_mut(|edit| {
        parts.pause();
        let around = parts.judge.surroundings(&parts.holding);
        let shapes = [edit.new, edit.old].into_iter().flatten().map(Version::shape);
        let decisions =
            shapes.map(|shape| policy.judge(&edit.path, shape.without_setid(), &around));
        let strictest = decisions.max_by_key(|decision| decision.verdict());
        let strictest = strictest.expect("an edit has a version");
        if strictest.verdict() == Verdict::Hold && !edit.is_gated() {
            edit.rule = strictest.rule().clone();
        }
        // Outside a draft, a file that is held for its mode alone lands when it loses that mode.
        if strictest.verdict() == Verdict::Pass
            && edit.rule == RuleInfo::builtin(Builtin::Executable)
        {
            edit.rule = RuleInfo::builtin(Builtin::Draft);
        }
        let lands = strictest.verdict() <= Verdict::Hold;
        staying.extend((!lands).then(|| edit.path.clone()));
        lands
    });
    drop(parts);
    for edit in edits.iter_mut().filter(|edit| !edit.is_gated() && is_style_sheet(&edit.path)) {
        let has_code = |new| {
            store.read(new, Inspector::LIMIT).is_none_or(|text| loads_code(&edit.path, &text))
        };
        if edit.new.filter(|new| new.kind == Kind::File).is_some_and(has_code) {
            edit.rule = RuleInfo::builtin(Builtin::StyleSheet);
        }
    }
    staying
}

/// The gated changes, and the other edits. `files` land, and `trees` are each one change. An ordinary
/// file goes with the gated one that names it.
pub fn group(
    (real, store, named): (&Tree, &Store, &References),
    (shown, files): (&[Edit], &[Edit]),
    trees: &BTreeSet<RelPath>,
) -> (Vec<Change>, Vec<Edit>) {
    let newly = NewlyNamed::find_together(real, named, &Stored::new(real, store, files));
    let top_of = |path: &RelPath| {
        path.ancestor_bytes().find_map(|dir| trees.get(dir)).unwrap_or(path).clone()
    };
    let ties = files
        .iter()
        .flat_map(|edit| newly.held_files_of(edit).iter().map(move |held| (held, &edit.path)));
    let named_by = HashMap::<_, _>::from_iter(ties);
    let gated_paths =
        BTreeSet::from_iter(shown.iter().filter(|edit| edit.is_gated()).map(|edit| &edit.path));
    let mut groups = BTreeMap::<_, Vec<Edit>>::new();
    for edit in shown {
        let path = &edit.path;
        let leader =
            if gated_paths.contains(path) { path } else { named_by.get(path).unwrap_or(&path) };
        groups.entry(top_of(leader)).or_default().push(edit.clone());
    }
    let (mut gated, mut ordinary) = (Vec::new(), Vec::new());
    for (top, edits) in groups {
        let mut change = Change::of(edits).expect("a group has an edit");
        if change.is_gated() {
            change.tree = (trees.contains(&top) && change.edits.len() > 1).then_some(top);
            newly.show_in(real, &mut change);
            gated.push(change);
        } else {
            ordinary.extend(change.edits);
        }
    }
    gated.sort_by_cached_key(|change| (change.rule.trigger, change.label().clone()));
    ordinary.sort_by(|a, b| a.path.cmp(&b.path));
    (gated, ordinary)
}
