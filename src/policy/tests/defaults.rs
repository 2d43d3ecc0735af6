//! What the embedded rules do together: shapes, trees, git directories and odd spellings.

use super::*;

#[test]
fn what_no_rule_knows_is_held() {
    for (path, id) in [("src/a.xyz", "unknown"), (".xyz", "dot-file"), (".x/a.rs", "dot-directory")]
    {
        let decision = judge(&standard(), &project(), path);
        assert_eq!((decision.verdict(), decision.rule().id.as_str()), (Verdict::Hold, id));
    }
    expect(&standard(), &project(), &[("a.rs/b", "hold"), ("src/new/", "pass"), ("/", "pass")]);
}

#[test]
fn a_template_passes_only_if_the_file_made_from_it_would() {
    for (path, id) in [
        ("src/config.h.in", "source"),
        ("src/app.yml.example", "data"),
        ("app.yml.example", "template-of-held"),
        ("setup.py.in", "template-of-held"),
        ("web/package.json.in", "template-of-held"),
        ("src/a.pyc.in", "template-of-held"),
        ("src/a.xyz.in", "unknown"),
    ] {
        assert_eq!(judge(&standard(), &project(), path).rule().id, id, "{path}");
    }
}

#[test]
fn shapes_decide_whatever_the_name() {
    let verdict = |path, kind, mode| {
        standard().judge(&RelPath::new(path).unwrap(), Shape { kind, mode }, &project()).verdict()
    };
    for path in ["a.txt", "testdata/a", ".git/refs/heads/a", ".venv/a"] {
        assert_eq!(verdict(path, Kind::File, 0o641), Verdict::Hold);
        assert_eq!(verdict(path, Kind::Symlink, 0o777), Verdict::Hold);
        assert_eq!(verdict(path, Kind::Socket, 0o755), Verdict::Private);
        assert_eq!(verdict(path, Kind::Fifo, 0o644), Verdict::Private);
        assert_eq!(verdict(path, Kind::Device, 0o644), Verdict::Deny);
    }
    assert_eq!(verdict("node_modules/a", Kind::File, 0o2755), Verdict::Deny);
    assert_eq!(verdict("node_modules/a", Kind::Symlink, 0o777), Verdict::Private);
    assert_eq!(verdict("shared", Kind::Dir, 0o3775), Verdict::Pass);
}

#[test]
fn a_tree_is_decided_at_its_outermost_root() {
    let world = World { held: &["env/pyvenv.cfg", "c/conda-meta/history"], ..project() };
    expect(
        &standard(),
        &world,
        &[
            ("node_modules/", "private node_modules"),
            ("node_modules/a/node_modules/b/.git/config", "private node_modules"),
            ("env/", "hold env"),
            ("env/share/node_modules/a.js", "hold env"),
            ("env/lib/__pycache__/a.pyc", "private env/lib/__pycache__"),
            ("c/notes.txt", "hold c"),
            ("tools/any/lib/python3.12/site-packages/", "hold tools/any"),
            ("tools/any/bin/python", "hold tools/any"),
            ("src/.a.rs.swp", "private src/.a.rs.swp"),
        ],
    );
}

#[test]
fn git_directories_are_found_by_name_or_structure() {
    let world = World {
        real: &[".git/HEAD", ".git/modules/a/b/HEAD", "bare/HEAD", "bare/objects", "bare/refs"],
        held: &["new/HEAD", "new/commondir", "sub/.git/HEAD", ".git/modules/c/HEAD"],
        ..World::default()
    };
    expect(
        &standard(),
        &world,
        &[
            (".git/", "hold"),
            (".git/objects/", "private .git"),
            (".git/refs/", "private .git"),
            (".git/novel", "hold"),
            (".git/config.lock", "private .git/config.lock"),
            (".git/refs/x/HEAD.lock", "private .git/refs/x/HEAD.lock"),
            (".git/rebase-merge/done.lock", "private .git"),
            (".git/modules/a/b/index.lock", "private .git/modules/a/b"),
            (".git/modules/a/index", "hold"),
            (".git/modules/c/index", "private .git/modules/c"),
            (".git/modules/c/config", "hold .git/modules/c"),
            (".git/modules/d/e/hooks/a.sample", "private .git/modules/d/e"),
            (".git/worktrees/w/index", "private .git/worktrees/w"),
            ("bare/refs/heads/main", "private bare"),
            ("bare/notes.txt", "hold"),
            ("new/notes.txt", "hold new"),
            ("sub/.git/objects/ab/cd", "private sub/.git"),
            ("sub/.git/config", "hold sub/.git"),
            ("testdata/HEAD/", "hold"),
            ("src/Head/index.tsx", "pass"),
        ],
    );
    assert!(judge(&standard(), &world, ".git/config.lock").rule().per_view);
}

#[test]
fn an_agents_worktree_is_a_project_of_its_own() {
    expect(
        &standard(),
        &project(),
        &[
            (".claude/worktrees/fix/", "pass"),
            (".claude/worktrees/fix/src/a.rs", "pass"),
            (".claude/worktrees/fix/json.py", "hold"),
            (".claude/worktrees/fix/tool.yaml", "hold"),
            (".claude/worktrees/.vscode/a.txt", "hold"),
            (".Claude/worktrees/fix/a.rs", "hold"),
        ],
    );
}

#[test]
fn odd_spellings_never_pass() {
    let paths = [
        "AGENTS.MD",
        "AGENT\u{17f}.md",
        "AGE\u{200c}NTS.md",
        "\u{ff21}GENTS.md",
        "testdata/Makefile. ",
        "testdata/Makefile::$DATA",
        "evil:x.txt",
        "evil.txt:x",
        "a.txt.",
        "a.c\u{17f}s",
        "GIT~1/a.txt",
        "REQUIR~1.TXT",
        "a\\..\\.vscode\\a.txt",
        "\u{feff}.vscode/a.txt",
        "xtask./a.rs",
        ".../a.txt",
        ".git/Objects/ab/cd",
        ".git/INDEX",
        ".GIT/index",
        ".git./index",
        ".git/refs/REPLAC~1/a",
        ".git/objects/info/Alternates",
    ];
    for path in paths {
        assert_eq!(judge(&standard(), &project(), path).verdict(), Verdict::Hold, "{path:?}");
    }
    let verdict = |path: &[u8]| {
        standard().judge(&RelPath::new(path).unwrap(), Shape::FILE, &project()).verdict()
    };
    assert_eq!(verdict(b"AGE\xffNTS.md"), Verdict::Hold);
    assert_eq!(verdict(b"caf\xe9.md"), Verdict::Pass);
    assert_eq!(verdict("Übersicht/第一章：介绍.md".as_bytes()), Verdict::Pass);
}

#[test]
fn context_calls_grow_with_depth_and_stop_at_a_private_tree() {
    let calls = |top: &str| {
        let world = project();
        let _ = judge(&standard(), &world, &format!("{top}/{}a.rs", "d/".repeat(999)));
        world.calls.get()
    };
    assert_eq!(calls("src"), 3000);
    assert_eq!(calls("node_modules"), 1);
}
