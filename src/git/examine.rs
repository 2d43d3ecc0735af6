//! Finds the gated versions that a ref's new commits would carry to the host. One sync has one
//! [`Examiner`], which judges each commit once, however many refs lead to it.

use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use gix_hash::ObjectId;
use gix_object::Kind;

use super::COMMIT_LIMIT;
use super::check::{Carried, Checker};
use super::diff::Differ;
use super::fault::{Fault, Result, refuse};
use super::history::Reach;
use super::judge::{Findings, Judge, Needed, Role};
use super::judged::{Judged, Judgement};
use super::names::CommitNames;
use super::objects::Links;
use super::objects::Objects;
use super::precedent::Precedents;
use super::state::Fork;
use crate::path::RelPath;

/// A ref that a view offers to the host.
#[derive(Clone, Default)]
pub struct Offer {
    pub is_stash: bool,
    /// Commits that count as the host's for this one ref, besides its branches.
    pub also: Vec<ObjectId>,
    /// The commit of the host's main work tree.
    pub head: Option<ObjectId>,
}

pub struct Examined {
    pub tip: ObjectId,
    offer: Offer,
    /// The new commits. Each comes after one of its children.
    pub commits: Vec<(ObjectId, Arc<Links>)>,
    /// Oldest first.
    pub carried: Vec<Arc<Carried>>,
}

/// How many of a ref's new commits are named.
const NAMED: usize = 50;

impl Examined {
    /// The ids and subjects of the newest commits.
    pub fn newest(&self, objects: &Objects) -> Result<Vec<(String, Vec<u8>)>> {
        let mut commits: Vec<_> = self.commits.iter().collect();
        commits.sort_by_key(|(_, links)| std::cmp::Reverse(links.time));
        let describe = |id: &ObjectId| Ok((id.to_string(), objects.commit(id)?.subject));
        commits.into_iter().take(NAMED).map(|(id, _)| describe(id)).collect()
    }

    /// A commit of the host's that the new ones build on.
    pub fn base(&self) -> Option<ObjectId> {
        let own: HashSet<_> = self.commits.iter().map(|(id, _)| id).collect();
        let mut parents = self.commits.iter().flat_map(|(_, links)| &links.parents);
        parents.find(|id| !own.contains(id)).copied()
    }
}

/// What must go to the host with commits that have just been judged to carry nothing.
pub struct Cargo {
    /// What the host lacks, each object after those that it names.
    pub missing: Vec<Needed>,
    pub paths: Vec<RelPath>,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// Only the views have the commit.
    Private,
    /// The host has it, but on none of its local branches.
    Stray,
    /// It is on a branch of the host's, or has landed in this sync.
    Known,
}

/// Whether a judgement from an earlier sync will do.
#[derive(Clone, Copy, PartialEq)]
enum Memory {
    Use,
    Ignore,
}

pub struct Examiner<'a> {
    checker: &'a Checker<'a>,
    names: &'a mut CommitNames,
    judged: &'a mut Judged,
    /// The tips of the host's local branches, work trees and fetched default branches, and what
    /// they lead to.
    branches: Vec<ObjectId>,
    reach: Reach<'a>,
    precedents: Precedents<'a>,
    standings: HashMap<ObjectId, Standing>,
    /// The commits that this sync has judged. Their suspects are in `judged`.
    fresh: HashMap<ObjectId, Findings>,
    /// The same for the parts of the stash that was last examined.
    stash_parts: HashMap<ObjectId, Findings>,
    /// The suspects of each commit that nothing but a precedent could clear.
    uncleared: HashMap<ObjectId, Vec<Arc<Carried>>>,
    /// The commits and tips that are still worth remembering.
    used: HashSet<ObjectId>,
}

impl<'a> Examiner<'a> {
    pub fn new(
        checker: &'a Checker<'a>,
        names: &'a mut CommitNames,
        judged: &'a mut Judged,
        branches: Vec<ObjectId>,
    ) -> Self {
        Self {
            checker,
            names,
            judged,
            reach: Reach::new(checker.objects, branches.iter().copied()),
            branches,
            precedents: Precedents::new(checker.objects),
            standings: HashMap::new(),
            fresh: HashMap::new(),
            stash_parts: HashMap::new(),
            uncleared: HashMap::new(),
            used: HashSet::new(),
        }
    }

    /// Ends the sync, and forgets the commits that no longer wait.
    pub fn finish(mut self) {
        self.used.retain(|id| self.standings.get(id) != Some(&Standing::Known));
        self.judged.keep_only(&self.used);
    }

    pub fn names(&mut self) -> &mut CommitNames {
        self.names
    }

    /// What `tip` carries, as far as is remembered. That is enough to keep it waiting.
    pub fn examine(&mut self, tip: ObjectId, offer: Offer, fork: &Fork) -> Result<Examined> {
        self.refusing(tip, |this| this.examine_with(Memory::Use, tip, offer, fork))
    }

    /// Judges afresh what was only remembered. If it still carries nothing, it may land.
    pub fn confirm(&mut self, examined: &mut Examined, fork: &Fork) -> Result<Option<Cargo>> {
        let Examined { tip, offer, .. } = examined;
        let (tip, offer) = (*tip, offer.clone());
        *examined =
            self.refusing(tip, |this| this.examine_with(Memory::Ignore, tip, offer, fork))?;
        if !examined.carried.is_empty() {
            return Ok(None);
        }
        let objects = self.checker.objects;
        let (mut needed, mut paths) = (Vec::new(), Vec::new());
        for (id, _) in examined.commits.iter().rev() {
            let findings = self.stash_parts.remove(id).or_else(|| self.fresh.remove(id));
            let findings = findings.expect("it has just been judged");
            needed.extend(findings.needed);
            paths.extend(findings.paths);
        }
        let tags = objects.peel(tip)?.1.into_iter().rev();
        needed.extend(tags.map(|id| Needed::new(id, Kind::Tag, None)));
        let (mut missing, mut listed) = (Vec::<Needed>::new(), HashMap::<_, usize>::new());
        for object in needed {
            if let Some(first) = listed.get(&(object.kind, object.id)) {
                missing.get_mut(*first).into_iter().for_each(|first| first.passes |= object.passes);
            } else if objects.host_has(&object.id) {
                listed.insert((object.kind, object.id), usize::MAX);
                // Trees and commits have been read as what they claim to be.
                if object.kind == Kind::Blob {
                    self.refusing(tip, |_| objects.expect(&object.id, Kind::Blob))?;
                }
            } else {
                listed.insert((object.kind, object.id), missing.len());
                missing.push(object);
            }
        }
        Ok(Some(Cargo { missing, paths }))
    }

    /// The host has the objects of these commits, so other refs need not walk them.
    pub fn landed(&mut self, examined: &Examined) {
        // What only this ref's own past vouched for is still new to the others.
        let is_vouched = examined.offer.is_stash || !examined.offer.also.is_empty();
        let standing = if is_vouched { Standing::Stray } else { Standing::Known };
        for (id, _) in &examined.commits {
            let old = self.standings.entry(*id).or_insert(standing);
            if *old != Standing::Known {
                *old = standing;
            }
            self.used.remove(id);
            // The next ref may lead through it too, and needs nothing more of it.
            if !examined.offer.is_stash {
                self.fresh.insert(*id, Findings::default());
            }
        }
    }

    /// The host's commits that the examined ones build on.
    pub fn foundations(&mut self, examined: &Examined) -> Vec<ObjectId> {
        let objects = self.checker.objects;
        let private = |id: &ObjectId| self.standings.get(id) == Some(&Standing::Private);
        let own = examined.commits.iter().filter(|(id, _)| private(id));
        let below = own.flat_map(|(_, links)| &links.parents).chain([&examined.tip]);
        below.filter(|id| !private(id) && objects.host_has(id)).copied().collect()
    }

    /// Whether a fetched `tip` carries anything. Nobody is shown what, so the first find will do.
    pub fn carries_any(&mut self, tip: ObjectId, offer: &Offer, fork: &Fork) -> Result<bool> {
        self.refusing(tip, |this| {
            let objects = this.checker.objects;
            objects.restart_count();
            let (commit, _) = objects.peel(tip)?;
            let mut also = Reach::new(objects, offer.also.iter().copied());
            let (mut differ, mut seen) = (Differ::new(objects), HashSet::new());
            let mut todo: Vec<_> =
                [commit].into_iter().chain(this.judged.why_fetched_stays(&tip)).collect();
            while let Some(id) = todo.pop() {
                let Some(links) = this.visit(id, Memory::Use, &mut seen, &mut also)? else {
                    continue;
                };
                let found = this.suspects(id, Memory::Use, &mut differ, offer, fork)?;
                if !this.without_precedent(found, commit).is_empty() {
                    this.judged.set_fetched_stays(tip, id);
                    return Ok(true);
                }
                todo.extend(links.parents.iter().rev());
            }
            Ok(false)
        })
    }

    /// Whether a tag came with a fetch, if an earlier sync has found that out.
    pub fn was_fetched(&self, tag: ObjectId) -> Option<bool> {
        match self.judged.why_fetched_stays(&tag) {
            Some(_) => Some(true),
            None => self.judged.is_queued(&tag).then_some(false),
        }
    }

    /// Remembers that a tag is the views' own work, and waits for a decision.
    pub fn note_queued(&mut self, tag: ObjectId) {
        self.judged.set_queued(tag);
    }

    /// Remembers that `tip` cannot land, which took since `start` to find.
    pub fn refuse(&mut self, tip: ObjectId, why: &str, start: Instant) {
        self.judged.set_refusal(tip, why.into(), start.elapsed());
    }

    /// Remembers a refusal of `tip`, and gives the same one the next time.
    fn refusing<T>(
        &mut self,
        tip: ObjectId,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.used.insert(tip);
        if let Some(why) = self.judged.refusal(&tip) {
            return Err(refuse(why));
        }
        let start = Instant::now();
        work(self).inspect_err(|fault| {
            if let Fault::Refused(why) = fault {
                self.refuse(tip, why, start);
            }
        })
    }

    fn examine_with(
        &mut self,
        memory: Memory,
        tip: ObjectId,
        offer: Offer,
        fork: &Fork,
    ) -> Result<Examined> {
        let objects = self.checker.objects;
        objects.restart_count();
        let (commit, _) = objects.peel(tip)?;
        let (mut commits, mut seen, mut todo) = (Vec::new(), HashSet::new(), vec![commit]);
        if offer.is_stash {
            // Applying a stash writes out its parts, even one that is an old commit of the host's.
            let parts = objects.links(&commit)?.parents.iter().skip(1).copied().collect::<Vec<_>>();
            for id in [commit].into_iter().chain(parts).filter(|id| seen.insert(*id)) {
                let links = objects.links(&id)?;
                self.standing(id, &links);
                todo.extend(&links.parents);
                commits.push((id, links));
            }
        }
        let mut also = Reach::new(objects, offer.also.iter().copied());
        // First parents first: one commit's tree is then close to the next one's.
        while let Some(id) = todo.pop() {
            if let Some(links) = self.visit(id, memory, &mut seen, &mut also)? {
                todo.extend(links.parents.iter().rev());
                commits.push((id, links));
            }
        }
        self.stash_parts.clear();
        let mut roles = HashMap::new();
        if offer.is_stash {
            // It is exempt as a root only while the stash alone builds on it.
            let children = |id| commits.iter().filter(move |(_, links)| links.parents.contains(id));
            let untracked = commits[0].1.parents.get(2).filter(|id| children(id).count() == 1);
            roles.extend(untracked.map(|id| (*id, Role::Untracked)));
            roles.insert(commit, Role::Stash);
        }
        let (mut differ, mut found) = (Differ::new(objects), Vec::new());
        for (id, _) in &commits {
            found.push(match roles.get(id) {
                Some(role) => self.stash_suspects(*id, *role, &mut differ, &offer, fork)?,
                None => self.suspects(*id, memory, &mut differ, &offer, fork)?,
            });
        }
        let mut carried =
            self.without_precedent(found.into_iter().rev().flatten().collect(), commit);
        let mut listed = HashSet::new();
        carried.retain(|one| listed.insert((one.path.clone(), one.item)));
        Ok(Examined { tip, offer, commits, carried })
    }

    /// The links of a commit, if it is new and this walk has not `seen` it.
    fn visit(
        &mut self,
        id: ObjectId,
        memory: Memory,
        seen: &mut HashSet<ObjectId>,
        also: &mut Reach,
    ) -> Result<Option<Arc<Links>>> {
        if self.standings.get(&id) == Some(&Standing::Known) || !seen.insert(id) {
            return Ok(None);
        }
        let links = match self.judged.commit(&id).filter(|_| memory == Memory::Use) {
            Some(judgement) => judgement.links.clone(),
            None => self.checker.objects.links(&id)?,
        };
        let is_new = match self.standing(id, &links) {
            Standing::Private => true,
            Standing::Stray => !also.contains(&id, links.time),
            Standing::Known => false,
        };
        if is_new && seen.len() > COMMIT_LIMIT {
            return Err(refuse(format_args!("it has more than {COMMIT_LIMIT} new commits")));
        }
        Ok(is_new.then_some(links))
    }

    fn standing(&mut self, id: ObjectId, links: &Links) -> Standing {
        *self.standings.entry(id).or_insert_with(|| {
            if !self.checker.objects.host_had(&id) {
                Standing::Private
            } else if self.reach.contains(&id, links.time) {
                Standing::Known
            } else {
                Standing::Stray
            }
        })
    }

    /// What an ordinary commit carries. It is judged unless that has been done.
    fn suspects(
        &mut self,
        id: ObjectId,
        memory: Memory,
        differ: &mut Differ<'a>,
        offer: &Offer,
        fork: &Fork,
    ) -> Result<Vec<Arc<Carried>>> {
        self.used.insert(id);
        let is_stale = memory == Memory::Ignore && !self.fresh.contains_key(&id);
        if is_stale || self.judged.commit(&id).is_none() {
            let (checker, head) = (self.checker, offer.head);
            let mut judge = Judge { checker, names: self.names, differ, fork, head };
            let mut findings = judge.judge(id, Role::Ordinary)?;
            let (links, suspects) =
                (checker.objects.links(&id)?, std::mem::take(&mut findings.suspects));
            self.judged.set_commit(id, Arc::new(Judgement { links, suspects }));
            self.fresh.insert(id, findings);
            self.uncleared.remove(&id);
        }
        let suspects = &self.judged.commit(&id).expect("it has been judged").suspects;
        if !suspects.is_empty() && !self.uncleared.contains_key(&id) {
            self.uncleared.insert(id, self.checker.uncleared(id, suspects)?);
        }
        Ok(self.uncleared.get(&id).cloned().unwrap_or_default())
    }

    /// The same for a part of a stash, whose judgement holds for no other ref.
    fn stash_suspects(
        &mut self,
        id: ObjectId,
        role: Role,
        differ: &mut Differ<'a>,
        offer: &Offer,
        fork: &Fork,
    ) -> Result<Vec<Arc<Carried>>> {
        let (checker, head) = (self.checker, offer.head);
        let findings = Judge { checker, names: self.names, differ, fork, head }.judge(id, role)?;
        let carried = checker.uncleared(id, &findings.suspects)?;
        self.stash_parts.insert(id, findings);
        Ok(carried)
    }

    fn without_precedent(
        &mut self,
        mut found: Vec<Arc<Carried>>,
        tip: ObjectId,
    ) -> Vec<Arc<Carried>> {
        if !self.branches.is_empty() && found.iter().any(|one| one.repeats.is_some()) {
            let edits = self.precedents.apart_from(&self.branches, tip);
            found.retain(|one| !one.repeats.as_ref().is_some_and(|edit| edits.cover(edit)));
        }
        found
    }
}
