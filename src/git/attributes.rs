//! The attributes that the host's git gives to paths. See `gitattributes(5)`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use gix_filter::attributes::search::{MetadataCollection, Outcome};
use gix_filter::attributes::{Search, StateRef, parse};
use gix_glob::pattern::Case;

use super::OBJECT_LIMIT;
use super::config::{Config, read_file};
use super::files::{Files, at};
use super::index_file::list_index;
use super::repository::Repository;
use crate::path::RelPath;
use crate::tree::Tree;

const NAME: &str = ".gitattributes";

/// Gives the text of a file of attributes, by its path from the top of the work tree.
pub type Texts<'a> = &'a dyn Fn(&RelPath) -> Vec<u8>;

fn text_at(tree: &Tree, path: &RelPath) -> Vec<u8> {
    tree.content(path, OBJECT_LIMIT).ok().flatten().unwrap_or_default()
}

/// The texts of the system's and the user's files. A relative path starts at the project.
fn shared_texts(tree: &Tree, config: &Config) -> Vec<Vec<u8>> {
    let project = tree.path().unwrap_or_default();
    config.shared_attribute_files().filter_map(|file| read_file(&project.join(file)).ok()).collect()
}

fn local_text(tree: &Tree, dir: &RelPath) -> Vec<u8> {
    text_at(tree, &at(&Repository::common(dir), "info/attributes"))
}

/// The files of attributes that apply in a work tree. They are the real tree's, never a view's.
pub struct Attributes<'a> {
    tree: &'a Tree,
    root: RelPath,
    shared: Vec<Vec<u8>>,
    local: Vec<u8>,
}

impl<'a> Attributes<'a> {
    /// `dir` is the git directory of the work tree at `root`.
    pub fn new(tree: &'a Tree, dir: &RelPath, root: &RelPath, config: &Config) -> Self {
        let (shared, local) = (shared_texts(tree, config), local_text(tree, dir));
        Self { tree, root: root.clone(), shared, local }
    }

    fn real_text(&self, file: &RelPath) -> Vec<u8> {
        text_at(self.tree, &self.root.append(file))
    }

    /// Fills `outcome` for a file, whose `path` starts at the work tree.
    pub fn look_up(&self, path: &RelPath, outcome: &mut Outcome) {
        self.look_up_in(&|file| self.real_text(file), path, outcome);
    }

    /// The name of the file's filter.
    pub fn filter(&self, path: &RelPath) -> Option<Vec<u8>> {
        self.filter_in(&|file| self.real_text(file), path)
    }

    /// As [`Self::filter`], if the work tree had the `.gitattributes` that `text_of` gives.
    pub fn filter_in(&self, text_of: Texts, path: &RelPath) -> Option<Vec<u8>> {
        let mut outcome = Outcome::default();
        outcome.initialize_with_selection(&Default::default(), ["filter"]);
        self.look_up_in(text_of, path, &mut outcome);
        match outcome.iter_selected().next()?.assignment.state {
            StateRef::Value(name) => Some(name.as_bstr().to_vec()),
            _ => None,
        }
    }

    fn look_up_in(&self, text_of: Texts, path: &RelPath, outcome: &mut Outcome) {
        let (mut search, mut names) = (Search::default(), MetadataCollection::default());
        // Each file overrides those before it. Only those for the whole tree may define macros.
        let mut add = |dir: &RelPath, text: &[u8]| {
            let source = PathBuf::from(dir.as_os_str()).join(NAME);
            let top = Some(Path::new(""));
            let added = search.add_patterns_buffer(text, source, top, &mut names, dir.is_root());
            added.expect("the path has a parent, and any bytes are a path on Linux");
        };
        let top = RelPath::root();
        add(&top, b"[attr]binary -diff -merge -text");
        self.shared.iter().for_each(|text| add(&top, text));
        for dir in (0..path.depth()).map(|depth| path.prefix(depth)) {
            add(&dir, &text_of(&at(&dir, NAME)));
        }
        add(&top, &self.local);
        outcome.initialize(&names);
        let path = path.as_bytes().into();
        search.pattern_matching_relative_path(path, Case::Sensitive, Some(false), outcome);
    }
}

/// The values that the project's files of attributes give, to whatever paths.
pub struct Assigned(HashSet<(String, Vec<u8>)>);

impl Assigned {
    /// `dir` is the project's git directory.
    pub fn find(tree: &Tree, dir: &RelPath, config: &Config) -> Self {
        let mut texts = shared_texts(tree, config);
        texts.extend([local_text(tree, dir), text_at(tree, &at(&RelPath::root(), NAME))]);
        if let Some(index) = list_index(tree, &at(dir, "index")) {
            let paths =
                index.entries().iter().filter_map(|entry| RelPath::new(entry.path(&index)).ok());
            let files = paths.filter(|path| path.name() == NAME.as_bytes());
            texts.extend(files.map(|path| text_at(tree, &path)));
        }
        let mut found = HashSet::new();
        for (_, assignments, _) in texts.iter().flat_map(|text| parse(text)).flatten() {
            for assignment in assignments.flatten() {
                if let StateRef::Value(value) = assignment.state {
                    found.insert((assignment.name.as_str().into(), value.as_bstr().to_vec()));
                }
            }
        }
        Self(found)
    }

    pub fn has(&self, attribute: &str, value: &[u8]) -> bool {
        self.0.contains(&(attribute.into(), value.into()))
    }
}
