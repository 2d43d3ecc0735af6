//! Checkpoints as `verify` reports them, with holdfs's own key.

use crate::harness::Project;

const KEYS: &str = r#""$XDG_STATE_HOME/holdfs/.keys""#;
const JOURNAL: &str = r#""$XDG_STATE_HOME"/holdfs/*/journal"#;

#[test]
fn every_record_is_signed_by_a_key_that_no_jail_reaches() {
    let project = Project::with("holdfs run -- sh -c 'echo text > .exrc'");
    project.real.sh("holdfs reject --yes .exrc");
    project.agent().sh("put notes.md text");
    let report = project.real.sh(&format!("holdfs verify --key {KEYS}/id_ed25519.pub"));
    let signed = format!("(ssh-ed25519): records 1 to {},", project.log("").len());
    assert!(report.contains(&signed) && !report.contains("later"), "{report}");
    project.real.sh(&format!("holdfs run --read ../state -- test ! -e {KEYS}"));
    project.real.exits(1, &format!("holdfs run --read {KEYS} -- true")).says("state directory");
}

#[test]
fn another_key_is_refused_unless_it_is_pinned() {
    let project = Project::with(&format!("holdfs run -- true; holdfs verify; mv {KEYS} ../old"));
    project.real.exits(1, "holdfs verify").says("never signed with here");
    project.real.sh("holdfs verify --key ../old/signers; holdfs run -- true");
    project.real.exits(1, "holdfs verify --key ../old/signers").says("not the pinned key");
    project.real.sh(&format!("holdfs verify --key ../old/signers --key {KEYS}/signers"));
    project.real.exits(1, "holdfs verify --key absent.pub").says("no key in absent.pub");
}

#[test]
fn a_crash_leaves_unsigned_records_and_no_alarm() {
    let project = Project::with("holdfs run -- true");
    project.agent().sh("put notes.md text");
    project.kill_daemon();
    let report = project.real.sh("holdfs unmount; holdfs verify");
    assert!(report.contains("not signed: records") && report.contains("a crash would"), "{report}");
    let pinned = format!("holdfs verify --key {KEYS}/signers");
    project.real.exits(1, &pinned).says("does not vouch");
    let report = project.real.sh(&format!("holdfs run -- true; {pinned}"));
    assert!(report.contains("signed only later"), "{report}");
}

#[test]
fn a_kept_checkpoint_shows_a_journal_that_was_put_back() {
    let project = Project::with(&format!(
        "holdfs run -- true; holdfs verify; cp -R {JOURNAL} ../early
        holdfs run -- true; holdfs verify; tail -n 1 {JOURNAL}/checkpoints.ndjson > ../kept
        holdfs verify --checkpoint - < ../kept; cp ../early/* {JOURNAL}; holdfs verify"
    ));
    project.real.exits(1, "holdfs verify --checkpoint ../kept").says("is missing");
    project.real.exits(1, "holdfs verify --checkpoint /dev/null").says("no kept checkpoint");
}

#[test]
fn altered_content_fails_the_check() {
    let project = Project::with("put notes.md old; holdfs run -- sh -c 'echo new > notes.md'");
    let alter = r#"holdfs verify; echo odd > "$(grep -rlx old "$XDG_STATE_HOME"/holdfs/*/store)""#;
    project.real.sh(alter);
    project.real.exits(1, "holdfs verify").says("does not match its hash");
}

#[test]
fn wrong_settings_stop_a_run_and_leave_the_queue_usable() {
    let project = Project::with("holdfs run -- sh -c 'echo text > .exrc'");
    project.scratch.sh(r#"put config/holdfs/settings.ron '(signing_key: "~/absent")'"#);
    project.real.exits(1, "holdfs run -- true").says("home/absent").says("settings.ron");
    project.real.exits(0, "holdfs approve --yes .exrc").says("not signed");
    project.scratch.sh("put config/holdfs/settings.ron '(sysog: 1)'");
    project.real.exits(1, "holdfs mount").says("settings.ron:1:2").says("sysog");
    project.real.exits(0, "holdfs status").says("sysog");
}
