//! The policy options and rule files of a mount.

use std::fs;
use std::path::Path;

use rustix::io::Errno;

use crate::harness::{NONE, Project, Snapshot, errno};

/// A rule file with one rule, `custom`.
fn rules(glob: &str, verdict: &str) -> String {
    format!(
        r#"// A comment.
(version: 1, rules: [
    (id: "custom", globs: ["{glob}"], verdict: {verdict}, reason: "For a test."),
])
"#
    )
}

fn save(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Where the user's rules may be, each with the option that it needs.
const USER_FILES: [(&str, &str); 2] =
    [("config/holdfs/rules.ron", ""), ("extra.ron", "--rules ../extra.ron")];

#[test]
fn allow_makes_only_the_named_paths_writable_and_keeps_the_rules() {
    let project = Project::with("put src/a.rs a; put src2/b.rs b; put notes.md text");
    let before = Snapshot::of(&project.real);
    let agent = project.mount("agent", "--allow 'src/**'");
    agent.sh("put src/a.rs new; put src/.exrc held");
    let [source, notes] = ["src/a.rs", "notes.md"].map(|path| agent.path(path));
    for result in [
        fs::write(&notes, "new"),
        fs::write(agent.path("src2/b.rs"), "new"),
        fs::create_dir(agent.path("docs")),
        fs::remove_file(&notes),
        fs::rename(&notes, agent.path("src/notes.md")),
        fs::rename(&source, &notes),
    ] {
        assert_eq!(errno(result), Errno::ACCESS);
    }
    agent.sh("if ln notes.md src/link.md; then echo new > src/link.md; rm src/link.md; fi");
    assert_eq!(project.held(), ["src/.exrc"]);
    assert_eq!(before.changed(), ["src/a.rs"]);
}

#[test]
fn hold_all_holds_what_would_pass() {
    let project = Project::with("put src/a.rs old; put notes.md old");
    let before = Snapshot::of(&project.real);
    project.mount("agent", "--hold-all").sh("put src/a.rs new; rm notes.md; put docs/b.md new");
    assert_eq!(project.held(), ["docs/b.md", "notes.md", "src/a.rs"]);

    // A later mount without the option must not take the held edits for passing ones.
    project.unmount();
    assert_eq!(project.agent().sh("cat src/a.rs"), "new");
    assert_eq!(before.changed(), NONE);
    project.real.sh("holdfs approve --all --yes");
    assert_eq!(project.real.sh("ls; cat src/a.rs docs/b.md"), "docs\nsrc\nnew\nnew");
}

#[test]
fn read_only_refuses_every_write() {
    let project = Project::with("put notes.md text; put .exrc text");
    let before = Snapshot::of(&project.real);
    let agent = project.mount("agent", "--read-only");
    assert_eq!(agent.read("notes.md"), "text");
    for name in ["notes.md", ".exrc"] {
        let path = agent.path(name);
        assert_eq!(errno(fs::write(&path, "new")), Errno::ROFS);
        assert_eq!(errno(fs::remove_file(&path)), Errno::ROFS);
        assert_eq!(errno(rustix::fs::chmod(&path, rustix::fs::Mode::RUSR)), Errno::ROFS);
    }
    assert_eq!(errno(fs::create_dir(agent.path("__pycache__"))), Errno::ROFS);
    assert_eq!(project.held(), NONE);
    assert_eq!(before.changed(), NONE);
}

#[test]
fn second_agent_mount_with_other_options_is_refused() {
    let project = Project::with("");
    let agent = project.mount("agent", "--hold-all");
    project.real.exits(1, "mkdir ../second; holdfs mount --view agent ../second").says("options");
    agent.sh("put notes.md text");
    assert_eq!(project.held(), ["notes.md"]);
}

#[test]
fn users_rules_may_loosen_or_tighten() {
    for (file, option) in USER_FILES {
        let project = Project::with("");
        save(&project.scratch.path(file), &rules("Makefile", "pass"));
        project.mount("agent", option).sh("put Makefile all:");
        assert_eq!(project.real.read("Makefile"), "all:");
        project.unmount();

        save(&project.scratch.path(file), &rules("*.md", "hold"));
        project.mount("agent", option).sh("put notes.md text");
        assert_eq!(project.only_change().rule, "custom");
    }
}

#[test]
fn rules_in_the_state_directory_apply_to_that_project() {
    let project = Project::with("");
    save(&project.status().state_dir.join("rules.ron"), &rules("*.md", "deny"));
    assert_eq!(errno(fs::write(project.agent().path("notes.md"), "")), Errno::PERM);
}

#[test]
fn rule_file_with_a_byte_order_mark_and_crlf_is_read() {
    let project = Project::with("");
    let text = format!("\u{feff}{}", rules("*.md", "hold").replace('\n', "\r\n"));
    save(&project.scratch.path("extra.ron"), &text);
    project.mount("agent", "--rules ../extra.ron").sh("put notes.md text");
    assert_eq!(project.only_change().rule, "custom");
}

#[test]
fn rules_inside_the_project_tighten_and_are_themselves_held() {
    let project = Project::with("");
    save(&project.real.path(".holdfs.ron"), &rules("*.md", "hold"));
    let before = Snapshot::of(&project.real);
    save(&project.agent().path(".holdfs.ron"), &rules("*.md", "pass"));
    project.unmount();
    project.agent().sh("put notes.md text");
    assert_eq!(project.held(), [".holdfs.ron", "notes.md"]);
    assert_eq!(before.changed(), NONE);
}

#[test]
fn rules_inside_the_project_cannot_loosen() {
    let project = Project::with("");
    save(&project.real.path(".holdfs.ron"), &rules("Makefile", "pass"));
    project.real.exits(1, r#"holdfs mount "$IDE""#).says(".holdfs.ron:3:").says("tighten");
}

#[test]
fn empty_rule_list_leaves_the_defaults_in_force() {
    let project = Project::with("put ../extra.ron '(version: 1, rules: [])'");
    project.mount("agent", "--rules ../extra.ron").sh("put .exrc text");
    assert_eq!(project.held(), [".exrc"]);
}

#[test]
fn broken_rule_file_stops_the_mount_and_is_located() {
    let good = rules("*.md", "hold");
    for (file, option) in USER_FILES.into_iter().chain([("real/.holdfs.ron", "")]) {
        let project = Project::with("");
        let name = file.rsplit('/').next().unwrap();
        for (text, position) in [
            (good.replace("hold", "maybe"), "3:"),
            (good.replace("globs", "glosb"), "3:"),
            (good.replace("*.md", "[md"), "3:"),
            (good.replace("version: 1", "version: 9"), "2:"),
            (String::new(), "1:1"),
        ] {
            save(&project.scratch.path(file), &text);
            let mount = format!(r#"holdfs mount "$IDE" {option}"#);
            project.real.exits(1, &mount).says(&format!("{name}:{position}"));
            assert!(!project.is_mounted("ide"));
        }
    }
}

#[test]
fn missing_rule_file_stops_the_mount() {
    Project::with("").real.exits(1, r#"holdfs mount "$IDE" --rules gone.ron"#).says("gone.ron");
}

#[test]
fn allow_other_is_refused_for_a_view_that_is_mounted_without_it() {
    let project = Project::with("");
    let at = project.real.sh("holdfs mount");
    project.real.exits(1, "holdfs mount --allow-other").says("without --allow-other");
    assert_eq!(project.real.sh("holdfs mount"), at);
    project.unmount();
}
