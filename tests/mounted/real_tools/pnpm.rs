//! pnpm, which links packages out of a store and keeps that store in the project when on FUSE.

use super::builds::PUBLISH_TO_NPM;
use super::server::Server;
use crate::harness::{NONE, Place, Project, Snapshot};

fn pnpm() -> String {
    format!("npm_config_update_notifier=false {}", super::pinned("pnpm"))
}

#[test]
fn a_package_that_ships_editor_settings_is_one_change_of_manifest_and_lock_file() {
    let project = Project::in_git(r#"put package.json '{"name": "app", "version": "1.0.0"}'"#);
    let registry = Server::registry(&project, PUBLISH_TO_NPM);
    let (before, agent) = (Snapshot::of(&project.real), registry.workplace(&project, Place::Jail));
    let script = format!(
        "{} add dep@1 --registry {} >&2
        test -d node_modules/dep/.idea -a -d node_modules/dep/.vscode; node_modules/.bin/dep",
        pnpm(),
        registry.url()
    );
    assert_eq!(agent.sh(&script), "version 1");
    assert_eq!(project.only_change().paths, ["package.json", "pnpm-lock.yaml"]);
    assert!(project.real.sh("holdfs diff").contains("dep 1.0.0"));
    assert_eq!(before.changed(), NONE);
    registry.was_the_only_host(&project);
}

#[test]
fn a_file_dependency_can_be_installed_again_and_again() {
    let project = Project::with(
        r#"put package.json '{"dependencies": {"lib": "file:lib"}}'
        put lib/package.json '{"name": "lib", "version": "1.0.0"}'; put lib/index.js ''"#,
    );
    let agent = project.agent();
    for word in ["one", "two"] {
        agent.sh(&format!(r#"rm lib/index.js; put lib/index.js 'console.log("{word}")'"#));
        agent.sh(&format!("{} install --offline --force", pnpm()));
        assert_eq!(agent.sh("node node_modules/lib"), word);
    }
    assert_eq!(project.only_change().paths, ["pnpm-lock.yaml"]);
    assert_eq!(project.real.sh("node lib"), "two");
}
