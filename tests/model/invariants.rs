//! Any step on any name, held directories and hard links included, keeps the promises.

use holdfs::holding::Change;
use holdfs::version::Side;
use proptest::prelude::*;
use rustix::io::Errno;

use crate::files::{self, Files, Item, Op, assert_same, differing, within};
use crate::rig::{Rig, SIDES, name};
use crate::steps::{self, Step, is_gated, names, pick};

#[test]
fn no_sequence_of_steps_breaks_a_promise() {
    let dir = || names(&["src", "lib", "pkg", "src/lib", ".vscode", "__pycache__"]);
    let leaf = || names(&["a.rs", "a.rs", "b.rs", "Makefile"]);
    let nested = (dir(), leaf()).prop_map(|(dir, leaf)| format!("{dir}/{leaf}"));
    let file = prop_oneof![6 => leaf(), 12 => nested, 1 => dir()];
    let dir = prop_oneof![15 => dir(), 1 => leaf()];
    steps::check(steps::step(file.boxed(), dir.boxed()), play);
}

pub fn play(steps: &[Step]) {
    let rig = Rig::new(&steps::project());
    let (now, handles) = (Look::at(&rig), Vec::new());
    let mut run = Run { rig, now, handles, shown: Vec::new(), linked: false, edited: Vec::new() };
    for step in steps {
        run = run.step(step);
    }
    run.rig.disk.verify();
}

struct Look {
    real: Files,
    agent: Files,
}

impl Look {
    /// Also checks that the IDE view reads nothing but what the real tree has.
    fn at(rig: &Rig) -> Self {
        let (real, [agent, ide]) = (rig.disk.files(), SIDES.map(|side| rig.view(side).files()));
        for (path, item) in
            ide.iter().filter(|it| matches!(it.1, Item::File(..) | Item::Symlink(_)))
        {
            assert_eq!(Some(item), real.get(path), "the IDE view's {path}");
        }
        Self { real, agent }
    }
}

struct Run {
    rig: Rig,
    now: Look,
    handles: Vec<(Side, u64)>,
    shown: Vec<String>,
    linked: bool,
    /// The paths that the editor or the host has named.
    edited: Vec<String>,
}

impl Run {
    fn step(mut self, step: &Step) -> Self {
        match step {
            Step::In(side, op) => self.run(*side, op),
            Step::Open(side, path) => {
                let opened = self.rig.view(*side).open(path, libc::O_RDWR | libc::O_APPEND);
                assert_orderly(opened.map(drop));
                self.handles.extend(opened.map(|handle| (*side, handle)));
                self.edited.extend((*side == Side::Ide).then(|| path.clone()));
            }
            Step::WriteOpen(at, data) => self.write_open(*at, data),
            Step::Close(at) => {
                if let Some((side, handle)) =
                    pick(&self.handles, *at).map(|at| self.handles.remove(at))
                {
                    self.rig.view(side).close(handle);
                }
            }
            Step::Host(path, item) if files::has_parent(&self.now.real, path) => {
                self.rig.host(path, item.as_ref());
                self.edited.push(path.clone());
                self.look();
            }
            Step::Approve(at) | Step::Reject(at) => {
                let queue = self.queue();
                match pick(&queue, *at).map(|at| &queue[at]) {
                    Some(change) if matches!(step, Step::Approve(_)) => self.approve(change),
                    Some(change) => self.reject(change),
                    None => {}
                }
            }
            Step::ApproveOld(at) => {
                let queue = self.queue();
                let id = pick(&self.shown, *at).map(|at| &self.shown[at]);
                if let Some(id) = id.filter(|id| queue.iter().all(|it| it.id != **id)) {
                    self.rig.approve(id).expect_err("a stale id is refused");
                }
            }
            Step::Forget(side) if self.handles.is_empty() => self.rig.view(*side).forget_all(),
            Step::Restart => {
                self = Self { rig: Rig::start(self.rig.kill()), handles: Vec::new(), ..self };
                let before = self.look();
                assert_same(&self.now.real, &before.real, "the real tree after a restart");
                assert_same(&self.now.agent, &before.agent, "the agent view after a restart");
            }
            Step::Host(..) | Step::Forget(_) => {}
        }
        self.look_after_write();
        self
    }

    /// Returns the look before this one.
    fn look(&mut self) -> Look {
        std::mem::replace(&mut self.now, Look::at(&self.rig))
    }

    /// As [`Self::look`], when nothing was approved.
    fn look_after_write(&mut self) -> Look {
        let before = self.look();
        for path in differing(&before.real, &self.now.real) {
            let items = [before.real.get(path), self.now.real.get(path)];
            let gates = |it: &Item| {
                it.is_active() || is_gated(path) && !(*it == Item::Dir && path.contains("Makefile"))
            };
            assert!(!items.into_iter().flatten().any(gates), "unapproved: {path} went {items:?}");
        }
        before
    }

    fn queue(&mut self) -> Vec<Change> {
        let queue = self.rig.queue();
        self.shown.extend(queue.iter().map(|it| it.id.clone()));
        self.look_after_write();
        queue
    }

    fn run(&mut self, side: Side, op: &Op) {
        let same_file =
            matches!(op, Op::Rename(a, b) if a != b && self.rig.view(side).is_same_file(a, b));
        let result = self.rig.view(side).run(op);
        let before = self.look_after_write();
        self.linked |= matches!(op, Op::Link(..)) && result.is_ok();
        assert_orderly(result);
        if side == Side::Ide {
            return self.edited.extend(op.paths().into_iter().map(String::from));
        }
        let expected =
            if same_file { Ok(before.agent.clone()) } else { files::apply(&before.agent, op) };
        assert_eq!(result, expected.as_ref().map(drop).map_err(|it| *it), "{op:?}");
        let mut expected = expected.unwrap_or_else(|_| before.agent.clone());
        // Another link to the file changes with it.
        let target = op.paths()[0];
        for (path, item) in &self.now.agent {
            let alike = before.agent.get(path) == before.agent.get(target);
            if self.linked
                && alike
                && Some(item) == expected.get(target)
                && expected.contains_key(path)
            {
                expected.insert(path.clone(), item.clone());
            }
        }
        self.assert_agent_view(&before.agent, expected, &format!("the agent view after {op:?}"));
    }

    /// The agent's step may uncover what the editor or the host did nearby.
    fn assert_agent_view(&self, before: &Files, mut expected: Files, what: &str) {
        let mut found = self.now.agent.clone();
        let uncovered = |path: &&str| {
            let (real, wanted) = (self.now.real.get(*path), expected.get(*path));
            // The editor's alternative, once the agent's entry has come to nothing.
            let alternative = wanted == real;
            // A directory that another has removed lasts only while something in it is held.
            let implied = (wanted, real) == (Some(&Item::Dir), None);
            // What another has put in a directory that the agent had removed.
            let added = wanted.or(before.get(*path)).is_none() && found.get(*path) == real;
            self.edited.iter().any(|top| within(path, top) || within(top, path))
                && (alternative || implied || added)
        };
        let paths: Vec<String> =
            differing(&found, &expected).into_iter().filter(uncovered).map(String::from).collect();
        for path in paths {
            found.remove(&path);
            expected.remove(&path);
        }
        assert_same(&found, &expected, what);
    }

    fn write_open(&mut self, at: usize, data: &str) {
        let Some((side, handle)) = pick(&self.handles, at).map(|at| self.handles[at]) else {
            return;
        };
        let view = self.rig.view(side);
        let before = view.read(handle);
        let result = view.write(handle, None, data);
        assert_orderly(result);
        if side == Side::Agent {
            assert_eq!((result, view.read(handle)), (Ok(()), before.map(|text| text + data)));
        }
    }

    fn approve(&mut self, change: &Change) {
        let result = self.rig.approve(&change.id);
        let before = self.look();
        assert_eq!(result.is_err(), change.conflict(), "{result:?}");
        if result.is_err() {
            return assert_same(&self.now.real, &before.real, "the real tree after a refusal");
        }
        let mut shown = Vec::new();
        for edit in &change.edits {
            let path = name(&edit.path);
            let landed = self.now.real.get(&path).map(Item::version);
            // A removed directory stays while it has files of the host's.
            let stays =
                edit.new.is_none() && self.now.real.keys().any(|it| files::split(it).0 == path);
            assert!(landed == edit.new || stays, "{path} landed as {landed:?}");
            shown.push(path);
        }
        for path in differing(&before.real, &self.now.real) {
            let made = (before.real.get(path), self.now.real.get(path)) == (None, Some(&Item::Dir));
            assert!(made || shown.iter().any(|it| it == path), "{path} landed unseen");
        }
        if change.edits[0].view == Side::Agent {
            self.assert_agent_view(
                &before.agent,
                before.agent.clone(),
                "the agent view after an approval",
            );
        }
    }

    fn reject(&mut self, change: &Change) {
        self.rig.reject(&change.id);
        let before = self.look();
        assert_same(&self.now.real, &before.real, "the real tree after a rejection");
        assert!(self.rig.queue().iter().all(|it| it.id != change.id));
        for new in change.edits.iter().filter_map(|it| it.new).filter(|it| !it.is_dir()) {
            self.rig.disk.store().get(&new.blake3).expect("rejected content is kept");
        }
    }
}

/// The errors that a program can expect of its own calls.
#[track_caller]
fn assert_orderly(result: Result<(), Errno>) {
    use Errno as E;
    let usual = [E::NOENT, E::EXIST, E::INVAL, E::ISDIR, E::NOTDIR, E::NOTEMPTY, E::ROFS];
    assert!(result.err().is_none_or(|it| usual.contains(&it)), "{result:?}");
}
