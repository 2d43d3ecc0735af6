//! npm and cargo, whose trees stay private.

use super::server::Server;
use crate::harness::{NONE, Place, Project, Snapshot, Workplace, in_both_places};

pub const PUBLISH_TO_NPM: &str = r##"versions=
    for v in 1 2; do
        fields='"name": "dep", "version": "'$v'.0.0", "bin": {"dep": "cli.js"}'
        put package/package.json "{$fields}"
        put package/cli.js "#!/usr/bin/env node
        console.log('version $v')"
        put package/.vscode/settings.json {}
        put package/.idea/modules.xml '<project/>'
        tar czf dep-$v.tgz package
        dist='"dist": {"tarball": "'$url/dep-$v.tgz'"}'
        versions="${versions:+$versions,} \"$v.0.0\": {$fields, $dist}"
    done
    put dep '{"name": "dep", "dist-tags": {"latest": "2.0.0"}, "versions": {'"$versions"'}}'"##;

const PUBLISH_A_CRATE: &str = r#"put marker-1.0.0/src/lib.rs 'pub const WORD: &str = "marked";'
    printf '[package]\nname = "marker"\nversion = "1.0.0"\n' > marker-1.0.0/Cargo.toml
    tar czf marker.crate marker-1.0.0
    sum=$(sha256sum marker.crate | cut -c-64)
    put config.json '{"dl": "'$url'/{crate}.crate"}'
    put ma/rk/marker '{"name": "marker", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'$sum'"}'"#;

in_both_places!(npm_installs_and_upgrades_with_only_its_manifest_held);
fn npm_installs_and_upgrades_with_only_its_manifest_held(place: Place) {
    let project = Project::clone_of_holdfs();
    project.real.sh(r#"put package.json '{"name": "app", "version": "1.0.0"}'"#);
    let registry = Server::registry(&project, PUBLISH_TO_NPM);
    let before = Snapshot::of(&project.real);
    let agent = registry.workplace(&project, place);
    let settings = format!("registry={} audit=false update-notifier=false", registry.url());
    agent.sh(&format!("printf '%s\n' {settings} > ~/.npmrc"));
    for version in [1, 2] {
        agent.sh(&format!("npm install dep@{version}"));
        assert_eq!(agent.sh("node_modules/.bin/dep"), format!("version {version}"));
    }
    assert_eq!(agent.sh("npm ci >&2; node_modules/.bin/dep"), "version 2");
    assert_eq!(project.only_change().paths, ["package-lock.json", "package.json"]);
    let diff = project.real.sh("holdfs diff");
    assert!(diff.contains("dep 2.0.0") && diff.contains("! from a URL: http://"), "{diff}");
    assert_eq!(project.status().private, ["node_modules"]);
    assert_eq!(before.changed(), NONE);
    if place == Place::Jail {
        registry.was_the_only_host(&project);
    }
}

in_both_places!(cargo_builds_and_rebuilds_with_nothing_held);
fn cargo_builds_and_rebuilds_with_nothing_held(place: Place) {
    let project = Project::clone_of_holdfs();
    let before = Snapshot::of(&project.real);
    let agent = Workplace::new(&project, place, "");
    let in_sample = |script: &str| agent.sh(&format!("cd fixtures/sample; {script}"));
    assert_eq!(in_sample("cargo build --offline; target/debug/greeter"), "Hello, world!");
    in_sample("cargo build --offline --verbose 2>&1 | grep Fresh");
    in_sample("sed -i s/Hello/Welcome/ src/main.rs");
    assert_eq!(in_sample("cargo run --offline"), "Welcome, world!");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.status().private, ["fixtures/sample/target"]);
    assert_eq!(before.changed(), ["fixtures/sample/src/main.rs"]);
}

in_both_places!(cargo_adds_a_dependency_with_only_its_manifest_held);
fn cargo_adds_a_dependency_with_only_its_manifest_held(place: Place) {
    let project = super::sample();
    let registry = Server::registry(&project, PUBLISH_A_CRATE);
    let before = Snapshot::of(&project.real);
    let script = format!(
        r#"export CARGO_REGISTRIES_OURS_INDEX=sparse+{}/
        cargo add --registry ours marker; sed -i 's/"world"/marker::WORD/' src/main.rs; cargo run"#,
        registry.url()
    );
    assert_eq!(registry.workplace(&project, place).sh(&script), "Hello, marked!");
    assert_eq!(project.only_change().paths, ["Cargo.lock", "Cargo.toml"]);
    let diff = project.real.sh("holdfs diff");
    assert!(diff.contains("marker 1.0.0") && diff.contains("! from another registry"), "{diff}");
    assert_eq!(before.changed(), ["src/main.rs"]);
    if place == Place::Jail {
        registry.was_the_only_host(&project);
    }
}

#[test]
fn cargo_in_a_draft_compiles_nothing_that_the_host_has_built() {
    let project = super::sample();
    let registry = Server::registry(&project, PUBLISH_A_CRATE);
    let cargo_home = format!("export CARGO_HOME={}", project.scratch.path("cargo-home").display());
    let on_host = |script: &str| project.real.sh(&format!("{cargo_home}; {script}"));
    on_host(&format!(
        r#"put .cargo/config.toml 'registries.ours.index = "sparse+{}/"'
        cargo add --registry ours marker; sed -i 's/"world"/marker::WORD/' src/main.rs; cargo build
        put $CARGO_HOME/credentials.toml '# made up'
        touch $(echo $CARGO_HOME/registry/cache/*/)other-1.0.0.crate"#,
        registry.url()
    ));
    let build = "sh -c 'cargo run --verbose; ls $CARGO_HOME $CARGO_HOME/registry/cache/*' 2>&1";
    // An ordinary jail has neither the crate nor a way to the registry.
    let plain = on_host("holdfs run -- cargo build --offline 2>&1 || true");
    assert!(plain.contains("no matching package"), "{plain}");

    let built = on_host(&format!("holdfs run --draft one -- {build}"));
    assert!(built.contains("Fresh marker") && built.contains("Hello, marked!"), "{built}");
    for word in ["Compiling", "credentials", "other-1.0.0", "you have built"] {
        assert!(!built.contains(word), "{built}");
    }
    let again = on_host("touch src/main.rs; cargo build; holdfs run --draft one -- true 2>&1");
    assert!(again.contains("you have built in target since the draft began"), "{again}");
}

#[test]
fn version_bumps_by_npm_and_cargo_land_with_their_lock_files() {
    let project = super::sample();
    project.real.sh(r#"put package.json '{"name": "app", "version": "1.0.0"}'
        npm install --offline; git add .; git commit -qm Node"#);
    let agent = Workplace::new(&project, Place::Mount, "");
    agent.sh("npm version minor --offline");
    agent.sh(r#"sed -i 's/^version = .*/version = "9.9.9"/' Cargo.toml; cargo build --offline"#);
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.sh("git describe; grep -c 1.1.0 package-lock.json"), "v1.1.0\n2");
    project.real.sh("grep 9.9.9 Cargo.lock; cargo metadata --locked --offline");
}
