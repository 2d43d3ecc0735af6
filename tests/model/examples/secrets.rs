//! Secrets of the project cannot be read in the agent view, under any name.

use holdfs::version::Side::Agent;
use rustix::io::Errno;

use super::project::Project;
use crate::files::Op;

fn project() -> Project {
    Project::in_git(
        "put .env.example KEY=; put tracked/.env public; put src/a.rs a",
        "put .env marker; put deploy/server.key marker; put deploy/notes.md notes",
    )
}

#[test]
fn a_secret_cannot_be_exchanged_for_another_name() {
    let project = project();
    for (from, to) in [(".env", "src/a.rs"), ("src/a.rs", ".env"), ("src", "deploy")] {
        let exchange = Op::Exchange(from.into(), to.into());
        assert_eq!(project.rig.view(Agent).run(&exchange), Err(Errno::ACCESS), "{exchange:?}");
    }
}

#[test]
fn agent_reads_back_its_own_replacement_which_is_held() {
    let project = project();
    project.agent("put .env mine; put new.pem own");
    let agent = project.rig.view(Agent);
    assert_eq!(agent.text(".env").unwrap(), "mine\n");
    assert_eq!(agent.text("new.pem").unwrap(), "own\n");
    assert_eq!(project.held(), [".env", "new.pem"]);
    assert_eq!(project.real().read(".env"), "marker");
}

#[test]
fn editors_held_edit_of_a_secret_is_as_secret() {
    let project = project();
    project.ide("append .env more");
    assert_eq!(project.held(), [".env"]);
    let agent = project.rig.view(Agent);
    assert!(!agent.text(".env").unwrap().contains("marker"));
    assert_eq!(agent.run(&Op::Rename(".env".into(), "a.txt".into())), Err(Errno::ACCESS));
}
