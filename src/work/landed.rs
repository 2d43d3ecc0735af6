//! The net effect of what a run did to the real tree with no approval, from its records alone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::SystemTime;

use super::edit::{FileEdit, State};
use crate::journal::{Event, Op, Record};
use crate::path::RelPath;
use crate::tree::Tree;
use crate::version::Kind;

#[derive(Default, Clone)]
pub struct Landed {
    /// Until [`Self::finish`], an edit's `old` is what its own path had, even after a move to it.
    edits: BTreeMap<RelPath, FileEdit>,
    /// The paths whose first file has been moved away. What is there now is another one.
    vacated: HashSet<RelPath>,
}

impl Landed {
    /// Takes a record with the verdict `pass`.
    pub fn add(&mut self, record: &Record) {
        let event = &record.event;
        let Some(path) = &event.path else { return };
        let is_copy = event.mode.is_some() || event.blake3.is_some();
        let content = event.content_hash().map(State::File);
        // With no `old`, a record that makes a name found nothing there.
        let (old, new) = match (event.op, &event.from) {
            (Op::Rename, Some(from)) if !is_copy => return self.rename(record, from, path),
            (Op::Exchange, Some(from)) if !is_copy => return self.exchange(record, from, path),
            (Op::Create, _) => (State::Absent, State::File(blake3::hash(b""))),
            (Op::Mkdir, _) => (State::Absent, State::Dir),
            (Op::Symlink, _) => {
                (State::Absent, event.content_hash().map_or(State::Unknown, State::Link))
            }
            (Op::Link, Some(from)) => {
                let source = self.edits.get(from).map(|edit| edit.new);
                let source = source.filter(|content| content.hash().is_some());
                (State::Absent, content.or(source).unwrap_or(State::Unknown))
            }
            (Op::Rename, _) => (State::Absent, content.unwrap_or(State::Unknown)),
            (Op::Land, _) => (State::Absent, State::decided(event)),
            (Op::Open | Op::Write, _) => (State::Unknown, content.unwrap_or(State::Unknown)),
            (Op::Unlink, _) => (State::Unknown, State::Absent),
            (Op::Rmdir, _) => (State::Dir, State::Absent),
            (Op::Chmod, _) => {
                (State::Unknown, self.edits.get(path).map_or(State::Same, |edit| edit.new))
            }
            _ => return,
        };
        for path in [path].into_iter().chain(&event.links) {
            if old != State::Absent || event.old.is_some() {
                self.follow_moved_directory(path);
            }
            self.learn_source(record, path);
            let edit = self.touch(record, path, old);
            edit.is_mixed |= event.op == Op::Write && event.foreign;
            edit.new = new;
            edit.mode = event.mode.or(edit.mode);
            if matches!(new, State::Absent) {
                (edit.from, edit.mode) = (None, None);
            }
            let source = edit.source_path().clone();
            if let Some(source) =
                self.edits.get_mut(&source).filter(|source| source.old != State::Absent)
            {
                source.old_mode = source.old_mode.or(event.old_mode);
            }
        }
    }

    /// Takes a `kept` record of a path in the real tree.
    pub fn add_kept(&mut self, event: &Event) {
        let Some(path) = &event.path else { return };
        self.follow_moved_directory(path);
        let Some(edit) = self.edits.get_mut(path) else { return };
        if event.kind == Some(Kind::Dir) {
            edit.new = State::Dir;
            let source = edit.source_path().clone();
            self.edits.entry(source).and_modify(|source| source.old = State::Dir);
        } else if event.blake3.is_some() {
            (edit.new, edit.mode) = (State::decided(event), event.mode);
        }
    }

    /// The move of a directory that `path` may have come with, if no record has named it since.
    fn unrecorded_arrival(&self, path: &RelPath) -> Option<&FileEdit> {
        let own = self.edits.get(path);
        if own.is_some_and(|own| own.new != State::Absent) {
            return None;
        }
        let mut dirs = path.ancestor_bytes().rev().filter_map(|dir| self.edits.get(dir));
        let dir = dirs.find(|dir| dir.new != State::Absent)?;
        (dir.from.is_some() && own.is_none_or(|own| own.seq < dir.seq)).then_some(dir)
    }

    /// One record stands for the move of a whole directory. If `path` came with one, this gives it
    /// a move of its own.
    fn follow_moved_directory(&mut self, path: &RelPath) {
        let Some(dir) = self.unrecorded_arrival(path) else { return };
        let Some(from) = dir.from.as_ref().and_then(|from| path.rebase(&dir.path, from)) else {
            return;
        };
        let (first, seq, process) = (dir.first, dir.seq, dir.process.clone());
        let empty =
            FileEdit { first, seq, process, ..FileEdit::new(path, State::Absent, State::Absent) };
        let gone = FileEdit { path: from.clone(), ..empty.clone() };
        let source = self.edits.entry(from.clone()).or_insert(gone);
        if source.old == State::Absent {
            source.old = State::Unknown;
        }
        self.vacated.insert(from.clone());
        let moved = self.edits.entry(path.clone()).or_insert(empty);
        (moved.from, moved.new, moved.seq) = (Some(from), State::Same, seq);
    }

    /// A move saves nothing, so what its source had is known only once that is overwritten.
    fn learn_source(&mut self, Record { event, .. }: &Record, path: &RelPath) {
        let (Some(edit), Some(old)) = (self.edits.get_mut(path), event.old) else { return };
        if edit.new != State::Same {
            // For a savepoint, the run's own version is saved even while the file is open.
            let differs = edit.new != State::Unknown && edit.new != State::of(Some(old));
            edit.is_mixed |= differs && !event.own;
            return;
        }
        let source = edit.source_path().clone();
        if let Some(source) =
            self.edits.get_mut(&source).filter(|source| source.old == State::Unknown)
        {
            (source.old, source.old_mode) =
                (State::of(Some(old)), source.old_mode.or(Some(old.mode)));
        }
    }

    /// `otherwise` is what was there, if this is the path's first record and it does not say.
    fn touch(&mut self, record: &Record, path: &RelPath, otherwise: State) -> &mut FileEdit {
        let (event, old) = (&record.event, record.event.old.or(record.event.extends));
        let edit = self.edits.entry(path.clone()).or_insert_with(|| FileEdit {
            old_mode: old.map(|old| old.mode),
            first: Some(record.seq),
            ..FileEdit::new(path, old.map_or(otherwise, |old| State::of(Some(old))), State::Same)
        });
        (edit.seq, edit.process) =
            (Some(record.seq), event.process.clone().or(edit.process.take()));
        edit.rule = event.rule.clone().filter(|_| event.op == Op::Land);
        edit
    }

    fn rename(&mut self, record: &Record, from: &RelPath, to: &RelPath) {
        let moved = self.lift(record, from);
        if record.event.old.is_some() {
            self.follow_moved_directory(to);
        }
        self.learn_source(record, to);
        self.place(record, to, moved);
    }

    fn exchange(&mut self, record: &Record, one: &RelPath, other: &RelPath) {
        let (first, second) = (self.lift(record, one), self.lift(record, other));
        self.place(record, other, first);
        self.place(record, one, second);
    }

    /// Empties `top` and the known paths beneath it. Returns what they had, by their paths from it.
    fn lift(&mut self, record: &Record, top: &RelPath) -> Vec<FileEdit> {
        self.follow_moved_directory(top);
        let untouched =
            FileEdit { first: Some(record.seq), ..FileEdit::new(top, State::Unknown, State::Same) };
        self.edits.entry(top.clone()).or_insert(untouched);
        let beneath = top.beneath();
        let beneath = self.edits.range::<[u8], _>(beneath.bounds()).map(|(path, _)| path);
        let paths: Vec<_> = [top].into_iter().chain(beneath).cloned().collect();
        let lift = |path: RelPath| {
            let edit = self.edits.get_mut(&path).filter(|edit| edit.new != State::Absent)?;
            let is_first = edit.old != State::Absent
                && edit.from.is_none()
                && self.vacated.insert(path.clone());
            let moved = FileEdit {
                path: path.strip_prefix(top)?,
                from: edit.from.take().or_else(|| is_first.then(|| path.clone())),
                mode: edit.mode.take(),
                ..edit.clone()
            };
            (edit.new, edit.seq) = (State::Absent, Some(record.seq));
            edit.process = record.event.process.clone();
            Some(moved)
        };
        paths.into_iter().filter_map(lift).collect()
    }

    fn place(&mut self, record: &Record, top: &RelPath, moved: Vec<FileEdit>) {
        for FileEdit { path, from, new, mode, is_mixed, .. } in moved {
            let path = top.append(&path);
            let is_back = from.as_ref() == Some(&path);
            if is_back {
                self.vacated.remove(&path);
            }
            let edit = self.touch(record, &path, State::Absent);
            (edit.from, edit.new, edit.mode) = (if is_back { None } else { from }, new, mode);
            edit.is_mixed |= is_mixed;
        }
    }

    /// The `kept` records of the directories that were moved or given another mode, and of the files
    /// that moved with them. A file that was made after the run `began` did not.
    pub fn observe_directories(&self, tree: &Tree, began: SystemTime) -> Vec<Event> {
        let kept = |path, kind| Event {
            op: Op::Kept,
            path: Some(path),
            kind: Some(kind),
            ..Event::default()
        };
        let mut all = Vec::new();
        for top in
            self.edits.values().filter(|edit| edit.new == State::Same && tree.is_dir(&edit.path))
        {
            let mut dirs = Vec::from_iter(top.from.is_some().then(|| top.path.clone()));
            while let Some(dir) = dirs.pop() {
                for entry in tree.list(&dir).unwrap_or_default() {
                    let Ok(path) = dir.join(entry.name) else { continue };
                    let Ok(Some(stat)) = tree.stat(&path) else { continue };
                    match stat.shape.kind {
                        _ if self.unrecorded_arrival(&path).is_none() || path.is_in_git() => {}
                        Kind::Dir => dirs.push(path),
                        kind if stat.btime.is_none_or(|born| born <= began) => {
                            all.push(kept(path, kind))
                        }
                        _ => {}
                    }
                }
            }
            all.push(kept(top.path.clone(), Kind::Dir));
        }
        all
    }

    /// The `kept` records of the files whose content no record has, such as a new hard link.
    pub fn observe_contents(&self, tree: &Tree) -> Vec<Event> {
        let kept = |edit: &FileEdit| {
            let (path, now) = (Some(edit.path.clone()), tree.version(&edit.path).ok()??);
            let (kind, mode) = (Some(now.kind), Some(now.mode));
            Some(Event { op: Op::Kept, path, kind, mode, ..Event::default() }.with_content(now))
        };
        self.edits.values().filter(|edit| edit.new == State::Unknown).filter_map(kept).collect()
    }

    /// The files outside git's directories, in path order. A move is listed at its destination,
    /// after the deletion of any file that it replaced.
    pub fn finish(self) -> Vec<FileEdit> {
        let sources = self.edits.values().filter_map(|edit| self.edits.get(edit.from.as_ref()?));
        let sources: HashMap<_, _> =
            sources.map(|edit| (edit.path.clone(), (edit.old, edit.old_mode))).collect();
        let mut files = Vec::new();
        for mut edit in self.edits.into_values().filter(|edit| !edit.path.is_in_git()) {
            if sources.contains_key(&edit.path) {
                (edit.old, edit.old_mode) = (State::Absent, None);
            }
            if let Some(source) = edit.from.as_ref().and_then(|from| sources.get(from)) {
                files.push(FileEdit { new: State::Absent, mode: None, from: None, ..edit.clone() });
                (edit.old, edit.old_mode) = *source;
            }
            if edit.new == State::Dir {
                edit.from = None;
            }
            files.push(edit);
        }
        files.retain_mut(FileEdit::reduce_to_file);
        files
    }
}
