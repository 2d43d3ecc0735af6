//! Reads objects, loose or packed. The host's copy of an object always wins, and one that only the
//! views have must hash to its name. What the host borrows counts as its own. Grafts and
//! replacements are never followed.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use gix_hash::{ObjectId, oid};
use gix_object::{CommitRef, Kind};
use gix_zlib::Inflate;

use super::alternates::{self, Alternate};
use super::diff::Listing;
use super::fault::{Fault, Result, refuse};
use super::files::{Files, at};
use super::lfs::LfsStore;
use super::pack::{Measure, Pack};
use super::{BLOB_LIMIT, FILE_LIMIT, OBJECT_LIMIT, READ_LIMIT, TIME_LIMIT, validate};
use crate::path::RelPath;

/// So much of a loose file is read for the object's kind and size.
const START: u64 = 4096;
/// The most bytes of trees that are kept parsed.
const LISTINGS: usize = 16 << 20;

pub fn loose_path(objects: &RelPath, id: &oid) -> RelPath {
    let hex = id.to_string();
    at(objects, &format!("{}/{}", &hex[..2], &hex[2..]))
}

fn limit(kind: Kind) -> u64 {
    if kind == Kind::Blob { BLOB_LIMIT } else { OBJECT_LIMIT }
}

fn check_size(id: &oid, kind: Kind, size: u64) -> Result<()> {
    match limit(kind) {
        limit if size > limit => {
            Err(refuse(format_args!("{kind} {id} is larger than {} MiB", limit >> 20)))
        }
        _ => Ok(()),
    }
}

fn damaged(id: &oid) -> Fault {
    refuse(format_args!("object {id} is damaged"))
}

/// One side's object directory.
struct Source<'a> {
    files: &'a dyn Files,
    dir: RelPath,
    hash: gix_hash::Kind,
    packs: RefCell<OnceCell<Vec<Pack>>>,
    alternates: Vec<Alternate>,
}

impl<'a> Source<'a> {
    fn new(files: &'a dyn Files, repository: &RelPath, hash: gix_hash::Kind) -> Self {
        let (dir, alternates) = (at(repository, "objects"), alternates::find(files, repository));
        Self { files, dir, hash, packs: RefCell::default(), alternates }
    }

    /// The side's own directory, and then those that it borrows from.
    fn dirs(&self) -> impl Iterator<Item = (&dyn Files, RelPath)> {
        let borrowed = self.alternates.iter().map(|other| (&other.objects as _, RelPath::root()));
        std::iter::once((self.files, self.dir.clone())).chain(borrowed)
    }

    fn in_pack<T>(&self, id: &oid, read: impl FnOnce(&Pack) -> T) -> Option<T> {
        let packs = self.packs.borrow();
        let packs = packs.get_or_init(|| {
            let packs = self.dirs().flat_map(|(files, dir)| {
                let listed = files.children(&at(&dir, "pack")).unwrap_or_default();
                listed.into_iter().filter_map(|(path, _)| Pack::open(files, &path, self.hash))
            });
            packs.collect()
        });
        packs.iter().find(|pack| pack.has(id)).map(read)
    }

    fn has(&self, id: &oid) -> bool {
        self.in_pack(id, |_| ()).is_some()
            || self.dirs().any(|(files, dir)| files.has(&loose_path(&dir, id)))
    }

    /// With `whole` unset, only the kind is read.
    fn read(&self, id: &oid, whole: bool) -> Result<Option<(Kind, Vec<u8>)>> {
        let packed = self.in_pack(id, |pack| {
            let Measure { kind, size, work, .. } = pack.measure(id).ok_or_else(|| damaged(id))?;
            if !whole {
                return Ok(Some((kind, Vec::new())));
            }
            check_size(id, kind, size)?;
            if work > READ_LIMIT {
                let limit = READ_LIMIT >> 30;
                return Err(refuse(format_args!("the deltas of {id} make more than {limit} GiB")));
            }
            Ok(Some((kind, pack.content(id).ok_or_else(|| damaged(id))?)))
        });
        packed.unwrap_or_else(|| self.read_loose(id, whole))
    }

    fn read_loose(&self, id: &oid, whole: bool) -> Result<Option<(Kind, Vec<u8>)>> {
        let found =
            self.dirs().find_map(|(files, dir)| files.file(&loose_path(&dir, id)).transpose());
        let Some(file) = found.transpose()? else { return Ok(None) };
        let mut packed = Vec::with_capacity(START as usize);
        (&file).take(START).read_to_end(&mut packed)?;
        let (mut inflate, mut start) = (Inflate::default(), [0; 64]);
        let (_, used, len) = inflate.prefix(&packed, &mut start).map_err(|_| damaged(id))?;
        let (kind, size, skip) =
            gix_object::decode::loose_header(&start[..len]).map_err(|_| damaged(id))?;
        let mut content = Vec::new();
        if whole {
            check_size(id, kind, size)?;
            // Nothing grows so much by being compressed.
            file.take(2 * size).read_to_end(&mut packed)?;
            let size = size as usize;
            let fits = len - skip <= size;
            let rest = || inflate.rest(&packed[used..], &start[..len], skip, &mut content, size);
            fits.then(rest)
                .and_then(|read| read.ok().filter(|it| *it == size))
                .ok_or_else(|| damaged(id))?;
        }
        Ok(Some((kind, content)))
    }
}

pub struct Commit {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    pub time: i64,
    pub committer: Vec<u8>,
    pub subject: Vec<u8>,
}

/// A commit's place in the history.
pub struct Links {
    pub time: i64,
    pub parents: Vec<ObjectId>,
}

/// What has been read already. No view writes during a sync, so it stays true.
#[derive(Default)]
struct Cache {
    /// The views' objects that match their hashes and are well formed.
    sound: HashSet<ObjectId>,
    links: HashMap<ObjectId, Arc<Links>>,
    listings: HashMap<ObjectId, Rc<Listing>>,
    listed_bytes: usize,
    /// The names in each of the host's directories of loose objects.
    loose: HashMap<u8, HashSet<Vec<u8>>>,
}

pub struct Objects<'a> {
    pub hash: gix_hash::Kind,
    host: Source<'a>,
    private: Source<'a>,
    lfs: LfsStore<'a>,
    /// Commits at which the host's history is cut off.
    shallow: Vec<ObjectId>,
    unpacked: Cell<u64>,
    started: Cell<Instant>,
    cache: RefCell<Cache>,
}

impl<'a> Objects<'a> {
    pub fn open(
        host: &'a dyn Files,
        private: &'a dyn Files,
        dir: &RelPath,
        hash: gix_hash::Kind,
    ) -> Result<Self> {
        let source = |files| Source::new(files, dir, hash);
        // Nothing lands in a repository that only the views have, until its cuts have too.
        let cut_by = if host.has(&at(dir, "HEAD")) { host } else { private };
        let lines = cut_by.content(&at(dir, "shallow"), FILE_LIMIT)?.unwrap_or_default();
        let shallow = lines.split(|&b| b == b'\n').filter_map(|it| ObjectId::from_hex(it).ok());
        let mut shallow: Vec<_> = shallow.collect();
        shallow.sort();
        let (unpacked, started) = (Cell::new(0), Cell::new(Instant::now()));
        let lfs = LfsStore::new(host, private, dir);
        let (host, private) = (source(host), source(private));
        Ok(Self { hash, host, private, lfs, shallow, unpacked, started, cache: RefCell::default() })
    }

    /// Counts the objects in this directory as the host's too.
    pub fn borrowing(mut self, dir: &std::path::Path) -> Result<Self> {
        self.host.alternates.push(Alternate::at(dir)?);
        self.reopen_packs();
        Ok(self)
    }

    pub fn lfs(&self) -> &LfsStore<'a> {
        &self.lfs
    }

    pub fn cuts(&self) -> &[ObjectId] {
        &self.shallow
    }

    /// With the parents that the commits at the cuts name.
    pub fn uncut(self) -> Self {
        Self { shallow: Vec::new(), ..self }
    }

    /// Starts the count towards the limits on the bytes and the time that one ref may take.
    pub fn restart_count(&self) {
        self.unpacked.set(0);
        self.started.set(Instant::now());
    }

    pub fn within_limits(&self) -> Result<()> {
        if self.unpacked.get() > READ_LIMIT {
            Err(refuse(format_args!("it has more than {} GiB", READ_LIMIT >> 30)))
        } else if self.started.get().elapsed() > TIME_LIMIT {
            Err(refuse(format_args!("it takes more than {} s to check", TIME_LIMIT.as_secs())))
        } else {
            Ok(())
        }
    }

    fn missing(&self, id: &oid) -> Fault {
        match self.host.files.has(&at(&self.host.dir, "info/alternates")) {
            true => refuse(format_args!(
                "object {id} is missing or borrowed; `git repack -a` on the host copies borrowed ones"
            )),
            false => refuse(format_args!("object {id} is missing")),
        }
    }

    pub fn has(&self, id: &oid) -> bool {
        self.host.has(id) || self.private.has(id)
    }

    pub fn host_has(&self, id: &oid) -> bool {
        self.host.has(id)
    }

    /// As [`Self::host_has`], and quick for a long history, but may miss what this sync has added.
    pub fn host_had(&self, id: &oid) -> bool {
        let list = || {
            let dirs =
                self.host.dirs().map(|(files, dir)| files.children(&loose_path(&dir, id).parent()));
            dirs.flatten().flatten().map(|(path, _)| path.name().to_vec()).collect()
        };
        let loose = &mut self.cache.borrow_mut().loose;
        let names = loose.entry(id.first_byte()).or_insert_with(list);
        self.host.in_pack(id, |_| ()).is_some()
            || !names.is_empty() && names.contains(&id.to_string().as_bytes()[2..])
    }

    /// The host has a new pack.
    pub fn reopen_packs(&self) {
        self.host.packs.take();
    }

    fn find(&self, id: &oid, whole: bool) -> Result<(Kind, Vec<u8>)> {
        self.within_limits()?;
        if id.kind() != self.hash {
            return Err(self.missing(id));
        }
        let (found, is_private) = if let Some(found) = self.host.read(id, whole)? {
            (found, false)
        } else if let Some(found) = self.private.read(id, true)? {
            (found, true)
        } else {
            // The host's `git gc` may have just packed it.
            self.reopen_packs();
            (self.host.read(id, whole)?.ok_or_else(|| self.missing(id))?, false)
        };
        let (kind, content) = &found;
        self.unpacked.set(self.unpacked.get() + content.len() as u64);
        if is_private && !self.cache.borrow().sound.contains(id) {
            if !gix_object::compute_hash(self.hash, *kind, content).is_ok_and(|it| *it == *id) {
                return Err(refuse(format_args!("object {id} does not match its hash")));
            }
            validate::object(*kind, content, self.hash)
                .map_err(|why| refuse(format_args!("{kind} {id} is malformed: {why}")))?;
            self.cache.borrow_mut().sound.insert(id.into());
        }
        Ok(found)
    }

    pub fn any(&self, id: &oid) -> Result<(Kind, Vec<u8>)> {
        self.find(id, true)
    }

    fn of_kind(&self, id: &oid, wanted: Kind, whole: bool) -> Result<Vec<u8>> {
        match self.find(id, whole)? {
            (kind, content) if kind == wanted => Ok(content),
            (kind, _) => Err(refuse(format_args!("{id} is a {kind} where a {wanted} belongs"))),
        }
    }

    pub fn read(&self, id: &oid, kind: Kind) -> Result<Vec<u8>> {
        match kind == Kind::Tree && id.is_empty_tree() {
            true => Ok(Vec::new()),
            false => self.of_kind(id, kind, true),
        }
    }

    /// Makes sure that the object is there and sound, without reading one of the host's.
    pub fn expect(&self, id: &oid, kind: Kind) -> Result<()> {
        self.of_kind(id, kind, false).map(drop)
    }

    pub fn commit(&self, id: &oid) -> Result<Commit> {
        let content = self.read(id, Kind::Commit)?;
        let commit = CommitRef::from_bytes(&content, self.hash).map_err(|_| damaged(id))?;
        let is_cut = self.shallow.binary_search(&id.to_owned()).is_ok();
        let subject = commit.message.split(|&b| b == b'\n').next().unwrap_or_default();
        Ok(Commit {
            tree: commit.tree(),
            parents: commit.parents().filter(|_| !is_cut).collect(),
            time: commit.time().map_or(0, |it| it.seconds),
            committer: commit.committer.to_vec(),
            subject: subject[..subject.len().min(200)].into(),
        })
    }

    pub fn links(&self, id: &oid) -> Result<Arc<Links>> {
        if let Some(links) = self.cache.borrow().links.get(id) {
            return Ok(links.clone());
        }
        let Commit { time, parents, .. } = self.commit(id)?;
        let links = Arc::new(Links { time, parents });
        self.cache.borrow_mut().links.insert(id.into(), links.clone());
        Ok(links)
    }

    pub fn listing(&self, tree: &oid) -> Result<Rc<Listing>> {
        if let Some(listing) = self.cache.borrow().listings.get(tree) {
            return Ok(listing.clone());
        }
        let content = self.read(tree, Kind::Tree)?;
        let listing = Rc::new(Listing::parse(&content, self.hash)?);
        let cache = &mut *self.cache.borrow_mut();
        if cache.listed_bytes > LISTINGS {
            (cache.listings, cache.listed_bytes) = (HashMap::new(), 0);
        }
        cache.listed_bytes += content.len();
        cache.listings.insert(tree.into(), listing.clone());
        Ok(listing)
    }

    /// The commit that `id` is or tags, and the tags on the way.
    pub fn peel(&self, mut id: ObjectId) -> Result<(ObjectId, Vec<ObjectId>)> {
        let (mut tags, mut announced) = (Vec::new(), None);
        loop {
            let (kind, content) = self.any(&id)?;
            match kind {
                _ if announced.is_some_and(|it| it != kind) => return Err(damaged(&id)),
                Kind::Commit => return Ok((id, tags)),
                Kind::Tag if tags.len() < 16 => tags.push(id),
                _ => return Err(refuse(format_args!("it names a {kind}, not a commit"))),
            }
            let tag = gix_object::TagRef::from_bytes(&content, self.hash);
            let tag = tag.map_err(|_| damaged(&id))?;
            (id, announced) = (tag.target(), Some(tag.target_kind));
        }
    }
}
