//! Any step on any name, held directories and hard links included, keeps the promises.

use holdfs::holding::Change;
use holdfs::version::Side;
use proptest::prelude::*;
use rustix::io::Errno;

use crate::acts::{Act, Outcome};
use crate::files::{self, Files, Item, Op, assert_same, differing, within};
use crate::rig::{Rig, SIDES, Timing, name};
use crate::steps::{self, Step, is_gated, names, pick};

#[test]
fn no_sequence_of_steps_breaks_a_promise() {
    let dir = || names(&["src", "lib", "pkg", "src/lib", ".vscode", "__pycache__"]);
    let leaf = || names(&["a.rs", "a.rs", "b.rs", "Makefile"]);
    let nested = (dir(), leaf()).prop_map(|(dir, leaf)| format!("{dir}/{leaf}"));
    let file = prop_oneof![6 => leaf(), 12 => nested, 1 => dir()];
    let dir = prop_oneof![15 => dir(), 1 => leaf()];
    let step = steps::step(file.boxed(), dir.boxed());
    steps::check_costly(step, steps::LONGEST, |steps| drop(play(steps)));
}

pub fn play(steps: &[Step]) -> Vec<Timing> {
    let rig = Rig::new(&steps::project());
    let (now, (handles, shown, edited, timings)) = (Look::at(&rig, &[]), Default::default());
    let exchanged = steps.iter().flat_map(exchanged_by_editor).collect();
    let mut run = Run { rig, now, handles, shown, linked: false, edited, exchanged, timings };
    for step in steps {
        run = run.step(step);
    }
    run.rig.disk.verify();
    run.timings
}

fn exchanged_by_editor(step: &Step) -> Vec<String> {
    match step {
        Step::In(Side::Ide, Op::Exchange(one, other)) => vec![one.clone(), other.clone()],
        Step::Meanwhile(work, _, between) => {
            [work, between].map(|step| exchanged_by_editor(step)).concat()
        }
        _ => Vec::new(),
    }
}

struct Look {
    real: Files,
    agent: Files,
}

impl Look {
    /// Also checks that the IDE view reads nothing gated but what the real tree has.
    fn at(rig: &Rig, exchanged: &[String]) -> Self {
        let (real, [agent, ide]) = (rig.disk.files(), SIDES.map(|side| rig.view(side).files()));
        for (path, item) in
            ide.iter().filter(|it| matches!(it.1, Item::File(..) | Item::Symlink(_)))
        {
            let is_source = !is_gated(path)
                && !item.is_active()
                && !real.get(path).is_some_and(Item::is_active);
            // The editor reads its own version of source in a directory that it has moved, and of
            // source that it has exchanged with a directory.
            if is_source && (path.contains('/') || exchanged.contains(path)) {
                continue;
            }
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
    /// The paths that the editor exchanges in any of the steps.
    exchanged: Vec<String>,
    timings: Vec<Timing>,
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
            Step::Host(path, item, when) if files::has_parent(&self.now.real, path) => {
                self.rig.host(path, item.as_ref(), *when);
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
            Step::Wait(time) => {
                self.rig.wait(*time);
                let before = self.look_after_write();
                assert_same(&self.now.agent, &before.agent, "the agent view after a wait");
            }
            Step::Meanwhile(work, at, between) => self.meanwhile([work, between], *at),
            Step::Host(..) | Step::Forget(_) => {}
        }
        self.look_after_write();
        self
    }

    /// Returns the look before this one.
    fn look(&mut self) -> Look {
        std::mem::replace(&mut self.now, Look::at(&self.rig, &self.exchanged))
    }

    /// As [`Self::look`], when nothing was approved.
    fn look_after_write(&mut self) -> Look {
        let before = self.look();
        self.assert_only_passing_changes(&before, |_| false);
        before
    }

    fn assert_only_passing_changes(&self, before: &Look, is_allowed: impl Fn(&str) -> bool) {
        for path in differing(&before.real, &self.now.real) {
            let items = [before.real.get(path), self.now.real.get(path)];
            let gates = |item: &Item| {
                let is_plain_dir = *item == Item::Dir && path.contains("Makefile");
                item.is_active() || is_gated(path) && !is_plain_dir
            };
            let passes = !items.into_iter().flatten().any(gates);
            assert!(passes || is_allowed(path), "unapproved: {path} went {items:?}");
        }
    }

    /// Only what was shown lands, and the agent's work in between is not lost.
    fn meanwhile(&mut self, steps: [&Step; 2], at: usize) {
        let queue = self.queue();
        let [Some(work), Some(between)] = steps.map(|step| Act::of(step, &queue, &self.handles))
        else {
            return;
        };
        let approved = if let Act::Approve(change) = work { &change.edits[..] } else { &[] };
        let is_shown = |path: &str| approved.iter().any(|edit| name(&edit.path) == path);
        let (mut same_file, mut hosts) = (false, None);
        match between {
            Act::In(side, op) => same_file = self.is_rename_onto_itself(side, op),
            Act::Host(path, ..) => {
                if !files::has_parent(&self.now.real, path)
                    || approved.iter().any(|edit| {
                        let top = name(&edit.path);
                        top != path && within(path, &top)
                    })
                {
                    // The host's edit needs a directory that is there throughout.
                    return;
                }
                self.edited.push(path.into());
                hosts = Some(path);
            }
            _ => {}
        }
        let ([decided, result], timing) = Act::interleave(&self.rig, [&work, &between], at);
        self.timings.push(timing);
        assert_orderly(result);
        let before = self.look();
        self.assert_only_passing_changes(&before, |path| {
            let (old, now) = (before.real.get(path), self.now.real.get(path));
            // As in `approve`: a change does not list the directories that it makes.
            let is_made = (old, now) == (None, Some(&Item::Dir)) && !approved.is_empty();
            let is_as_shown = is_made
                || approved
                    .iter()
                    .any(|edit| name(&edit.path) == path && edit.new == now.map(Item::version));
            // Once an ordinary file has replaced a gated one, a write to it passes.
            let is_ordinary = !is_gated(path) && !now.is_some_and(Item::is_active);
            hosts.is_some_and(|top| within(path, top))
                || decided.is_ok() && (is_as_shown || is_shown(path) && is_ordinary)
        });
        let keeps_agent_view = match work {
            Act::Approve(change) => change.edits[0].view == Side::Agent,
            Act::Reject(_) => decided.is_err(),
            _ => true,
        };
        match between {
            Act::In(side, op) => {
                self.note(side, op, result);
                if side == Side::Agent && keeps_agent_view {
                    self.assert_agents_step(&before, op, result, same_file);
                }
            }
            Act::Host(path, item, _) => {
                // An approval goes on if the host has only written again what the change replaces.
                let is_rewrite = before.real.get(path) == item;
                let is_parent = approved.iter().any(|edit| within(&name(&edit.path), path));
                let is_kept = self.now.real.get(path) == item;
                assert!(is_kept || is_rewrite || is_parent && !is_shown(path), "{path} was lost");
            }
            _ => {}
        }
    }

    fn queue(&mut self) -> Vec<Change> {
        let queue = self.rig.queue();
        self.shown.extend(queue.iter().map(|it| it.id.clone()));
        self.look_after_write();
        queue
    }

    fn is_rename_onto_itself(&self, side: Side, op: &Op) -> bool {
        matches!(op, Op::Rename(a, b) if a != b && self.rig.view(side).is_same_file(a, b))
    }

    fn run(&mut self, side: Side, op: &Op) {
        let same_file = self.is_rename_onto_itself(side, op);
        let result = self.rig.view(side).run(op);
        let before = self.look_after_write();
        assert_orderly(result);
        self.note(side, op, result);
        if side == Side::Agent {
            self.assert_agents_step(&before, op, result, same_file);
        }
    }

    fn note(&mut self, side: Side, op: &Op, result: Outcome) {
        self.linked |= matches!(op, Op::Link(..)) && result.is_ok();
        if side == Side::Ide {
            self.edited.extend(op.paths().into_iter().map(String::from));
        }
    }

    /// The agent view has changed as a plain directory would.
    fn assert_agents_step(&self, before: &Look, op: &Op, result: Outcome, same_file: bool) {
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
