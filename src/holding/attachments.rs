//! Joins changes that git ties together.

use std::collections::HashSet;

use super::change::{Change, Commits, Edit};
use super::queue::Pending;
use crate::path::RelPath;
use crate::version::{Kind, Side, Version};

/// Something that is decided with held paths, though no entry stands for it.
#[derive(Default)]
pub struct Attachment {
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
    attachments: Vec<Attachment>,
    paths: HashSet<RelPath>,
}

impl Joined {
    fn is_only_commits(&self) -> bool {
        let is_commits = |one: &Attachment| one.commits.is_some() && one.tree.is_none();
        self.changes.is_empty() && self.attachments.iter().all(is_commits)
    }
}

pub fn attach(all: Vec<Pending>, attachments: Vec<Attachment>) -> Vec<Pending> {
    if attachments.is_empty() {
        return all;
    }
    let (joinable, mut rest): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|pending| pending.side == Side::SHARED);
    let alone = |pending: Pending| Joined {
        paths: pending.parts.iter().map(|part| part.path.clone()).collect(),
        changes: vec![pending],
        attachments: Vec::new(),
    };
    let mut groups: Vec<_> = joinable.into_iter().map(alone).collect();
    for attachment in attachments {
        let paths = attachment.joins.iter().chain(&attachment.tree).cloned().collect();
        let mut joined = Joined { paths, ..Joined::default() };
        let is_within =
            |path: &RelPath| attachment.tree.as_ref().is_some_and(|tree| path.starts_with(tree));
        let meets = |group: &mut Joined| {
            !group.paths.is_disjoint(&joined.paths)
                || attachment.tree.is_some() && group.paths.iter().any(is_within)
        };
        for other in groups.extract_if(.., meets).collect::<Vec<_>>() {
            joined.changes.extend(other.changes);
            joined.attachments.extend(other.attachments);
            joined.paths.extend(other.paths);
        }
        joined.attachments.push(attachment);
        groups.push(joined);
    }
    for group in groups.iter_mut().filter(|group| group.is_only_commits()) {
        // A pull in the IDE view holds the files in its own layer. One change has one layer.
        let goes_with_commits = |pending: &mut Pending| {
            pending.side == Side::PERSON
                && pending.shelved().is_none()
                && pending.parts.iter().any(|part| group.paths.contains(&part.path))
        };
        group.changes = rest.extract_if(.., goes_with_commits).collect();
    }
    for mut group in groups {
        rest.extend(if group.attachments.is_empty() {
            group.changes.pop()
        } else {
            describe(group)
        });
    }
    rest
}

/// What git tells apart.
fn essence(version: Option<Version>) -> Option<(Kind, bool, blake3::Hash)> {
    version.map(|file| (file.kind, file.mode & 0o100 != 0, file.blake3))
}

/// Takes out the parts that land only in commits, with the directories that come or go with them.
fn take_committed(parts: &mut Vec<Edit>, attachments: &[Attachment]) -> Vec<Edit> {
    let committed = attachments.iter().flat_map(|attachment| &attachment.only_in_commits);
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

fn describe(Joined { changes, attachments, .. }: Joined) -> Option<Pending> {
    let (mut parts, mut edits, mut roots, mut commits) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let side = changes.first().map_or(Side::SHARED, |one| one.side);
    for one in changes {
        parts.extend(one.parts);
        edits.extend(one.change.edits);
        roots.extend(one.roots);
    }
    let dropped = take_committed(&mut parts, &attachments);
    let dropped_paths: HashSet<_> = dropped.iter().map(|part| &part.path).collect();
    edits.retain(|edit| !dropped_paths.contains(&edit.path));
    let mut shown: HashSet<_> =
        edits.iter().map(|edit| (edit.path.clone(), essence(edit.new))).collect();
    for attachment in attachments {
        for part in
            attachment.parts.into_iter().filter(|edit| shown.insert((edit.path.clone(), None)))
        {
            parts.push(part.clone());
            edits.push(part);
        }
        for (edit, places) in attachment.versions {
            let key = |path: &RelPath| (path.clone(), essence(edit.new));
            if !places.iter().any(|place| shown.contains(&key(place)))
                && shown.insert(key(&edit.path))
            {
                edits.push(edit);
            }
        }
        roots.extend(attachment.tree);
        commits.extend(attachment.commits);
    }
    parts.sort_by(|a, b| a.path.cmp(&b.path));
    // Of one path, the versions in commits come oldest first, and then the held one.
    edits.sort_by_key(|edit| (edit.path.clone(), edit.commit.is_none()));
    let lead = edits.iter().min_by_key(|edit| edit.urgency())?;
    let covers =
        |root: &&RelPath| edits.len() > 1 && edits.iter().all(|edit| edit.path.starts_with(root));
    let change = Change {
        id: String::new(),
        rule: lead.rule.clone(),
        tree: roots.iter().find(covers).cloned(),
        edits,
        alternatives: Vec::new(),
        commits,
        named: Vec::new(),
        unfollowed: Vec::new(),
    };
    Some(Pending { change, side, parts, dropped, roots, has_attachments: true })
}
