//! After every step, the real tree, both views and the queue are what the reference model says.

use std::collections::BTreeMap;

use holdfs::holding::Change;
use holdfs::version::Side;

use crate::files::{self, Item, Op, assert_same, within};
use crate::reference::Model;
use crate::rig::{Rig, SIDES, name};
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
    steps::check(steps::step(names(FILES), names(&["lib", "pkg"])), play);
}

pub fn play(steps: &[Step]) {
    let model = Model { real: steps::project(), ..Model::default() };
    let rig = Rig::new(&model.real);
    let mut both = Both { rig, model, handles: Vec::new(), queue: Vec::new(), shown: Vec::new() };
    for step in steps {
        both = both.step(step);
        both.compare();
    }
    both.rig.disk.verify();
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
            Step::Host(path, item) => self.host(path, item),
            Step::Approve(at) | Step::Reject(at) => {
                if let Some(at) = pick(&self.queue, *at) {
                    self.decide(&self.queue[at].clone(), matches!(step, Step::Approve(_)));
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

    fn host(&mut self, path: &str, item: &Option<Item>) {
        let edit = |model: &mut Model| {
            model.real.retain(|it, _| !within(it, path));
            files::set(&mut model.real, path, item.clone());
        };
        let possible = files::has_parent(&self.model.real, path) && !self.is_busy(path, None);
        if possible && self.advance(edit).is_some() {
            self.rig.host(path, item.as_ref());
        }
    }

    fn decide(&mut self, change: &Change, approve: bool) {
        let keys: Vec<_> = change.edits.iter().map(|it| (it.view, name(&it.path))).collect();
        // The view's own open files follow what lands.
        let follows = |(side, path): &(Side, String)| {
            let alone = SIDES.iter().any(|side| self.model.entry(*side, path).is_none());
            !self.is_busy(path, Some(*side).filter(|_| approve && alone))
        };
        if approve && change.conflict() {
            self.rig.approve(&change.id).expect_err("a conflict is refused");
            return;
        }
        let decide = |model: &mut Model| {
            for key in &keys {
                let entry = model.entries.remove(key).unwrap();
                if approve {
                    files::set(&mut model.real, &key.1, entry.item);
                }
            }
        };
        match keys.iter().all(follows).then(|| self.advance(decide)).flatten() {
            Some(()) if approve => drop(self.rig.approve(&change.id).unwrap()),
            Some(()) => self.rig.reject(&change.id),
            None => {}
        }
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
        let edits = self.queue.iter().flat_map(|change| &change.edits);
        let queued = edits.map(|it| ((it.view, name(&it.path)), (it.old, it.new, it.conflict)));
        let held =
            self.model.entries.iter().filter(|(key, _)| !is_private(&key.1)).map(|(key, it)| {
                let [old, new] = [&it.base, &it.item].map(|item| item.as_ref().map(Item::version));
                (key.clone(), (old, new, self.model.is_conflict(&key.1, it)))
            });
        assert_eq!(queued.collect::<BTreeMap<_, _>>(), held.collect(), "the queue");
    }
}
