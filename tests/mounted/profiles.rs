//! Saved grants: the project's profile, `grant --save`, and the user's settings.

use serde_json::{Value, json};

use crate::harness::{Host, Jail, PROMPT, Project, Terminal};

const SETTINGS: &str = "../config/holdfs/settings.ron";

fn status(project: &Project) -> Value {
    serde_json::from_str(&project.real.sh("holdfs status --json")).unwrap()
}

fn with_profile(fields: &str) -> Project {
    Project::with(&format!(
        "put .env marker; put ../home/notes/a.txt note; put customers/a.csv customer
        put .holdfs/profile.ron '(version: 1, {fields})'"
    ))
}

#[test]
fn a_projects_profile_grants_nothing_until_it_is_trusted() {
    let host = Host::start();
    let fields = format!(r#"net: ["{}"], read: ["~/notes"], env: ["SCRATCH"]"#, host.address);
    let project = with_profile(&fields);
    let mut jail = Jail::start(&project, "");
    host.is_refused(&mut jail);
    jail.fails("cat ../home/notes/a.txt", "No such file");
    assert_eq!(jail.sh("echo $SCRATCH"), "");
    jail.fails("holdfs trust --yes", "not available in the jail");
    jail.end().says("is not trusted, so it grants nothing").says("holdfs trust");

    project.real.exits(1, "holdfs trust").says("no terminal").says("--yes");
    assert!(project.real.sh("holdfs trust --yes").contains("--read ~/notes"));
    let mut jail = Jail::start(&project, "");
    host.tunnel(&mut jail, 3);
    assert_eq!(jail.sh("cat $SCRATCH/home/notes/a.txt"), "note");
    drop(jail.end());
    assert_eq!(project.whole("", "trust")[0]["grants"][1], "--read ~/notes");

    project.real.exits(1, "holdfs run --no-profile -- cat ../home/notes/a.txt").says("No such");
    project.real.sh("holdfs trust --forget");
    project.real.exits(1, "holdfs run -- cat ../home/notes/a.txt").says("not trusted");
}

#[test]
fn the_agents_edit_is_held_and_needs_trust_even_once_it_is_approved() {
    let project = with_profile(r#"read: ["~/notes"]"#);
    project.real.sh("holdfs trust --yes");
    project.real.sh(r#"holdfs run -- sed -i 's|"~/notes"|&, ".env"|' .holdfs/profile.ron"#);
    assert_eq!(project.held(), [".holdfs/profile.ron"]);
    let reads = "holdfs run -- sh -c 'cat .env ../home/notes/a.txt; true' 2>&1";
    let before = project.real.sh(reads);
    assert!(before.contains("note\n") && !before.contains("marker"), "{before}");

    project.approve();
    let approved = project.real.sh(reads);
    assert!(approved.contains("has changed since you trusted it"), "{approved}");
    assert!(approved.contains("No such file") && !approved.contains("marker"), "{approved}");
    let shown = project.real.sh("holdfs trust --yes");
    assert!(shown.contains("+ --read .env") && shown.contains("  --read ~/notes"), "{shown}");
    assert!(project.real.sh(reads).contains("marker"));
}

#[test]
fn a_linked_work_tree_has_the_trust_of_the_main_one_for_the_same_bytes() {
    let project = with_profile(r#"read: ["~/notes"]"#);
    project
        .real
        .sh("git init -q; git add .holdfs; git commit -qm Start; git worktree add -q ../linked");
    let (linked, read) = (project.dir("linked"), "holdfs run -- cat ../home/notes/a.txt");
    linked.exits(1, read).says("not trusted");
    project.real.sh("holdfs trust --yes");
    assert_eq!(linked.sh(read), "note");
    linked.exits(1, "holdfs trust --forget").says("trusted in the main work tree");
    linked.exits(1, &format!("echo // >> .holdfs/profile.ron; {read}")).says("not trusted");
}

#[test]
fn what_is_trusted_is_what_was_shown() {
    let project = with_profile(r#"net: ["shown.test"]"#);
    let mut terminal = Terminal::open(&project);
    terminal.enter("holdfs trust");
    terminal.shows("trust this profile? [y/N]");
    project.real.sh("sed -i s/shown/swapped/ .holdfs/profile.ron");
    terminal.enter("y");
    terminal.shows(PROMPT);
    assert_eq!(project.whole("", "trust")[0]["grants"], json!(["--net shown.test"]));
    assert_eq!(status(&project)["untrusted_profile"], true);
}

#[test]
fn a_change_to_the_profile_does_not_bring_in_a_key_that_it_kept_outside() {
    let project = with_profile(r#"keys: ["claude"]"#);
    let show = "ANTHROPIC_API_KEY=made-up-key-0123456789 holdfs run --preset claude -- env";
    assert!(project.real.sh(show).contains("made-up-key"));
    for change in ["echo // >> .holdfs/profile.ron", "rm .holdfs/profile.ron"] {
        let run = project.real.exits(0, &format!("holdfs trust --yes; {change}; {show}"));
        assert!(!run.says("kept outside are not passed").stdout.contains("ANTHROPIC_API_KEY="));
    }
}

#[test]
fn a_saved_port_that_is_in_use_stops_no_run() {
    let (project, taken) = (Project::with(""), Host::start());
    project.real.sh(&format!("holdfs grant --save --publish {}", taken.address.port()));
    project.real.exits(0, "holdfs run -- true").says("is not granted").says("is in use");
}

#[test]
fn hiding_needs_no_trust_and_to_stop_hiding_does() {
    let project = with_profile(r#"hide: ["customers/"]"#);
    assert_eq!(project.real.sh("holdfs run --no-profile -- cat customers/a.csv"), "customer");
    let is_hidden = || {
        project.real.exits(1, "holdfs run -- cat customers/a.csv").says("denied");
    };
    is_hidden();
    assert_eq!(project.explain("customers/a.csv")[0].rule, "secret:hide");
    project.agent().exits(1, "cat customers/a.csv").says("denied");
    project.unmount();
    project.real.sh("holdfs trust --yes; rm .holdfs/profile.ron");
    project.real.exits(1, "holdfs run -- cat customers/a.csv").says("what it hid stays hidden");
    project.real.sh("put .holdfs/profile.ron '(version: 1)'");
    is_hidden();
    assert!(project.real.sh("holdfs trust --yes").contains("- --hide customers/"));
    project.real.sh("holdfs run -- cat customers/a.csv; holdfs grant --save --hide '*.csv'");
    is_hidden();
}

#[test]
fn a_saved_grant_reaches_the_running_jail_and_later_runs_of_this_project_only() {
    let (project, host) = (Project::with("put .env marker; put ../docs/a.txt a"), Host::start());
    project.real.sh("holdfs grant --save .env ../docs --env SCRATCH --preset npm");
    let mut jail = Jail::start(&project, "");
    assert_eq!(jail.sh("cat .env $SCRATCH/docs/a.txt"), "marker\na");
    project.real.sh(&format!("holdfs grant --save {}", host.address));
    host.tunnel(&mut jail, 3);
    drop(jail.end());
    let mut jail = Jail::start(&project, "");
    host.tunnel(&mut jail, 3);

    project.real.sh(&format!("holdfs revoke --save {} .env ../docs", host.address));
    host.is_refused(&mut jail);
    drop(jail.end());
    assert_eq!(
        status(&project)["profiles"][0]["options"],
        json!(["--preset npm", "--env SCRATCH"])
    );
    project.real.exits(1, "holdfs revoke --save .env").says("not among the saved grants");
    project.scratch.exits(1, "mkdir other; holdfs -C other run -- printenv SCRATCH");
}

#[test]
fn what_would_stop_a_later_run_is_not_saved() {
    let project = Project::with("");
    for (code, arguments, text) in [
        (1, "--save ../missing", "does not exist"),
        (1, "--save ..", "contains the project"),
        (1, "--save --preset nmp", "no preset `nmp`"),
        (2, "--save --for 1h a.test", "cannot be used with"),
        (2, "--env TOKEN", "--save"),
    ] {
        project.real.exits(code, &format!("holdfs grant {arguments}")).says(text);
    }
    assert_eq!(status(&project)["profiles"], json!([]));
}

#[test]
fn status_and_the_evidence_say_where_each_grant_came_from() {
    let project = with_profile(r#"net: ["team.test"], presets: ["mine"]"#);
    project.real.sh(&format!(
        r#"put {SETTINGS} '(profile: (net: ["user.test"], env: ["SCRATCH"]),
            presets: [(name: "mine", hosts: ["mine.test"])])'
        holdfs trust --yes; holdfs grant --save saved.test"#
    ));
    let jail = Jail::start(&project, "--net flag.test");
    project.real.sh("holdfs grant later.test");
    let origins = [
        ("flag.test", "the command line"),
        ("mine.test", "preset mine in .holdfs/profile.ron"),
        ("saved.test", "grant --save"),
        ("team.test", ".holdfs/profile.ron"),
        ("user.test", "settings.ron"),
        ("later.test", "holdfs grant"),
    ];
    let run = &status(&project)["runs"][0];
    let expected = origins.map(|(host, from)| json!({"host": host, "until": null, "from": from}));
    assert_eq!(run["grants"], json!(expected));
    assert_eq!(run["variables"], json!([{"name": "SCRATCH", "from": "settings.ron"}]));
    jail.end().says("profile  grant --save, .holdfs/profile.ron, settings.ron");

    let report = project
        .real
        .sh("holdfs export ../run.tar >&2; tar xOf ../run.tar --wildcards '*report.html'");
    for (host, from) in origins {
        assert!(report.contains(&format!("host {host}</code></td><td>{from}</td>")), "{host}");
    }
}

#[test]
fn a_mistake_stops_the_run_with_its_file_line_and_column() {
    let project = with_profile("");
    for (file, text, place) in [
        (".holdfs/profile.ron", "(\n  net: [443])", "profile.ron:2:9: each value is a string"),
        (SETTINGS, "(profile: (\n  presets: [\"nmp\"]))", "settings.ron:2:13: there is no preset"),
        (SETTINGS, "(profile: (\n  net: [\"a b\"]))", "settings.ron:2:9: `a b` is not a host"),
        (SETTINGS, "(presets: [\n  (nme: \"a\")])", "settings.ron:2:4: Unexpected field"),
    ] {
        project.real.sh(&format!("put {file} '{text}'"));
        project.real.exits(1, "holdfs run -- echo ran").says(place);
        project.real.sh(&format!("holdfs status; rm {file}"));
    }
}

#[test]
fn what_would_stop_every_run_cannot_be_trusted() {
    for (fields, why) in [(r#"presets: ["nmp"]"#, "no preset"), (r#"read: [".."]"#, "contains")] {
        let project = with_profile(fields);
        project.real.exits(1, "holdfs trust --yes").says("profile.ron:1:").says(why);
        project.real.exits(0, "holdfs run -- true").says("not trusted");
    }
}

#[test]
fn revoking_a_saved_secret_reaches_a_mounted_view() {
    let project = Project::with("put a.pem marker");
    let agent = project.agent();
    project.real.sh("holdfs grant --save a.pem docs.rs");
    assert_eq!(agent.sh("cat a.pem"), "marker");
    project.real.sh("holdfs revoke --save a.pem docs.rs");
    agent.exits(1, "cat a.pem").says("denied");
}

#[test]
fn a_path_that_this_machine_lacks_is_left_out_with_a_warning() {
    let project = with_profile(r#"read: ["~/missing", "~/notes"]"#);
    project.real.sh("holdfs trust --yes");
    project.real.exits(0, "holdfs run -- cat ../home/notes/a.txt").says("~/missing is not granted");
}

#[test]
fn the_commands_preset_decides_the_home_before_a_profiles_does() {
    let project = Project::with(&format!(r#"put {SETTINGS} '(profile: (presets: ["codex"]))'"#));
    project.real.sh("holdfs run --no-profile -- bash -c 'echo kept > ~/note'");
    assert_eq!(project.real.sh("holdfs run -- bash -c 'cat ~/note'"), "kept");
}
