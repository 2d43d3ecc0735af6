//! The files that a run changed, each once, whether its edits landed or were held.

use std::collections::{BTreeMap, HashMap};

use super::edit::{Action, FileEdit, State};
use crate::path::RelPath;

/// What has become of an edit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It reached the real tree with no approval.
    Landed,
    Held,
    /// It is an ordinary edit in a draft, and waits only because the draft does.
    Drafted,
    Approved,
    Rejected,
    /// It is in the queue as part of another run's later edit.
    Rewritten,
    /// It left the queue with no decision on this version.
    Gone,
    /// It was applied or approved, and an undo has taken it back. A step has this as a second standing.
    Undone,
}

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Landed => "applied",
            Self::Held => "held",
            Self::Drafted => "ordinary",
            Self::Approved => "approved",
            Self::Rejected => "rejected",
            Self::Rewritten => "held and since rewritten",
            Self::Gone => "no longer held",
            Self::Undone => "undone",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Step {
    pub edit: FileEdit,
    pub standing: Standing,
    /// The id of the change that has it, or had it.
    pub change: Option<String>,
    pub is_undone: bool,
}

impl Step {
    pub fn new(edit: FileEdit, standing: Standing) -> Self {
        Self { edit, standing, change: None, is_undone: false }
    }

    /// What has become of it, in order.
    pub fn standings(&self) -> impl Iterator<Item = Standing> + use<> {
        [self.standing].into_iter().chain(self.is_undone.then_some(Standing::Undone))
    }
}

pub struct File {
    /// From before its first step to after its last.
    pub net: FileEdit,
    /// In order. There are several if, say, one edit landed and the next was held.
    pub steps: Vec<Step>,
}

impl File {
    /// In path order. A file that a move replaced comes before the moved one.
    pub fn list(landed: &[FileEdit], mut gated: Vec<Step>) -> Vec<Self> {
        let mut steps = BTreeMap::<RelPath, Vec<Vec<Step>>>::new();
        for edit in landed {
            let step = Step::new(edit.clone(), Standing::Landed);
            steps.entry(edit.path.clone()).or_default().push(vec![step]);
        }
        gated.retain_mut(|step| step.edit.reduce_to_file());
        for step in pair_moves(gated, |path| steps.contains_key(path)) {
            let at_path = steps.entry(step.edit.path.clone()).or_default();
            match at_path.last_mut() {
                Some(earlier) => earlier.push(step),
                None => at_path.push(vec![step]),
            }
        }
        steps.into_values().flatten().map(Self::new).collect()
    }

    fn new(mut steps: Vec<Step>) -> Self {
        steps.sort_by_key(|step| step.edit.seq);
        let edits = || steps.iter().map(|step| &step.edit);
        let first = edits().min_by_key(|edit| edit.first).expect("a file has a step");
        let last = edits().next_back().expect("a file has a step");
        let net = FileEdit {
            // A later step may know the content that a move or a `chmod` did not record.
            old: match (first.old, first.new) {
                (State::Unknown, State::Same) => last.old,
                (old, _) => old,
            },
            new: edits().map(|edit| edit.new).rfind(|new| *new != State::Same).unwrap_or(last.new),
            old_mode: first.old_mode.or(last.old_mode.filter(|_| first.new == State::Same)),
            from: first.from.clone(),
            ..last.clone()
        };
        Self { net, steps }
    }

    /// A file that was added, and whose deletion is held, is in the project and counts as added.
    pub fn action(&self) -> Action {
        if self.net.old == State::Absent { Action::Added } else { self.net.action() }
    }

    pub fn has(&self, standing: Standing) -> bool {
        self.steps.iter().any(|step| step.standing == standing)
    }
}

/// The queue has a move as a deletion and an addition. Only paths with no other step are paired.
fn pair_moves(mut steps: Vec<Step>, has_landed: impl Fn(&RelPath) -> bool) -> Vec<Step> {
    let mut per_path = HashMap::<RelPath, usize>::new();
    steps.iter().for_each(|step| *per_path.entry(step.edit.path.clone()).or_default() += 1);
    let empty = State::File(blake3::hash(b""));
    let key = |step: &Step, nothing: State, content: State| {
        let is_alone = per_path[&step.edit.path] == 1 && !has_landed(&step.edit.path);
        let is_usable = is_alone && nothing == State::Absent && content != empty;
        (is_usable && content.hash().is_some()).then(|| (content, step.change.clone()))
    };
    let mut deleted = HashMap::<_, Vec<usize>>::new();
    for (at, step) in steps.iter().enumerate().rev() {
        if let Some(key) = key(step, step.edit.new, step.edit.old) {
            deleted.entry(key).or_default().push(at);
        }
    }
    let mut is_source = vec![false; steps.len()];
    for at in 0..steps.len() {
        let added = key(&steps[at], steps[at].edit.old, steps[at].edit.new);
        let Some(source) = added.and_then(|key| deleted.get_mut(&key)?.pop()) else { continue };
        let FileEdit { path, old, old_mode, .. } = steps[source].edit.clone();
        let edit = &mut steps[at].edit;
        (edit.from, edit.old, edit.old_mode, is_source[source]) = (Some(path), old, old_mode, true);
    }
    steps
        .into_iter()
        .zip(is_source)
        .filter(|(_, is_source)| !is_source)
        .map(|(step, _)| step)
        .collect()
}
