//! The versions that `status --json` lists for each path, and their bytes from `holdfs show`.

use serde_json::{Value, json};

use crate::harness::{Jail, Project, Terminal, hash_of_line};

/// The change that has `path` and is of this view, in the output of `status --json`.
#[track_caller]
fn change(status: &str, view: &str, path: &str) -> Value {
    let status: Value = serde_json::from_str(status).unwrap();
    let has_path = |change: &&Value| {
        change["view"] == view && change["paths"].as_array().unwrap().contains(&path.into())
    };
    let found = status["held"].as_array().unwrap().iter().find(has_path);
    found.unwrap_or_else(|| panic!("{path} is not held: {status}")).clone()
}

#[track_caller]
fn id(status: &str, view: &str, path: &str) -> String {
    change(status, view, path)["id"].as_str().unwrap().into()
}

fn file(line: &str) -> Value {
    json!({"kind": "file", "mode": 0o644, "size": line.len() + 1, "blake3": hash_of_line(line)})
}

#[test]
fn edits_new_files_deletions_and_symlinks_are_listed_and_shown() {
    let project = Project::with("put Makefile old; put justfile gone; mkdir src");
    let agent = project.agent();
    agent.sh(
        r"put Makefile new; rm justfile; ln -s /etc/passwd link; printf '\0\377\r\n\033' > .exrc",
    );
    let status = project.real.sh("holdfs status --json");
    let edits = |path| change(&status, "agent", path)["edits"].clone();
    let edit = json!({
        "path": "Makefile", "old": file("old"), "new": file("new"),
        "view": "agent", "conflict": false, "commit": null, "shelved": false, "withheld": false,
    });
    assert_eq!(edits("Makefile"), json!([edit]));
    assert_eq!([&edits("justfile")[0]["new"], &edits(".exrc")[0]["old"]], [&Value::Null; 2]);
    assert_eq!(edits("link")[0]["new"]["kind"], "symlink");

    let show = |path| format!("holdfs show {} {path}", id(&status, "agent", path));
    assert_eq!(project.real.sh(&format!("{0}; {0} --real", show("Makefile"))), "new\nold");
    assert_eq!(project.real.sh(&show("link")), "/etc/passwd");
    project.real.sh(&format!(r#"{} | cmp - "$AGENT/.exrc""#, show(".exrc")));
    assert_eq!(project.real.exits(0, &show("justfile")).says("deletes").stdout, "");
    assert_eq!(project.real.exits(0, &(show(".exrc") + " --real")).says("nothing").stdout, "");

    let makefile = id(&status, "agent", "Makefile");
    assert_eq!(agent.sh(&format!("cd src; holdfs show {makefile} ../Makefile")), "new");
    project.real.exits(1, &format!("holdfs show {makefile} justfile")).says("no version");
    agent.sh("put Makefile newer");
    let stale = project.real.exits(1, &show("Makefile"));
    assert_eq!(stale.says("changed after").says("hint:").stdout, "");
}

#[test]
fn a_name_that_is_not_utf8_is_passed_back_as_it_is_listed() {
    let project = Project::with("mkdir src");
    project.agent().sh(r#"put "$(printf './-caf\351\\x.sh')" held"#);
    let change = project.only_change();
    assert_eq!(change.paths, [r"-caf\xe9\x5cx.sh"]);
    let show = format!("cd src; holdfs show --as-listed -- {}", change.id);
    assert_eq!(project.real.sh(&format!("{show} '{}'", change.paths[0])), "held");
    project.real.exits(1, &format!("{show} ../Makefile")).says("as holdfs lists it");
}

#[test]
fn versions_that_are_only_in_commits_are_shown() {
    let project = Project::in_git("put a.rs text");
    let commits = project.agent().sh("for text in one two; do
            put Makefile $text; git add Makefile; git commit -qm $text; git rev-parse HEAD
        done; git rm -q Makefile; git commit -qm Gone");
    let (first, _) = commits.split_once('\n').unwrap();
    let status = project.real.sh("holdfs status --json");
    let edits = change(&status, "agent", "Makefile")["edits"].clone();
    assert_eq!([&edits[0]["commit"], &edits[0]["new"]], [&first.into(), &file("one")]);
    let show = format!("holdfs show {} Makefile", id(&status, "agent", "Makefile"));
    assert_eq!(project.real.sh(&format!("{show} --commit {}; {show}", &first[..8])), "one\ntwo");
}

#[test]
fn large_content_is_whole_and_content_that_lacks_its_hash_is_not_written() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("head -c 300000 /dev/urandom > Makefile");
    let show = format!("holdfs show {} Makefile", project.only_change().id);
    project.real.sh(&format!(r#"{show} | cmp - "$AGENT/Makefile""#));
    let state = project.status().state_dir;
    let damage = r"for object in holding/objects/*; do echo other 1<> $object; done";
    project.real.sh(&format!("cd {state:?}; {damage}"));
    assert_eq!(project.real.exits(1, &show).says("changed").stdout, "");
}

#[test]
fn a_terminal_gets_text() {
    let project = Project::with("");
    project.agent().sh(r"printf 'a\033[2J\377\rb' > Makefile");
    let show = format!("NO_COLOR=1 holdfs show {} Makefile", project.only_change().id);
    let shown = Terminal::open(&project).sh(&show);
    assert!(shown.contains(r"a\u{1b}[2J\xff\rb"), "{shown:?}");
}

#[test]
fn a_jail_is_shown_what_is_held_under_ids_that_decide_nothing() {
    let project = Project::with("put Makefile old; mkdir src");
    let (ide, mut jail) = (project.ide(), Jail::start(&project, ""));
    jail.sh("echo one > Makefile; holdfs status; echo agent > Makefile");
    let alias = id(&jail.sh("holdfs status --json"), "agent", "Makefile");
    let show = format!("holdfs show {alias} ../Makefile");
    assert_eq!(jail.sh(&format!("cd src; {show}; {show} --real; cd ..")), "agent\nold");
    project.real.exits(1, &format!("holdfs approve {alias}"));
    jail.fails(&format!("holdfs show {} Makefile", project.only_change().id), "no held change");

    ide.sh("put justfile person");
    project.status();
    let other = id(&jail.sh("holdfs status --json"), "ide", "justfile");
    assert_eq!(jail.sh(&format!("holdfs show {other} justfile")), "person");
    jail.fails(&format!("holdfs show {other} src --real"), "no version");

    jail.sh("truncate -s 9M Makefile");
    jail.fails(&format!("holdfs show {alias} Makefile"), "no held change");
    let large = id(&jail.sh("holdfs status --json"), "agent", "Makefile");
    jail.fails(&format!("holdfs show {large} Makefile"), "over 8 MiB");
}

#[test]
fn a_jail_gets_neither_the_bytes_nor_the_hash_of_a_secret() {
    let project = Project::in_git("put .envrc tracked; put tools/run.sh marker-1");
    project.real.sh("put .env.local marker-2; put sub/.envrc marker-3");
    let (ide, mut jail) = (project.ide(), Jail::start(&project, "--hide tools/"));
    ide.sh("put tools/run.sh marker-4; put sub/.envrc marker-5");
    jail.sh("rm .env.local; echo own > .env.local; echo own > .envrc");
    let (outside, inside) =
        (project.real.sh("holdfs status --json"), jail.sh("holdfs status --json"));
    for marker in 1..=5 {
        let hash = hash_of_line(&format!("marker-{marker}"));
        assert!(outside.contains(&hash) && !inside.contains(&hash), "{marker}: {inside}");
    }
    for (view, path, option) in [
        ("ide", "tools/run.sh", ""),
        ("ide", "tools/run.sh", "--real"),
        ("ide", "sub/.envrc", ""),
        ("ide", "sub/.envrc", "--real"),
        ("agent", ".env.local", "--real"),
    ] {
        let show = |status| format!("holdfs show {} {path} {option}", id(status, view, path));
        assert!(project.real.sh(&show(&outside)).contains("marker"));
        jail.fails(&show(&inside), "is a secret");
        assert_eq!(change(&inside, view, path)["edits"][0]["withheld"], true);
    }
    let show = |path| format!("holdfs show {} {path}", id(&inside, "agent", path));
    assert_eq!(jail.sh(&show(".env.local")), "own");
    assert_eq!(jail.sh(&(show(".envrc") + " --real")), "tracked");
}

#[test]
fn an_earlier_save_is_shown_but_not_to_a_jail_if_it_is_a_secret() {
    let project = Project::with("put Makefile old; put .envrc old");
    let (ide, mut jail) = (project.ide(), Jail::start(&project, ""));
    ide.sh(
        "for path in Makefile .envrc; do put $path first-$path; put $path second; done; stat -f .",
    );
    let (outside, inside) =
        (project.real.sh("holdfs status --json"), jail.sh("holdfs status --json"));
    let show = |status: &str, path: &str| {
        let status: Value = serde_json::from_str(status).unwrap();
        let is_earlier =
            |change: &&Value| change["paths"][0] == path && change["edits"][0]["shelved"] == true;
        let change = status["held"].as_array().unwrap().iter().find(is_earlier).unwrap();
        format!("holdfs show {} {path}", change["id"])
    };
    assert_eq!(project.real.sh(&show(&outside, ".envrc")), "first-.envrc");
    assert_eq!(jail.sh(&show(&inside, "Makefile")), "first-Makefile");
    jail.fails(&show(&inside, ".envrc"), "is a secret");
    assert!(!inside.contains(&hash_of_line("first-.envrc")));
}
