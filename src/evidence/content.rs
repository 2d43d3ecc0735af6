//! Copies into a bundle the content that a run's records name, and lists what it leaves out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, Read, Write};
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;

use super::Progress;
use super::archive::{Member, Writer};
use super::description;
use super::secrets::{LONGEST_QUOTE, Secrets};
use crate::content::ReadFile;
use crate::content::{Packed, hash_bytes, is_sparse_digest, read_up_to, sparse_digest};
use crate::holding::{self, Change};
use crate::journal::{Event, Op, PassedValues, follow_move};
use crate::path::RelPath;
use crate::policy::Verdict;
use crate::project::Project;
use crate::store::Store;
use crate::tree::Tree;
use crate::version::{Hash, Kind};
use crate::work::{FileEdit, Work};

/// How many of the paths that had some content are tried in the real tree.
const PATHS_TRIED: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Why {
    Secret,
    QuotesSecret,
    PassedValue,
    HadValue,
    Unsearched,
    Altered,
    Gone,
}

impl Why {
    /// Whether the content is left out only since nobody has searched it for passed values.
    pub fn is_for_want_of_search(self) -> bool {
        matches!(self, Self::HadValue | Self::Unsearched)
    }

    /// Completes "left out, because".
    pub fn explain(self) -> &'static str {
        match self {
            Self::Secret => "it has the name of a secret, or came from a file that has",
            Self::QuotesSecret => "it quotes a secret that the run was allowed to read",
            Self::PassedValue => "it has the value of a variable that was passed to a jail",
            Self::HadValue => "that file may still have a passed value from an earlier run",
            Self::Unsearched => {
                "a jail that wrote it has not ended cleanly, so nobody searched it for passed values"
            }
            Self::Altered => "the stored copy does not match its recorded hash",
            Self::Gone => "no copy is left: it has since been overwritten, deleted or dropped",
        }
    }
}

/// A line of `left-out.jsonl`.
#[derive(Serialize)]
pub struct LeftOut {
    pub member: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<RelPath>,
    pub why: Why,
}

#[derive(Default)]
struct Want {
    /// The latest first.
    paths: Vec<RelPath>,
    object: Option<PathBuf>,
    size: u64,
    /// The first path with a secret's name that had it.
    secret: Option<RelPath>,
    had_value: bool,
}

/// The content to copy, in the order in which it was first named.
pub struct Wanted<'a> {
    secrets: &'a Secrets,
    wants: IndexMap<Hash, Want>,
    /// Where secrets were moved or linked to.
    tainted: HashSet<RelPath>,
    /// The files in which an earlier run may have left a passed value, and where they went.
    had_values: BTreeSet<RelPath>,
    /// What the run last wrote at each path.
    latest: HashMap<RelPath, Hash>,
}

impl<'a> Wanted<'a> {
    pub fn new(secrets: &'a Secrets, had_values: BTreeSet<RelPath>) -> Self {
        let (wants, tainted, latest) = Default::default();
        Self { secrets, wants, tainted, had_values, latest }
    }

    fn is_secret(&self, path: &RelPath) -> bool {
        let mut names = path.ancestor_bytes().chain([path.as_bytes()]);
        self.secrets.is_named(path) || names.any(|it| self.tainted.contains(it))
    }

    pub fn add(&mut self, hash: Hash, path: &RelPath, size: u64, object: Option<PathBuf>) {
        let is_secret = self.is_secret(path);
        let want = self.wants.entry(hash).or_default();
        want.had_value |= self.had_values.contains(path);
        want.paths.retain(|it| it != path);
        want.paths.truncate(PATHS_TRIED - 1);
        want.paths.insert(0, path.clone());
        (want.size, want.object) = (want.size.max(size), object.or(want.object.take()));
        want.secret = want.secret.take().or(is_secret.then(|| path.clone()));
    }

    /// Takes a record of the run.
    pub fn add_record(&mut self, event: &Event) {
        let Some(path) = event.path.as_ref().filter(|_| event.verdict != Some(Verdict::Deny))
        else {
            return;
        };
        // What the user hides is known by its rule, and not by its name.
        if super::story::is_of_secret(event) {
            self.tainted.insert(path.clone());
        }
        follow_move(&mut self.had_values, event);
        if let Some(from) = &event.from {
            let back = (event.op == Op::Exchange).then_some((path, from));
            for (from, to) in [(from, path)].into_iter().chain(back) {
                if self.is_secret(from) {
                    self.tainted.insert(to.clone());
                }
                // What was written under a temporary name is a secret if it ends up as one.
                if let Some(&hash) = self.latest.get(from) {
                    self.add(hash, to, 0, None);
                    self.latest.insert(to.clone(), hash);
                }
            }
        }
        if event.verdict == Some(Verdict::Private) {
            return;
        }
        if let Some(old) = event.old.filter(|it| !it.is_dir()) {
            self.add(old.blake3, path, old.size, None);
        }
        if let Some(hash) = event.content_hash() {
            self.add(hash, path, event.size.unwrap_or(0), None);
            self.latest.insert(path.clone(), hash);
        }
    }

    /// Adds the content of the run's changes in the queue, and what no record of the run has under
    /// the name that it has in the run's work.
    pub fn add_work<'q>(
        &mut self,
        project: &Project,
        work: &Work,
        held: impl Iterator<Item = &'q Change>,
    ) {
        for edit in held.flat_map(|change| &change.edits) {
            let object = edit.object.map(|id| holding::object_path(project, id));
            for (version, object) in [(edit.old, None), (edit.new, object)] {
                if let Some(version) = version.filter(|version| !version.is_dir()) {
                    self.add(version.blake3, &edit.path, version.size, object);
                }
            }
        }
        // A move of a directory takes files to where no record names them.
        for FileEdit { path, new, .. } in &work.landed {
            new.hash().into_iter().for_each(|hash| self.add(hash, path, 0, None));
        }
    }

    pub fn forget_earlier_values(&mut self) {
        self.wants.values_mut().for_each(|want| want.had_value = false);
    }

    /// The bytes to copy. Those of sparse content are not known beforehand, and are left out.
    pub fn size(&self) -> u64 {
        let dense = self.wants.iter().filter(|(hash, _)| !is_sparse_digest(hash));
        dense.map(|(_, want)| want.size).sum()
    }
}

pub struct Sources<'a> {
    pub store: &'a Store,
    /// `None` if the project has been removed.
    pub tree: Option<&'a Tree>,
    pub sensitive: &'a PassedValues,
    /// Whether content may have passed values that nobody has looked for.
    pub unsearched: bool,
    pub secrets: &'a Secrets,
    pub progress: &'a dyn Progress,
}

/// What became of each member that a bundle should have.
#[derive(Default)]
pub struct Contents {
    pub members: HashMap<String, Result<Member, Why>>,
    pub left_out: Vec<LeftOut>,
}

impl Contents {
    pub fn note(&mut self, member: String, path: Option<RelPath>, found: Result<Member, Why>) {
        if let Err(why) = found {
            self.left_out.push(LeftOut { member: member.clone(), path, why });
        }
        self.members.insert(member, found);
    }

    pub fn get(&self, member: &str) -> Result<Member, Why> {
        self.members.get(member).copied().unwrap_or(Err(Why::Gone))
    }
}

/// What may have some content that the store lacks.
enum Candidate {
    File(ReadFile),
    Link(Vec<u8>),
}

impl Sources<'_> {
    pub fn copy_all(&self, wanted: Wanted, to: &mut Writer, list: &mut Contents) -> io::Result<()> {
        for (hash, want) in wanted.wants {
            let name = description::content(&hash);
            let found = match self.objection(hash, &want) {
                _ if is_empty(hash) => Ok(to.add_bytes(&name, b"")?),
                Some(why) => Err(why),
                None => self.find(&name, hash, &want, to)?,
            };
            list.note(name, want.secret.or(want.paths.into_iter().next()), found);
        }
        Ok(())
    }

    /// Why content must be left out, as far as that is known without reading it.
    fn objection(&self, hash: Hash, want: &Want) -> Option<Why> {
        match () {
            _ if want.secret.is_some() => Some(Why::Secret),
            _ if self.sensitive.is_in(&hash) => Some(Why::PassedValue),
            _ if want.had_value => Some(Why::HadValue),
            _ => self.unsearched.then_some(Why::Unsearched),
        }
    }

    /// What a bundle would have of this content. `None` if it is larger than `limit`.
    pub fn read(&self, wanted: &Wanted, hash: Hash, limit: u64) -> Result<Option<Vec<u8>>, Why> {
        if is_empty(hash) {
            return Ok(Some(Vec::new()));
        }
        let want = wanted.wants.get(&hash).ok_or(Why::Gone)?;
        self.objection(hash, want).map_or(Ok(()), Err)?;
        let stored = self.store.get(&hash).ok().map(Candidate::File);
        let missing = if stored.is_some() { Why::Altered } else { Why::Gone };
        for candidate in stored.into_iter().chain(self.unstored(want)) {
            let content = match candidate {
                Candidate::Link(target) => target,
                Candidate::File(file) => match read_up_to(&file, limit) {
                    Ok(Some(content)) => content,
                    Ok(None) => return Ok(None),
                    Err(_) => continue,
                },
            };
            if hash_bytes(&content) == hash {
                return if self.secrets.are_quoted(&content) {
                    Err(Why::QuotesSecret)
                } else {
                    Ok(Some(content))
                };
            }
        }
        Err(missing)
    }

    /// The held and real files that may have some content.
    fn unstored(&self, want: &Want) -> impl Iterator<Item = Candidate> {
        let held = want.object.iter().filter_map(|object| std::fs::File::open(object).ok());
        let real = want.paths.iter().filter_map(|path| self.open_real(path, want.size));
        held.map(|file| Candidate::File(file.into())).chain(real)
    }

    /// From the store, the holding area or the real tree, whichever has it.
    fn find(&self, name: &str, hash: Hash, want: &Want, to: &mut Writer) -> io::Result<Found> {
        let stored = self.stored(name, hash, to)?;
        if !matches!(stored, Err(Why::Gone | Why::Altered)) {
            return Ok(stored);
        }
        for candidate in self.unstored(want) {
            let found = match candidate {
                Candidate::File(file) => self.copy_file(name, hash, &file, to)?,
                Candidate::Link(target) => self.copy(name, Some(hash), &target[..], to)?,
            };
            if !matches!(found, Err(Why::Gone | Why::Altered)) {
                return Ok(found);
            }
        }
        Ok(stored)
    }

    pub fn stored(&self, name: &str, hash: Hash, to: &mut Writer) -> io::Result<Found> {
        let Ok(file) = self.store.get(&hash) else { return Ok(Err(Why::Gone)) };
        self.copy_file(name, hash, &file, to)
    }

    fn open_real(&self, path: &RelPath, size: u64) -> Option<Candidate> {
        let (tree, stat) = (self.tree?, self.tree?.stat(path).ok()??);
        match stat.shape.kind {
            Kind::File if stat.size == size => tree.open(path).ok().map(Candidate::File),
            Kind::Symlink => tree.read_link(path).ok().map(Candidate::Link),
            _ => None,
        }
    }

    fn copy_file(
        &self,
        name: &str,
        hash: Hash,
        file: &ReadFile,
        to: &mut Writer,
    ) -> io::Result<Found> {
        if is_sparse_digest(&hash) {
            return self.copy(name, Some(hash), Packed::of(file)?, to);
        }
        self.copy(name, Some(hash), file.take(file.metadata()?.len()), to)
    }

    /// Keeps the member only if the very bytes that were copied have the hash and quote no secret.
    pub fn copy(
        &self,
        name: &str,
        hash: Option<Hash>,
        mut from: impl Read,
        to: &mut Writer,
    ) -> io::Result<Found> {
        let (mut quotes, mut unreadable) = (false, false);
        let member = to.add(name, |to: &mut dyn Write| {
            let mut window = Vec::new();
            loop {
                // A quote may straddle two reads.
                window.drain(..window.len().saturating_sub(LONGEST_QUOTE));
                let kept = window.len();
                match from.by_ref().take(64 << 10).read_to_end(&mut window) {
                    Ok(0) => return Ok(()),
                    Ok(_) => to.write_all(&window[kept..])?,
                    Err(_) => {
                        unreadable = true;
                        return Ok(());
                    }
                }
                self.progress.advance((window.len() - kept) as u64);
                quotes = quotes || self.secrets.are_quoted(&window);
            }
        })?;
        let why = match () {
            _ if unreadable => Why::Gone,
            _ if hash
                .is_some_and(|hash| hash != member.hash && hash != sparse_digest(&member.hash)) =>
            {
                Why::Altered
            }
            _ if quotes => Why::QuotesSecret,
            _ => return Ok(Ok(member)),
        };
        to.retract();
        Ok(Err(why))
    }
}

/// An empty file gives nothing away, whatever else was once empty.
fn is_empty(hash: Hash) -> bool {
    hash == blake3::hash(b"")
}

pub type Found = Result<Member, Why>;
