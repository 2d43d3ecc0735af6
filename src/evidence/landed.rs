//! The net effect of what a run did to the real tree with no approval, from its records alone.

use std::collections::BTreeMap;

use super::changes::{FileEdit, State};
use crate::journal::{Op, Record};
use crate::path::RelPath;
use crate::version::Kind;

#[derive(Default)]
pub struct Landed(BTreeMap<RelPath, FileEdit>);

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
                let source = self.0.get(from).map(|it| it.new);
                (State::Absent, content.or(source).unwrap_or(State::Unknown))
            }
            (Op::Rename, _) => (State::Absent, content.unwrap_or(State::Unknown)),
            (Op::Land, _) => (State::Absent, State::decided(event)),
            (Op::Open | Op::Write, _) => (State::Unknown, content.unwrap_or(State::Unknown)),
            (Op::Unlink, _) => (State::Unknown, State::Absent),
            (Op::Rmdir, _) => (State::Dir, State::Absent),
            (Op::Chmod, _) => (State::Unknown, self.0.get(path).map_or(State::Same, |it| it.new)),
            _ => return,
        };
        for path in [path].into_iter().chain(&event.links) {
            self.learn_source(record, path);
            let edit = self.touch(record, path, old);
            edit.new = new;
            if event.op == Op::Chmod {
                edit.old_mode = edit.old_mode.or(event.old_mode);
            }
            edit.mode = event.mode.or(edit.mode);
            if matches!(new, State::Absent) {
                (edit.from, edit.mode) = (None, None);
            }
        }
    }

    /// A move saves nothing, so what its source had is known only once that is overwritten.
    fn learn_source(&mut self, Record { event, .. }: &Record, path: &RelPath) {
        let Some(edit) = self.0.get_mut(path).filter(|it| it.new == State::Same) else { return };
        let Some(old) = event.old else { return };
        edit.source = Some(State::of(Some(old)));
        let source = edit.from.clone().unwrap_or_else(|| path.clone());
        if let Some(source) = self.0.get_mut(&source).filter(|it| it.old == State::Unknown) {
            source.old = State::of(Some(old));
        }
    }

    /// `otherwise` is what was there, if this is the path's first record and it does not say.
    fn touch(&mut self, record: &Record, path: &RelPath, otherwise: State) -> &mut FileEdit {
        let (event, old) = (&record.event, record.event.old);
        let edit = self.0.entry(path.clone()).or_insert_with(|| FileEdit {
            old_mode: old.filter(|it| it.kind == Kind::File).map(|it| it.mode),
            ..FileEdit::new(path, old.map_or(otherwise, |it| State::of(Some(it))), State::Same)
        });
        (edit.seq, edit.process) =
            (Some(record.seq), event.process.clone().or(edit.process.take()));
        edit.rule = event.rule.clone().filter(|_| event.op == Op::Land);
        edit
    }

    fn rename(&mut self, record: &Record, from: &RelPath, to: &RelPath) {
        let moved = self.lift(record, from);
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
        self.0
            .entry(top.clone())
            .or_insert_with(|| FileEdit::new(top, State::Unknown, State::Same));
        let beneath = top.beneath();
        let beneath = self.0.range::<[u8], _>(beneath.bounds()).map(|(path, _)| path);
        let paths: Vec<_> = [top].into_iter().chain(beneath).cloned().collect();
        let lift = |path: RelPath| {
            let edit = self.0.get_mut(&path).filter(|it| it.new != State::Absent)?;
            let existed = edit.old != State::Absent && edit.from.is_none();
            let moved = FileEdit {
                path: path.strip_prefix(top)?,
                from: edit.from.take().or_else(|| existed.then(|| path.clone())),
                source: edit.source.take().or(existed.then_some(edit.old)),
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
        for FileEdit { path, from, source, new, mode, .. } in moved {
            let path = top.append(&path);
            let edit = self.touch(record, &path, State::Absent);
            let is_back = from.as_ref() == Some(&path);
            (edit.from, edit.source) = if is_back { (None, None) } else { (from, source) };
            (edit.new, edit.mode) = (new, mode);
        }
    }

    /// In path order. A move is listed at its destination, and a new directory only by its files.
    pub fn finish(self) -> Vec<FileEdit> {
        let sources: std::collections::HashSet<_> =
            self.0.values().filter_map(|it| it.from.clone()).collect();
        let matters = |edit: &FileEdit| match (edit.old, edit.new) {
            _ if edit.from.is_some() => true,
            (State::Absent, State::Absent) | (_, State::Dir) => false,
            (_, State::Absent) => !sources.contains(&edit.path),
            (_, State::Unknown) => true,
            (old, new) => {
                old != new && new != State::Same
                    || edit.mode.is_some() && edit.mode != edit.old_mode
            }
        };
        self.0.into_values().filter(matters).collect()
    }
}
