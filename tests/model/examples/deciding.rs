//! Ids, and approvals that meet the host's edits.

use holdfs::version::Side::Agent;

use super::project::Project;

#[test]
fn id_depends_on_the_path_and_on_the_version_replaced() {
    // Each project has its own key for ids, so only the ids of one project can be compared.
    let project = Project::with("");
    let id = |setup, edit| {
        project.host(setup);
        project.agent(edit);
        let id = project.only_change().id;
        project.rig.reject(&id);
        id
    };
    let first = id("put .exrc old", "put .exrc new");
    assert_eq!(first, id("put .exrc old", "put .exrc new"));
    assert_ne!(first, id("put .exrc other", "put .exrc new"));
    assert_ne!(first, id("put a/.exrc old", "put a/.exrc new"));
}

#[test]
fn conflict_with_the_host_overwrites_nothing_and_loses_nothing() {
    for (setup, host_edit) in
        [("put .exrc old", "put .exrc new"), ("put .exrc old", "rm .exrc"), ("", "put .exrc host")]
    {
        let project = Project::with(setup);
        project.agent("put .exrc agent");
        let shown = project.only_change().id;
        project.host(host_edit);
        let before = project.real();
        let refusal = project.rig.approve(&shown).unwrap_err();
        assert!(refusal.message.contains(".exrc") && refusal.hint.is_some(), "{refusal:?}");
        let current = project.only_change();
        assert!(current.edits[0].conflict, "{host_edit}");
        assert!(project.rig.approve(&current.id).is_err(), "{host_edit}");
        assert_eq!(project.real(), before, "{host_edit}");
        assert_eq!(project.view(Agent).read(".exrc"), "agent");
    }
}

#[test]
fn approved_removal_spares_a_file_that_the_host_has_added() {
    let project = Project::with("put app/.exrc a");
    project.agent("rm app");
    let id = project.only_change().id;
    project.host("put app/notes.md host");
    // The approval may be refused, or may land the rest.
    let outcome = project.rig.approve(&id);
    assert_eq!(project.real().read("app/notes.md"), "host", "{outcome:?}");
}
