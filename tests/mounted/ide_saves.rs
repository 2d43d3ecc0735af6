//! An editor on the IDE view cannot read its own held saves, and loses none of them.

use crate::harness::{Dir, NONE, Project, Snapshot};

const LINES: &str = "printf 'a\\nb\\nc\\n' > .exrc";

/// The text that a change gives a short file.
fn text_of(project: &Project, id: &str) -> String {
    let diff = project.real.sh(&format!("holdfs diff {id}"));
    let hunk = diff.lines().skip_while(|line| !line.starts_with("@@"));
    Vec::from_iter(hunk.filter_map(|line| line.strip_prefix([' ', '+']))).join("\n")
}

/// The text of each change in the queue, sorted.
fn versions(project: &Project) -> Vec<String> {
    let mut all = Vec::from_iter(ids(project).map(|id| text_of(project, &id)));
    all.sort();
    all
}

fn ids(project: &Project) -> impl Iterator<Item = String> {
    project.status().held.into_iter().map(|change| change.id)
}

fn id_of(project: &Project, text: &str) -> String {
    ids(project).find(|id| text_of(project, id).contains(text)).unwrap()
}

/// A close reaches the daemon only after it has returned, but before the view's next request.
fn save(ide: &Dir, script: &str) {
    ide.sh(&format!("{script}; stat -f ."));
}

fn hash(text: &str) -> String {
    blake3::hash(format!("{text}\n").as_bytes()).to_hex()[..12].into()
}

#[test]
fn two_saves_are_merged_in_each_style_of_save() {
    let project = Project::with("");
    let ide = project.ide();
    for style in [
        "cat > .exrc",
        "cat > .exrc.tmp; mv .exrc.tmp .exrc",
        "mv .exrc .exrc~; cat > .exrc; rm .exrc~",
        "rm .exrc; cat > .exrc",
    ] {
        project.real.sh(LINES);
        ide.comes_to("cat .exrc", "a\nb\nc");
        let edit = |edit| format!(r#"text=$(sed {edit} .exrc); echo "$text" | {{ {style}; }}"#);
        save(&ide, &format!("{}; {}; {}", edit("s/a/A/"), edit("s/c/C/"), edit("s/x/x/")));
        assert_eq!(versions(&project), ["A\nb\nC"]);
        assert_eq!(ide.read(".exrc"), "a\nb\nc", "{style}");
        project.approve();
        assert_eq!(project.real.read(".exrc"), "A\nb\nC", "{style}");
    }
    project.real.sh("holdfs verify");
}

#[test]
fn two_settings_in_a_new_file_are_merged_and_the_agent_sees_both() {
    let project = Project::with("");
    let (agent, ide, path) = (project.agent(), project.ide(), ".vscode/settings.json");
    ide.sh(&format!(r#"put {path} '{{ "a.path": "x" }}'"#));
    agent.comes_to(&format!("grep -c a.path {path}"), "1");
    ide.sh(&format!(r#"put {path} '{{ "b.path": "y" }}'"#));
    agent.comes_to(&format!("grep -o '[ab].path' {path} | xargs"), "b.path a.path");
    assert_eq!(project.held(), [path]);
}

#[test]
fn an_inert_save_does_not_land_without_the_held_one_before_it() {
    let manifest = |version, script| {
        format!(
            r#"put package.json '{{"version": "{version}", "scripts": {{"test": "{script}"}}}}'"#
        )
    };
    let project = Project::with(&manifest("1.0.0", "old"));
    let (ide, before) = (project.ide(), Snapshot::of(&project.real));
    save(&ide, &format!("{}; {}", manifest("1.0.0", "new"), manifest("2.0.0", "old")));
    assert_eq!(versions(&project), [r#"{"version": "2.0.0", "scripts": {"test": "new"}}"#]);
    assert_eq!(before.changed(), NONE);
}

#[test]
fn a_held_mode_and_a_held_git_setting_outlast_the_next_save() {
    let project = Project::in_git("put tool.sh old");
    let ide = project.ide();
    save(&ide, "chmod +x tool.sh; put .tmp new; mv .tmp tool.sh");
    project.approve();
    assert_eq!(project.real.sh("stat -c %a tool.sh; cat tool.sh"), "755\nnew");

    save(&ide, "git config core.pager one; git config core.editor two; git config user.name Me");
    assert_eq!(project.real.sh("git config user.name"), "Me");
    project.approve();
    assert_eq!(project.real.sh("git config core.pager; git config core.editor"), "one\ntwo");
}

#[test]
fn saves_that_contradict_each_other_are_alternatives_and_outlast_the_daemon() {
    let project = Project::with("put .exrc old");
    save(&project.ide(), "put .exrc one; put .exrc two; put .exrc three");
    assert_eq!(versions(&project), ["one", "three", "two"]);
    project.kill_daemon();
    project.unmount();
    project.real.sh("holdfs gc --max-size 0; holdfs verify");
    assert_eq!(versions(&project), ["one", "three", "two"]);
    project.real.exits(1, "holdfs approve --all --yes").says("another version");

    project.real.sh(&format!("holdfs reject {}", id_of(&project, "two")));
    project.real.sh(&format!("holdfs approve {}", id_of(&project, "one")));
    assert_eq!(project.real.read(".exrc"), "one");
    assert_eq!(versions(&project), ["three"]);
    project.real.exits(1, &format!("holdfs approve {}", project.only_change().id));
    project.real.sh("holdfs reject --all --yes; holdfs verify");
    assert_eq!(project.held(), NONE);
}

#[test]
fn an_earlier_save_lands_in_a_new_directory_and_shows_what_it_names_itself() {
    let project = Project::with("put one.py pass; put two.py pass");
    let task = |script| {
        format!(r#"put .vscode/tasks.json '{{"tasks": [{{"command": "python3 {script}"}}]}}'"#)
    };
    let ide = project.ide();
    save(&ide, &format!("{}; {}", task("one.py"), task("two.py")));
    let earlier = id_of(&project, "one.py");
    assert!(!project.real.sh(&format!("holdfs diff {earlier}")).contains("two.py"));
    project.real.sh("put one.py changed");
    project.real.exits(1, &format!("holdfs approve {earlier}")).says("changed after");
    let earlier = id_of(&project, "python3 one.py");
    project.real.sh(&format!("holdfs approve {earlier}; grep one.py .vscode/tasks.json"));
    ide.comes_to("grep -c one.py .vscode/tasks.json", "1");
}

#[test]
fn a_rejected_save_is_not_merged_into_the_next() {
    let project = Project::with(LINES);
    let ide = project.ide();
    save(&ide, "sed -i s/a/A/ .exrc; rm .exrc");
    project.real.sh("holdfs reject --all --yes");
    ide.comes_to("cat .exrc", "a\nb\nc");
    save(&ide, "sed -i s/c/C/ .exrc");
    assert_eq!(versions(&project), ["a\nb\nC"]);
}

#[test]
fn every_replaced_version_can_be_brought_back() {
    let project = Project::with("put .exrc old; put notes.md mine");
    let (agent, ide) = (project.agent(), project.ide());
    save(&ide, "for n in 1 2 3 4 5 6; do put .exrc save$n; done");
    assert_eq!(versions(&project), ["save3", "save4", "save5", "save6"]);
    agent.comes_to("cat .exrc", "save6");
    agent.sh("put .exrc agents; put notes.md agents");
    project.real.sh("holdfs reject --all --yes");

    let listed = project.real.sh("holdfs restore .exrc");
    for text in ["save1", "save2", "save3", "save4", "save5", "save6", "agents"] {
        assert!(listed.contains(&hash(text)), "{text}: {listed}");
    }
    for (path, text) in [(".exrc", "save1"), (".exrc", "save6"), ("notes.md", "mine")] {
        project.real.sh(&format!("holdfs restore {path} {}", hash(text)));
        assert_ne!(project.real.read(path), text);
        project.approve();
        assert_eq!(project.real.read(path), text);
    }
    project.real.exits(1, "holdfs restore .exrc nonsense").says("no version").says("hint:");
    project.real.exits(1, "holdfs restore other.md").says("no earlier version");
    project.real.sh("holdfs verify");
}

#[test]
fn amending_replaces_the_held_version_that_was_shown_and_lands_nothing() {
    let project = Project::with("put .exrc old");
    let (agent, before) = (project.agent(), Snapshot::of(&project.real));
    agent.sh("put .exrc agents");
    let first = project.only_change().id;
    let second = project.real.sh(&format!("echo amended | holdfs amend {first} .exrc"));
    assert_eq!(project.only_change().id, second);
    agent.comes_to("cat .exrc", "amended");
    project.real.exits(1, &format!("echo late | holdfs amend {first} .exrc")).says("changed after");
    project.real.exits(1, &format!("echo x | holdfs amend {second} other")).says("no held file");
    assert!(project.real.sh("holdfs restore .exrc").contains(&hash("agents")));
    assert_eq!(before.changed(), NONE);

    project.real.sh(&format!("holdfs verify; echo old | holdfs amend {second} .exrc"));
    assert_eq!(project.held(), NONE);
}

#[test]
fn a_key_that_is_typed_into_the_agents_dotenv_file_stays_a_secret() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put .env KEY=fill-me-in");
    let first = project.only_change().id;
    let mine = project.real.sh(&format!("echo KEY=made-up | holdfs amend {first} .env"));
    assert_eq!(agent.read(".env"), "KEY=fill-me-in");
    project.real.sh(&format!("holdfs approve {mine}"));
    assert_eq!(project.real.read(".env"), "KEY=made-up");
}

#[test]
fn a_key_that_is_typed_into_a_hidden_file_stays_a_secret_after_the_run() {
    let project =
        Project::with("holdfs run --hide creds.yml -- sh -c 'echo fill-me-in > creds.yml'");
    let first = project.only_change().id;
    project.real.sh(&format!("echo made-up | holdfs amend {first} creds.yml"));
    assert_eq!(project.real.sh("holdfs run --hide creds.yml -- cat creds.yml"), "fill-me-in");
}

#[test]
fn a_restored_version_is_not_merged_into_the_next_save() {
    let project = Project::with(LINES);
    project.agent().sh("sed -i s/a/A/ .exrc");
    let rejected = hash("A\nb\nc");
    project.real.sh(&format!("holdfs reject --all --yes; holdfs restore .exrc {rejected}"));
    save(&project.ide(), "sed -i s/c/C/ .exrc");
    assert_eq!(versions(&project), ["A\nb\nc", "a\nb\nC"]);
}
