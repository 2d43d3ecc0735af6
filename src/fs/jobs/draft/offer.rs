//! Works out what landing a draft would do to the real tree and the host's refs. Nothing lands.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use gix_hash::ObjectId;
use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::merge::{DraftObjects, Merger};
use crate::error::{Doing, Error, Result};
use crate::fs::jobs::checks::find_stand_in;
use crate::fs::jobs::git::CommitJudge;
use crate::fs::jobs::job::Job;
use crate::fs::jobs::settle::settle_all;
use crate::git::draft::{self, Committed, Destination, DraftCommits, Obstacle, Position, git_dir};
use crate::git::{PathVersion, Repository, Value, describe_ref};
use crate::holding::{Change, Commits, Edit, Named, Pending, mark_conflicts};
use crate::path::RelPath;
use crate::policy::{Builtin, Policy, RuleInfo, Verdict};
use crate::project::Draft;
use crate::text::first_and_more;
use crate::version::{Side, Version};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Wish {
    pub name: String,
    pub contents: Contents,
    /// Only the commits land, as the branch of this name.
    pub branch: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Offer {
    pub id: String,
    /// What could run, the most urgent first. The store has the content of each new version.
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
    work_out(job, draft, wish, policy, |_, worked| Ok(worked.offer))
}

pub(super) fn work_out<T>(
    job: &mut Job,
    draft: &Draft,
    wish: &Wish,
    policy: &Arc<Policy>,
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

    let mut files = Vec::new();
    if let Destination::Head = destination {
        let later = repository.as_ref().map(|commits| commits.later_bases(&shared.store));
        let later = later.transpose().doing(&checking)?.unwrap_or_default();
        let copy = &draft.project().tree()?;
        let merger =
            Merger { real: &shared.tree, store: &shared.store, draft: draft.project(), copy };
        files = merger.merge(&contents.edits, &later)?;
        judge_again(job, policy, &mut files);
    }
    let mut shown = mark_conflicts(&mut files, &shared.tree);

    let (mut commits, mut blocked) = (None, None);
    let own = repository.as_ref().filter(|repository| repository.has_own());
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
            repository.examine((&shared.store, names), &is_shown).doing(&checking)?;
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

    let (gated, ordinary) = sort(job, &shown, &contents.gated)?;
    let named = gated.iter().flat_map(|change| change.named.clone()).collect();
    let pending = job.memory.ids.name_whole(shown, files, commits.clone(), named);
    let obstacle = obstacle(job, wish, &pending, blocked, has_repository)?;
    let rebase = repository.as_ref().and_then(|commits| {
        let (onto, above) = commits.host_commit().zip(commits.cut_for_rebase())?;
        Some(Rebase { onto: onto.to_string(), above: above.to_string() })
    });
    let (id, staying) = (pending.change.id.clone(), contents.staying.clone());
    let offer = Offer { id, gated, ordinary, commits, obstacle, staying, rebase, has_repository };
    then(job, Worked { offer, pending, commits: own.map(|own| (own, destination)) })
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

/// The host may have come to run a file since the draft began, or to keep a tree private.
fn judge_again(job: &Job, policy: &Policy, files: &mut Vec<Edit>) {
    let mut parts = job.lock();
    files.retain_mut(|edit| {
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
        strictest.verdict() <= Verdict::Hold
    });
}

fn committed_edit(Committed { path, old, new, commit, rule }: Committed) -> Edit {
    let rule = rule.unwrap_or_else(|| RuleInfo::builtin(Builtin::Draft));
    Edit { commit: Some(commit), ..Edit::new(Side::SHARED, &path, old, new, rule) }
}

/// The gated changes, and the other edits. What the draft's queue has together stays together.
fn sort(job: &Job, shown: &[Edit], queued: &[Change]) -> Result<(Vec<Change>, Vec<Edit>)> {
    let places = queued
        .iter()
        .enumerate()
        .flat_map(|(at, change)| change.paths().map(move |path| (path, at)));
    let places = HashMap::<_, _>::from_iter(places);
    let mut groups = BTreeMap::<_, Vec<Edit>>::new();
    for edit in shown {
        let key = places.get(&edit.path).copied().ok_or(&edit.path);
        groups.entry(key).or_default().push(edit.clone());
    }
    let (mut gated, mut ordinary) = (Vec::new(), Vec::new());
    for (key, edits) in groups {
        let mut change = Change::of(edits).expect("a group has an edit");
        if !change.is_gated() {
            ordinary.extend(change.edits);
            continue;
        }
        if let Ok(queued) = key.map(|at| &queued[at]) {
            let as_real = |named: &Named| {
                let version = job.shared().tree.version(&named.path);
                Ok(Named {
                    version: version.doing(format_args!("read {}", named.path))?,
                    ..named.clone()
                })
            };
            change.named = queued.named.iter().map(as_real).collect::<Result<_>>()?;
            change.tree = if change.edits.len() > 1 { queued.tree.clone() } else { None };
            change.unfollowed.clone_from(&queued.unfollowed);
        }
        gated.push(change);
    }
    gated.sort_by_cached_key(|change| (change.rule.trigger, change.label().clone()));
    ordinary.sort_by(|a, b| a.path.cmp(&b.path));
    Ok((gated, ordinary))
}

fn obstacle(
    job: &Job,
    Wish { name, contents, branch }: &Wish,
    pending: &Pending,
    of_commits: Option<Obstacle>,
    has_repository: bool,
) -> Result<Option<Error>> {
    let conflicts = pending.change.edits.iter().filter(|edit| edit.conflict);
    let conflicts = first_and_more(&Vec::from_iter(conflicts.map(|edit| edit.path.clone())));
    let (sync, reject) =
        (format!("`holdfs draft sync {name}`"), format!("`holdfs --draft {name} reject PATH`"));
    let (why, hint) = if let Some(what) = &contents.unfinished {
        (
            format!("a {what} is unfinished in it"),
            format!(
                "have the agent finish it, or look yourself with `holdfs run --draft {name} -- git status`"
            ),
        )
    } else if let Some(Obstacle::Unfinished(what)) = of_commits {
        (format!("your own {what} is under way"), "finish or abort that first".into())
    } else if let Some(Obstacle::HostMoved) = of_commits {
        let files = conflicts.map(|files| format!(", and both have changed {files}"));
        (
            format!("your HEAD has moved since its commits were made{}", files.unwrap_or_default()),
            format!(
                "{sync} rebases them onto it; `holdfs draft land {name} --branch` lands them as a branch"
            ),
        )
    } else if let Some(files) = conflicts {
        let by_git = format!("commit your edits, and {sync} leaves the conflict to the agent");
        let first =
            if has_repository { by_git } else { "edit either side until they agree".into() };
        (
            format!("both it and you have changed {files}, in ways that cannot be merged"),
            format!("{first}; or {reject} keeps your version"),
        )
    } else if let Some(Obstacle::Staged(path)) = of_commits {
        (
            format!("you have staged an edit to {path}, which its commits change too"),
            "unstage it with `git restore --staged`, which keeps your edit".into(),
        )
    } else if let Some(Obstacle::BranchTaken) = of_commits {
        let taken = describe_ref(&pending.change.commits[0].name);
        (
            format!("your {taken} has other commits, is checked out, or has a branch in its way"),
            "give another name with `--branch=NAME`".into(),
        )
    } else if branch.is_some() && pending.change.commits.is_empty() {
        (
            "it has no commits for a branch".into(),
            format!("`holdfs draft land {name}` lands its files"),
        )
    } else if let Some(path) = find_stand_in(job.shared(), pending)? {
        (
            format!("{path} has the stand-in that the agent reads in place of a dotenv file"),
            format!("carry over what you want by hand, and take it out with {reject}"),
        )
    } else {
        return Ok(None);
    };
    Ok(Some(Error::new(format_args!("the draft {name} cannot land: {why}")).hint(hint)))
}
