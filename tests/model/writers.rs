//! Which source files may change files. `clippy.toml` refuses those calls everywhere else.

use std::fs;
use std::path::Path;

/// An auditor must read each of these. Before you add one, try `own_files` or the file's owner.
const OPTED_OUT: &[&str] = &[
    "content/mod.rs",
    "daemon/barrier.rs",
    "daemon/services/remotes/scratch.rs",
    "evidence/archive.rs",
    "fuse/helper.rs",
    "fuse/inotify_replay.rs",
    "gate/mod.rs",
    "holding/mod.rs",
    "jail/agent_config/files.rs",
    "jail/entrance.rs",
    "jail/recording.rs",
    "journal/notary.rs",
    "journal/writer.rs",
    "named_files.rs",
    "open.rs",
    "own_files.rs",
    "project/drafts/copy.rs",
    "store/mod.rs",
    "tree/beneath.rs",
    "tree/external_git/mod.rs",
    "tree/read.rs",
    "tree/recent.rs",
];

/// The lint, its former name, and the groups that contain it.
const LINT_NAMES: [&str; 5] = [
    "clippy::disallowed_method",
    "clippy::style",
    "clippy::all",
    "allow(warnings",
    "expect(warnings",
];

/// This exempts only the unit tests, so it does not count.
const FOR_UNIT_TESTS: &str = "#![cfg_attr(test, allow(clippy::disallowed_methods, reason";

fn find_opt_outs(src: &Path, dir: &Path, found: &mut Vec<String>) {
    for entry in fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            find_opt_outs(src, &path, found);
        } else if path.extension() == Some("rs".as_ref()) {
            let text = fs::read_to_string(&path).unwrap().replace(FOR_UNIT_TESTS, "");
            if LINT_NAMES.iter().any(|name| text.contains(name)) {
                found.push(path.strip_prefix(src).unwrap().display().to_string());
            }
        }
    }
}

#[test]
fn only_the_listed_files_opt_out_of_the_lint_against_changing_files() {
    let (src, mut found) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new());
    find_opt_outs(&src, &src, &mut found);
    found.sort();
    assert_eq!(found, OPTED_OUT);
}

/// `tests/bypasses.md` is compiled outside the crate, where `pub(crate)` looks private.
#[test]
fn the_gate_stays_small_and_shows_the_crate_no_more_than_it_shows_others() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/gate")).unwrap();
    let mut lines = 0;
    for file in files.map(|file| file.unwrap().path()) {
        let text = fs::read_to_string(&file).unwrap();
        lines += text.lines().count();
        let is_wider = text.contains("pub(crate)") || text.contains("pub(in ");
        assert!(!is_wider, "{file:?}");
    }
    assert!(lines <= 2500, "the gate has {lines} lines");
}
