//! Tests of the gate.

use tempfile::TempDir;

use super::Gate;
use crate::epoch::Epoch;
use crate::holding::ObjectFiles;
use crate::journal::SharedJournal;
use crate::store::Store;
use crate::tree::Tree;

/// A gate before an empty project.
pub struct Bench {
    pub project: TempDir,
    pub tree: Tree,
    pub gate: Gate,
    _state: TempDir,
}

impl Bench {
    #[expect(clippy::new_without_default, reason = "it makes directories")]
    pub fn new() -> Self {
        let (project, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let tree = Tree::of_project(project.path()).unwrap();
        let journal = SharedJournal::open(&state.path().join("journal")).unwrap();
        let store = Store::open(&state.path().join("store")).unwrap();
        let objects = ObjectFiles::open_directory(state.path()).unwrap();
        let gate = Gate::new(&tree, journal, store, (state.path(), objects), Epoch::default());
        Self { project, tree, gate: gate.unwrap(), _state: state }
    }
}
