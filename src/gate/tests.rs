//! Tests of the gate. The other grounds are tested beside their checks: in `policy/tests/proofs.rs`,
//! `holding/ids.rs` and `git/`.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::slice::from_ref;

use rustix::fs::RenameFlags;
use rustix::io::Errno;
use tempfile::TempDir;

use super::*;
use crate::content::ContentChange;
use crate::epoch::Epoch;
use crate::holding::{Edit, Holding};
use crate::journal::{Event, MAX_LINE, Op, Reader, SharedJournal};
use crate::path::RelPath;
use crate::policy::{Builtin, Empty, Options, Pass, Policy, RuleInfo};
use crate::store::Store;
use crate::tree::{Alteration, Blueprint, Owner, Tree, temp_name};
use crate::version::{Shape, Side, Version};

const PROGRAM: Shape = Shape { mode: 0o755, ..Shape::FILE };

/// An empty project behind a gate.
pub struct Bench {
    pub project: TempDir,
    pub tree: Tree,
    pub gate: Gate,
    pub holding: Holding,
    store: Store,
    epoch: Epoch,
    state: TempDir,
}

impl Bench {
    #[expect(clippy::new_without_default, reason = "it makes directories")]
    pub fn new() -> Self {
        let (project, state) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let (tree, epoch) = (Tree::new(project.path()).unwrap(), Epoch::default());
        let store = Store::open(&state.path().join("store")).unwrap();
        let holding = Holding::open(state.path(), store.clone(), epoch.clone()).unwrap();
        let journal = SharedJournal::open(&state.path().join("journal")).unwrap();
        let objects = (state.path(), holding.files().clone());
        let gate = Gate::new(&tree, journal, store.clone(), objects, epoch.clone()).unwrap();
        Self { project, tree, gate, holding, store, epoch, state }
    }

    /// Writes a plain file as the host would.
    pub fn write(&self, name: &str, text: &str) {
        let file = self.project.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
        self.chmod(name, Shape::FILE.mode);
    }

    pub fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.project.path().join(name), Permissions::from_mode(mode)).unwrap();
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.project.path().join(name)).ok()
    }

    fn recorded(&self) -> Vec<Op> {
        let (mut reader, mut ops) = (Reader::new(&self.state.path().join("journal")), Vec::new());
        reader.each(|record| ops.push(record.event.op)).unwrap();
        ops
    }

    pub fn apply(&self, mutation: Mutation, grounds: &[Grounds]) -> io::Result<Applied> {
        let record = record_of(&mutation);
        self.gate.permit(mutation, grounds, &record)?.apply()
    }

    fn open(&self, names: &[RelPath]) -> io::Result<Writer> {
        let id = self.tree.stat(&names[0])?.unwrap().id;
        let grounds = Vec::from_iter(names.iter().map(|name| passed(name, Shape::FILE)));
        Ok(self.apply(Mutation::Open { names, id, earlier: None }, &grounds)?.writer.unwrap())
    }

    /// An edit of a plain file, whose new content is in the store.
    pub fn edit(&self, name: &str, old: Option<&str>, new: Option<&str>) -> Edit {
        self.store.put_bytes(new.unwrap_or_default().as_bytes()).unwrap();
        let version = |text: &str| Version::of(Shape::FILE, text.as_bytes());
        let rule = RuleInfo::builtin(Builtin::Restored);
        Edit::new(Side::SHARED, &path(name), old.map(version), new.map(version), rule)
    }

    fn permit_landing(&self, edits: &[Edit], grounds: &[Grounds]) -> io::Result<LandingPermit<'_>> {
        let records = edits.iter().map(|edit| Event { op: Op::Land, ..edit.event() });
        let plan = self.gate.plan_from_store(edits)?;
        self.gate.permit_landing(plan, grounds, |_| ("a test".into(), records))
    }

    /// Whether the gate would let `edits` land.
    pub fn covers(&self, edits: &[Edit], grounds: &[Grounds]) -> bool {
        match self.permit_landing(edits, grounds) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => false,
            permit => permit.map(|_| true).unwrap(),
        }
    }

    /// Checks that `grounds` cover `edit` with no other path, version or mode, and no removal.
    pub fn assert_covers_only(&self, edit: &Edit, grounds: &[Grounds]) {
        assert!(self.covers(from_ref(edit), grounds));
        let other = self.edit("other", None, Some("other"));
        let as_program = edit.new.map(|new| Version { mode: PROGRAM.mode, ..new });
        for changed in [
            Edit { path: other.path.clone(), old: None, ..edit.clone() },
            Edit { new: other.new, ..edit.clone() },
            Edit { new: as_program, ..edit.clone() },
            Edit { new: None, ..edit.clone() },
            Edit { old: Some(Version::of(Shape::DIR, b"")), ..edit.clone() },
        ] {
            assert!(!self.covers(from_ref(&changed), grounds), "{changed:?}");
        }
        assert!(!self.covers(&[edit.clone(), other], grounds));
        assert!(is_refused(self.apply(make(&edit.path, Shape::FILE), grounds)));
    }
}

pub fn path(text: &str) -> RelPath {
    RelPath::new(text).unwrap()
}

pub fn policy() -> Policy {
    Policy::new(&Options::default(), &[], None).unwrap()
}

fn pass(path: &RelPath, shape: Shape) -> Pass {
    policy().judge(path, shape, &Empty).pass().unwrap()
}

fn passed(path: &RelPath, shape: Shape) -> Grounds {
    Grounds::Passed(pass(path, shape))
}

fn make(path: &RelPath, shape: Shape) -> Mutation<'_> {
    Mutation::Make { path, what: Blueprint::with_text(shape, Owner::of_this_process(), b"made") }
}

pub fn swap<'a>(edit: &'a Edit, content: Content<'a>, lock: Option<&'a RelPath>) -> Mutation<'a> {
    let (path, from, to, owner) = (&edit.path, edit.old, edit.new, Owner::of_this_process());
    Mutation::Swap { swap: Swap { path, from, to, content, owner }, lock }
}

fn record_of(mutation: &Mutation) -> Event {
    let (path, from) = (Some(mutation.path().clone()), mutation.source().cloned());
    Event { op: Op::Create, path, from, ..Event::default() }
}

pub fn is_refused<T>(result: io::Result<T>) -> bool {
    result.is_err_and(|error| error.to_string().contains("no grounds"))
}

fn is_stale<T>(result: io::Result<T>) -> bool {
    result.is_err_and(|error| Errno::from_io_error(&error) == Some(Errno::STALE))
}

/// Each mutation that a view can ask for, with the names on which it needs a verdict.
fn views_mutations<'a>(
    bench: &Bench,
    [file, free]: &'a [RelPath; 2],
) -> Vec<(Mutation<'a>, Vec<&'a RelPath>)> {
    let (names, id) = (from_ref(file), bench.tree.stat(file).unwrap().unwrap().id);
    let what = Blueprint::empty(Shape::FILE, Owner::of_this_process());
    let change = Alteration::Owner { uid: None, gid: None };
    vec![
        (make(free, Shape::FILE), vec![free]),
        (Mutation::Place { path: file, what, prepared: None }, vec![file]),
        (Mutation::Alter { names, change: Alteration::Mode(0o644) }, vec![file]),
        (Mutation::Alter { names, change }, vec![file]),
        (Mutation::Open { names, id, earlier: None }, vec![file]),
        (Mutation::Remove { path: file, kind: Shape::FILE.kind }, vec![file]),
        (Mutation::Rename { from: file, to: free, flags: RenameFlags::empty() }, vec![file, free]),
        (Mutation::Link { from: file, to: free }, vec![file, free]),
    ]
}

#[test]
fn a_pass_covers_only_its_own_path_and_shape() {
    let (bench, names, other) = (Bench::new(), ["a.md", "b.md"].map(path), path("c.md"));
    bench.write("a.md", "old");
    let private = Shape { mode: 0o600, ..Shape::FILE };
    for number in 0..views_mutations(&bench, &names).len() {
        let needed = views_mutations(&bench, &names).remove(number).1;
        let is_permitted = |grounds: &[Grounds]| {
            let mutation = views_mutations(&bench, &names).remove(number).0;
            let (record, before) = (record_of(&mutation), bench.recorded().len());
            let is_permitted = bench.gate.permit(mutation, grounds, &record).is_ok();
            assert_eq!(bench.recorded().len() - before, usize::from(is_permitted));
            is_permitted
        };
        let right = || Vec::from_iter(needed.iter().map(|name| passed(name, Shape::FILE)));
        assert!(is_permitted(&right()) && !is_permitted(&[]), "mutation {number}");
        assert!(!is_permitted(&[Grounds::OwnFile]), "mutation {number}");
        for (at, name) in needed.iter().enumerate() {
            for (name, shape) in [(&other, Shape::FILE), (name, private), (name, Shape::DIR)] {
                let mut grounds = right();
                grounds[at] = passed(name, shape);
                assert!(!is_permitted(&grounds), "mutation {number}, {name}, {shape:?}");
            }
        }
    }
    assert!(is_refused(bench.apply(Mutation::Unlock { lock: &other }, &[passed(&other, private)])));
    assert!(policy().judge(&other, PROGRAM, &Empty).pass().is_none());
}

#[test]
fn a_pass_is_stale_once_the_host_has_made_the_file_a_program() {
    let (bench, names) = (Bench::new(), ["a.md", "b.md"].map(path));
    let grounds = names.each_ref().map(|name| passed(name, Shape::FILE));
    bench.write("a.md", "old");
    bench.chmod("a.md", PROGRAM.mode);
    // The first three leave a plain file, whatever was there.
    for (mutation, _) in views_mutations(&bench, &names).into_iter().skip(3) {
        assert!(is_stale(bench.apply(mutation, &grounds)));
    }
    bench.write("b.md", "plain");
    let exchange =
        Mutation::Rename { from: &names[1], to: &names[0], flags: RenameFlags::EXCHANGE };
    assert!(is_stale(bench.apply(exchange, &grounds)));
    assert_eq!((bench.read("a.md").unwrap(), bench.recorded()), ("old".into(), vec![]));
}

#[test]
fn the_record_comes_before_the_change_and_a_failure_right_after_it() {
    let (bench, file) = (Bench::new(), &path("a.md"));
    let (grounds, record) = (&[passed(file, Shape::FILE)], record_of(&make(file, Shape::FILE)));
    let permit = bench.gate.permit(make(file, Shape::FILE), grounds, &record).unwrap();
    assert_eq!((bench.recorded(), bench.read("a.md")), (vec![Op::Create], None));
    permit.apply().unwrap();
    assert_eq!(bench.read("a.md").unwrap(), "made");

    let (saved, removal) = (bench.tree.stat(file).unwrap(), Shape::FILE.kind);
    let permit =
        bench.gate.permit(Mutation::Remove { path: file, kind: removal }, grounds, &record);
    bench.write("a.md", "the host's");
    assert!(is_stale(permit.unwrap().unless_changed(saved).apply()));
    assert_eq!(bench.read("a.md").unwrap(), "the host's");
    assert_eq!(bench.recorded(), [Op::Create, Op::Create, Op::Failed]);
}

#[test]
fn nothing_changes_without_its_own_record_in_the_journal() {
    let (bench, [from, to]) = (Bench::new(), &["a.md", "b.md"].map(path));
    bench.write("a.md", "old");
    let grounds = &[from, to].map(|name| passed(name, Shape::FILE));
    let right = record_of(&Mutation::Link { from, to });
    let elsewhere = Event { path: Some(from.clone()), ..right.clone() };
    let unwritable = Event { detail: Some(" ".repeat(MAX_LINE)), ..right.clone() };
    for record in [&elsewhere, &unwritable, &Event { from: None, ..right.clone() }] {
        assert!(bench.gate.permit(Mutation::Link { from, to }, grounds, record).is_err());
    }
    assert_eq!(bench.recorded(), []);
    let lands_with = |record| {
        let plan = bench.gate.plan_from_store(&[bench.edit("b.md", None, Some("new"))]).unwrap();
        let describe = |_| (String::new(), [record].into_iter());
        bench
            .gate
            .permit_landing(plan, grounds, describe)
            .is_ok_and(|permit| permit.apply().is_ok())
    };
    assert!(!lands_with(elsewhere) && !lands_with(unwritable) && bench.read("b.md").is_none());
    assert!(lands_with(right) && bench.read("b.md").is_some());
}

#[test]
fn a_writers_right_ends_with_its_lease_and_with_its_name() {
    let (bench, file) = (Bench::new(), &path("a.md"));
    bench.write("a.md", "");
    let (writer, append) = (bench.open(from_ref(file)).unwrap(), &ContentChange::Append(b"x"));
    writer.check().unwrap().change(append).unwrap();
    let right = writer.check().unwrap();
    bench.epoch.advance();
    assert!(is_stale(right.change(append)) && writer.check().is_none());
    assert_eq!(bench.read("a.md").unwrap(), "x");

    assert!(writer.renew(&[]).is_none() && writer.renew(&[pass(file, Shape::DIR)]).is_none());
    assert!(writer.renew(&[pass(&path("b.md"), Shape::FILE)]).is_none());
    let renewed = || writer.renew(&[pass(file, Shape::FILE)]).unwrap();
    let (before, dir) = (renewed(), &path("dir"));
    assert!(before.check().is_some());
    bench.apply(make(dir, Shape::DIR), &[passed(dir, Shape::DIR)]).unwrap();
    assert!(before.check().is_none(), "a new name may change a verdict");
    let before = renewed();
    fs::rename(bench.project.path().join("a.md"), bench.project.path().join(".envrc")).unwrap();
    assert!(before.check().is_none());
}

#[test]
fn a_write_never_reaches_a_gated_name_of_the_same_file() {
    let (bench, [file, other]) = (Bench::new(), ["a.md", "b.md"].map(path));
    ["a.md", "b.md"].iter().for_each(|name| bench.write(name, "old"));
    let writer = bench.open(from_ref(&file)).unwrap();
    fs::hard_link(bench.project.path().join("a.md"), bench.project.path().join(".envrc")).unwrap();
    assert!(writer.check().is_none());
    for names in [[file.clone(), file.clone()], [file.clone(), other]] {
        assert!(writer.renew(&names.each_ref().map(|name| pass(name, Shape::FILE))).is_none());
        assert!(is_stale(bench.open(&names)));
    }
    let right = bench.open(&[file]).unwrap().check().unwrap();
    right.change(&ContentChange::Append(b"er")).unwrap();
    assert_eq!(["a.md", ".envrc"].map(|name| bench.read(name).unwrap()), ["older", "old"]);
}

#[test]
fn holdfs_may_remove_its_temporary_file_and_not_make_one_on_those_grounds() {
    let (bench, name, kind) = (Bench::new(), temp_name().unwrap(), Shape::FILE.kind);
    assert!(is_refused(bench.apply(make(&path(&name), Shape::FILE), &[Grounds::OwnFile])));
    bench.write(&name, "");
    bench.apply(Mutation::Remove { path: &path(&name), kind }, &[Grounds::OwnFile]).unwrap();
    assert_eq!(bench.read(&name), None);
}

#[test]
fn a_landing_is_whole_or_nothing_even_after_a_crash() {
    let bench = Bench::new();
    let names = ["a.md", "dir/b.md", "z.md"];
    let edits = [
        bench.edit(names[0], Some("old"), Some("new")),
        bench.edit(names[1], None, Some("new")),
        bench.edit(names[2], Some("old"), Some("new")),
    ];
    let grounds = names.map(|name| passed(&path(name), Shape::FILE));
    ["a.md", "z.md"].iter().for_each(|name| bench.write(name, "old"));
    assert!(!bench.covers(&edits, &grounds[..2]));
    let permit = bench.permit_landing(&edits, &grounds).unwrap();
    assert_eq!((bench.recorded(), bench.read("a.md").unwrap()), (vec![Op::Land; 3], "old".into()));
    bench.write("z.md", "host");
    assert!(permit.apply().is_err() && !bench.tree.exists(&path("dir")));
    assert_eq!(names.map(|name| bench.read(name).unwrap_or_default()), ["old", "", "host"]);
    assert_eq!(bench.recorded().last(), Some(&Op::Failed));

    bench.write("z.md", "old");
    let plan = bench.gate.plan_from_store(&edits).unwrap();
    fs::write(bench.state.path().join("landing.json"), serde_json::to_vec(&plan).unwrap()).unwrap();
    // The crash came after the first swap.
    bench.write("a.md", "new");
    assert!(bench.gate.resume().unwrap().is_some() && bench.gate.resume().unwrap().is_none());
    assert_eq!(names.map(|name| bench.read(name).unwrap()), ["new"; 3]);
}

#[test]
fn sparse_content_is_swapped_under_the_hashes_that_the_first_release_gave_it() {
    let (bench, shape) = (Bench::new(), Shape { mode: 0o600, ..Shape::FILE });
    let sparse = |size: u64| {
        let file = tempfile::NamedTempFile::new_in(&bench.project).unwrap();
        file.as_file().set_len(size).unwrap();
        (file, Some(Version::new(shape, size, blake3::hash(&vec![0; size as usize]))))
    };
    let ((real, old), (held, new)) = (sparse(65 << 20), sparse(66 << 20));
    real.persist(bench.project.path().join("a.md")).unwrap();
    let edit = Edit { old, new, ..bench.edit("a.md", None, None) };
    assert_ne!(bench.tree.version(&edit.path).unwrap(), old);
    let content = Content::File(&held.into_file().into());
    bench.apply(swap(&edit, content, None), &[passed(&edit.path, shape)]).unwrap();
    assert_eq!(bench.tree.version_among(&edit.path, &[new]).unwrap(), new);
}
