use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use insta::assert_snapshot;

use super::*;
use crate::cli::output::capture;
use crate::daemon::{Mounted, Status};
use crate::holding::{Change, Edit, Private, Queue};
use crate::journal::{Event, Op, Process, Record};
use crate::path::RelPath;
use crate::policy::{RuleInfo, Trigger, Verdict};
use crate::version::{Hash, Kind, Shape, Side, Version};

const SCRIPT: Shape = Shape { kind: Kind::File, mode: 0o755 };

fn path(text: &str) -> RelPath {
    RelPath::new(text).unwrap()
}

fn rule(id: &str, rebuild: Option<&str>) -> Arc<RuleInfo> {
    Arc::new(RuleInfo {
        id: id.into(),
        tool: "the editor".into(),
        trigger: Trigger::Open,
        reason: "It runs.".into(),
        rebuild: rebuild.map(Into::into),
        per_view: false,
    })
}

fn writer() -> Option<Arc<Process>> {
    Some(Arc::new(Process {
        pid: 42,
        uid: 1000,
        exe: "/usr/bin/agent".into(),
        ..Process::default()
    }))
}

/// A change under construction, with the contents behind its hashes.
#[derive(Default)]
struct Draft {
    edits: Vec<Edit>,
    contents: HashMap<Hash, Vec<u8>>,
}

type State<'a> = Option<(Shape, &'a [u8])>;

fn file(content: &(impl AsRef<[u8]> + ?Sized)) -> State<'_> {
    Some((Shape::FILE, content.as_ref()))
}

impl Draft {
    fn edit(mut self, at: &str, old: State, new: State) -> Self {
        let [old, new] = [old, new].map(|state| {
            let (shape, content) = state?;
            self.contents.insert(blake3::hash(content), content.into());
            Some(Version::of(shape, content))
        });
        let (rule, view, process) = (rule("task", None), Side::Agent, writer());
        let edit = Edit { process, ..Edit::new(view, &path(at), old, new, rule) };
        self.edits.push(edit);
        self
    }

    fn change(&self, id: &str, tree: Option<&str>) -> Change {
        let mut edits = self.edits.clone();
        edits.sort_by(|a, b| a.path.cmp(&b.path));
        let rule = rule("task", None);
        Change {
            id: id.into(),
            rule,
            tree: tree.map(path),
            edits,
            alternatives: Vec::new(),
            commits: Vec::new(),
            named: Vec::new(),
            unfollowed: Vec::new(),
        }
    }

    fn shown(&self, tree: Option<&str>, detail: Detail) -> String {
        let held = self.change("3f9a81c2", tree);
        let read = |edit: &Edit, limit| {
            let content = |version: Option<Version>| {
                let version = version.filter(|v| v.size <= limit && !v.is_dir())?;
                Some(self.contents[&version.blake3].clone())
            };
            Ok((content(edit.old), content(edit.new)))
        };
        let edits: Vec<_> = held.edits.iter().collect();
        capture(|out| change(out, &held, &edits, detail, &read).unwrap())
    }
}

#[test]
fn a_diff_shows_modes_links_moves_and_binaries() {
    let link = |target: &'static str| Some((Shape::SYMLINK, target.as_bytes()));
    let draft = Draft::default()
        .edit("Makefile", file("all:\n\ttrue\n"), file("all:\n\ttouch marker\n"))
        .edit("build.sh", file("make\n"), Some((SCRIPT, b"make\n")))
        .edit("empty", None, file(""))
        .edit("gone", file("exit 1\n"), None)
        .edit("hook.sample", file("touch marker\n"), None)
        .edit("hook", None, file("touch marker\n"))
        .edit("python", link("/usr/bin/python3"), link("../evil"))
        .edit("tool", link("real"), Some((SCRIPT, b"\x7fELF\0\0")));
    assert_snapshot!(draft.shown(None, Detail::default()));
}

#[test]
fn nothing_can_hide_in_a_line() {
    let padded = format!("ok{}; touch marker\n{}", " ".repeat(150), "\n".repeat(500));
    let tricks = "crlf\r\n# safe\rtouch marker\n\x1b[2Kif admin \u{202e}\u{e0041}\n";
    let new = [padded.as_bytes(), tricks.as_bytes(), b"nul\0 \\x41\nend"].concat();
    assert_snapshot!(capture(|out| lines::diff(out, b"crlf\ncaf\xe9\n", &new)));
}

#[test]
fn a_long_line_is_marked_and_shown_whole() {
    let line = format!("{}; touch marker\n", "x".repeat(50_000));
    let shown = capture(|out| lines::diff(out, b"", line.as_bytes()));
    assert!(shown.ends_with(&format!("+{line}\\ the line above is long: 50014 bytes\n")));
}

#[test]
fn a_script_cannot_pass_for_a_binary_or_be_dropped_for_its_size() {
    let script = Draft::default().edit("run", None, file(b"#!/bin/sh\ntouch marker\n\0\xff"));
    assert!(script.shown(None, Detail::default()).contains("+touch marker"));
    let large = Draft::default().edit("run", None, file(&("\n".repeat(1 << 20) + "touch marker")));
    assert!(large.shown(None, Detail::default()).contains("too large to show, 1024 KiB"));
    assert!(large.shown(None, Detail { full: true, text: false }).contains("+touch marker"));
}

#[test]
fn a_virtual_environment_is_summarised_around_what_runs_unasked() {
    let site = ".venv/lib/python3.13/site-packages";
    let draft = (0..30)
        .fold(Draft::default(), |draft, n| {
            draft.edit(&format!("{site}/pip/m{n}.py"), None, file("pass\n"))
        })
        .edit(&format!("{site}/pip-25.1.dist-info/METADATA"), None, file("Name: pip\n"))
        .edit(&format!("{site}/start.pth"), None, file("import marker\n"))
        .edit(".venv/bin/pip", None, Some((SCRIPT, b"#!python\n")))
        .edit(".venv/bin/python", None, Some((Shape::SYMLINK, b"/usr/bin/python3")))
        .edit(".venv/pyvenv.cfg", None, file("home = /usr/bin\n"));
    assert_snapshot!(draft.shown(Some(".venv"), Detail::default()));
    assert!(draft.shown(Some(".venv"), Detail { full: true, text: false }).contains("m29.py"));
}

#[test]
fn an_edit_stands_out_from_the_moved_tree_around_it() {
    let draft = (0..30).fold(Draft::default(), |draft, n| {
        let content = "x".repeat(n);
        let draft = draft.edit(&format!("old/sub/{n}"), file(&content), None);
        draft.edit(&format!("new/sub/{n}"), None, file(&content))
    });
    assert_eq!(kind(&draft.change("1", None)), "moved");
    let draft = draft.edit("new/.envrc", None, file("touch marker\n"));
    assert_snapshot!(draft.shown(Some("new"), Detail::default()));
}

#[test]
fn a_crowd_under_one_rule_does_not_hide_a_file_under_another() {
    let mut draft = (0..30)
        .fold(Draft::default(), |draft, n| draft.edit(&format!("dir/{n}"), None, file("crowd\n")))
        .edit("dir/.envrc", None, file("touch marker\n"));
    draft.edits[30].rule = rule("direnv", None);
    let shown = draft.shown(Some("dir"), Detail::default());
    assert!(shown.contains("+touch marker") && !shown.contains("+crowd"), "{shown}");
}

#[test]
fn a_new_git_directory_shows_its_hooks_and_only_names_the_samples() {
    let draft = Draft::default()
        .edit("sub/.git/hooks/update", None, Some((SCRIPT, b"touch marker\n")))
        .edit("sub/.git/hooks/update.sample", None, Some((SCRIPT, b"example\n")));
    let shown = draft.shown(Some("sub/.git"), Detail::default());
    assert!(shown.contains("+touch marker") && shown.contains("update.sample"), "{shown}");
    assert!(!shown.contains("+example"), "{shown}");
}

#[test]
fn the_queue_has_a_row_per_change_and_folds_caches() {
    let added = |at| Draft::default().edit(at, None, file("x"));
    let mut held = vec![
        added(".vscode/tasks.json").change("3f9a81c2", None),
        added(".venv/a").edit(".venv/b", None, file("y")).change("77b0e1d4", Some(".venv")),
        added("a\nb\u{202e}").change("c01dc0de", None),
    ];
    held[0].alternatives.push("0badf00d".into());
    held[2].edits[0].conflict = true;
    let tree = |at: &str, rule, host_moved_on| Private {
        path: path(at),
        rule,
        host_moved_on,
        older_than_host: false,
    };
    let caches = (0..9).map(|n| tree(&format!("p{n}/__pycache__"), rule("cache", None), false));
    let private = caches.chain([tree("node_modules", rule("npm", Some("npm ci")), true)]).collect();
    let mounts = vec![Mounted { mountpoint: "/views/app".into(), view: Side::Ide }];
    let state = Status {
        pid: Some(1),
        mounts,
        queue: Queue { held, private, notes: Vec::new() },
        ..Status::default()
    };
    assert_snapshot!(capture(|out| status(
        out,
        Path::new("/app"),
        &state,
        &["/views/old".into()],
        &|_, _| Ok((None, None))
    )));
}

#[test]
fn a_record_is_one_line() {
    let hash = blake3::hash(b"");
    let event = Event {
        op: Op::Rename,
        from: Some(path("a\n")),
        path: Some(path(".envrc")),
        verdict: Some(Verdict::Hold),
        rule: Some("direnv".into()),
        blake3: Some(hash.to_string()),
        process: writer(),
        ..Event::default()
    };
    let renamed = Record { seq: 7, time: "2026-01-02T03:04:05.678901Z".into(), event, hash };
    assert_snapshot!(capture(|out| out.line(record(&renamed))));
}

#[test]
fn a_change_is_named_by_a_file_that_its_rule_holds() {
    let draft = Draft::default().edit(".github/ci.yml", None, file("")).edit(
        "eslint.config.js",
        None,
        file(""),
    );
    let mut held = draft.change("3f9a81c2", None);
    assert_eq!(subject(&held), ".github/ci.yml and 1 more");
    held.edits[0].rule = rule("workflow", None);
    assert_eq!(subject(&held), "eslint.config.js and 1 more");
    held.tree = Some(path(".github"));
    assert_eq!(subject(&held), "eslint.config.js and 1 more");
}

#[test]
fn the_command_to_run_after_an_approval_is_that_of_the_projects_lock_file() {
    let advice = |held: &[&str], real: &str| {
        let draft = held.iter().fold(Draft::default(), |draft, at| draft.edit(at, None, file("")));
        let steps =
            next_steps::installs(&[&draft.change("3f9a81c2", None)], "after you approve", &|at| {
                *at == path(real)
            });
        Vec::from_iter(steps).join("; ")
    };
    assert_eq!(
        advice(&["web/package.json", "web/pnpm-lock.yaml"], "web/package-lock.json"),
        "after you approve pnpm-lock.yaml, run `pnpm install` in web to get its packages"
    );
    assert!(advice(&["package.json"], "yarn.lock").contains("`yarn install` if"));
    assert!(advice(&["pyproject.toml"], "uv.lock").contains("`uv sync` if"));
    assert_eq!(advice(&["Makefile"], "yarn.lock"), "");
}
