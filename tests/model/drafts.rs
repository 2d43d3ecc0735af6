//! Several drafts and the host edit one project. Each sees only its own work until a draft lands, and
//! a landing gives exactly what a three-way merge does, or nothing.

use std::sync::{Arc, LazyLock};

use holdfs::fs::jobs::draft::{self, Offer, Wish};
use holdfs::fs::lent_to_drafts;
use holdfs::policy::Policy;
use holdfs::project::Draft;
use holdfs::version::Side::Agent;
use proptest::prelude::*;

use crate::daemon::Report;
use crate::files::{Files, Item, Op};
use crate::rig::{POLICY, Rig, name, process};
use crate::steps::{self, Step, is_private, names};

const DRAFTS: usize = 3;

static FOR_DRAFT: LazyLock<Arc<Policy>> =
    LazyLock::new(|| Policy::clone(&POLICY).for_draft().into());

#[derive(Debug, Clone)]
enum Turn {
    /// A view's step is taken in the draft with this number.
    Edit(usize, Step),
    Restart(usize),
    Land(usize),
}

struct Running {
    draft: Draft,
    rig: Rig,
    /// What the real tree had when it began.
    start: Files,
}

fn without_private(mut files: Files) -> Files {
    files.retain(|path, _| !is_private(path));
    files
}

impl Running {
    fn begin(host: &Rig, name: &str) -> Self {
        let project = &host.disk.project;
        let (tree, naming) = (project.tree().unwrap(), project.name_drafts().unwrap());
        let is_lent = lent_to_drafts(&tree, &POLICY);
        let draft = Draft::begin((project, &naming), name, |_| Ok(None), &is_lent).unwrap();
        let rig = Rig::start_with(host.disk.of_draft(draft.project()), &FOR_DRAFT);
        let running = Self { draft, rig, start: without_private(host.disk.files()) };
        assert_eq!(running.files(), running.start);
        running
    }

    fn files(&self) -> Files {
        without_private(self.rig.view(Agent).files())
    }

    fn run(&self, op: Op) {
        self.rig.view(Agent).run(&op).unwrap();
    }

    fn wish(&self) -> Wish {
        let contents = draft::contents(&mut self.rig.core.job()).unwrap();
        Wish { name: self.draft.name().into(), contents, branch: None }
    }

    fn offer(&self, host: &Rig) -> Offer {
        draft::offer(&mut host.core.job(), &self.draft, &self.wish(), &POLICY).unwrap()
    }

    fn land(&self, host: &Rig, id: &str) -> holdfs::error::Result<u64> {
        draft::land(&mut host.core.job(), (&self.draft, &self.wish()), &POLICY, id, &process())
    }
}

/// Returns whether it has landed.
fn check_landing(host: &Rig, one: &Running) -> bool {
    let (before, own, offer) = (host.disk.files(), one.files(), one.offer(host));
    assert_eq!(host.disk.files(), before);
    let (landed, after) = (one.land(host, &offer.id), host.disk.files());
    let both_changed = |path: &String| {
        let [start, own, real] = [&one.start, &own, &before].map(|files| files.get(path));
        own != start && real != start && own != real
    };
    let mut paths = [&one.start, &own, &before, &after].into_iter().flat_map(Files::keys);
    if offer.obstacle.is_some() {
        assert!(landed.is_err() && after == before);
        // Or else one side has put a file where the other has a directory.
        let is_file = |item: &Item| *item != Item::Dir;
        let swaps_kind = |path: &String| {
            own.get(path).zip(before.get(path)).is_some_and(|(a, b)| is_file(a) != is_file(b))
        };
        assert!(paths.any(|path| both_changed(path) || swaps_kind(path)), "{offer:?}");
        return false;
    }
    landed.unwrap();
    for path in paths {
        let [start, own, before, after] =
            [&one.start, &own, &before, &after].map(|files| files.get(path));
        // A directory stays while anything is in it, and comes back for a file that lands there.
        if after == Some(&Item::Dir) && (own.is_none() || before.is_none()) {
            continue;
        }
        if is_private(path) || own == start {
            assert_eq!(after, before, "{path}");
        } else if !both_changed(path) {
            assert_eq!(after, own, "{path}");
        }
        let is_it = |edit: &&holdfs::holding::Edit| name(&edit.path) == *path;
        if after != before {
            assert_eq!(offer.edits().find(is_it).unwrap().new, after.map(Item::version), "{path}");
        }
        let is_file = |item: &Item| *item != Item::Dir;
        if after != before
            && after.is_some_and(|item| item.is_active() || is_file(item) && steps::is_gated(path))
        {
            assert!(offer.gated.iter().any(|change| change.edits.iter().any(|edit| is_it(&edit))));
        }
    }
    true
}

fn play(turns: &[Turn]) {
    let host = Rig::new(&steps::project());
    let mut names = (0..).map(|number| format!("d{number}"));
    let mut drafts =
        Vec::from_iter(names.by_ref().take(DRAFTS).map(|name| Running::begin(&host, &name)));
    for turn in turns.iter().cloned().chain((0..DRAFTS).map(Turn::Land)) {
        let (real, mut views) =
            (host.disk.files(), Vec::from_iter(drafts.iter().map(Running::files)));
        match turn {
            Turn::Edit(at, Step::In(_, op)) => {
                // It may fail, as on any file system.
                let _ = drafts[at].rig.view(Agent).run(&op);
                drafts[at].rig.wait(5000);
                views[at] = drafts[at].files();
                assert_eq!(host.disk.files(), real);
            }
            Turn::Edit(_, Step::Host(path, item, when)) => {
                let parent = path.rsplit_once('/').map(|(dir, _)| real.get(dir));
                if parent.is_none_or(|dir| dir == Some(&Item::Dir)) {
                    host.host(&path, item.as_ref(), when);
                }
            }
            Turn::Edit(..) => {}
            Turn::Restart(at) => {
                let Running { draft, rig, start } = drafts.remove(at);
                let rig = Rig::start_with(rig.kill(), &FOR_DRAFT);
                drafts.insert(at, Running { draft, rig, start });
            }
            Turn::Land(at) if check_landing(&host, &drafts[at]) => {
                drafts[at].rig.disk.verify();
                drafts[at] = Running::begin(&host, &names.next().unwrap());
                views[at] = drafts[at].files();
            }
            Turn::Land(_) => {}
        }
        assert_eq!(Vec::from_iter(drafts.iter().map(Running::files)), views);
    }
    host.disk.verify();
}

#[test]
fn drafts_stay_apart_and_each_lands_as_a_merge_or_not_at_all() {
    let dir = || names(&["src", "lib", "pkg", "src/lib", ".vscode"]);
    let leaf = || names(&["a.rs", "a.rs", "b.rs", "Makefile"]);
    let nested = (dir(), leaf()).prop_map(|(dir, leaf)| format!("{dir}/{leaf}"));
    let file =
        prop_oneof![6 => leaf(), 12 => nested, 1 => dir(), 1 => Just("__pycache__/b.rs".into())];
    let edit = steps::edit(file.boxed(), prop_oneof![15 => dir(), 1 => leaf()].boxed());
    let turn = prop_oneof![
        20 => (0..DRAFTS, edit).prop_map(|(at, step)| Turn::Edit(at, step)),
        1 => (0..DRAFTS).prop_map(Turn::Restart),
        2 => (0..DRAFTS).prop_map(Turn::Land),
    ];
    steps::check_costly(turn.boxed(), 40, play);
}

#[test]
fn the_id_covers_the_merge_so_a_later_edit_on_either_side_refuses_it() {
    let host = Rig::new(&[("a.rs".into(), Item::text("1\n2\n3\n4\n5\n"))].into());
    let one = Running::begin(&host, "one");
    one.run(Op::Write("a.rs".into(), "one\n2\n3\n4\n5\n".into()));
    let first = one.offer(&host).id;
    host.host("a.rs", Some(&Item::text("1\n2\n3\n4\nhost\n")), Report::Never);
    assert!(one.land(&host, &first).unwrap_err().message.contains("changed after"));
    let second = one.offer(&host).id;
    one.run(Op::Write("b.rs".into(), "later".into()));
    assert!(one.land(&host, &second).unwrap_err().message.contains("changed after"));
    one.land(&host, &one.offer(&host).id).unwrap();
    assert_eq!(host.disk.files()["a.rs"], Item::text("one\n2\n3\n4\nhost\n"));
}
