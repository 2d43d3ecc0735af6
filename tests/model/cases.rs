//! Sequences too rare for the quick random run to be sure of meeting them.

use holdfs::version::Side::{Agent, Ide};

use crate::files::Op::{Chmod, Exchange, Link, Mkdir, Rename, Unlink, Write};
use crate::steps::Step::{Approve, In, Open, Reject, WriteOpen};
use crate::{agreement, invariants};

#[test]
fn a_chmod_that_changes_nothing_leaves_the_editors_change_its_own() {
    agreement::play(&[Ide, Agent].map(|side| In(side, Chmod("a.rs".into(), 0o755))));
}

#[test]
fn an_editor_keeps_writing_to_an_open_file_after_its_approval() {
    let write = || WriteOpen(0, "y".into());
    agreement::play(&[Open(Ide, "Makefile".into()), write(), Approve(0), write()]);
}

#[test]
fn a_write_to_an_unlinked_file_does_not_reach_the_file_that_took_its_name() {
    agreement::play(&[
        Open(Agent, "Makefile".into()),
        In(Agent, Unlink("Makefile".into())),
        In(Agent, Write("Makefile".into(), "x".into())),
        WriteOpen(0, "y".into()),
    ]);
}

#[test]
fn a_held_link_to_an_approved_name_is_unreadable_in_the_ide_view() {
    invariants::play(&[
        In(Agent, Chmod("a.rs".into(), 0o755)),
        In(Agent, Link("a.rs".into(), "b.rs".into())),
    ]);
}

#[test]
fn rejected_content_is_kept_though_another_link_still_names_it() {
    invariants::play(&[
        In(Agent, Write("Makefile".into(), "y".into())),
        In(Agent, Link("Makefile".into(), "src/Makefile".into())),
        Reject(0),
    ]);
}

#[test]
fn a_file_over_a_directory_with_the_hosts_files_shows_as_a_conflict() {
    invariants::play(&[In(Agent, Exchange("a.rs".into(), "__pycache__".into())), Approve(0)]);
}

#[test]
fn the_editor_exchanges_a_held_file_with_a_directory_that_has_a_passing_name() {
    invariants::play(&[
        In(Agent, Write("pkg".into(), "x".into())),
        In(Agent, Rename("lib".into(), "c.rs".into())),
        In(Ide, Exchange("c.rs".into(), "pkg".into())),
    ]);
}

#[test]
fn a_directory_that_the_editor_moves_keeps_the_agents_held_files() {
    invariants::play(&[
        In(Agent, Chmod("lib/a.rs".into(), 0o755)),
        In(Ide, Rename("lib".into(), ".config".into())),
        In(Agent, Mkdir("lib".into())),
    ]);
}
