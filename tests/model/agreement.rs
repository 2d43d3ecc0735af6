//! After every step, the real tree, both views and the queue are what the reference model says.
//! Two steps that are interleaved act as if one of them came first.

use std::collections::BTreeMap;

use holdfs::holding::Change;
use holdfs::version::{Side, Version};

use crate::acts::{Act, Outcome, REFUSED};
use crate::daemon::{Report, Watches};
use crate::files::{self, Files, Item, Op, assert_same, within};
use crate::reference::{Decision, Model};
use crate::rig::{Disk, Rig, SIDES, Timing, name};
use crate::steps::{self, Step, is_private, names, pick};

const FILES: &[&str] = &[
    "a.rs",
    "b.rs",
    "src/a.rs",
    "lib/a.rs",
    "pkg/a.rs",
    "Makefile",
    "src/.exrc",
    ".vscode/a.rs",
    "__pycache__/a.rs",
    "__pycache__/b.rs",
];

#[test]
fn both_views_and_the_real_tree_agree_with_the_reference_model() {
    steps::check_costly(steps::step(names(FILES), names(&["lib", "pkg"])), steps::LONGEST, play);
}

/// With watches, the core keeps more of what it has seen.
pub fn play(steps: &[Step]) {
    let watches = if steps.len().is_multiple_of(2) { Watches::Refused } else { Watches::Granted };
    play_in(steps::project(), watches, steps);
}

pub fn play_in(real: Files, watches: Watches, steps: &[Step]) -> Vec<Timing> {
    let (rig, model) = (Rig::start(Disk::new(&real, watches)), Model { real, ..Model::default() });
    let (handles, queue, shown, timings) = Default::default();
    let mut both = Both { rig, model, handles, queue, shown, timings };
    for step in steps {
        both = both.step(step);
        both.compare();
    }
    both.rig.disk.verify();
    both.timings
}

/// The old and the new version of each edit in a queue, and whether it is in conflict.
type Edits = BTreeMap<(Side, String), (Option<Version>, Option<Version>, bool)>;

fn queued(queue: &[Change]) -> Edits {
    let edits = queue.iter().flat_map(|change| &change.edits);
    edits.map(|edit| ((edit.view, name(&edit.path)), (edit.old, edit.new, edit.conflict))).collect()
}

fn held(model: &Model) -> Edits {
    let entries = model.entries.iter().filter(|(key, _)| !is_private(&key.1));
    let edits = entries.map(|(key, entry)| {
        let [old, new] = [&entry.base, &entry.item].map(|item| item.as_ref().map(Item::version));
        (key.clone(), (old, new, model.is_conflict(&key.1, entry)))
    });
    edits.collect()
}

fn keys(change: &Change) -> Vec<(Side, String)> {
    change.edits.iter().map(|edit| (edit.view, name(&edit.path))).collect()
}

#[derive(Clone)]
struct Handle {
    side: Side,
    number: u64,
    /// `None` once the file has lost its name.
    path: Option<String>,
}

struct Both {
    rig: Rig,
    model: Model,
    handles: Vec<Handle>,
    queue: Vec<Change>,
    shown: Vec<String>,
    timings: Vec<Timing>,
}

impl Both {
    fn step(mut self, step: &Step) -> Self {
        match step {
            Step::In(side, op) => self.run(*side, op),
            Step::Open(side, path) => self.open(*side, path),
            Step::WriteOpen(at, data) => self.write_open(*at, data),
            Step::Close(at) => {
                if let Some(at) = pick(&self.handles, *at) {
                    let Handle { side, number, .. } = self.handles.remove(at);
                    self.rig.view(side).close(number);
                }
            }
            Step::Host(path, item, when) => self.host(path, item.as_ref(), *when),
            Step::Wait(time) => self.rig.wait(*time),
            Step::Meanwhile(work, at, between) => _ = self.meanwhile([work, between], *at),
            Step::Approve(at) | Step::Reject(at) => {
                if let Some(at) = pick(&self.queue, *at) {
                    let approves = matches!(step, Step::Approve(_));
                    let decision = if approves { Decision::Approve } else { Decision::Reject };
                    self.decide(&self.queue[at].clone(), decision);
                }
            }
            Step::ApproveOld(at) => {
                let id = pick(&self.shown, *at).map(|at| &self.shown[at]);
                if let Some(id) = id.filter(|id| self.queue.iter().all(|it| it.id != **id)) {
                    self.rig.approve(id).expect_err("a stale id is refused");
                }
            }
            Step::Forget(side) if self.handles.is_empty() => self.rig.view(*side).forget_all(),
            Step::Forget(_) => {}
            Step::Restart => {
                return Self { rig: Rig::start(self.rig.kill()), handles: Vec::new(), ..self };
            }
        }
        self
    }

    /// Takes the model through `change`, unless that leads outside what it defines.
    fn advance<T>(&mut self, change: impl FnOnce(&mut Model) -> T) -> Option<T> {
        let mut next = self.model.clone();
        let result = change(&mut next);
        next.is_defined().then(|| {
            next.settle();
            self.model = next;
            result
        })
    }

    /// Whether somebody but `actor` has a file at or beneath `top` open. Whether their handle
    /// follows the path or stays with the inode is left open.
    fn is_busy(&self, top: &str, actor: Option<Side>) -> bool {
        let others = self.handles.iter().filter(|it| Some(it.side) != actor);
        others.filter_map(|it| it.path.as_ref()).any(|path| within(path, top))
    }

    fn run(&mut self, side: Side, op: &Op) {
        if !self.model.allows(side, op) || op.paths().iter().any(|it| self.is_busy(it, Some(side)))
        {
            return;
        }
        let Some(expected) = self.advance(|model| model.run(side, op)) else { return };
        assert_eq!(self.rig.view(side).run(op), expected, "{op:?}");
        for handle in self.handles.iter_mut().filter(|_| expected.is_ok()) {
            handle.path = handle.path.as_ref().and_then(|path| op.carries(path));
        }
    }

    fn open(&mut self, side: Side, path: &str) {
        let append = Op::Append(path.into(), String::new());
        if self.model.allows(side, &append) && !self.is_busy(path, Some(side)) {
            let opened = self.rig.view(side).open(path, libc::O_RDWR | libc::O_APPEND);
            assert_eq!(opened.map(drop), self.model.clone().run(side, &append), "open {path}");
            self.handles.extend(opened.map(|number| Handle {
                side,
                number,
                path: Some(path.into()),
            }));
        }
    }

    fn write_open(&mut self, at: usize, data: &str) {
        let Some(at) = pick(&self.handles, at) else { return };
        let Handle { side, number, path } = self.handles[at].clone();
        let append = path.map(|path| Op::Append(path, data.into()));
        let run = |model: &mut Model| append.map_or(Ok(()), |op| model.run(side, &op));
        if let Some(expected) = self.advance(run) {
            assert_eq!(self.rig.view(side).write(number, None, data), expected);
        }
    }

    fn host(&mut self, path: &str, item: Option<&Item>, when: Report) {
        let possible = files::has_parent(&self.model.real, path) && !self.is_busy(path, None);
        if possible && self.advance(|model| model.host(path, item)).is_some() {
            self.rig.host(path, item, when);
        }
    }

    /// Whether the model can say what becomes of the open files. A view's own follow what lands.
    fn can_decide(&self, change: &Change, decision: Decision) -> bool {
        keys(change).iter().all(|(side, path)| {
            let alone = SIDES.iter().any(|side| self.model.entry(*side, path).is_none());
            !self.is_busy(path, (decision == Decision::Approve && alone).then_some(*side))
        })
    }

    fn decide(&mut self, change: &Change, decision: Decision) {
        if decision == Decision::Approve && change.conflict() {
            self.rig.approve(&change.id).expect_err("a conflict is refused");
        } else if self.can_decide(change, decision)
            && self.advance(|model| model.decide(&keys(change), decision)).is_some()
        {
            match decision {
                Decision::Approve => drop(self.rig.approve(&change.id).unwrap()),
                Decision::Reject => self.rig.reject(&change.id),
            }
        }
    }

    /// Takes `model` through one of two interleaved acts. `None` if that leads outside what it defines.
    fn foresee(&self, model: &mut Model, act: &Act) -> Option<Outcome> {
        let is_idle = |path: &str| !self.is_busy(path, None);
        let outcome = match *act {
            Act::In(side, op) if model.allows(side, op) && op.paths().into_iter().all(is_idle) => {
                model.run(side, op)
            }
            Act::WriteOpen(side, number, data) => {
                let is_it = |handle: &&Handle| (handle.side, handle.number) == (side, number);
                let path = self.handles.iter().find(is_it)?.path.clone()?;
                model.run(side, &Op::Append(path, data.into()))
            }
            Act::Host(path, item, _) if files::has_parent(&model.real, path) && is_idle(path) => {
                model.host(path, item);
                Ok(())
            }
            Act::Approve(change) => self.foresee_decision(model, change, Decision::Approve)?,
            Act::Reject(change) => self.foresee_decision(model, change, Decision::Reject)?,
            Act::Wait(_) => Ok(()),
            Act::In(..) | Act::Host(..) => return None,
        };
        model.is_defined().then(|| {
            model.settle();
            outcome
        })
    }

    fn foresee_decision(
        &self,
        model: &mut Model,
        change: &Change,
        decision: Decision,
    ) -> Option<Outcome> {
        if !self.can_decide(change, decision) {
            return None;
        }
        let now = held(model);
        let is_as_shown = queued(std::slice::from_ref(change)).iter().all(|(key, shown)| {
            now.get(key).is_some_and(|&(old, new, conflict)| {
                (old, new) == (shown.0, shown.1) && !(conflict && decision == Decision::Approve)
            })
        });
        if !is_as_shown {
            return Some(REFUSED);
        }
        model.decide(&keys(change), decision);
        Some(Ok(()))
    }

    /// `None` if the model cannot say what the two steps do, which then do not run.
    fn meanwhile(&mut self, steps: [&Step; 2], at: usize) -> Option<()> {
        let handles: Vec<_> = self.handles.iter().map(|open| (open.side, open.number)).collect();
        let [work, between] = steps.map(|step| Act::of(step, &self.queue, &handles));
        let (work, between) = (&work?, &between?);
        // The host takes no lock, so it can split a request in two. `races` has those cases.
        if let (Act::In(_, op), Act::Host(path, ..)) = (work, between)
            && op.paths().iter().any(|own| within(own, path) || within(path, own))
        {
            return None;
        }
        let (mut first, mut second) = (self.model.clone(), self.model.clone());
        let work_first = [self.foresee(&mut first, work)?, self.foresee(&mut first, between)?];
        let alone = (self.foresee(&mut second, between)?, second.clone());
        let work_second = [self.foresee(&mut second, work)?, alone.0];
        let mut orders = vec![(work_first, first), (work_second, second)];

        let (outcomes, timing) = Act::interleave(&self.rig, [work, between], at);
        self.timings.push(timing);
        let queue = self.rig.queue();
        // A change also gets a new id when another path joins it.
        if let Act::Approve(change) | Act::Reject(change) = work
            && queue.iter().all(|now| now.id != change.id)
        {
            orders.push(([REFUSED, alone.0], alone.1));
        }
        orders.retain(|(foreseen, _)| *foreseen == outcomes);
        assert!(!orders.is_empty(), "neither order gives {outcomes:?}");
        let (real, edits) = (self.rig.disk.files(), queued(&queue));
        let agents = self.rig.view(Side::Agent).files();
        let fits = |model: &Model| {
            model.real == real && held(model) == edits && model.shown(Side::Agent) == agents
        };
        // If none fits, the comparison after the step says how the first one differs.
        let order = orders.iter().position(|(_, model)| fits(model)).unwrap_or(0);
        self.model = orders.swap_remove(order).1;
        Some(())
    }

    fn compare(&mut self) {
        self.queue = self.rig.queue();
        let unseen =
            self.queue.iter().map(|it| it.id.clone()).filter(|id| !self.shown.contains(id));
        self.shown.extend(unseen.collect::<Vec<_>>());

        assert_same(&self.rig.disk.files(), &self.model.real, "the real tree");
        for side in SIDES {
            assert_same(&self.rig.view(side).files(), &self.model.shown(side), side.name());
        }
        let agents = self.model.shown(Side::Agent);
        for Handle { side, number, path } in self.handles.iter().filter(|it| it.side == Side::Agent)
        {
            if let Some(Item::File(text, _)) = path.as_ref().map(|path| &agents[path]) {
                assert_eq!(self.rig.view(*side).read(*number).as_ref(), Ok(text), "open {path:?}");
            }
        }
        assert_eq!(queued(&self.queue), held(&self.model), "the queue");
    }
}
