//! Works out what landing a draft would do to the real tree and the host's refs. Nothing lands.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use gix_hash::ObjectId;
use serde::{Deserialize, Serialize};

use super::contents::{Contents, Wish};
use super::merge::{DraftObjects, Merger};
use super::obstacle::obstacle;
use super::sort;
use crate::error::{Doing, Error, Result};
use crate::fs::jobs::git::CommitJudge;
use crate::fs::jobs::job::Job;
use crate::fs::jobs::settle::settle_all;
use crate::git::draft::{self, Committed, Destination, DraftCommits, Position, git_dir};
use crate::git::{PathVersion, Repository, Value};
use crate::holding::{Change, Commits, Edit, Pending, mark_conflicts};
use crate::path::RelPath;
use crate::policy::{Builtin, Policy, RuleInfo};
use crate::project::Draft;
use crate::store::Store;
use crate::text::first_and_more;
use crate::version::{Side, Version};

#[derive(Debug, Serialize, Deserialize)]
pub struct Offer {
    pub id: String,
    /// What could run, the most urgent first. The draft's store has the content of each new version.
    pub gated: Vec<Change>,
    pub ordinary: Vec<Edit>,
    pub commits: Option<Commits>,
    /// Why it cannot land now.
    pub obstacle: Option<Error>,
    /// What the draft has besides, which does not land.
    pub staying: Vec<String>,
    /// `None` if the draft stands on the host's `HEAD`, or has no repository.
    pub rebase: Option<Rebase>,
    pub has_repository: bool,
}

/// The commits for `git rebase --onto`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rebase {
    pub onto: String,
    pub above: String,
    /// The person's own edits from before the draft began, in files that their `HEAD` has since changed.
    /// The draft has not written these, and gives them up first.
    pub outdated: Vec<RelPath>,
}

impl Offer {
    pub fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.gated.iter().flat_map(|change| &change.edits).chain(&self.ordinary)
    }

    pub fn is_empty(&self) -> bool {
        self.edits().next().is_none() && self.commits.is_none()
    }
}

/// An offer, with what it takes to land it.
pub(super) struct Worked<'a> {
    pub offer: Offer,
    pub pending: Pending,
    /// `None` if no commit lands.
    pub commits: Option<(&'a DraftCommits<'a>, Destination)>,
}

pub fn offer(job: &mut Job, draft: &Draft, wish: &Wish, policy: &Arc<Policy>) -> Result<Offer> {
    settle_all(job)?;
    // A busy draft has many versions that never land, and they go when it does.
    let store = &Store::open(&draft.project().store_dir())?;
    work_out(job, (draft, wish), (policy, store), |_, worked| Ok(worked.offer))
}

/// `store` gets the content of all that is shown.
pub(super) fn work_out<T>(
    job: &mut Job,
    (draft, wish): (&Draft, &Wish),
    (policy, store): (&Arc<Policy>, &Store),
    then: impl FnOnce(&mut Job, Worked) -> Result<T>,
) -> Result<T> {
    let (shared, Wish { name, contents, .. }) = (job.shared(), wish);
    let (destination, checking) = (destination(wish)?, format!("check the commits of {name}"));
    let mut parts = job.lock();
    parts.follow_names();
    let named = parts.judge.names.references().clone();
    let setting =
        parts.judge.names.setting_of(&Repository::find(&shared.tree, &shared.tree, &git_dir()));
    drop(parts);

    let objects = DraftObjects { draft: draft.project(), files: &contents.objects };
    let judge = CommitJudge::new(shared, Some(policy.clone()));
    let open = |position| {
        DraftCommits::open((&shared.tree, &objects), (&judge, &named, &shared.unseen), position)
    };
    let has_repository = Repository::is_real(&draft.project().tree()?, &git_dir());
    let position = position(draft, contents).filter(|_| has_repository);
    let repository = position.map(open).transpose().doing(&checking)?;

    let (mut files, mut staying) = (Vec::new(), contents.staying.clone());
    if let Destination::Head = destination {
        let merger = Merger::new((&shared.tree, store), draft.project())?;
        let merged = merge_files(job, (&merger, policy, store), contents, repository.as_ref());
        let left_out;
        (files, left_out) = merged.map_err(|error| error.at(format_args!("the draft {name}")))?;
        staying.extend(left_out);
    }
    let mut shown = mark_conflicts(&mut files, &shared.tree);
    shown.extend(empty_directories(&files));
    shown.sort_by(|a, b| a.path.cmp(&b.path));

    let (mut commits, mut blocked) = (None, None);
    let own = repository.as_ref().filter(|repository| repository.has_new(&destination));
    if let Some((repository, tip)) = own.zip(contents.tip.as_ref()) {
        let landing = HashMap::<_, _>::from_iter(files.iter().map(|edit| (&edit.path, edit.new)));
        let is_shown = |path: &RelPath, version| {
            let after = landing.get(path).copied().or_else(|| shared.tree.version(path).ok());
            matches!(destination, Destination::Head)
                && after.is_some_and(|after| PathVersion::is_same(after, version))
        };
        let names = &mut job.memory.git.of(&git_dir()).names;
        names.use_setting(setting);
        let (count, newest, versions) =
            repository.examine((store, names), &is_shown).doing(&checking)?;
        let subject = |(id, text): (String, Vec<u8>)| (id, crate::bytes::encode(&text).into());
        commits = Some(Commits {
            repository: git_dir(),
            name: repository.ref_name(&destination),
            tip: tip.to_string(),
            count,
            newest: newest.into_iter().map(subject).collect(),
            carries: Vec::new(),
            lands_as: None,
            switches_host: false,
            is_left: false,
        });
        shown.extend(versions.into_iter().map(committed_edit));
        shown.sort_by(|a, b| a.path.cmp(&b.path));
        blocked = repository.obstacle(&destination).doing(&checking)?;
    }

    let (gated, ordinary) =
        sort::group((&shared.tree, store, &named), (&shown, &files), &contents.trees);
    let named = gated.iter().flat_map(|change| change.named.clone()).collect();
    let pending = job.memory.ids.name_whole(shown, files, commits.clone(), named);
    let obstacle = obstacle((job, store), wish, &pending, blocked, has_repository)?;
    let rebase =
        repository.as_ref().map(|commits| rebase(commits, draft, contents)).transpose()?.flatten();
    let id = pending.change.id.clone();
    let offer = Offer { id, gated, ordinary, commits, obstacle, staying, rebase, has_repository };
    then(job, Worked { offer, pending, commits: own.map(|own| (own, destination)) })
}

/// The edits to the real tree, and a line for each kind of edit that is left out.
fn merge_files(
    job: &Job,
    (merger, policy, store): (&Merger, &Policy, &Store),
    contents: &Contents,
    repository: Option<&DraftCommits>,
) -> Result<(Vec<Edit>, Vec<String>)> {
    let (mut edits, reading) = (contents.edits.clone(), "read its commits");
    let trees = sort::leave_lent_trees(&job.shared().tree, policy, &mut edits);
    let later = repository.map(|commits| commits.later_bases(store)).transpose().doing(reading)?;
    let later = later.unwrap_or_default();

    // `git stash` and `git clean` in a draft must not take the person's uncommitted work away.
    let added = edits.iter().filter(|edit| edit.old.is_none()).filter_map(|edit| edit.new);
    let moved: HashSet<_> = added.map(|version| version.blake3).collect();
    let may_undo = |edit: &&Edit| {
        let is_move =
            |old: Version| edit.new.is_none() && old.size > 0 && moved.contains(&old.blake3);
        !later.contains_key(&edit.path)
            && !edit.old.is_some_and(is_move)
            && !PathVersion::is_same(edit.old, edit.new)
    };
    let candidates = edits.iter().filter(may_undo).map(|edit| (&edit.path, edit.new));
    let undone =
        repository.map(|commits| commits.as_at_start(candidates)).transpose().doing(reading)?;
    let undone = undone.unwrap_or_default();
    let around: BTreeSet<_> = undone.iter().flat_map(RelPath::ancestors).collect();
    let mut files = merger.merge(&edits, &later)?;
    let is_kept = |edit: &mut Edit| {
        undone.contains(&edit.path) || edit.new.is_none() && around.contains(&edit.path)
    };
    let kept =
        files.extract_if(.., is_kept).map(|edit| edit.path).filter(|path| undone.contains(path));
    let kept = Vec::from_iter(kept);

    let never = sort::judge_again(job, (policy, store), &mut files);
    let lines = [
        first_and_more(&Vec::from_iter(trees)).map(|trees| {
            format!("what it has written in {trees}, which git ignores or holdfs keeps private")
        }),
        first_and_more(&kept)
            .map(|paths| format!("its removal of your uncommitted work in {paths}")),
        first_and_more(&never)
            .map(|paths| format!("{paths}, which the rules keep private or deny")),
    ];
    Ok((files, lines.into_iter().flatten().collect()))
}

/// The new directories in which nothing lands. Any other shows in the paths of what it has.
fn empty_directories(files: &[Edit]) -> impl Iterator<Item = Edit> {
    let parents = HashSet::<_>::from_iter(files.iter().map(|edit| edit.path.split().0));
    let is_made = |edit: &&Edit| {
        edit.old.is_none() && edit.new.is_some_and(Version::is_dir) && !edit.conflict
    };
    files
        .iter()
        .filter(is_made)
        .filter(move |edit| !parents.contains(edit.path.as_bytes()))
        .cloned()
}

fn rebase(commits: &DraftCommits, draft: &Draft, contents: &Contents) -> Result<Option<Rebase>> {
    let Some((onto, above)) = commits.host_commit().zip(commits.cut_for_rebase()) else {
        return Ok(None);
    };
    let (copy, written) = (
        draft.project().tree()?,
        HashSet::<_>::from_iter(contents.edits.iter().map(|edit| &edit.path)),
    );
    let mut outdated =
        commits.uncommitted_and_changed_since(&copy).doing("read the host's commits")?;
    outdated.retain(|path| !written.contains(path));
    Ok(Some(Rebase { onto: onto.to_string(), above: above.to_string(), outdated }))
}

fn destination(wish: &Wish) -> Result<Destination> {
    let Some(name) = &wish.branch else { return Ok(Destination::Head) };
    draft::branch(name).map(Destination::Branch).ok_or_else(|| {
        Error::new(format_args!("{name} cannot be the name of a branch"))
            .hint("use letters, digits, `-`, `_`, `.` and `/`")
    })
}

fn position(draft: &Draft, contents: &Contents) -> Option<Position> {
    let ((start, synced), id) = (draft.foundations(), |hex: &str| hex.parse::<ObjectId>().ok());
    Some(Position {
        tip: contents.tip.as_ref().and_then(Value::id)?,
        start: start.and_then(id),
        synced: synced.iter().filter_map(|hex| id(hex)).collect(),
    })
}

fn committed_edit(Committed { path, old, new, commit, rule }: Committed) -> Edit {
    let rule = rule.unwrap_or_else(|| RuleInfo::builtin(Builtin::Draft));
    Edit { commit: Some(commit), ..Edit::new(Side::SHARED, &path, old, new, rule) }
}
