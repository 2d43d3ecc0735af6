//! Style sheets are written like any source, until a write would make one load code. That write
//! goes to a held copy, so the real file never has the directive.

use std::collections::HashMap;
use std::io;

use crate::content::ReadFile;
use crate::epoch::Epoch;
use crate::holding::{Backing, Entry, Holding};
use crate::path::RelPath;
use crate::policy::inspect::style_sheet::{REACH, directives, loads_code};
use crate::policy::{Builtin, Inspector, RuleInfo};
use crate::tree::Tree;
use crate::version::Kind;

pub struct StyleSheets {
    epoch: Epoch,
    /// The names of the sheets to which a request that is under way gives a directive.
    gaining_code: Vec<RelPath>,
    /// What each real sheet had before a writer that is still at work emptied it.
    emptied: HashMap<Backing, Vec<u8>>,
}

impl StyleSheets {
    pub fn new(epoch: Epoch) -> Self {
        Self { epoch, gaining_code: Vec::new(), emptied: HashMap::new() }
    }

    pub fn is_gaining_code(&self, path: &RelPath) -> bool {
        self.gaining_code.contains(path)
    }

    /// Has these sheets judged as if they had their directive already.
    pub fn begin_gaining_code(&mut self, sheets: &[RelPath]) {
        self.gaining_code.extend_from_slice(sheets);
        self.epoch.advance();
    }

    pub fn end_gaining_code(&mut self, sheets: &[RelPath]) {
        self.gaining_code.retain(|sheet| !sheets.contains(sheet));
    }

    pub fn note_emptied(&mut self, sheet: Backing, content: Vec<u8>) {
        self.emptied.entry(sheet).or_insert(content);
    }

    pub fn take_emptied(&mut self, sheet: Backing) -> Option<Vec<u8>> {
        self.emptied.remove(&sheet)
    }
}

/// What cannot be read whole may have a directive.
pub fn may_load(sheet: &RelPath, content: io::Result<Option<Vec<u8>>>) -> bool {
    content.ok().flatten().is_none_or(|text| loads_code(sheet, &text))
}

/// Whether the real or held file at `path` would load code under the name `sheet`.
pub fn has_code(tree: &Tree, holding: Option<&Holding>, path: &RelPath, sheet: &RelPath) -> bool {
    let has_held_code = |holding: &Holding, entry: &Entry| {
        // It stays with its inspector, which lands it once the directive has gone again.
        let is_inspected = path == sheet && entry.rule == RuleInfo::builtin(Builtin::StyleSheet);
        let is_file = |id: &_| holding.object(*id).is_ok_and(|held| held.shape.kind == Kind::File);
        let may_load = |id| may_load(sheet, holding.files().read(id, Inspector::LIMIT));
        is_inspected || entry.object.filter(is_file).is_some_and(may_load)
    };
    let is_file = matches!(tree.stat(path), Ok(Some(stat)) if stat.shape.kind == Kind::File);
    holding.is_some_and(|holding| {
        holding.entries_at(path).any(|(_, entry)| has_held_code(holding, entry))
    }) || is_file && may_load(sheet, tree.read(path, Inspector::LIMIT))
}

/// Whether a directive would start in or reach into `data`, once `file` has it at `offset`.
pub fn adds_code(
    sheets: &[RelPath],
    file: &ReadFile,
    offset: u64,
    data: &[u8],
) -> io::Result<bool> {
    let start = offset.saturating_sub(REACH as u64);
    let (from, size) = ((offset - start) as usize, file.metadata()?.len());
    let to = from + data.len();
    let stored = size.saturating_sub(start).min((to + REACH) as u64) as usize;
    let mut text = vec![0; stored.max(to)];
    file.read_exact_at(&mut text[..stored], start)?;
    text[from..to].copy_from_slice(data);
    Ok(sheets.iter().any(|sheet| directives(sheet, &text).any(|(at, _)| at < to)))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_directive_is_found_when_a_later_write_completes_it() {
        let sheets = [RelPath::new("app.css").unwrap()];
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"a {}\n@plu").unwrap();
        let file = ReadFile::from(file);
        assert!(adds_code(&sheets, &file, 9, b"gin './x.js';").unwrap());
        assert!(!adds_code(&sheets, &file, 9, b"s {}").unwrap());
    }
}
