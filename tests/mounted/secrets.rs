//! Secrets of the project cannot be read in the agent view, under any name.

use crate::harness::{Jail, NONE, Project};

fn project() -> Project {
    let project = Project::in_git("put .env.example KEY=; put tracked/.env public; put src/a.rs a");
    project.real.sh("put .env marker; put deploy/server.key marker; put deploy/notes.md notes");
    project
}

#[test]
fn untracked_secrets_are_listed_but_unreadable_and_tracked_ones_are_not_secret() {
    let project = project();
    let agent = project.agent();
    agent.exits(1, "grep marker .env");
    agent.exits(1, "cat deploy/server.key").says("permission denied");
    assert_eq!(
        agent.sh("ls deploy; cat .env.example tracked/.env"),
        "notes.md\nserver.key\nKEY=\npublic"
    );
    assert_eq!(project.ide().read(".env"), "marker");
    let refusal = project.log(".env").pop().unwrap();
    assert_eq!((&*refusal.op, refusal.verdict.as_deref()), ("read", Some("deny")));
}

#[test]
fn no_other_name_reveals_a_secret() {
    let project = project();
    project.agent().sh(r#"
        denied mv .env a.txt; denied ln .env b.txt; denied cp deploy/server.key c.txt
        denied mv deploy vendor
        ln -s .env d.txt; not grep marker d.txt; rm d.txt
        denied sh -c 'echo more >> .env'; denied sh -c 'exec 3<> .env'; denied chmod 600 .env
        denied truncate -s 7 .env
        put deploy/pyvenv.cfg home; denied cat deploy/server.key; rm deploy/pyvenv.cfg
        put seen.txt marker; test "$(grep -rls marker .)" = ./seen.txt"#);
    assert_eq!(project.held(), NONE);
}

#[test]
fn a_tracked_file_is_no_secret_after_an_edit_either() {
    let project = project();
    project.real.sh("put tracked/.env edited");
    assert_eq!(project.real.sh("holdfs run -- cat tracked/.env"), "edited");
}

#[test]
fn spoiled_index_reveals_nothing() {
    let project = project();
    project.real.sh("put .git/index junk");
    project.agent().sh("not grep marker .env");
}

#[test]
fn no_other_name_reveals_a_secret_in_a_jail() {
    let project = project();
    let mut jail = Jail::start(&project, "");
    for command in [
        "mv .env a.txt",
        "ln .env b.txt",
        "ln -s deploy/server.key c.txt && cat c.txt",
        "mv deploy node_modules",
        "unshare -Urm sh -c 'touch /tmp/d && mount --bind deploy/server.key /tmp/d && cat /tmp/d'",
    ] {
        jail.fails(command, "Permission denied");
    }
    assert_eq!(jail.sh("cat tracked/.env"), "public");
}

#[test]
fn a_secret_that_the_agent_intends_to_add_stays_secret() {
    let project = project();
    let look = "git ls-files .env; cat .env";
    for script in [&format!("git add -f --intent-to-add .env; {look}"), look] {
        let shown = project.real.sh(&format!("holdfs run -- sh -ec '{script}'"));
        assert!(shown.starts_with(".env\n") && !shown.contains("marker"), "{shown}");
    }
}

#[test]
fn a_secret_whose_name_the_agent_stages_or_commits_stays_secret() {
    let project = project();
    project.agent().sh(
        "git update-index --add --cacheinfo 100644,$(git rev-parse :src/a.rs),.env; not grep marker .env
        git commit -qm Name; holdfs approve --all --yes; not grep marker .env",
    );
    assert_eq!(project.real.sh("git log -1 --format=%s; git ls-files .env"), "Name");
}

#[test]
fn files_that_a_repository_inside_the_project_tracks_are_not_secret() {
    let project = project();
    project.real.sh(
        r#"git init -q ../lib; put ../lib/test.pem public; git -C ../lib add .; git -C ../lib commit -qm A
        git clone -q ../lib clone; git -c protocol.file.allow=always submodule add -q "$SCRATCH/lib" module
        put clone/.env marker; put module/.env marker"#,
    );
    project.agent().sh(r#"for repository in clone module; do
            cat $repository/test.pem; not grep marker $repository/.env
            git -C $repository add --intent-to-add .env; not grep marker $repository/.env
        done"#);
}

#[test]
fn a_mounted_agent_view_can_be_granted_secrets_and_nothing_else() {
    let project = project();
    let agent = project.agent();
    agent.sh("not grep marker .env");
    assert!(project.real.sh("holdfs status").contains("holdfs grant --read .env"));
    project.real.sh("holdfs grant --read .env");
    assert!(project.real.sh("holdfs status").contains("secret .env"));
    agent.sh("grep marker .env; denied cat deploy/server.key");
    // A jail has a view of its own.
    project
        .real
        .sh("holdfs revoke .env; holdfs grant deploy; denied holdfs run -- cat deploy/*.key");
    agent.sh("not grep marker .env; grep marker deploy/server.key");
    project.real.exits(1, "holdfs grant --net a.test").says("no jail");
    project.unmount();
    project.agent().sh("denied cat deploy/server.key");
}

#[test]
fn an_untracked_envrc_and_the_key_of_git_crypt_need_a_grant() {
    let project = Project::in_git("put tracked/.envrc 'use flake'");
    project.real.sh("put .envrc 'export TOKEN=made-up'; put .git/git-crypt/keys/default made-up");
    let look = "cat tracked/.envrc .envrc .git/git-crypt/keys/default 2> /dev/null | grep -v ^#";
    assert_eq!(project.real.sh(&format!("holdfs run -- sh -c '{look}'")), "use flake");
    let granted = format!("holdfs run --read .envrc --read .git/git-crypt -- sh -c '{look}'");
    assert_eq!(project.real.sh(&granted), "use flake\nexport TOKEN=made-up\nmade-up");
}
