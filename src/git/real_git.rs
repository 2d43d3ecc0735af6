//! Writes into a git directory of the real tree. Nothing here copies bytes that the agent chose:
//! objects are packed anew from their checked content, and refs are written from parsed values.

use std::io::{self, Write};

use gix_hash::oid;
use gix_object::Kind as ObjectKind;
use gix_zlib::Compression;
use gix_zlib::stream::deflate;
use rustix::fs::RenameFlags;

use super::fault::{Fault, Result};
use super::files::{Files, Locks, at, lock_of};
use super::objects::loose_path;
use super::pack_writer::PackWriter;
use super::refs::Value;
use super::repository::Repository;
use crate::path::RelPath;
use crate::tree::{Blueprint, Owner, Tree, temp_name};
use crate::version::{Kind, Shape};

/// The gate, which alone can change the real tree.
pub trait GitGate {
    /// Writes to the journal that a file of the host's git directory is about to change, and how.
    fn record(&self, path: &RelPath, detail: String) -> io::Result<()>;
    /// Returns the file, if the action leaves one open to be written.
    fn write(&self, write: GitWrite) -> io::Result<Option<Box<dyn Write>>>;
}

/// One change to a file of a git directory. Only [`RealGit`] makes these.
pub struct GitWrite<'a> {
    git_dir: &'a RelPath,
    path: &'a RelPath,
    action: GitAction<'a>,
}

#[derive(Clone, Copy)]
pub enum GitAction<'a> {
    /// Makes a directory, or a file to be written.
    Make(Blueprint<'a>),
    Append,
    /// Makes a file appear with all of its content, by way of the name `temp` beside it.
    Place {
        what: Blueprint<'a>,
        temp: &'a str,
        flags: RenameFlags,
    },
    /// Gives a finished temporary file its name, unless that is taken.
    MoveFrom(&'a RelPath),
    Remove(Kind),
    /// Removes what a crash in [`Self::Place`] may have left.
    RemoveTemporary(&'a str),
}

impl<'a> GitWrite<'a> {
    pub fn git_dir(&self) -> &'a RelPath {
        self.git_dir
    }

    pub fn path(&self) -> &'a RelPath {
        self.path
    }

    pub fn action(&self) -> GitAction<'a> {
        self.action
    }
}

pub(super) struct RealGit<'a> {
    tree: &'a Tree,
    gate: &'a dyn GitGate,
    dir: RelPath,
    /// New files take after the git directory, which keeps a shared repository shared.
    mode: u32,
    owner: Owner,
    /// Tells what a killed daemon has left from git's files, and from another project's.
    project: blake3::Hash,
}

impl<'a> RealGit<'a> {
    pub fn new(tree: &'a Tree, gate: &'a dyn GitGate, dir: &RelPath) -> io::Result<Self> {
        let default = (0o755, Owner::of_this_process());
        let (mode, owner) = tree.stat(dir)?.map_or(default, |dir| (dir.shape.mode, dir.owner));
        let project = blake3::hash(tree.path()?.as_os_str().as_encoded_bytes());
        Ok(Self { tree, gate, dir: dir.clone(), mode, owner, project })
    }

    fn act(&self, path: &RelPath, action: GitAction) -> io::Result<()> {
        self.gate.write(GitWrite { git_dir: &self.dir, path, action }).map(drop)
    }

    fn open(&self, path: &RelPath, action: GitAction) -> io::Result<Box<dyn Write>> {
        let opened = self.gate.write(GitWrite { git_dir: &self.dir, path, action })?;
        Ok(opened.expect("the action opens a file"))
    }

    fn make_dirs(&self, dir: &RelPath) -> io::Result<()> {
        if self.tree.is_dir(dir) || !dir.starts_with(&self.dir) {
            return Ok(());
        }
        self.make_dirs(&dir.parent())?;
        let what = Blueprint::empty(Shape { kind: Kind::Dir, mode: self.mode }, self.owner);
        match self.act(dir, GitAction::Make(what)) {
            Err(_) if self.tree.is_dir(dir) => Ok(()),
            made => made,
        }
    }

    fn create(&self, path: &RelPath, bits: u32) -> io::Result<Box<dyn Write>> {
        self.make_dirs(&path.parent())?;
        let shape = Shape { kind: Kind::File, mode: self.mode & bits };
        self.open(path, GitAction::Make(Blueprint::empty(shape, self.owner)))
    }

    /// Gives a finished file its name. Git names these files by their content, so one that is there
    /// already will do.
    fn finish(&self, temp: &RelPath, path: &RelPath) -> io::Result<()> {
        match self.act(path, GitAction::MoveFrom(temp)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                self.remove(temp, Kind::File)
            }
            moved => moved,
        }
    }

    fn remove(&self, path: &RelPath, kind: Kind) -> io::Result<()> {
        match self.act(path, GitAction::Remove(kind)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Deleted refs leave empty directories, which must make way for a ref of their name.
    fn clear(&self, path: &RelPath) -> io::Result<()> {
        if self.tree.is_dir(path) {
            self.tree.children(path)?.iter().try_for_each(|(child, _)| self.clear(child))?;
            self.remove(path, Kind::Dir)?;
        }
        Ok(())
    }

    pub fn add_object(&self, id: &oid, kind: ObjectKind, content: &[u8]) -> io::Result<()> {
        let path = loose_path(&at(&self.dir, "objects"), id);
        // `git prune` sweeps up what a crash leaves under this name.
        let temp = path.parent().join(format!("tmp_obj_{}", temp_name()?))?;
        let mut packer = deflate::Write::new(self.create(&temp, 0o444)?, Compression::BEST_SPEED);
        packer
            .write_all(&gix_object::encode::loose_header(kind, content.len() as u64))
            .and_then(|()| packer.write_all(content))
            .and_then(|()| packer.flush())
            .and_then(|()| self.finish(&temp, &path))
            .inspect_err(|_| drop(self.remove(&temp, Kind::File)))
    }

    /// Adds the `count` objects that `fill` gives to the writer, all or none.
    pub fn add_pack(
        &self,
        hash: gix_hash::Kind,
        count: usize,
        fill: impl FnOnce(&mut PackWriter) -> Result<()>,
    ) -> Result<()> {
        let dir = at(&self.dir, "objects/pack");
        // `git prune` sweeps up what a crash leaves under these names.
        let temp = |start| dir.join(format!("{start}{}", temp_name()?)).map_err(io::Error::from);
        let temps = [temp("tmp_pack_")?, temp("tmp_idx_")?];
        let add = || -> Result<()> {
            let mut writer = PackWriter::new(self.create(&temps[0], 0o444)?, hash, count)?;
            fill(&mut writer)?;
            let checksum = writer.finish(self.create(&temps[1], 0o444)?)?;
            // Git finds a pack by its index, so that comes last.
            for (temp, ending) in temps.iter().zip(["pack", "idx"]) {
                self.finish(temp, &dir.join(format!("pack-{checksum}.{ending}"))?)?;
            }
            Ok(())
        };
        let added = add();
        let tidied = temps.iter().try_for_each(|temp| self.remove(temp, Kind::File));
        added.and(tidied.map_err(Fault::from))
    }

    /// Adds a line to a reflog.
    pub fn log(&self, log: &RelPath, old: &oid, new: &oid, message: &str) -> io::Result<()> {
        self.clear(log)?;
        let mut file = if self.tree.has(log) {
            self.open(log, GitAction::Append)?
        } else {
            self.create(log, 0o666)?
        };
        let now = jiff::Timestamp::now().as_second();
        file.write_all(format!("{old} {new} holdfs <holdfs> {now} +0000\t{message}\n").as_bytes())
    }

    /// Adds the LFS object that `fill` writes, unless that fails.
    pub fn add_lfs_object(
        &self,
        path: &RelPath,
        fill: impl FnOnce(Box<dyn Write>) -> Result<()>,
    ) -> Result<()> {
        // git-lfs sweeps up what a crash leaves here.
        let temp = at(&self.dir, "lfs/tmp").join(temp_name()?)?;
        let add = || {
            fill(self.create(&temp, 0o666)?)?;
            self.make_dirs(&path.parent())?;
            Ok(self.finish(&temp, path)?)
        };
        let added = add();
        self.remove(&temp, Kind::File)?;
        added
    }

    pub fn remove_file(&self, path: &RelPath) -> io::Result<()> {
        if self.tree.file(path)?.is_some() { self.remove(path, Kind::File) } else { Ok(()) }
    }

    fn lock_text(&self) -> Vec<u8> {
        format!("# holdfs {}\n", self.project).into()
    }

    /// Git passes over names that start with a dot.
    fn temp(&self) -> String {
        format!(".holdfs-git-{}", &self.project.to_hex()[..16])
    }

    fn place(&self, path: &RelPath, content: &[u8], flags: RenameFlags) -> io::Result<()> {
        self.make_dirs(&path.parent())?;
        let shape = Shape { kind: Kind::File, mode: self.mode & 0o666 };
        let what = Blueprint::with_text(shape, self.owner, content);
        self.act(path, GitAction::Place { what, temp: &self.temp(), flags })
    }

    /// Replaces a file whose lock the caller has, and keeps.
    pub fn write(&self, path: &RelPath, content: &[u8]) -> io::Result<()> {
        self.place(path, content, RenameFlags::empty())
    }

    fn is_own_lock(&self, lock: &RelPath) -> bool {
        let text = self.lock_text();
        self.tree.content(lock, text.len() as u64).ok().flatten() == Some(text)
    }

    /// Removes the locks and temporary files that a crash or a failure has left, which would
    /// stop the host's git. The caller has no lock.
    pub fn tidy(&self, repository: &Repository) -> io::Result<()> {
        let (refs, temp) = (at(&self.dir, "refs"), self.temp());
        let tops = repository.work_trees.iter().map(|work_tree| work_tree.dir.clone());
        let mut todo: Vec<_> = tops.chain([at(&self.dir, "logs/refs"), refs.clone()]).collect();
        // In a linked work tree these are in two directories, whose listing has no such name.
        for name in ["HEAD", "packed-refs"] {
            self.act(&at(&self.dir, name), GitAction::RemoveTemporary(&temp))?;
        }
        while let Some(dir) = todo.pop() {
            for (path, kind) in self.tree.children(&dir)? {
                if kind == Kind::Dir {
                    todo.extend(dir.starts_with(&refs).then_some(path));
                } else if path.name() == temp.as_bytes()
                    || path.name().ends_with(b".lock") && self.is_own_lock(&path)
                {
                    self.remove(&path, Kind::File)?;
                }
            }
        }
        Ok(())
    }
}

impl Locks for RealGit<'_> {
    fn files(&self) -> &dyn Files {
        self.tree
    }

    /// The lock has its text from the first moment to the last, so it can always be recognised.
    fn take(&self, path: &RelPath) -> Result<()> {
        let lock = lock_of(path);
        if self.tree.has(&lock) {
            return if self.is_own_lock(&lock) { Ok(()) } else { Err(Fault::Busy(lock)) };
        }
        match self.place(&lock, &self.lock_text(), RenameFlags::NOREPLACE) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(Fault::Busy(lock)),
            placed => Ok(placed?),
        }
    }

    fn replace(&self, path: &RelPath, content: Option<&[u8]>) -> Result<()> {
        self.clear(path)?;
        match content {
            Some(content) => self.write(path, content)?,
            None => self.remove(path, Kind::File)?,
        }
        self.release(path);
        Ok(())
    }

    fn release(&self, path: &RelPath) {
        if let Err(error) = self.remove(&lock_of(path), Kind::File) {
            log::warn!("cannot unlock {path:?}: {error}");
        }
    }
}

/// Completes a git directory whose held files have landed. `files` are written as given, and `HEAD`
/// last, since that is what makes it a git directory.
pub fn make_skeleton(
    tree: &Tree,
    gate: &dyn GitGate,
    dir: &RelPath,
    dirs: &[&str],
    files: &[(&str, &[u8])],
    head: &Value,
) -> Result<()> {
    gate.record(&at(dir, "HEAD"), format!("nothing -> {head}"))?;
    let host = RealGit::new(tree, gate, &Repository::common(dir))?;
    dirs.iter().try_for_each(|name| host.make_dirs(&at(dir, name)))?;
    for (name, content) in files.iter().chain([&("HEAD", &head.text()[..])]) {
        super::files::Lock::take(&host, at(dir, name))?.replace(Some(content))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::files::Lock;

    #[test]
    fn the_gate_takes_only_gits_data_and_only_after_a_record() {
        let bench = crate::gate::Bench::new();
        let (dir, gate) = (
            &at(&RelPath::root(), ".git"),
            crate::gate::GitWrites::new(&bench.gate, &|record| record),
        );
        bench.write(".git/config", "old");
        let host = RealGit::new(&bench.tree, &gate, dir).unwrap();
        assert!(host.write(&at(dir, "HEAD"), b"new").is_err() && bench.read(".git/HEAD").is_none());
        gate.record(dir, "a test".into()).unwrap();
        host.write(&at(dir, "HEAD"), b"new").unwrap();

        for name in ["config", "hooks/pre-commit", "objects/info/alternates", "worktrees/w/config"]
        {
            assert!(host.write(&at(dir, name), b"new").is_err(), "{name}");
        }
        assert!(host.write(&at(&RelPath::root(), "HEAD"), b"new").is_err());
        let (config, owner) = (&at(dir, "config"), Owner::of_this_process());
        let what = Blueprint::empty(Shape::FILE, owner);
        for action in [
            GitAction::Make(Blueprint::empty(Shape { mode: 0o755, ..Shape::FILE }, owner)),
            GitAction::Make(Blueprint::with_text(Shape::SYMLINK, owner, b"config")),
            GitAction::Place { what, temp: "config", flags: RenameFlags::empty() },
            GitAction::RemoveTemporary("config"),
            GitAction::MoveFrom(config),
        ] {
            assert!(host.act(&at(dir, "index"), action).is_err());
        }
        assert!(host.remove_file(config).is_err());
        let point = |name, text| host.write(&at(dir, name), text).is_ok();
        assert!(!point("commondir", b"../..\n") && !point("worktrees/w/commondir", b"../../..\n"));
        assert!(point("worktrees/w/commondir", b"../..\n"));
        assert_eq!(bench.read(".git/config").unwrap(), "old");
    }

    #[test]
    fn lock_of_a_killed_daemon_is_taken_over_and_no_other() {
        let bench = crate::gate::Bench::new();
        let (dir, top) = (&bench.project, RelPath::root());
        let gate = crate::gate::GitWrites::new(&bench.gate, &|record| record);
        gate.record(&top, "a test".into()).unwrap();
        let host = RealGit::new(&bench.tree, &gate, &top).unwrap();
        let index = RelPath::new("index").unwrap();
        std::mem::forget(Lock::take(&host, index.clone()).unwrap());
        Lock::take(&host, index.clone()).unwrap().replace(Some(b"new")).unwrap();
        assert_eq!(std::fs::read(dir.path().join("index")).unwrap(), b"new");

        std::fs::write(dir.path().join("index.lock"), "").unwrap();
        assert!(matches!(Lock::take(&host, index), Err(Fault::Busy(_))));
    }
}
