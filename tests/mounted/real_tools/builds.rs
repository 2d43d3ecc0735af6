//! npm and cargo, whose trees stay private.

use crate::harness::{NONE, Project, Snapshot};

#[test]
fn npm_installs_and_upgrades_with_only_its_manifest_held() {
    let project = Project::clone_of_holdfs();
    project.scratch.sh(r##"put real/package.json '{"name": "app", "version": "1.0.0"}'
        put home/.npmrc 'offline=true
        audit=false
        fund=false
        update-notifier=false'
        for v in 1 2; do
            put package/package.json '{"name": "dep", "version": "'$v'.0.0", "bin": "cli.js"}'
            put package/cli.js "#!/usr/bin/env node
            console.log('version $v')"
            put package/.vscode/settings.json {}
            tar czf dep-$v.tgz package
        done"##);
    let before = Snapshot::of(&project.real);
    let agent = project.agent();
    for version in [1, 2] {
        agent.sh(&format!(r#"npm install "$SCRATCH/dep-{version}.tgz""#));
        assert_eq!(agent.sh("node_modules/.bin/dep"), format!("version {version}"));
    }
    assert_eq!(agent.sh("npm ci >&2; node_modules/.bin/dep"), "version 2");
    assert_eq!(project.held(), ["package-lock.json", "package.json"]);
    assert_eq!(project.status().private, ["node_modules"]);
    assert_eq!(before.changed(), NONE);
}

#[test]
fn cargo_builds_and_rebuilds_with_nothing_held() {
    let project = Project::clone_of_holdfs();
    let before = Snapshot::of(&project.real);
    project.agent();
    let sample = project.dir("agent/fixtures/sample");
    assert_eq!(sample.sh("cargo build --offline; target/debug/greeter"), "Hello, world!");
    sample.sh("cargo build --offline --verbose 2>&1 | grep Fresh");
    sample.sh("sed -i s/Hello/Welcome/ src/main.rs");
    assert_eq!(sample.sh("cargo run --offline"), "Welcome, world!");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.status().private, ["fixtures/sample/target"]);
    assert_eq!(before.changed(), ["fixtures/sample/src/main.rs"]);
}
