//! Secrets of the project cannot be read in the agent view, under any name.

use crate::harness::{NONE, Project};

fn project() -> Project {
    let project = Project::in_git("put .env.example KEY=; put tracked/.env public; put src/a.rs a");
    project.real.sh("put .env marker; put deploy/server.key marker; put deploy/notes.md notes");
    project
}

#[test]
fn untracked_secrets_are_listed_but_unreadable_and_tracked_ones_are_not_secret() {
    let project = project();
    let agent = project.agent();
    agent.exits(1, "cat .env").says("permission denied");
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
        not mv .env a.txt; not ln .env b.txt; not cp .env c.txt; not mv deploy vendor
        ln -s .env d.txt; not cat d.txt; rm d.txt
        not sh -c 'echo more >> .env'; not sh -c 'exec 3<> .env'; not chmod 600 .env
        not truncate -s 7 .env
        put deploy/pyvenv.cfg home; not cat deploy/server.key; rm deploy/pyvenv.cfg
        not grep -rqs marker ."#);
    assert_eq!(project.held(), NONE);
}

#[test]
fn agent_reads_back_its_own_replacement_which_is_held() {
    let project = project();
    assert_eq!(project.agent().sh("put .env mine; put new.pem own; cat .env new.pem"), "mine\nown");
    assert_eq!(project.held(), [".env", "new.pem"]);
    assert_eq!(project.real.read(".env"), "marker");
}

#[test]
fn editors_held_edit_of_a_secret_is_as_secret() {
    let project = project();
    project.ide().sh("echo more >> .env");
    project.agent().sh("not cat .env; not mv .env a.txt");
}

#[test]
fn spoiled_index_reveals_nothing() {
    let project = project();
    project.real.sh("put .git/index junk");
    project.agent().sh("not cat .env");
}
