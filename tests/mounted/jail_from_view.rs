//! A jail that is started from the IDE view has the agent view at the editor's path.

use crate::harness::{Dir, Project};

/// Runs `script` in a jail that starts in `dir`. It has `$REAL`, and the view's path as `$VIEW`.
#[track_caller]
fn run_in(dir: &Dir, view: &Dir, options: &str, script: &str) -> String {
    let view = view.root.display();
    dir.sh(&format!(
        "VIEW='{view}' holdfs run --env VIEW --env REAL {options} -- bash -es <<'END'\n{script}\nEND"
    ))
}

/// The view at the mount point that holdfs chooses, which is in its state directory.
fn default_view(project: &Project) -> Dir {
    project.dir(&project.real.sh("holdfs mount"))
}

#[test]
fn the_jail_starts_at_the_editors_path_and_has_the_agent_view_there() {
    let project = Project::with("put src/a.txt a; put .env marker; put customers/list marker");
    for view in [project.ide(), default_view(&project)] {
        let src = project.dir(view.path("src").to_str().unwrap());
        let script = r#"echo "$PWD"; /bin/pwd; realpath "$REAL/src/a.txt"
            echo held > "$VIEW/.exrc"; cat "$REAL/.exrc"
            echo b > "$REAL/src/b.txt"; ln -f "$REAL/src/b.txt" "$VIEW/src/c.txt"; rm c.txt
            grep -rs marker "$VIEW/" "$REAL/" || echo unread"#;
        let at = src.root.display();
        let said = run_in(&src, &view, "--hide customers/", script);
        assert_eq!(said, format!("{at}\n{at}\n{at}/a.txt\nheld\nunread"));
        assert_eq!(project.held(), [".exrc"]);
        assert_eq!(project.real.read("src/b.txt"), "b");
        assert!(!project.real.has(".exrc"));
    }
}

#[test]
fn the_editors_path_brings_nothing_else_of_the_state_directory() {
    let project = Project::with("put a.txt a");
    let view = default_view(&project);
    let states = project.scratch.path("state/holdfs");
    let found = format!("find '{}' -not -type d", states.display());
    assert_eq!(run_in(&view, &view, "", &found), view.path("a.txt").to_str().unwrap());
    // Nor does a jail from the real tree have the view.
    run_in(&project.real, &view, "", r#"test "$(/bin/pwd)" = "$REAL"; test ! -e "$VIEW""#);
}

#[test]
fn a_view_may_be_named_with_dash_c_or_through_a_symlink() {
    let project = Project::with("put src/a.txt a");
    let view = project.ide();
    let start = |script| {
        project.scratch.sh(&format!(r#"{script} -- bash -c 'echo "$PWD"; cat "$PWD/a.txt"'"#))
    };
    let expected = |dir: &str| format!("{}\na", project.scratch.path(dir).display());
    assert_eq!(start("holdfs -C ide/src run"), expected("ide/src"));
    assert_eq!(start(r#"cd real/src; holdfs -C "$IDE" run"#), expected("ide/src"));
    assert_eq!(start(r#"cd ide/src; holdfs -C "$REAL" run"#), expected("ide/src"));
    assert_eq!(start("ln -s ide link; cd link/src; holdfs run"), expected("link/src"));
    view.exits(
        1,
        r#"mkdir ../views; cd "$(holdfs mount ../views/app)"; holdfs run --read .. true"#,
    )
    .says("contains the view");
}

#[test]
fn a_project_within_a_shared_directory_shows_the_agent_view_at_both_paths() {
    let project = Project::with("");
    project.scratch.sh(r#"put tools/pyvenv.cfg ''; put tools/app/.env marker; mkdir tools/bin
        put tools/bin/tool '#!/bin/sh'; chmod +x tools/bin/tool; cd tools/app
        cd "$(holdfs mount "$SCRATCH/tools/view")"
        holdfs run --env SCRATCH -- "$SCRATCH/tools/bin/tool"
        PATH="$SCRATCH/tools/bin:$PATH" holdfs run --env SCRATCH -- sh -ec '
            test -e ../pyvenv.cfg; echo held > .exrc; grep held "$SCRATCH/tools/app/.exrc"
            if grep marker "$SCRATCH/tools/app/.env"; then exit 1; fi'
        cd /; holdfs unmount "$SCRATCH/tools/view""#);
}

#[test]
fn git_has_the_settings_of_the_projects_path() {
    let project = Project::in_git("put a.txt a");
    project.real.sh(r#"put ~/work '[user] email = work@example.test'; put ~/other '[user] name = Other'
        put ~/inner '[user] name = Inner'; put id_rsa marker; git remote add origin https://example.test/a
        git config --global "includeIf.gitdir:$REAL/.path" ~/work
        git config --global "includeIf.gitdir:$REAL/inner/.path" ~/inner
        git config --global "includeIf.gitdir:$IDE/.path" ~/other"#);
    let view = project.ide();
    let script = r#"git config user.email; git config user.name; git status --short
        git config remote.origin.vcs; git init -q inner; git -C inner config user.name"#;
    let expected = "work@example.test\nTest\nholdfs\nInner";
    assert_eq!(run_in(&project.real, &view, "", script), expected);
    assert_eq!(
        run_in(&view, &view, "", &script.replace("git status --short", "git status -s id_rsa")),
        expected
    );
}

#[test]
fn programs_and_version_files_are_found_from_the_editors_path() {
    let project = Project::with("put bin/tool 'echo found'; chmod +x bin/tool; put ../.nvmrc 22");
    let view = default_view(&project);
    let said = view.sh(r#"VIRTUAL_ENV=$PWD PATH=$PWD/bin:$PATH holdfs run -- sh -ec '
        tool; test "$VIRTUAL_ENV" = "$PWD"; until cat .nvmrc 2> /dev/null; do cd ..; test "$PWD" != /; done'"#);
    assert_eq!(said, "found\n22");
    project.scratch.sh(r#"put work/.nvmrc 20; mkdir work/app; cd work/app; cd "$(holdfs mount)"
        test "$(holdfs run -- cat ../.nvmrc)" = 20; view=$PWD; cd /; holdfs unmount "$view""#);
}

#[test]
fn an_agents_settings_for_the_project_hold_at_the_editors_path() {
    let project = Project::with("");
    project.real.sh(r#"cd ~
        put .claude.json '{"projects": {"'$REAL'": {"mcpServers": {"local": {}}}}}'
        put .claude/settings.json '{"permissions": {"deny": ["Read(/'$REAL'/plans/**)"]}}'
        put .claude/plugins/installed_plugins.json '{"plugins": {"a": [{"projectPath": "'$REAL'"}]}}'"#);
    let view = project.ide();
    let json = |file| -> serde_json::Value {
        let text = run_in(&view, &view, "--preset claude", &format!("cat ~/{file}"));
        serde_json::from_str(&text).unwrap()
    };
    let path = view.root.to_str().unwrap();
    assert!(json(".claude.json")["projects"][path]["mcpServers"]["local"].is_object());
    let deny = &json(".claude/settings.json")["permissions"]["deny"];
    assert_eq!(deny[1], format!("Read(/{path}/plans/**)"));
    assert_eq!(
        json(".claude/plugins/installed_plugins.json")["plugins"]["a"][1]["projectPath"],
        path
    );
}

#[test]
fn holdfs_explains_both_paths_and_prints_no_link_to_the_real_tree() {
    let project = Project::with("put src/a.txt a; put .env marker");
    let view = project.ide();
    let script =
        r#"cd src; holdfs explain ../.exrc "$VIEW/.exrc" "$REAL/.exrc" | grep -c '^hold.* \.exrc'"#;
    assert_eq!(run_in(&view, &view, "", script), "3");

    let [real, editors] = [&project.real, &view].map(|dir| dir.root.to_str().unwrap());
    let said = view.sh("cd src; holdfs run -- cat ../.env 2>&1 || true");
    assert!(said.contains(&format!("a jail in {editors}")), "{said}");
    assert!(said.contains(&format!("--read {editors}/.env")) && !said.contains(real), "{said}");
    project.real.sh("put .holdfs/profile.ron '(version: 1, mistake'");
    project.real.exits(1, "holdfs run true").says(&format!("{real}/.holdfs/profile.ron"));
    view.exits(1, "holdfs run true").says(&format!("{editors}/.holdfs/profile.ron"));
}

#[test]
fn a_project_cannot_hide_the_settings_of_a_subdirectory_of_the_view() {
    let project = Project::with(
        r#"put src/.claude/settings.json {}; put .holdfs/profile.ron '(version: 1, hide: ["src/.claude/"])'"#,
    );
    project.ide().exits(1, "cd src; holdfs run true").says("which an agent obeys");
}
