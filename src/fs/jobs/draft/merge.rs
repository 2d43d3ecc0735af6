//! Merges a draft's files three ways with the real tree.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use crate::content::ReadFile;
use crate::error::{Doing, Error, Result};
use crate::git::Files;
use crate::holding::{Edit, ObjectId, object_path};
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::project::Project;
use crate::store::Store;
use crate::text::merge::{self, Overlap};
use crate::tree::Tree;
use crate::version::{Kind, Shape, Side, Version};

/// The versions that replace those in the draft's copy as the bases of a merge. The flag says that
/// the copy's version is the draft's own work by now.
pub type LaterBases = BTreeMap<RelPath, (Option<Version>, bool)>;

pub struct Merger<'a> {
    real: &'a Tree,
    /// It gets the content of the results.
    store: &'a Store,
    draft: &'a Project,
    /// The tree that the draft began from.
    copy: Tree,
    /// It has the base of a lent file, which the host may have changed since.
    drafts_store: Store,
}

impl<'a> Merger<'a> {
    pub fn new((real, store): (&'a Tree, &'a Store), draft: &'a Project) -> Result<Self> {
        Ok(Self {
            real,
            store,
            draft,
            copy: draft.tree()?,
            drafts_store: Store::open(&draft.store_dir())?,
        })
    }

    /// The edits to the real tree, in order. One that is in conflict has the draft's own version.
    pub fn merge(&self, edits: &[Edit], later: &LaterBases) -> Result<Vec<Edit>> {
        let mut by_path = BTreeMap::from_iter(edits.iter().map(|edit| (&edit.path, edit.clone())));
        for (path, _) in later.iter().filter(|(_, (_, is_own_work))| *is_own_work) {
            let kept = self.copy.version(path).doing(format_args!("read {path}"))?;
            let rule = RuleInfo::builtin(Builtin::Draft);
            by_path.entry(path).or_insert(Edit::new(Side::SHARED, path, kept, kept, rule));
        }
        let mut merged = Vec::new();
        for (path, edit) in by_path {
            let base = later.get(path).map_or(edit.old, |(base, _)| in_mode_of(*base, edit.new));
            merged.extend(self.merge_one(edit, base).map_err(|error| error.at(path))?);
        }
        Ok(merged)
    }

    /// `None` if the real tree stays as it is.
    fn merge_one(&self, edit: Edit, base: Option<Version>) -> Result<Option<Edit>> {
        let (path, own) = (&edit.path, edit.new);
        let real = self.real.version(path).doing("read the real file")?;
        let is_dir = |version: Option<Version>| version.is_some_and(Version::is_dir);
        let has_same_dir = is_dir(own) && !is_dir(base) && is_dir(real);
        if own == base
            || own == real
            || has_same_dir
            || is_dir(base) && is_dir(own) && !is_dir(real)
        {
            return Ok(None);
        }
        self.save(&edit)?;
        let new = if real == base || is_dir(real) && is_dir(base) {
            Some(own)
        } else {
            self.merge_files(path, [base, own, real]).doing("read its versions")?
        };
        let (conflict, new) = (new.is_none(), new.unwrap_or(own));
        let merged = Edit { old: real, new, conflict, object: None, shelved: true, ..edit };
        Ok((new != real).then_some(merged))
    }

    /// `None` is a conflict.
    fn merge_files(
        &self,
        path: &RelPath,
        versions: [Option<Version>; 3],
    ) -> io::Result<Option<Option<Version>>> {
        let same_content = |a: Version, b: Version| (a.kind, a.blake3) == (b.kind, b.blake3);
        let (base, own, real) = match versions {
            [Some(base), Some(own), Some(real)] => (base, own, real),
            [None, Some(own), Some(real)] if same_content(own, real) => {
                return Ok(Some(Some(real)));
            }
            _ => return Ok(None),
        };
        if [base, own, real].iter().any(|version| version.kind != Kind::File) {
            return Ok(None);
        }
        let mode = if own.mode == base.mode { real.shape().without_setid().mode } else { own.mode };
        if same_content(real, base) {
            return Ok(Some(Some(Version { mode, ..own })));
        }
        if same_content(own, base) || same_content(own, real) {
            self.store.put_real(self.real, path, Kind::File)?;
            return Ok(Some(Some(Version { mode, ..real })));
        }
        let text_in = |tree: &Tree, version: Version| {
            let text = tree.read(path, merge::LIMIT).ok()??;
            (Version::of(version.shape(), &text) == version).then_some(text)
        };
        let base = [self.store, &self.drafts_store]
            .iter()
            .find_map(|store| store.read(base, merge::LIMIT))
            .or_else(|| text_in(&self.copy, base));
        let texts = base.zip(self.store.read(own, merge::LIMIT)).zip(text_in(self.real, real));
        let merged = texts.and_then(|((base, own), real)| {
            merge::with_host(&base, &own, &real, Overlap::Conflicts)
        });
        let Some(text) = merged else { return Ok(None) };
        self.store.put_bytes(&text)?;
        Ok(Some(Some(Version::of(Shape { kind: Kind::File, mode }, &text))))
    }

    /// Copies the draft's version into the store.
    fn save(&self, Edit { path, new, object, .. }: &Edit) -> Result<()> {
        let Some(new) = new.filter(Version::has_content) else { return Ok(()) };
        let saved = match object {
            Some(id) => {
                open_object(self.draft, *id).and_then(|file| self.store.put(&file)).map(drop)
            }
            None => self.store.put_real(&self.copy, path, new.kind),
        };
        match saved {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).doing("save it"),
            _ if self.store.has(&new.blake3, new.size) => Ok(()),
            _ => {
                Err(Error::new("it changed while it was being read").hint("run the command again"))
            }
        }
    }
}

/// Git keeps only one bit of a file's mode, so a version from a commit agrees with any mode that has that.
fn in_mode_of(base: Option<Version>, own: Option<Version>) -> Option<Version> {
    let as_git_tells = |version: &Version| (version.kind, version.mode & 0o100);
    base.map(|base| match own.filter(|own| as_git_tells(own) == as_git_tells(&base)) {
        Some(own) => Version { mode: own.mode, ..base },
        None => base,
    })
}

fn open_object(draft: &Project, id: ObjectId) -> io::Result<ReadFile> {
    File::open(object_path(draft, id)).map(ReadFile::from)
}

/// The objects that a draft's git has made, as git's files.
pub struct DraftObjects<'a> {
    pub draft: &'a Project,
    pub files: &'a BTreeMap<RelPath, ObjectId>,
}

impl Files for DraftObjects<'_> {
    fn file(&self, path: &RelPath) -> io::Result<Option<ReadFile>> {
        self.files.get(path).map(|id| open_object(self.draft, *id)).transpose()
    }

    fn children(&self, dir: &RelPath) -> io::Result<Vec<(RelPath, Kind)>> {
        let beneath = self.files.range::<[u8], _>(dir.beneath().bounds()).map(|(path, _)| path);
        let files = beneath.filter(|path| path.split().0 == dir.as_bytes());
        Ok(files.map(|path| (path.clone(), Kind::File)).collect())
    }

    fn has(&self, path: &RelPath) -> bool {
        self.files.contains_key(path)
    }
}
