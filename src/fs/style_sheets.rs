//! Style sheets are written like any source, until a write would make one load code. That write
//! goes to a held copy, so the real file never has the directive.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::nodes::{Backing, NodeId};
use super::{Core, ViewId};
use crate::holding::Holding;
use crate::path::RelPath;
use crate::policy::inspect::style_sheet::{REACH, directives, is_style_sheet, loads_code};
use crate::policy::{Builtin, Inspector, RuleInfo};
use crate::tree::{Tree, inode};
use crate::version::{Kind, Side};

#[derive(Default)]
pub struct StyleSheets {
    /// The names of the sheet that the current request gives a directive.
    turning: Vec<RelPath>,
    /// What each real sheet had before a writer that is still at work emptied it.
    emptied: HashMap<Backing, Vec<u8>>,
}

impl StyleSheets {
    pub fn is_turning(&self, path: &RelPath) -> bool {
        self.turning.contains(path)
    }

    pub fn forget(&mut self, backing: Backing) {
        self.emptied.remove(&backing);
    }
}

/// What cannot be read whole may have a directive.
fn may_load(sheet: &RelPath, content: io::Result<Option<Vec<u8>>>) -> bool {
    content.ok().flatten().is_none_or(|text| loads_code(sheet, &text))
}

/// Whether the real or held file at `path` would load code under the name `sheet`.
pub fn has_code(tree: &Tree, holding: Option<&Holding>, path: &RelPath, sheet: &RelPath) -> bool {
    let is_held = |holding: &Holding, side| {
        let Some(entry) = holding.layer(side).get(path.as_bytes()) else { return false };
        // It stays with its inspector, which lands it once the directive has gone again.
        let is_inspected = path == sheet && entry.rule == RuleInfo::builtin(Builtin::StyleSheet);
        let is_file = |id: &_| holding.object(*id).is_ok_and(|held| held.shape.kind == Kind::File);
        let object = entry.object.filter(is_file);
        is_inspected || object.is_some_and(|id| may_load(sheet, holding.read(id, Inspector::LIMIT)))
    };
    let is_file = matches!(tree.stat(path), Ok(Some(stat)) if stat.shape.kind == Kind::File);
    holding.is_some_and(|holding| is_held(holding, Side::Agent) || is_held(holding, Side::Ide))
        || is_file && may_load(sheet, tree.read(path, Inspector::LIMIT))
}

/// Whether a directive would start in or reach into `data`, once `file` has it at `offset`.
fn adds_code(sheets: &[RelPath], file: &File, offset: u64, data: &[u8]) -> io::Result<bool> {
    let start = offset.saturating_sub(REACH as u64);
    let (from, size) = ((offset - start) as usize, file.metadata()?.len());
    let to = from + data.len();
    let stored = size.saturating_sub(start).min((to + REACH) as u64) as usize;
    let mut text = vec![0; stored.max(to)];
    file.read_exact_at(&mut text[..stored], start)?;
    text[from..to].copy_from_slice(data);
    Ok(sheets.iter().any(|sheet| directives(sheet, &text).any(|(at, _)| at < to)))
}

impl Core {
    /// The names under which an open node is a style sheet of the real tree, and its file.
    fn real_sheet(&self, view: ViewId, id: NodeId) -> Option<(Vec<RelPath>, Backing, &File)> {
        let node = self.views[view].nodes.get(id).ok()?;
        let sheets = Vec::from_iter(node.paths.iter().filter(|path| is_style_sheet(path)).cloned());
        if sheets.is_empty() || !matches!(node.backing, Backing::Real(_)) {
            return None;
        }
        Some((sheets, node.backing, &node.open.as_ref()?.file))
    }

    /// Call it before a file is emptied, and give the result to [`Self::sheet_emptied`].
    pub(super) fn sheet_content(&self, view: ViewId, id: NodeId) -> Option<Vec<u8>> {
        inode::read_up_to(self.real_sheet(view, id)?.2, Inspector::LIMIT).ok()?
    }

    pub(super) fn sheet_emptied(&mut self, backing: Backing, content: Option<Vec<u8>>) {
        if let (Backing::Real(_), Some(content)) = (backing, content) {
            self.style_sheets.emptied.entry(backing).or_insert(content);
        }
    }

    /// Runs `write`, which puts `data` at `offset` or at the end, where that data belongs.
    pub(super) fn guarding_sheet(
        &mut self,
        (view, handle): (ViewId, u64),
        offset: Option<u64>,
        data: &[u8],
        write: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let id = self.handle(view, handle)?.0.node;
        let Some((sheets, backing, file)) = self.real_sheet(view, id) else { return write(self) };
        let offset = offset.map_or_else(|| file.metadata().map(|stat| stat.len()), Ok)?;
        if !adds_code(&sheets, file, offset, data).unwrap_or(true) {
            return write(self);
        }
        // The host keeps the sheet that it had, not the start of one that it may never get.
        let begun = self.sheet_content(view, id).zip(self.style_sheets.emptied.remove(&backing));
        if let Some((_, before)) = &begun {
            self.rewrite(view, handle, before)?;
        }
        self.with_code(sheets, |core| {
            begun.iter().try_for_each(|(so_far, _)| core.rewrite(view, handle, so_far))?;
            write(core)
        })
    }

    /// Runs `link`, which gives the node the name `path`, with that name judged by the content.
    pub(super) fn guarding_link<T>(
        &mut self,
        (view, id): (ViewId, NodeId),
        path: RelPath,
        link: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        if !is_style_sheet(&path) {
            return link(self);
        }
        let has_code = match (self.locate(view, id)?.0, self.views[view].nodes.get(id)?.backing) {
            (Some(from), _) => has_code(&self.tree, Some(&self.holding), &from, &path),
            (None, Backing::Held(held)) => {
                may_load(&path, self.holding.read(held, Inspector::LIMIT))
            }
            (None, _) => true,
        };
        if has_code { self.with_code(vec![path], link) } else { link(self) }
    }

    fn with_code<T>(&mut self, sheets: Vec<RelPath>, work: impl FnOnce(&mut Self) -> T) -> T {
        self.style_sheets.turning = sheets;
        // Open files are judged again at their next write.
        self.epoch += 1;
        let result = work(self);
        self.style_sheets.turning.clear();
        result
    }
}
