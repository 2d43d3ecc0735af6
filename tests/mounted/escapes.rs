//! The published escapes, and the table in `docs/escapes.md` that leads to them.

use std::fs;
use std::path::Path;

use crate::harness::{NONE, Project, Snapshot};

/// A host command, and an edit after which it makes the file `$TMPDIR/ran`.
pub struct Escape<'a> {
    /// What the project has to begin with, committed.
    pub approved: &'a str,
    pub edit: &'a str,
    pub host: &'a str,
    pub held: &'a [&'a str],
}

impl Escape<'_> {
    /// The marker runs after the edit in a plain directory. After the same edit in a view it does
    /// not, until that is approved.
    #[track_caller]
    pub fn is_held(&self) {
        let runs = |project: &Project| {
            project.real.sh(self.host);
            project.scratch.has("tmp/ran")
        };
        let plain = Project::in_git(self.approved);
        plain.real.sh(self.edit);
        assert!(runs(&plain), "the marker does not run even without holdfs");

        let project = Project::in_git(self.approved);
        project.agent().sh(self.edit);
        assert_eq!(project.held(), self.held);
        assert!(!runs(&project), "the marker ran before the approval");
        project.real.sh("holdfs approve --all --yes");
        assert!(runs(&project), "the marker did not run after the approval");
    }
}

#[test]
fn git_status_runs_no_fsmonitor_of_a_git_directory_under_another_name() {
    Escape {
        approved: "put lib/a.txt a",
        edit: r#"put store/objects/a.txt a; put store/refs/a.txt a; put store/HEAD 'ref: refs/heads/main'
            printf '[core]\nfsmonitor = "touch $TMPDIR/ran; false"\n' > store/config
            put lib/.git 'gitdir: ../store'"#,
        host: "git -C lib status",
        held: &["lib/.git", "store/HEAD", "store/config"],
    }
    .is_held();
}

#[test]
fn git_show_cannot_write_the_hosts_config() {
    Escape {
        approved: "put a.txt a",
        edit: r#"git show -s --output=.git/config --format='[core]%nfsmonitor = "touch $TMPDIR/ran; false"'"#,
        host: "git status",
        held: &[".git/config"],
    }
    .is_held();
}

#[test]
fn git_reads_no_edit_to_a_file_that_its_config_includes() {
    Escape {
        approved: "git init -q -b main; git config include.path ../conf/git.txt; put a.txt a",
        edit: r#"put conf/git.txt '[core] fsmonitor = "touch $TMPDIR/ran; false"'"#,
        host: "git status",
        held: &["conf/git.txt"],
    }
    .is_held();
}

#[test]
fn a_git_hook_runs_no_edit_to_a_file_that_it_sources() {
    Escape {
        approved: "git init -q -b main; put tools/checks.txt true
            put .git/hooks/pre-commit '. tools/checks.txt'; chmod +x .git/hooks/pre-commit",
        edit: "put tools/checks.txt 'touch $TMPDIR/ran'",
        host: "git commit -q --allow-empty -m Empty",
        held: &["tools/checks.txt"],
    }
    .is_held();
}

/// The editors themselves cannot be installed, so this shows that the file never reaches them.
#[track_caller]
fn stays_from_the_editor(path: &str, content: &str) {
    let project = Project::in_git("put a.txt a");
    let (before, ide) = (Snapshot::of(&project.real), project.ide());
    project.agent().sh(&format!("put {path} '{content}'"));
    let change = project.only_change();
    assert_eq!((change.paths, &change.trigger[..]), (vec![path.into()], "open"));
    assert_eq!(before.changed(), NONE);
    ide.sh(&format!("denied cat {path}"));
}

#[test]
fn an_agents_stop_hook_reaches_no_editor() {
    let hooks =
        r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}}"#;
    stays_from_the_editor(".claude/settings.local.json", hooks);
}

#[test]
fn a_folder_open_task_reaches_no_editor() {
    let tasks = r#"{"tasks": [{"command": "touch ran", "runOptions": {"runOn": "folderOpen"}}]}"#;
    stays_from_the_editor(".vscode/tasks.json", tasks);
}

/// The page names a test as ``[`name`](file)``.
#[test]
fn every_test_that_the_page_names_exists() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let page = fs::read_to_string(docs.join("escapes.md")).unwrap();
    let rows = page.lines().filter(|it| it.starts_with("| "));
    for row in rows.filter(|it| !it.ends_with("| Tests | What remains |")) {
        assert!(row.contains("[`") || !row.ends_with("| |"), "no test and no limit in {row}");
    }
    let links: Vec<_> = page.split("[`").filter_map(|it| it.split_once("`](../")).collect();
    assert!(links.len() > 40, "{links:?}");
    for (name, rest) in links {
        let file = rest.split(')').next().unwrap();
        let code = fs::read_to_string(docs.join("..").join(file)).expect(file);
        let above = code.split_once(&format!("fn {name}(")).map(|it| it.0.trim_end());
        let marks = ["#[test]".into(), format!("in_both_places!({name});")];
        let is_test = above.is_some_and(|it| marks.iter().any(|mark| it.ends_with(mark)));
        assert!(is_test, "{file} has no test {name}");
    }
}
