//! What exists around a path, as far as the policy asks.

use std::sync::Arc;

use super::ignores::Ignores;
use super::style_sheets::{self, StyleSheets};
use super::tracked::Tracked;
use crate::holding::{Entry, Holding};
use crate::path::RelPath;
use crate::policy::{Context, Ignored, RuleInfo};
use crate::references::References;
use crate::tree::Tree;
use crate::version::{Kind, Side};

const ELF: [u8; 4] = *b"\x7fELF";

#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub(super) tree: &'a Tree,
    pub(super) holding: Option<&'a Holding>,
    pub(super) tracked: &'a Tracked,
    pub(super) ignores: &'a Ignores,
    /// The side whose write is judged, if it is a view's write.
    pub(super) writer: Option<Side>,
    pub(super) named: &'a References,
    pub(super) also_named: &'a [Arc<References>],
    pub(super) style_sheets: Option<&'a StyleSheets>,
    pub(super) moving: Option<(&'a RelPath, &'a RelPath)>,
    /// The strict answer when git's index cannot be read: a tracked tree is held, not private.
    pub(super) tracked_if_unsure: bool,
}

impl<'a> Surroundings<'a> {
    /// Those of an agent's write in a project in which nothing is held.
    pub(super) fn unheld(
        tree: &'a Tree,
        (tracked, ignores): (&'a Tracked, &'a Ignores),
        named: &'a References,
    ) -> Self {
        Self {
            tree,
            holding: None,
            tracked,
            ignores,
            writer: Some(Side::SHARED),
            named,
            also_named: &[],
            style_sheets: None,
            moving: None,
            tracked_if_unsure: true,
        }
    }

    /// While a directory moves, its contents count as being at both ends.
    pub fn while_moving(self, from: &'a RelPath, to: &'a RelPath) -> Self {
        Self { moving: Some((from, to)), ..self }
    }

    /// For secrets, where "untracked" is the strict answer.
    pub fn doubting_the_index(self) -> Self {
        Self { tracked_if_unsure: false, ..self }
    }

    /// Where `path` is now, if it is about to arrive by a move.
    fn source_of(&self, path: &RelPath) -> Option<RelPath> {
        self.moving.and_then(|(from, to)| path.rebase(to, from))
    }

    /// Whether the view's file at `path` is private already, because git ignored it.
    fn is_private_output(&self, side: Side, path: &RelPath) -> bool {
        let entry = self.holding.and_then(|holding| holding.layer(side).get(path.as_bytes()));
        entry.is_some_and(Entry::is_ignored_output)
    }

    fn has_entry(&self, path: &RelPath, is_wanted: impl Fn(&Entry) -> bool) -> bool {
        self.holding
            .is_some_and(|holding| holding.entries_at(path).any(|(_, entry)| is_wanted(entry)))
    }

    fn is_compiled(&self, path: &RelPath) -> bool {
        let mut start = [0; ELF.len()];
        self.tree.stat_cached(path).is_some_and(|stat| stat.shape.kind == Kind::File)
            && self.tree.open(path).is_ok_and(|file| file.read_exact_at(&mut start, 0).is_ok())
            && start == ELF
    }

    fn all_named(&self) -> impl Iterator<Item = &'a References> {
        [self.named].into_iter().chain(self.also_named.iter().map(|named| &**named))
    }
}

impl Context for Surroundings<'_> {
    fn exists(&self, path: &RelPath) -> bool {
        let exists = |path: &RelPath| {
            let is_held =
                |holding: &Holding| holding.entries_at(path).any(|(_, entry)| !entry.is_gone());
            self.holding.is_some_and(is_held) || self.exists_real(path)
        };
        exists(path) || self.source_of(path).is_some_and(|source| exists(&source))
    }

    fn exists_real(&self, path: &RelPath) -> bool {
        self.tree.stat_cached(path).is_some()
    }

    fn tracked(&self, path: &RelPath) -> bool {
        self.tracked.has(self.tree, path).unwrap_or(self.tracked_if_unsure)
    }

    fn named(&self, path: &RelPath) -> Option<&Arc<RuleInfo>> {
        // Git replaces a file by removing it first, which does not make its name new.
        let is_new = || self.tracked.has(self.tree, path) != Some(true);
        let target = self.all_named().find_map(|named| {
            let new_module = || named.new_module(path, self.tree).filter(|_| is_new());
            named.target(path).or_else(new_module)
        });
        target.map(|target| &target.rule)
    }

    fn needs_reading(&self, dir: &RelPath) -> bool {
        self.all_named().any(|named| named.rests_on(dir))
    }

    fn loads_code(&self, sheet: &RelPath) -> bool {
        let has_code =
            |path: &RelPath| style_sheets::has_code(self.tree, self.holding, path, sheet);
        self.style_sheets.is_some_and(|sheets| sheets.is_gaining_code(sheet))
            || has_code(sheet)
            || self.source_of(sheet).is_some_and(|source| has_code(&source))
    }

    fn ignored(&self, path: &RelPath) -> Ignored {
        // A view that is not confined cannot write private files.
        let Some(side) = self.writer.filter(|side| side.is_confined()) else { return Ignored::No };
        let source = self.source_of(path);
        // A file that is in the queue stays there, though a copy that `take` made does not count.
        // So does a host's file in a held move, since approving the move would otherwise delete it.
        let is_queued = |entry: &Entry| entry.waits() && !entry.details.taken;
        let waits = !self.is_private_output(side, path) && self.has_entry(path, is_queued);
        let has_moved = |entry: &Entry| is_queued(entry) && entry.details.group.is_some();
        if waits
            || source.as_ref().is_some_and(|source| self.has_entry(source, has_moved))
            || self.tracked(path)
            || !self.ignores.cover(self.tree, path)
        {
            return Ignored::No;
        }
        let is_a_persons = |path: &RelPath| {
            self.exists_real(path) && !self.is_private_output(side, path) && !self.is_compiled(path)
        };
        if source.iter().chain([path]).any(is_a_persons) {
            Ignored::OnHost
        } else {
            Ignored::Replaceable
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::epoch::Epoch;
    use crate::fs::parts::clock::StillClock;
    use crate::fs::parts::judge::verdicts::Judge;
    use crate::gate::tests::{Bench, path};

    #[test]
    fn what_moves_is_at_both_ends_and_an_unreadable_index_gives_the_strict_answer() {
        let (bench, [from, to]) = (Bench::new(), &["from", "to"].map(path));
        bench.write("from/marker", "");
        bench.write(".git/index", "not an index");
        let judge = Judge::new(&bench.tree, &Epoch::default(), StillClock::new());
        let (around, marker) = (judge.surroundings(&bench.holding), &path("to/marker"));
        let moving = around.while_moving(from, to);
        assert!(!around.exists(marker) && !moving.exists_real(marker));
        assert!(moving.exists(marker) && moving.exists(&path("from/marker")));
        assert!(around.tracked(from) && !around.doubting_the_index().tracked(from));
    }
}
