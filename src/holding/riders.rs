//! Joins changes that git ties together.

use std::collections::HashSet;

use super::{Change, Commits, Edit, Ids, Pending};
use crate::path::RelPath;
use crate::version::{Kind, Side, Version};

/// Something that is decided with held paths, though no entry stands for it.
#[derive(Default)]
pub struct Rider {
    /// The held paths that it is decided with.
    pub joins: Vec<RelPath>,
    /// A git directory that is decided as a whole.
    pub tree: Option<RelPath>,
    /// More that lands with it.
    pub parts: Vec<Edit>,
    /// Versions in commits, each with the paths at which it may be held and so is shown already.
    pub versions: Vec<(Edit, Vec<RelPath>)>,
    /// Held versions that belong to a branch which the host has left. They land in its commits, and
    /// not in the work tree.
    pub only_in_commits: Vec<(RelPath, Option<Version>)>,
    pub commits: Option<Commits>,
}

#[derive(Default)]
struct Joined {
    changes: Vec<Pending>,
    riders: Vec<Rider>,
    paths: HashSet<RelPath>,
}

pub fn attach(all: Vec<Pending>, riders: Vec<Rider>, ids: &Ids) -> Vec<Pending> {
    if riders.is_empty() {
        return all;
    }
    let (agents, mut rest): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|it| it.side == Side::Agent);
    let alone = |it: Pending| Joined {
        paths: it.parts.iter().map(|it| it.path.clone()).collect(),
        changes: vec![it],
        riders: Vec::new(),
    };
    let mut groups: Vec<_> = agents.into_iter().map(alone).collect();
    for rider in riders {
        let paths = rider.joins.iter().chain(&rider.tree).cloned().collect();
        let mut joined = Joined { paths, ..Joined::default() };
        let is_within =
            |path: &RelPath| rider.tree.as_ref().is_some_and(|tree| path.starts_with(tree));
        let meets = |it: &mut Joined| {
            !it.paths.is_disjoint(&joined.paths)
                || rider.tree.is_some() && it.paths.iter().any(is_within)
        };
        for other in groups.extract_if(.., meets).collect::<Vec<_>>() {
            joined.changes.extend(other.changes);
            joined.riders.extend(other.riders);
            joined.paths.extend(other.paths);
        }
        joined.riders.push(rider);
        groups.push(joined);
    }
    rest.extend(groups.into_iter().filter_map(|mut it| match it.riders.is_empty() {
        true => it.changes.pop(),
        false => describe(it, ids),
    }));
    rest
}

/// What git tells apart.
fn essence(version: Option<Version>) -> Option<(Kind, bool, blake3::Hash)> {
    version.map(|it| (it.kind, it.mode & 0o100 != 0, it.blake3))
}

/// Takes out the parts that land only in commits, with the directories that come or go with them.
fn take_committed(parts: &mut Vec<Edit>, riders: &[Rider]) -> Vec<Edit> {
    let committed = riders.iter().flat_map(|rider| &rider.only_in_commits);
    let committed: HashSet<_> =
        committed.map(|(path, version)| (path, essence(*version))).collect();
    let is_committed = |part: &mut Edit| committed.contains(&(&part.path, essence(part.new)));
    let mut taken: Vec<_> = parts.extract_if(.., is_committed).collect();
    let is_dir = |part: &Edit| part.new.or(part.old).is_some_and(Version::is_dir);
    let above = |parts: &[Edit]| -> HashSet<_> {
        let files = parts.iter().filter(|part| !is_dir(part));
        files.flat_map(|part| part.path.ancestors()).collect()
    };
    let emptied = &above(&taken) - &above(parts);
    taken.extend(parts.extract_if(.., |part| is_dir(part) && emptied.contains(&part.path)));
    taken
}

fn describe(Joined { changes, riders, .. }: Joined, ids: &Ids) -> Option<Pending> {
    let (mut parts, mut edits, mut roots, mut commits) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for one in changes {
        parts.extend(one.parts);
        edits.extend(one.change.edits);
        roots.extend(one.roots);
    }
    let dropped = take_committed(&mut parts, &riders);
    let dropped_paths: HashSet<_> = dropped.iter().map(|part| &part.path).collect();
    edits.retain(|edit| !dropped_paths.contains(&edit.path));
    let mut shown: HashSet<_> = edits.iter().map(|it| (it.path.clone(), essence(it.new))).collect();
    for rider in riders {
        for part in rider.parts.into_iter().filter(|it| shown.insert((it.path.clone(), None))) {
            parts.push(part.clone());
            edits.push(part);
        }
        for (edit, places) in rider.versions {
            let key = |path: &RelPath| (path.clone(), essence(edit.new));
            if !places.iter().any(|it| shown.contains(&key(it))) && shown.insert(key(&edit.path)) {
                edits.push(edit);
            }
        }
        roots.extend(rider.tree);
        commits.extend(rider.commits);
    }
    parts.sort_by(|a, b| a.path.cmp(&b.path));
    // Of one path, the versions in commits come oldest first, and then the held one.
    edits.sort_by_key(|it| (it.path.clone(), it.commit.is_none()));
    let lead = edits.iter().min_by_key(|it| it.urgency())?;
    let covers =
        |root: &&RelPath| edits.len() > 1 && edits.iter().all(|it| it.path.starts_with(root));
    let change = Change {
        id: ids.with_commits(&parts, &edits, &commits),
        rule: lead.rule.clone(),
        tree: roots.iter().find(covers).cloned(),
        edits,
        alternatives: Vec::new(),
        commits,
        named: Vec::new(),
        unfollowed: Vec::new(),
    };
    Some(Pending { change, side: Side::Agent, parts, dropped, roots })
}
