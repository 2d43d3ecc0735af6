//! How the host's git converts between a file and its blob: line ends, `ident`,
//! `working-tree-encoding` and LFS. No filter program is ever started.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::Path;

use gix_filter::Pipeline;
use gix_filter::eol::{self, AutoCrlf};
use gix_filter::pipeline::convert::{ToGitOutcome, ToWorktreeOutcome};
use gix_filter::pipeline::{CrlfRoundTripCheck, Options};
use gix_hash::ObjectId;

use super::BLOB_LIMIT;
use super::attributes::{Attributes, Texts};
use super::config::Config;
use super::lfs::{self, Pointer};
use crate::content::{ReadAt, ReadFile};
use crate::path::RelPath;
use crate::tree::Tree;

/// The conversions in one work tree. Its settings are read when they are first needed.
/// Each `path` starts at the top of that work tree.
pub struct Conversion<'a> {
    tree: &'a Tree,
    dir: RelPath,
    root: RelPath,
    hash: gix_hash::Kind,
    settings: OnceCell<Settings<'a>>,
    /// The answers of [`Self::may_convert`].
    converting: RefCell<HashMap<RelPath, bool>>,
}

struct Settings<'a> {
    attributes: Attributes<'a>,
    line_ends: eol::Configuration,
}

fn line_ends(config: &Config) -> eol::Configuration {
    let auto_crlf = match config.get("core.autocrlf") {
        Some(setting) if setting.text().eq_ignore_ascii_case(b"input") => AutoCrlf::Input,
        Some(setting) if setting.is_true() => AutoCrlf::Enabled,
        _ => AutoCrlf::Disabled,
    };
    let is_crlf =
        config.get("core.eol").is_some_and(|eol| eol.text().eq_ignore_ascii_case(b"crlf"));
    eol::Configuration { auto_crlf, eol: is_crlf.then_some(eol::Mode::CrLf) }
}

impl<'a> Conversion<'a> {
    /// One for each work tree, the main one first.
    pub fn of_work_trees(
        tree: &'a Tree,
        repository: &super::Repository,
        hash: gix_hash::Kind,
    ) -> Vec<Self> {
        let of = |own: &super::WorkTree| {
            Self::new(tree, &own.dir, &own.root.clone().unwrap_or_default(), hash)
        };
        repository.work_trees.iter().map(of).collect()
    }

    /// `dir` is the git directory of the work tree at `root`.
    pub fn new(tree: &'a Tree, dir: &RelPath, root: &RelPath, hash: gix_hash::Kind) -> Self {
        Self {
            tree,
            dir: dir.clone(),
            root: root.clone(),
            hash,
            settings: OnceCell::new(),
            converting: RefCell::default(),
        }
    }

    pub fn root(&self) -> &RelPath {
        &self.root
    }

    fn settings(&self) -> &Settings<'a> {
        self.settings.get_or_init(|| {
            let config = Config::read(self.tree, &self.dir);
            let attributes = Attributes::new(self.tree, &self.dir, &self.root, &config);
            Settings { attributes, line_ends: line_ends(&config) }
        })
    }

    /// `None` if the file has a filter, whose result only its program knows.
    fn pipeline(&self, path: &RelPath) -> Option<Pipeline> {
        let Settings { attributes, line_ends } = self.settings();
        let options = Options {
            eol_config: *line_ends,
            crlf_roundtrip_check: CrlfRoundTripCheck::Skip,
            ..Options::default()
        };
        let has_filter = attributes.filter(path).is_some();
        (!has_filter).then(|| Pipeline::new(Default::default(), self.hash, options))
    }

    fn id_of(&self, blob: &[u8]) -> Option<ObjectId> {
        gix_object::compute_hash(self.hash, gix_object::Kind::Blob, blob).ok()
    }

    /// Whether `path` is an LFS file in a commit with the `.gitattributes` that `text_of` gives.
    pub fn is_lfs_in(&self, text_of: Texts, path: &RelPath) -> bool {
        self.settings().attributes.filter_in(text_of, path).as_deref() == Some(lfs::FILTER)
    }

    /// The blob that `git add` would make of `file` if it were at `path`. `None` if nothing
    /// converts it, or if a filter does that holdfs does not know.
    pub fn blob_of(&self, path: &RelPath, file: &ReadFile) -> Option<ObjectId> {
        if self.settings().attributes.filter(path).as_deref() == Some(lfs::FILTER) {
            return self.id_of(&Pointer::of(file).ok()?.text());
        }
        self.text_blob_of(path, file)
    }

    /// As [`Self::blob_of`], but `None` for an LFS file too.
    pub fn text_blob_of(&self, path: &RelPath, file: &ReadFile) -> Option<ObjectId> {
        if file.metadata().ok()?.len() > BLOB_LIMIT {
            return None;
        }
        let mut pipeline = self.pipeline(path)?;
        let converted = pipeline.convert_to_git(
            ReadAt::new(file, 0),
            Path::new(path.as_os_str()),
            &mut |_, outcome| self.settings().attributes.look_up(path, outcome),
            &mut |_| Ok(None),
        );
        match converted.ok()? {
            ToGitOutcome::Buffer(blob) => self.id_of(blob),
            _ => None,
        }
    }

    /// Whether [`Self::text_of`] has an answer for any blob at `path`. It is quick to ask again.
    pub fn may_convert(&self, path: &RelPath) -> bool {
        // Each kind of conversion changes this text.
        let converts = || self.text_of(path, b"$Id$\n").is_some();
        *self.converting.borrow_mut().entry(path.clone()).or_insert_with(converts)
    }

    /// What a checkout of `blob` writes at `path`. `None` if that is the blob, or a filter's work.
    pub fn text_of(&self, path: &RelPath, blob: &[u8]) -> Option<Vec<u8>> {
        let mut pipeline = self.pipeline(path)?;
        let converted = pipeline.convert_to_worktree(
            blob,
            path.as_bytes().into(),
            &mut |_, outcome| self.settings().attributes.look_up(path, outcome),
            Default::default(),
        );
        match converted.ok()? {
            ToWorktreeOutcome::Buffer(text) => Some(text.into()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_converts_to_the_blob_that_git_makes_of_it() {
        let dir = tempfile::tempdir().unwrap();
        let write = |path: &str, content: &[u8]| {
            std::fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(dir.path().join(path), content).unwrap();
        };
        write(".git/config", b"[core]\nautocrlf = input\n");
        write(".git/info/attributes", b"local.txt -text\n");
        write(".gitattributes", b"[attr]wide text working-tree-encoding=UTF-16LE\n*.ps1 wide\n*.c ident\n*.bin binary\n*.key filter=crypt\n");
        write("sub/.gitattributes", b"*.bin text eol=crlf\r\n");
        let (tree, top) = (Tree::plain(dir.path()).unwrap(), RelPath::root());
        let hash = gix_hash::Kind::Sha1;
        let conversion = Conversion::new(&tree, &RelPath::new(".git").unwrap(), &top, hash);
        for (path, content, expected) in [
            ("a.txt", &b"a\r\nb\n"[..], Some("a\nb\n")),
            ("a.ps1", b"a\0\r\0\n\0", Some("a\n")),
            ("a.c", b"$Id: 12 $\n", Some("$Id$\n")),
            ("sub/a.bin", b"a\r\n", Some("a\n")),
            ("a.bin", b"a\r\n", None),
            ("local.txt", b"a\r\n", None),
            ("a.key", b"a\r\n", None),
        ] {
            write(path, content);
            let path = RelPath::new(path).unwrap();
            let blob = |text: &str| {
                gix_object::compute_hash(hash, gix_object::Kind::Blob, text.as_bytes()).unwrap()
            };
            assert_eq!(
                conversion.blob_of(&path, &tree.open(&path).unwrap()),
                expected.map(blob),
                "{path}"
            );
        }
    }
}
