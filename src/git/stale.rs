//! Keeps git in the IDE view from taking a stale file for an edit.
//!
//! That view reads the real tree, while the index can have moved on: git's write of a gated file is
//! held, or the agent has staged one. So git gets an index with marks, and more patterns to ignore.
//! The marks come off when it writes the index back, so no other git ever sees them.
//!
//! What each mark does is in git's `ie_match_stat`, `verify_uptodate` and `oneway_merge`.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use gix_object::Kind as ObjectKind;
use serde::{Deserialize, Serialize};

use super::conversion::Conversion;
use super::diff::{Finder, Item};
use super::fault::Result;
use super::files::{Files, at, lock_of};
use super::index::{Index, Mark, Staged};
use super::index_file::Sparse;
use super::objects::Objects;
use super::refs::{Refs, read_head};
use super::repository::Repository;
use super::state::PathVersion;
use super::{BLOB_LIMIT, format};
use crate::content::{ReadFile, read_up_to};
use crate::path::RelPath;
use crate::tree::{Stat, Tree};
use crate::version::Shape;

/// A path that is held, or whose real file is [`Behind`].
#[derive(Debug, Clone, PartialEq)]
pub struct Suspect {
    pub shown: Shown,
    /// What the IDE view itself holds there.
    pub own: Option<OwnHold>,
    /// Whether any view holds it.
    pub is_held: bool,
}

/// What the IDE view has at a path.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shown {
    Nothing,
    Real(Stat),
    /// A name that is only in the holding area. What it reads as is not to be staged.
    Unapproved(Stat),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct OwnHold {
    /// `None` is a deletion.
    pub file: Option<Stat>,
    pub is_by_git: bool,
    /// It is the old name of a file whose new name is held too.
    pub is_moved_away: bool,
}

/// The index has moved on from a real file, because the version that goes with it was held.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Behind {
    /// The file that was left behind. Any later version is somebody's edit.
    real: PathVersion,
    /// What `HEAD` had then. If the index comes back to that, the file is up to date again.
    committed: String,
    /// Without a rejection, a hold ends only when git has put the real file's content back.
    pub is_rejected: bool,
}

pub type Suspects = BTreeMap<RelPath, Suspect>;
pub type AllBehind = BTreeMap<RelPath, Behind>;

/// What git is told of one work tree. The paths are the project's.
#[derive(Default)]
pub struct Marks {
    /// The index with its marks, and the time at which it must seem to have been written.
    pub index: Option<(Arc<[u8]>, SystemTime)>,
    pub marked: BTreeSet<RelPath>,
    /// Lines for `info/exclude`.
    pub patterns: Vec<u8>,
    /// The attributes that git gets for files that are only in the holding area. They read as blank.
    pub placeholders: BTreeMap<RelPath, Stat>,
    /// Stale files that no mark or pattern is sure to cover, so git must not read them to stage them.
    pub refused: BTreeSet<RelPath>,
}

/// Who has written a new index.
pub enum IndexWriter<'a> {
    /// A view that reads what is held.
    Confined,
    /// The IDE view, whose git has had marks on these paths. Those that still had one are left.
    Unconfined(&'a mut BTreeSet<RelPath>),
}

/// One work tree, as the IDE view has it.
pub struct StaleFiles<'a> {
    tree: &'a Tree,
    view: &'a dyn Files,
    /// The content, or a symlink's target, of the IDE view's own hold at a path.
    open_hold: &'a dyn Fn(&RelPath) -> Option<ReadFile>,
    dir: &'a RelPath,
    hash: gix_hash::Kind,
    conversion: Conversion<'a>,
}

impl<'a> StaleFiles<'a> {
    /// `dir` is the git directory of the work tree at `root`.
    pub fn new(
        tree: &'a Tree,
        view: &'a dyn Files,
        open_hold: &'a dyn Fn(&RelPath) -> Option<ReadFile>,
        (dir, root): (&'a RelPath, &RelPath),
    ) -> Self {
        let hash = format::hash_of_objects(view, &Repository::common(dir));
        Self {
            tree,
            view,
            open_hold,
            dir,
            hash,
            conversion: Conversion::new(tree, dir, root, hash),
        }
    }

    /// Works out what git is told, and drops the notes in `behind` that no longer hold.
    pub fn marks(&self, suspects: &Suspects, behind: &mut AllBehind) -> Marks {
        self.mark_index(suspects, behind).unwrap_or_else(|fault| {
            log::debug!("the index in {:?} gets no marks: {fault}", self.dir);
            self.without_index(suspects, behind)
        })
    }

    fn mark_index(&self, suspects: &Suspects, behind: &mut AllBehind) -> Result<Marks> {
        let (mut index, mut marks) = (self.read(&at(self.dir, "index"))?, Marks::default());
        self.drop_outdated(&index, suspects, behind);
        let (mut ignored, mut written) = (BTreeSet::new(), index.written());
        for (place, path, suspect) in self.inside(suspects) {
            let is_stale = behind.contains_key(place) || suspect.is_stale_by_itself();
            match (index.staged(&path), suspect.shown) {
                (Staged::Conflict, _) => drop(marks.refused.insert(place.clone())),
                (Staged::Nothing, Shown::Unapproved(stat)) => {
                    // A `!` in a `.gitignore` overrules the pattern. Git then stages an empty file,
                    // which does not get past `accept_index`.
                    if !stat.is_dir() {
                        let empty = Stat { shape: Shape::FILE, size: 0, ..stat };
                        marks.placeholders.insert(place.clone(), empty);
                    }
                    ignored.insert(path);
                }
                (Staged::Nothing, Shown::Real(stat)) if is_stale && !stat.is_dir() => {
                    if !is_read_by_git(&path) {
                        marks.refused.insert(place.clone());
                    }
                    ignored.insert(path);
                }
                (Staged::Nothing, _) => {}
                (Staged::Item(item), shown) => {
                    let Some(mut mark) = self.mark_for(&path, item, suspect, is_stale) else {
                        continue;
                    };
                    if let Mark::Replaceable(Some(stat)) = &mut mark {
                        // `git commit PATH` and `git add --renormalize` overlook that mark.
                        marks.refused.insert(place.clone());
                        if matches!(shown, Shown::Unapproved(_)) && !stat.is_dir() {
                            // Git never takes a file of size 0 for an entry that is not empty.
                            let size = 1;
                            *stat = Stat { shape: item.shape(), size, mtime: UNIX_EPOCH, ..*stat };
                            marks.placeholders.insert(place.clone(), *stat);
                        }
                        // Git would read a file that is as new as the index.
                        let later = stat.mtime.checked_add(Duration::from_secs(1));
                        written = written.max(later.unwrap_or(written));
                    }
                    index.mark(&path, mark);
                    marks.marked.insert(place.clone());
                }
            }
        }
        marks.patterns = patterns(&ignored);
        if !marks.marked.is_empty() {
            let bytes = index.into_bytes(|path, item| self.real_is(path, Staged::Item(item)))?;
            marks.index = Some((bytes.into(), written));
        }
        Ok(marks)
    }

    fn mark_for(
        &self,
        path: &RelPath,
        item: Item,
        suspect: &Suspect,
        is_stale: bool,
    ) -> Option<Mark> {
        let staged = Staged::Item(item);
        match suspect.own {
            _ if item.is_gitlink() => None,
            Some(OwnHold { file: None, is_moved_away, .. }) => {
                is_moved_away.then_some(Mark::Protected)
            }
            // The hold is work that the index lacks. An approved edit beneath it can still be staged.
            Some(own) if !self.hold_is(path, own, staged) => {
                (is_stale || self.real_is(path, staged)).then_some(Mark::Protected)
            }
            _ => is_stale.then_some(match suspect.shown {
                _ if is_read_by_git(path) => Mark::Protected,
                Shown::Nothing => Mark::Replaceable(None),
                // No attributes make git overlook these, and `git stash` would replace the file.
                Shown::Real(stat) if !has_shape(item, stat.shape) || stat.size == 0 => {
                    Mark::Protected
                }
                Shown::Real(stat) | Shown::Unapproved(stat) => Mark::Replaceable(Some(stat)),
            }),
        }
    }

    /// For an index that cannot be read, such as one over the limit: git then fails where it would revert.
    fn without_index(&self, suspects: &Suspects, behind: &AllBehind) -> Marks {
        let (mut marks, mut ignored) = (Marks::default(), BTreeSet::new());
        for (place, path, suspect) in self.inside(suspects) {
            if matches!(suspect.shown, Shown::Unapproved(_)) {
                ignored.insert(path);
            }
            if behind.contains_key(place) || suspect.is_stale_by_itself() {
                marks.refused.insert(place.clone());
            }
        }
        Marks { patterns: patterns(&ignored), ..marks }
    }

    /// `index.lock` is about to become the index. Notes the real files that it leaves behind, and
    /// returns the content that it must have instead, if any.
    pub fn accept_index(
        &self,
        mut writer: IndexWriter,
        suspects: &Suspects,
        behind: &mut AllBehind,
    ) -> Result<Option<Vec<u8>>> {
        let index = at(self.dir, "index");
        let (old, mut new) = (self.read(&index)?, self.read(&lock_of(&index))?);
        let is_changed = match &mut writer {
            IndexWriter::Confined => false,
            IndexWriter::Unconfined(marked) => self.unmark(&old, &mut new, marked, suspects),
        };
        self.note_left_behind(&writer, [&old, &new], suspects, behind);
        self.drop_outdated(&new, suspects, behind);
        let is_current = |path: &RelPath, item| self.real_is(path, Staged::Item(item));
        is_changed.then(|| new.into_bytes(is_current)).transpose()
    }

    /// Returns whether anything has changed.
    fn unmark(
        &self,
        old: &Index,
        new: &mut Index,
        marked: &mut BTreeSet<RelPath>,
        suspects: &Suspects,
    ) -> bool {
        let mut is_changed = false;
        marked.retain(|place| {
            let Some(path) = place.strip_prefix(self.root()) else { return false };
            let had_mark = new.restore_flags(&path, old);
            is_changed |= new.restore_stat(&path, old) || had_mark;
            had_mark
        });
        let empty = gix_hash::ObjectId::empty_blob(self.hash);
        for (_, path, suspect) in self.inside(suspects) {
            // Git has noted the attributes of the real file, as if that were what it had written.
            if suspect.own.is_some() {
                is_changed |= new.restore_stat(&path, old);
            }
            // `git add` has staged a placeholder.
            let is_checkout =
                |own: OwnHold| own.is_by_git && own.file.is_some_and(|file| file.size == 0);
            if matches!(suspect.shown, Shown::Unapproved(_))
                && !suspect.own.is_some_and(is_checkout)
                && old.staged(&path) == Staged::Nothing
                && matches!(new.staged(&path), Staged::Item(item) if item.id == empty)
            {
                new.remove(&path);
                is_changed = true;
            }
        }
        is_changed
    }

    fn note_left_behind(
        &self,
        writer: &IndexWriter,
        [old, new]: [&Index; 2],
        suspects: &Suspects,
        behind: &mut AllBehind,
    ) {
        self.drop_outdated(old, suspects, behind);
        let common = Repository::common(self.dir);
        let objects =
            LazyCell::new(|| Objects::open(self.tree, self.view, &common, self.hash).ok());
        let head = LazyCell::new(|| {
            let refs = Refs::read(self.view, &common, &Refs::default()).ok()?;
            let id = refs.resolve(&read_head(self.view, self.dir)?)?;
            Some(objects.as_ref()?.commit(&id).ok()?.tree)
        });
        let committed = |path: &RelPath| {
            let item = Finder::new(objects.as_ref()?).leaf(head.as_ref()?, path).ok()?;
            Some(item.map_or(Staged::Nothing, Staged::Item))
        };
        for (place, path, suspect) in self.inside(suspects) {
            let (before, now) = (old.staged(&path), new.staged(&path));
            // Otherwise it is a reset that leaves the work tree alone, and the real file is an edit.
            let goes_with_hold = || match writer {
                IndexWriter::Confined => suspect.is_held,
                IndexWriter::Unconfined(_) => {
                    suspect.own.is_some_and(|own| own.is_by_git || self.hold_is(&path, own, now))
                }
            };
            if before != now
                && !behind.contains_key(place)
                && goes_with_hold()
                && let Ok(real) = self.tree.version(place)
            {
                let (real, is_rejected) = (PathVersion::new(place, real), false);
                let committed = committed(&path).unwrap_or(before).to_string();
                behind.insert(place.clone(), Behind { real, committed, is_rejected });
            }
        }
    }

    fn drop_outdated(&self, index: &Index, suspects: &Suspects, behind: &mut AllBehind) {
        for (place, path, suspect) in self.inside(suspects) {
            let (Some(note), staged) = (behind.get(place), index.staged(&path)) else { continue };
            let is_new = |real| PathVersion::new(place, real) != note.real;
            if !(suspect.is_held || note.is_rejected)
                || staged.to_string() == note.committed
                || self.tree.version(place).is_ok_and(is_new)
                || self.real_is(&path, staged)
            {
                behind.remove(place);
            }
        }
    }

    fn root(&self) -> &RelPath {
        self.conversion.root()
    }

    fn read(&self, path: &RelPath) -> Result<Index> {
        Index::read_file(self.view, path, self.hash, Sparse::Read)
    }

    /// Each suspect with its path in the project and in the work tree.
    fn inside<'s>(
        &'s self,
        suspects: &'s Suspects,
    ) -> impl Iterator<Item = (&'s RelPath, RelPath, &'s Suspect)> {
        suspects
            .iter()
            .filter_map(|(place, suspect)| Some((place, place.strip_prefix(self.root())?, suspect)))
    }

    /// Whether staging the real file would give `staged`.
    fn real_is(&self, path: &RelPath, staged: Staged) -> bool {
        let place = self.root().append(path);
        let Ok(stat) = self.tree.stat(&place) else { return false };
        match (stat.filter(|stat| !stat.is_dir()), staged) {
            (None, Staged::Nothing) => true,
            (Some(stat), Staged::Item(item)) => {
                let content = self.tree.read(&place, BLOB_LIMIT).ok().flatten();
                self.is_item(path, item, stat.shape, content, self.tree.file(&place).ok().flatten())
            }
            _ => false,
        }
    }

    /// The same for the held version.
    fn hold_is(&self, path: &RelPath, own: OwnHold, staged: Staged) -> bool {
        match (own.file.filter(|stat| !stat.is_dir()), staged) {
            (None, Staged::Nothing) => true,
            (Some(stat), Staged::Item(item)) => {
                let file = (self.open_hold)(&self.root().append(path));
                let content = file.as_ref().and_then(|file| read_up_to(file, BLOB_LIMIT).ok()?);
                self.is_item(path, item, stat.shape, content, file)
            }
            _ => false,
        }
    }

    fn is_item(
        &self,
        path: &RelPath,
        item: Item,
        shape: Shape,
        content: Option<Vec<u8>>,
        file: Option<ReadFile>,
    ) -> bool {
        let id =
            |bytes: Vec<u8>| gix_object::compute_hash(self.hash, ObjectKind::Blob, &bytes).ok();
        has_shape(item, shape)
            && (content.and_then(id) == Some(item.id)
                || file.and_then(|file| self.conversion.blob_of(path, &file)) == Some(item.id))
    }
}

impl Suspect {
    /// Whether git must not stage what the view reads, whatever the index has.
    fn is_stale_by_itself(&self) -> bool {
        self.own.is_some_and(|own| own.is_by_git) || matches!(self.shown, Shown::Unapproved(_))
    }
}

/// Whether git reads the file for its own use, so that a refusal would change what it does.
fn is_read_by_git(path: &RelPath) -> bool {
    matches!(path.name(), b".gitattributes" | b".gitignore" | b".gitmodules")
}

/// Whether git takes a file of this shape for one of the item's kind.
fn has_shape(item: Item, shape: Shape) -> bool {
    let as_git_tells = |shape: Shape| (shape.kind, item.is_file() && shape.mode & 0o100 != 0);
    as_git_tells(shape) == as_git_tells(item.shape())
}

fn patterns(paths: &BTreeSet<RelPath>) -> Vec<u8> {
    let tops = paths.iter().filter(|path| !path.ancestor_bytes().any(|dir| paths.contains(dir)));
    tops.flat_map(ignore_line).collect()
}

/// A line of an ignore list that matches just `path`, and what is beneath it. See `gitignore(5)`.
pub fn ignore_line(path: &RelPath) -> Vec<u8> {
    let mut line = vec![b'/'];
    for &byte in path.as_bytes() {
        match byte {
            // The format cannot quote the end of a line.
            b'\n' | b'\r' => line.push(b'?'),
            b'\\' | b'*' | b'?' | b'[' | b' ' => line.extend([b'\\', byte]),
            _ => line.push(byte),
        }
    }
    line.push(b'\n');
    line
}
