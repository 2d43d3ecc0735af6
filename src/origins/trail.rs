//! What the views have read, from the journal, and the search for a change's words in it.
//!
//! Reading saves no copy. A version is found again while its file is unchanged, or in the store if
//! a view has overwritten or removed it.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::Timestamp;
use regex::bytes::{Regex, RegexBuilder};

use crate::content::ReadFile;
use crate::error::{Error, Result};
use crate::holding::{self, Change};
use crate::journal::{Op, Reader, Record};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::project::Project;
use crate::store::Store;
use crate::tree::{Stat, Tree};
use crate::version::{Hash, Kind, Side};

/// How much text is kept in memory.
const BUDGET: usize = 128 << 20;

/// One version of a file, as one side first read it.
struct Reading {
    seq: u64,
    side: Side,
    path: RelPath,
    size: u64,
    mtime: Option<Timestamp>,
    object: Option<u64>,
    /// Its name in the store.
    saved: Option<Hash>,
    has_hint: bool,
    /// Once it has been looked for. Empty if it is binary or gone.
    text: Option<Vec<u8>>,
}

pub struct Place {
    pub path: RelPath,
    pub line: u64,
    pub has_hint: bool,
}

pub struct Origin {
    pub quote: String,
    /// Never empty. Files with a hint come first, then those read last.
    pub places: Vec<Place>,
}

/// It follows the journal, so one trail serves any number of changes.
pub struct Trail {
    project: Project,
    journal: Reader,
    readings: Vec<Reading>,
    by_path: HashMap<RelPath, Vec<usize>>,
    /// The `seq` of the last held write to each path.
    written: HashMap<RelPath, u64>,
    loaded: usize,
}

impl Trail {
    pub fn new(project: &Project) -> Self {
        Self {
            project: project.clone(),
            journal: Reader::new(&project.journal_dir()),
            readings: Vec::new(),
            by_path: HashMap::new(),
            written: HashMap::new(),
            loaded: 0,
        }
    }

    /// The `quotes` that stand in what the change's view read before it wrote the change, and how
    /// many files were beyond the budget.
    pub fn find(&mut self, change: &Change, quotes: &[String]) -> Result<(Vec<Origin>, usize)> {
        while let Some(record) = self.journal.next_record(drop)? {
            self.note(record);
        }
        let written = change.paths().filter_map(|path| self.written.get(path));
        let (until, side) = (written.max().copied().unwrap_or(u64::MAX), change.edits[0].view);
        let is_own = |path: &RelPath| change.edits.binary_search_by(|it| it.path.cmp(path)).is_ok();
        let mut earlier: Vec<_> = (self.readings.iter_mut())
            .filter(|it| it.seq < until && it.side == side && !is_own(&it.path))
            .collect();
        if earlier.is_empty() {
            return Ok((Vec::new(), 0));
        }
        earlier.sort_by_key(|it| (!it.has_hint, it.object.is_some(), Reverse(it.seq)));

        let root = &self.project.root;
        let tree = Tree::of_project(root)?;
        let store = Store::open(&self.project.store_dir())?;
        let (any, mut each) = (any_of(quotes)?, Vec::new());
        let (mut origins, mut unsearched) = (Vec::new(), 0);
        for quote in quotes {
            each.push(any_of(std::slice::from_ref(quote))?);
            origins.push(Origin { quote: quote.clone(), places: Vec::new() });
        }
        for reading in earlier {
            if reading.text.is_none() && self.loaded < BUDGET {
                let text = reading.load(&self.project, &tree, &store).unwrap_or_default();
                self.loaded += text.len();
                reading.text = Some(text);
            }
            unsearched += usize::from(reading.text.is_none());
            let Some(text) = reading.text.as_deref().filter(|it| any.is_match(it)) else {
                continue;
            };
            for (regex, origin) in each.iter().zip(&mut origins) {
                let whole = regex.find_iter(text).find(|it| stands_alone(text, it.range()));
                origin.places.extend(whole.map(|it| Place {
                    path: reading.path.clone(),
                    line: super::line_at(text, it.start()),
                    has_hint: reading.has_hint,
                }));
            }
        }
        Ok((distinct(origins), unsearched))
    }

    fn note(&mut self, Record { seq, event, .. }: Record) {
        let Some(path) = event.path else { return };
        let known = self.by_path.get(&path).map_or(&[][..], Vec::as_slice);
        match (event.op, event.view, event.size) {
            (Op::Seen, Some(side), Some(size)) => {
                let (mtime, object) = (event.mtime, event.object);
                let is_same = |it: &Reading| (it.side, it.size, it.mtime) == (side, size, mtime);
                if !known.iter().any(|&at| is_same(&self.readings[at])) {
                    self.by_path.entry(path.clone()).or_default().push(self.readings.len());
                    let (saved, has_hint, text) = (None, false, None);
                    let new =
                        Reading { seq, side, path, size, mtime, object, saved, has_hint, text };
                    self.readings.push(new);
                }
            }
            (Op::Hint, ..) => {
                for &at in known {
                    let it = &mut self.readings[at];
                    it.has_hint |= (Some(it.size), it.mtime) == (event.size, event.mtime);
                }
            }
            (Op::Write | Op::Rename | Op::Exchange | Op::Link | Op::Symlink, ..)
                if event.verdict == Some(Verdict::Hold) =>
            {
                self.written.insert(path, seq);
            }
            _ => {
                let Some(old) = event.old.filter(|old| old.kind == Kind::File) else { return };
                let last = known.last().map(|&at| self.readings[at].mtime);
                for &at in known {
                    let it = &mut self.readings[at];
                    if (Some(it.mtime), it.size, it.object) == (last, old.size, None) {
                        it.saved.get_or_insert(old.blake3);
                    }
                }
            }
        }
    }
}

impl Reading {
    fn load(&self, project: &Project, tree: &Tree, store: &Store) -> Option<Vec<u8>> {
        let now = match self.object {
            Some(id) => std::fs::File::open(holding::object_path(project, id)).map(ReadFile::from),
            None => tree.open(&self.path),
        };
        let is_same = |it: Stat| {
            (it.shape.kind, it.size, Timestamp::try_from(it.mtime).ok())
                == (Kind::File, self.size, self.mtime)
        };
        let unchanged = now.ok().filter(|file: &ReadFile| Stat::of(file).is_ok_and(is_same));
        super::text(&unchanged.or_else(|| store.get(&self.saved?).ok())?, self.size).ok()
    }
}

fn any_of(quotes: &[String]) -> Result<Regex> {
    let escaped: Vec<_> = quotes.iter().map(|it| regex::escape(it)).collect();
    RegexBuilder::new(&escaped.join("|")).size_limit(64 << 20).build().map_err(Error::new)
}

/// Whether a match is more than part of a longer word or path.
fn stands_alone(text: &[u8], at: std::ops::Range<usize>) -> bool {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    let goes_on = match &text[at.end..] {
        [b'.' | b'/', next, ..] | [next, ..] => is_word(next),
        [] => false,
    };
    !goes_on && !text[..at.start].last().is_some_and(is_word)
}

/// Leaves out a place where a longer quote stands too, and other versions of the same file.
fn distinct(origins: Vec<Origin>) -> Vec<Origin> {
    let mut kept: Vec<Origin> = Vec::new();
    for Origin { quote, mut places } in origins {
        let longer = kept.iter().filter(|it| it.quote.contains(&quote));
        let mut named: std::collections::HashSet<_> =
            longer.flat_map(|it| &it.places).map(|it| it.path.clone()).collect();
        places.retain(|it| named.insert(it.path.clone()));
        if !places.is_empty() {
            kept.push(Origin { quote, places });
        }
    }
    kept
}
