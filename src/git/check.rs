//! The questions that a sync asks about one version of one path: is it gated, and is it cleared?

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::Kind;

use super::conversion::Conversion;
use super::diff::{Difference, Finder, Item};
use super::fault::Result;
use super::files::Files;
use super::history::Reach;
use super::judge::Suspect;
use super::lfs::Pointer;
use super::objects::Objects;
use super::refs::{Area, Refs, read_head};
use super::repository::Repository;
use super::state::{Fork, PathVersion};
use super::unseen::Unseen;
use super::{OBJECT_LIMIT, format};
use crate::path::RelPath;
use crate::policy::inspect::style_sheet::{is_style_sheet, loads_code};
use crate::policy::{Builtin, RuleInfo};
use crate::references::{References, Target};
use crate::store::Store;
use crate::tree::Tree;
use crate::version::{Shape, Version};

/// The gate's word on paths of the project.
pub trait Verdicts {
    /// The rule that gates a write. `committed` says what else the commit has, and `naming` is the
    /// rule by which an approved file names the path, if one does.
    fn rule(
        &self,
        path: &RelPath,
        shape: Shape,
        committed: &dyn Fn(&RelPath) -> bool,
        naming: Option<&Arc<RuleInfo>>,
    ) -> Option<Arc<RuleInfo>>;

    /// Whether the rule has an inspector.
    fn can_be_inert(&self, rule: &RuleInfo) -> bool;

    /// Whether the rule's inspector shows the edit to be inert.
    fn is_inert(&self, rule: &RuleInfo, path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> bool;

    /// The rule under which a view holds this very version, or this deletion.
    fn holds(&self, path: &RelPath, version: &dyn Fn() -> Option<Version>)
    -> Option<Arc<RuleInfo>>;

    fn is_secret(&self, path: &RelPath) -> bool;

    /// Whether the user hides files of their own.
    fn hides_any(&self) -> bool;

    /// Whether the options let a gated file land without a decision at all.
    fn lands_unasked(&self) -> bool;

    /// Has the views' writes to these files held, as if the commit that names them had landed.
    fn hold_until_synced(&self, targets: &[Target]);
}

/// A gated version in a commit, which nobody has approved.
#[derive(Debug)]
pub struct Carried {
    /// In the project.
    pub path: RelPath,
    /// Where the views may hold the file.
    pub places: Vec<RelPath>,
    /// What is shown and approved: the committed version, or what a checkout converts that into.
    pub version: Option<Version>,
    pub(super) committed: Option<Version>,
    /// `None` for a deletion, or for a real file that the commit names and does not have.
    pub(super) item: Option<Item>,
    pub commit: String,
    pub rule: Arc<RuleInfo>,
    /// The edit, if it could be one that the host's branches have too.
    pub(super) repeats: Option<Difference>,
}

pub struct Checker<'a> {
    pub tree: &'a Tree,
    pub verdicts: &'a dyn Verdicts,
    pub repository: &'a Repository,
    pub objects: &'a Objects<'a>,
    pub finder: Finder<'a>,
    pub approved: &'a BTreeSet<PathVersion>,
    /// What the real tree and the branches name.
    pub named: &'a References,
    pub unseen: &'a Unseen,
    /// One for each work tree, the main one first.
    pub conversions: Vec<Conversion<'a>>,
    pub real: RealFiles,
}

/// What the real tree has, as far as it has been asked for.
#[derive(Default)]
pub struct RealFiles {
    versions: RefCell<HashMap<RelPath, Option<Option<Version>>>>,
    /// The blobs of the files whose text git converts.
    blobs: RefCell<HashMap<RelPath, Option<ObjectId>>>,
}

fn version_of(item: Item, content: &[u8]) -> Version {
    Version::of(if item.is_gitlink() { Shape::FILE } else { item.shape() }, content)
}

impl<'a> Checker<'a> {
    pub fn new(
        (tree, repository, objects): (&'a Tree, &'a Repository, &'a Objects<'a>),
        verdicts: &'a dyn Verdicts,
        approved: &'a BTreeSet<PathVersion>,
        named: &'a References,
        unseen: &'a Unseen,
    ) -> Self {
        let (finder, real) = (Finder::new(objects), Default::default());
        let conversions = Conversion::of_work_trees(tree, repository, objects.hash);
        Self {
            tree,
            verdicts,
            repository,
            objects,
            finder,
            approved,
            named,
            unseen,
            conversions,
            real,
        }
    }

    /// What a checkout writes, line ends aside. A gitlink is shown as git's own diff shows it.
    pub fn content(&self, item: Item) -> Result<Vec<u8>> {
        if item.is_gitlink() {
            return Ok(format!("Subproject commit {}\n", item.id).into());
        }
        let blob = self.objects.read(&item.id, Kind::Blob)?;
        Ok(if item.is_file() { self.objects.lfs().checked_out(blob) } else { blob })
    }

    /// The content of what the commit's `tree` has at `path`. An LFS pointer stands for its content
    /// only under the LFS filter. Elsewhere, a pointer to approved content would replace that
    /// content with three other lines.
    fn content_in(&self, tree: &ObjectId, path: &RelPath, item: Item) -> Result<Vec<u8>> {
        if !item.is_file() {
            return self.content(item);
        }
        let (blob, lfs) = (self.objects.read(&item.id, Kind::Blob)?, self.objects.lfs());
        let text_of = |file: &RelPath| {
            let item = self.finder.leaf(tree, file).ok().flatten().filter(|item| item.is_file());
            item.and_then(|item| self.objects.read(&item.id, Kind::Blob).ok()).unwrap_or_default()
        };
        let is_lfs =
            Pointer::find(&blob).is_some() && self.conversions[0].is_lfs_in(&text_of, path);
        Ok(if is_lfs { lfs.checked_out(blob) } else { lfs.explained(blob) })
    }

    /// The content of the version that is shown for `item` at `place`.
    pub fn content_as(&self, place: &RelPath, item: Item, version: Version) -> Result<Vec<u8>> {
        let forms = [Some(self.content(item)?), self.converted_content(place, item)];
        match forms
            .into_iter()
            .flatten()
            .find(|form| version_of(item, form).blake3 == version.blake3)
        {
            Some(content) => Ok(content),
            None => Ok(self.objects.lfs().explained(self.objects.read(&item.id, Kind::Blob)?)),
        }
    }

    /// Puts the content of a version where `diff` finds it.
    pub fn save(&self, one: &Carried, store: &Store) -> Result<()> {
        let Some(version) = one.version.filter(|new| !store.path(&new.blake3).exists()) else {
            return Ok(());
        };
        if let Some(item) = one.item {
            store.put_bytes(&self.content_as(&one.path, item, version)?)?;
        } else if let Some(file) = self.tree.file(&one.path)? {
            store.put(&file)?;
        }
        Ok(())
    }

    pub fn version(&self, item: Option<Item>) -> Result<Option<Version>> {
        item.map(|item| Ok(version_of(item, &self.content(item)?))).transpose()
    }

    /// The version that an edit makes in the commit's `tree`.
    pub fn version_in(&self, tree: &ObjectId, edit: &Difference) -> Result<Option<Version>> {
        let version = |item| Ok(version_of(item, &self.content_in(tree, &edit.path, item)?));
        edit.new.map(version).transpose()
    }

    /// The conversions at `place`, and its path from the top of its work tree.
    fn conversion_at(&self, place: &RelPath) -> Option<(&Conversion<'a>, RelPath)> {
        let around = self.conversions.iter().filter(|one| place.starts_with(one.root()));
        let conversion = around.max_by_key(|one| one.root().depth())?;
        Some((conversion, place.strip_prefix(conversion.root())?))
    }

    fn converted_content(&self, place: &RelPath, item: Item) -> Option<Vec<u8>> {
        let (conversion, path) = self.conversion_at(place)?;
        if !item.is_file() || !conversion.may_convert(&path) {
            return None;
        }
        let blob = self.objects.read(&item.id, Kind::Blob).ok()?;
        Pointer::find(&blob).is_none().then(|| conversion.text_of(&path, &blob))?
    }

    /// The version that the host's git would check out at `place`, if it converts the item's text.
    pub fn converted(&self, place: &RelPath, item: Option<Item>) -> Option<Version> {
        Some(version_of(item?, &self.converted_content(place, item?)?))
    }

    /// `None` if the real tree cannot be read there.
    fn real_version(&self, place: &RelPath) -> Option<Option<Version>> {
        let mut known = self.real.versions.borrow_mut();
        *known.entry(place.clone()).or_insert_with(|| self.tree.version(place).ok())
    }

    pub fn is_real(&self, place: &RelPath, version: Option<Version>) -> bool {
        self.real_version(place).is_some_and(|real| PathVersion::is_same(real, version))
    }

    /// The real tree's version of `place`, if the host's git would convert its text into `item`.
    pub fn real_form(&self, place: &RelPath, item: Option<Item>) -> Option<Version> {
        let (item, real) = item.zip(self.real_version(place)?)?;
        let convert = || {
            let (conversion, path) = self.conversion_at(place)?;
            conversion.text_blob_of(&path, &self.tree.file(place).ok()??)
        };
        let blob = *self.real.blobs.borrow_mut().entry(place.clone()).or_insert_with(convert);
        let as_item = Version { kind: item.shape().kind, mode: item.shape().mode, ..real };
        let is_same = blob == Some(item.id) && PathVersion::is_same(Some(real), Some(as_item));
        is_same.then_some(real)
    }

    /// Whether the real tree has `item` at `place`, as it is or converted.
    fn has_really(&self, place: &RelPath, item: Option<Item>) -> Result<bool> {
        Ok(self.is_real(place, self.version(item)?) || self.real_form(place, item).is_some())
    }

    /// The rule by which the real tree or a branch names `place`.
    pub fn naming(&self, place: &RelPath) -> Option<&Arc<RuleInfo>> {
        self.named.target(place).map(|target| &target.rule)
    }

    /// The rule that gates a difference, which leads to the commit's `tree`.
    pub fn rule(
        &self,
        root: &RelPath,
        difference: &Difference,
        tree: &ObjectId,
        naming: Option<&Arc<RuleInfo>>,
    ) -> Option<Arc<RuleInfo>> {
        let committed = |path: &RelPath| {
            let found = path.strip_prefix(root).map(|path| self.finder.find(tree, &path));
            matches!(found, Some(Ok(Some(_))))
        };
        let place = root.append(&difference.path);
        let sheet_rule = RuleInfo::builtin(Builtin::StyleSheet);
        let Difference { old, new, .. } = *difference;
        let old = old.filter(|old| new.is_none_or(|new| new.kind != old.kind));
        [new, old].into_iter().flatten().find_map(|item| {
            if item.is_gitlink() {
                return Some(RuleInfo::builtin(Builtin::Gitlink));
            }
            let rule = |naming| self.verdicts.rule(&place, item.shape(), &committed, naming);
            rule(naming).or_else(|| {
                let mut versions = [difference.old, new].into_iter().flatten();
                let has_code = versions.any(|item| self.is_sheet_with_code(&place, item));
                rule(Some(has_code.then_some(&sheet_rule)?))
            })
        })
    }

    /// A partial clone lacks some of the host's files. One of the agent's does not land.
    fn is_sheet_with_code(&self, place: &RelPath, item: Item) -> bool {
        is_style_sheet(place)
            && self.objects.has(&item.id)
            && self.content(item).ok().is_none_or(|text| loads_code(place, &text))
    }

    /// Whether the file would pass if nothing named it. Only such a file can have passed unseen.
    pub fn is_gated_only_as_named(
        &self,
        root: &RelPath,
        difference: &Difference,
        tree: &ObjectId,
        naming: &Arc<RuleInfo>,
    ) -> bool {
        self.rule(root, difference, tree, None).is_none()
            && self.rule(root, difference, tree, Some(naming)).is_some()
    }

    /// Whether a view wrote this version, and no person has seen it at `place`.
    pub fn is_unseen(&self, place: &RelPath, version: Option<Version>) -> Result<bool> {
        let Some(version) = version else { return Ok(false) };
        // The real tree runs it already: the person has put it under a hook or a task themselves.
        let is_live = self.named.own_target(place).is_some() && self.is_real(place, Some(version));
        Ok(!is_live && self.unseen.has(place, version)?)
    }

    /// The suspects of a commit that neither an approval nor the real tree clears.
    pub fn uncleared(&self, commit: ObjectId, suspects: &[Suspect]) -> Result<Vec<Arc<Carried>>> {
        let mut found = Vec::new();
        for suspect in suspects {
            let Suspect { difference, version, rule, is_unseen } = suspect;
            let path = self.repository.root().append(&difference.path);
            let places: Vec<_> = self.repository.places(&difference.path).collect();
            if self.is_cleared(suspect, &path, &places)? {
                continue;
            }
            let item = difference.new;
            let converted = if *is_unseen { None } else { self.converted(&path, item) };
            if converted.is_some() && self.approved.contains(&PathVersion::new(&path, converted)) {
                continue;
            }
            // With the held file's line ends, the two are shown as one.
            let held =
                converted.filter(|form| self.verdicts.holds(&path, &|| Some(*form)).is_some());
            let host_has =
                item.is_none_or(|item| item.is_gitlink() || self.objects.host_has(&item.id));
            let repeats = (host_has && !is_unseen).then(|| difference.clone());
            let (version, committed) = (held.or(*version), *version);
            let (commit, rule) = (commit.to_string(), rule.clone());
            found.push(Arc::new(Carried {
                path,
                places,
                version,
                committed,
                item,
                commit,
                rule,
                repeats,
            }));
        }
        Ok(found)
    }

    /// `main` is the suspect's path in the main work tree, and `places` has it in each work tree.
    fn is_cleared(&self, suspect: &Suspect, main: &RelPath, places: &[RelPath]) -> Result<bool> {
        let version = suspect.version;
        let is_approved = |place| self.approved.contains(&PathVersion::new(place, version));
        if places.iter().chain([main]).any(is_approved) {
            return Ok(true);
        }
        if suspect.is_unseen {
            return Ok(!self.is_unseen(main, version)?);
        }
        Ok(match (suspect.difference.old, suspect.difference.new) {
            (old, Some(new)) if new.is_gitlink() => {
                old.is_some_and(Item::is_gitlink) && self.submodule_has(main, new.id)
            }
            (Some(old), None) if old.is_gitlink() => false,
            (_, None) => places.first().is_some_and(|place| self.is_real(place, None)),
            (_, Some(new)) => {
                // In another work tree the same path may pass, and then nobody has seen it.
                let is_gated = |place: &RelPath| {
                    self.verdicts.rule(place, new.shape(), &|_| false, self.naming(place)).is_some()
                };
                let mut real = places.iter().filter(|place| {
                    self.is_real(place, version) || self.real_form(place, Some(new)).is_some()
                });
                real.any(|place| place == main || is_gated(place))
            }
        })
    }

    /// `edit` leads to the commit's `tree`.
    pub fn is_inert(&self, rule: &RuleInfo, tree: &ObjectId, edit: &Difference) -> Result<bool> {
        let Some(new) = edit.new.filter(|_| self.verdicts.can_be_inert(rule)) else {
            return Ok(false);
        };
        if edit.old.iter().chain([&new]).any(|item| item.shape() != Shape::FILE) {
            return Ok(false);
        }
        let old = edit.old.map(|item| self.content(item)).transpose()?;
        let (place, new) =
            (self.repository.root().append(&edit.path), self.content_in(tree, &edit.path, new)?);
        Ok(self.verdicts.is_inert(rule, &place, old.as_deref(), &new))
    }

    /// Whether the host's submodule at `root` is at `commit`, or has it on a branch.
    fn submodule_has(&self, root: &RelPath, commit: ObjectId) -> bool {
        let check = || {
            let dir = Repository::dir_of(self.tree, &self.tree.path().ok()?, root)?;
            let hash = format::check(self.tree, &dir).ok()?;
            let objects = Objects::open(self.tree, self.tree, &dir, hash).ok()?;
            let refs = Refs::read(self.tree, &dir, &Refs::default()).ok()?;
            let head = read_head(self.tree, &dir).and_then(|head| refs.resolve(&head));
            let time = objects.commit(&commit).ok()?.time;
            Some(Reach::new(&objects, refs.tips(Area::Branch).chain(head)).contains(&commit, time))
        };
        check().unwrap_or(false)
    }

    /// Whether a word in a gated file of the commit's `tree`, checked out at `root`, is the path of a
    /// real file that is the agent's work: one that differs from the commit, or that it has just
    /// committed. This also catches the formats whose references are not followed.
    pub fn names_new_work(
        &self,
        root: &RelPath,
        file: &Difference,
        tree: &ObjectId,
        fork: &Fork,
    ) -> Result<bool> {
        let Some(item) = file.new else { return Ok(false) };
        let content = self.content(item)?;
        let in_word = |b: &u8| b.is_ascii_alphanumeric() || b"/._-+@".contains(b) || !b.is_ascii();
        let words: HashSet<&[u8]> = content.split(|b| !in_word(b)).collect();
        for word in words.into_iter().filter(|it| it.len() < 1024) {
            // `${workspaceFolder}/x` and `./x` both name `x`.
            let names = word.split(|&b| b == b'/').filter(|it| !matches!(*it, b"" | b"."));
            let names: Vec<_> = names.skip_while(|it| *it == b"..").collect();
            let tails =
                (0..names.len().min(2)).filter_map(|at| RelPath::new(names[at..].join(&b'/')).ok());
            for path in tails.flat_map(|tail| [file.path.parent().append(&tail), tail]) {
                let place = root.append(&path);
                if self.tree.file(&place).is_ok_and(|it| {
                    it.is_some_and(|it| it.metadata().is_ok_and(|it| it.len() <= OBJECT_LIMIT))
                }) && self
                    .verdicts
                    .rule(&place, Shape::FILE, &|_| false, self.naming(&place))
                    .is_none()
                    && (fork.written.contains(&path)
                        || !self.has_really(&place, self.finder.leaf(tree, &path)?)?)
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
