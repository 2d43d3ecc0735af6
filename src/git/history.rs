//! Walks the commit graph.

use std::collections::{BinaryHeap, HashMap, HashSet, VecDeque};

use gix_hash::ObjectId;

use super::fault::Result;
use super::objects::{Links, Objects};

/// How much older than its parent a commit may claim to be, and still lead to it.
const SKEW: i64 = 24 * 3600;

/// The commits that some tips lead to, found newest first and only as far as is asked. A clock that
/// was far off can hide a commit, which then counts as new and is checked again.
pub struct Reach<'a> {
    objects: &'a Objects<'a>,
    seen: HashSet<ObjectId>,
    unread: Vec<ObjectId>,
    frontier: BinaryHeap<(i64, Vec<ObjectId>)>,
}

impl<'a> Reach<'a> {
    pub fn new(objects: &'a Objects<'a>, tips: impl IntoIterator<Item = ObjectId>) -> Self {
        let mut reach =
            Self { objects, seen: HashSet::new(), unread: Vec::new(), frontier: BinaryHeap::new() };
        tips.into_iter().for_each(|tip| reach.add(tip));
        reach
    }

    pub fn add(&mut self, tip: ObjectId) {
        if self.seen.insert(tip) {
            self.unread.push(tip);
        }
    }

    /// Whether the tips lead to `id`, a commit that was made at `time`.
    pub fn contains(&mut self, id: &ObjectId, time: i64) -> bool {
        while !self.seen.contains(id) {
            for commit in self.unread.drain(..).filter_map(|id| self.objects.links(&id).ok()) {
                self.frontier.push((commit.time, commit.parents.clone()));
            }
            if self.frontier.peek().is_none_or(|(newest, _)| *newest < time.saturating_sub(SKEW)) {
                return false;
            }
            let (_, parents) = self.frontier.pop().expect("it has one");
            parents.into_iter().for_each(|parent| self.add(parent));
        }
        true
    }
}

/// Whether `tip` leads to `ancestor`, whatever the dates say.
pub fn leads_to(objects: &Objects, tip: ObjectId, ancestor: ObjectId) -> bool {
    objects.restart_count();
    Reach::new(objects, [tip]).contains(&ancestor, i64::MIN)
}

/// The newest commits that both lead to. Wrong dates can add older ones, but hide none.
pub fn merge_bases(objects: &Objects, pair: [ObjectId; 2]) -> Result<Vec<ObjectId>> {
    const BOTH: u8 = 1 | 2;
    const BELOW_BASE: u8 = 4;
    let (mut marks, mut queue) = (HashMap::<_, u8>::new(), BinaryHeap::new());
    let (mut next, mut found) = (vec![(pair[0], 1), (pair[1], 2)], HashMap::new());
    // How many in the queue could still lead to a base.
    let mut open = 0;
    loop {
        for (id, more) in next.drain(..) {
            let mark = marks.entry(id).or_default();
            if *mark | more != *mark {
                *mark |= more;
                let commit = objects.links(&id)?;
                queue.push((commit.time, id, *mark < BELOW_BASE, commit.parents.clone()));
                open += usize::from(*mark < BELOW_BASE);
            }
        }
        let Some((time, id, is_open, parents)) = queue.pop().filter(|_| open > 0) else { break };
        open -= usize::from(is_open);
        let mut mark = marks[&id];
        if mark == BOTH {
            found.insert(id, (time, parents.clone()));
            mark |= BELOW_BASE;
        }
        next.extend(parents.into_iter().map(|parent| (parent, mark)));
    }
    let mut below = Reach::new(objects, found.values().flat_map(|it| it.1.clone()));
    let is_alone = found.len() == 1;
    found.retain(|id, (time, _)| is_alone || !below.contains(id, *time));
    Ok(found.into_keys().collect())
}

/// The commits that `tips` lead to, nearest first, up to those that `is_known` accepts. At most `most`.
pub fn stretch(
    objects: &Objects,
    tips: &[ObjectId],
    most: usize,
    mut is_known: impl FnMut(&ObjectId, &Links) -> bool,
) -> Result<Vec<ObjectId>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut todo = VecDeque::from(tips.to_vec());
    while let Some(id) = todo.pop_front().filter(|_| found.len() < most) {
        if !seen.insert(id) {
            continue;
        }
        let links = objects.links(&id)?;
        if !is_known(&id, &links) {
            todo.extend(&links.parents);
            found.push(id);
        }
    }
    Ok(found)
}
