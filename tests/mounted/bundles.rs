//! `holdfs export`, and `holdfs verify` of what it writes.

use serde_json::Value;

use crate::harness::{Jail, Project, eventually, hash_of_line};

/// Exports with these options, verifies, and unpacks into `$SCRATCH/out`. Returns the warnings.
#[track_caller]
pub fn export(project: &Project, options: &str) -> String {
    let script = format!(
        r#"holdfs export "$SCRATCH/run.tar" --force {options}; cd "$SCRATCH"
        holdfs verify run.tar 2>&1; rm -rf out; mkdir out; tar -xf run.tar -C out"#
    );
    project.real.exits(0, &script).stderr
}

/// The report, less its markup.
fn report(project: &Project) -> String {
    let page = project.scratch.read("out/report.html");
    let (_, body) = page.split_once("<body>").unwrap();
    let text: String = body.split('<').map(|it| it.split_once('>').map_or(it, |it| it.1)).collect();
    text.replace("&nbsp;", " ").replace("&#39;", "'")
}

#[track_caller]
fn shows(text: &str, expected: &[&str]) {
    expected.iter().for_each(|it| assert!(text.contains(it), "no {it:?} in:\n{text}"));
}

fn has_content(project: &Project, line: &str) -> bool {
    project.scratch.has(format!("out/content/{}", hash_of_line(line)))
}

/// Each line of `left-out.jsonl` as its path and its reason.
fn left_out(project: &Project) -> Vec<String> {
    let text = project.scratch.read("out/left-out.jsonl");
    let lines = text.lines().map(|it| serde_json::from_str::<Value>(it).unwrap());
    let word = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let mut lines = Vec::from_iter(lines.map(|it| word(&it["path"]) + " " + &word(&it["why"])));
    lines.sort();
    lines
}

#[test]
fn a_bundle_has_a_run_its_content_and_the_later_decisions_on_it() {
    let project = Project::with(
        "put notes.md 'old notes'; put gone.md 'old gone'; put a/stay.md stay; put Makefile 'old:'
        holdfs run -- sh -ec 'echo earlier run > first.md; echo earlier held > justfile'",
    );
    project.real.sh(r#"holdfs run -- sh -euc '
            echo new notes > notes.tmp; mv notes.tmp notes.md; rm gone.md
            echo in a > a/new.md; mv a b; echo passing > lost.md; echo x > brief.md; rm brief.md
            echo approved > .exrc; echo rejected: > Makefile; echo waiting > .gitlab-ci.yml
            echo withdrawn > tmp.sh; rm tmp.sh; echo printed; exit 3' || true
        put lost.md 'the host wrote this'
        holdfs approve --yes .exrc; holdfs reject --yes Makefile; holdfs approve --yes justfile"#);
    assert_eq!(export(&project, ""), "");
    for line in [
        "old notes",
        "new notes",
        "old gone",
        "in a",
        "approved",
        "rejected:",
        "waiting",
        "passing",
        "withdrawn",
    ] {
        assert!(has_content(&project, line), "{line}");
    }
    project
        .scratch
        .sh("not grep -r -e 'earlier run' -e 'earlier held' -e 'the host wrote' out/content");
    assert_eq!(left_out(&project), ["brief.md gone"]);
    let text = report(&project);
    shows(
        &text,
        &[
            "exit status 3",
            "modified notes.md",
            "- old notes+ new notes",
            "deleted gone.md",
            "moved a/stay.md → b/stay.md",
            "added b/new.md",
            "a person approved: .exrc",
            "a person rejected: Makefile",
            "- old:+ rejected:",
            "still held: .gitlab-ci.yml",
            "+ waiting",
            "no longer there: tmp.sh",
            "added tmp.sh",
            "+ withdrawn",
            "\nprinted",
            "bubblewrap",
            "writable mount",
            "Built in",
            "cover every record",
            "5files applied",
        ],
    );
    assert!(!text.contains("justfile") && !text.contains("added brief.md"), "{text}");

    let journal = project
        .real
        .sh(&format!("cat '{}'/journal/0*.jsonl", project.status().state_dir.display()));
    let stretch = project.scratch.read("out/journal.jsonl");
    assert!(journal.contains(&format!("\n{stretch}\n")) && stretch.contains(r#""op":"reject""#));
    assert_eq!(project.scratch.sh("stat -c %a run.tar"), "600");

    export(&project, "--run 1");
    shows(
        &report(&project),
        &["a person approved: justfile", "added first.md", "records of other activity"],
    );
    assert!(!has_content(&project, "approved"));
}

#[test]
fn secrets_and_passed_values_stay_out_of_every_member() {
    let project = Project::with(
        "put .env KEY=marker-granted-0123456789; put id_rsa marker-deleted; put prod.env marker-replaced",
    );
    project.real.sh(r#"TOKEN=marker-passed-value holdfs run --env TOKEN --read .env -- sh -euc '
            cat .env; . ./.env; echo "key $KEY" > quote.md; echo "$TOKEN" | tee token.md
            rm id_rsa; echo znexre-arj | tr a-z n-za-m > t; mv t prod.env
            echo harmless > notes.md'
        holdfs approve --yes id_rsa"#);
    shows(&export(&project, ""), &["allowed to read .env"]);
    project.scratch.sh("not grep -a marker- run.tar");
    assert!(has_content(&project, "harmless"));
    let expected = [
        "- quotes-secret",
        "id_rsa secret",
        "prod.env secret",
        "prod.env secret",
        "quote.md quotes-secret",
        "token.md passed-value",
    ];
    assert_eq!(left_out(&project), expected);
    shows(
        &report(&project),
        &["[a line that quotes a secret]", "left out, because it has the name of a secret"],
    );
}

#[test]
fn a_jail_that_is_still_up_gives_its_content_only_on_request() {
    let project = Project::with("");
    let mut jail = Jail::start(&project, "--env IDE");
    jail.sh("echo passing > notes.md; echo held > .exrc");
    project.real.sh("holdfs grant --net example.test; holdfs revoke --net example.test");
    shows(&export(&project, ""), &["has not ended", "--unsearched"]);
    assert_eq!(left_out(&project), [".exrc unsearched", "notes.md unsearched"]);
    export(&project, "--unsearched");
    assert!(has_content(&project, "passing") && has_content(&project, "held"));
    shows(&report(&project), &["no end of this run", "host example.test", "revoked by"]);
    jail.end().succeeded();
}

#[test]
fn what_a_crash_left_unsearched_stays_out_of_later_runs_until_it_has_been_searched() {
    let project = Project::with("");
    let mut jail = Jail::start(&project, "--env IDE");
    jail.sh(r#"mkdir old; echo "$IDE" | tee old/token.md twin.md > .exrc; echo plain > plain.md"#);
    project.kill_daemon();
    jail.end();
    project.real.sh("holdfs run -- mv old new");
    let append = |options: &str, files: &str| {
        project.real.sh(&format!("holdfs run {options} -- sh -c 'echo more | tee -a {files}'"));
        export(&project, "");
        let mut left_out = left_out(&project);
        left_out.dedup();
        left_out
    };
    let all = "new/token.md twin.md plain.md";
    assert_eq!(append("", &format!("{all} other.md")), ["plain.md had-value", "twin.md had-value"]);
    project.real.sh(r#"holdfs diff --run last > ../diff; not grep -F "$IDE" ../diff"#);
    project.real.sh(r#"holdfs diff --run last --unsearched | grep -F "$IDE""#);
    assert_eq!(append("", "new/token.md"), ["new/token.md had-value"]);
    append("", ".exrc");
    project.real.exits(1, "holdfs diff --patch").says(".exrc is left out");

    // These two have the same content again, and each must be marked.
    append("", "twin.md");
    append("--env IDE", all);
    assert_eq!(append("", "plain.md"), [""; 0]);
    append("", "twin.md");
    assert_eq!(append("", "twin.md"), ["twin.md had-value"]);
}

#[test]
fn export_overwrites_nothing_and_refuses_damage() {
    let project = Project::with("put notes.md old");
    project.real.exits(1, "holdfs export ../run.tar").says("has had no run");
    project.agent().sh("put notes.md new");
    project.real.exits(1, r#"holdfs export "$AGENT/run.tar""#).says("in a view");
    project.unmount();
    project.real.exits(1, "put ../run.tar mine; holdfs export ../run.tar").says("--force");
    project
        .real
        .exits(1, "ln -s run.tar ../link; holdfs export ../link --force")
        .says("not a plain file");
    project.real.exits(1, "holdfs export ../run.tar --force --run 2").says("no run 2");
    assert_eq!(project.scratch.read("run.tar"), "mine");

    let state = project.status().state_dir;
    let (state, old) = (state.display(), hash_of_line("old"));
    project.real.sh(&format!("echo altered > '{state}/store/{}/{old}'", &old[..2]));
    shows(&export(&project, ""), &["does not match its recorded hash"]);
    assert_eq!(left_out(&project), ["notes.md altered"]);
    shows(&report(&project), &["a mount with no jail"]);
    project.real.sh(&format!("sed -i '1s/agent/ide/' '{state}'/journal/0*.jsonl"));
    project.real.exits(1, "holdfs export ../bad.tar").says("journal is damaged: record 1");
    project.scratch.sh("test ! -e bad.tar; not ls .holdfs-export-*");
}

#[test]
fn the_sample_of_version_1_verifies_where_there_is_no_state() {
    let project = Project::with("");
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");
    let verify = |key: &str| format!("cd /; holdfs verify '{fixtures}/bundle-v1.tar' {key}");
    let unpinned = project.real.exits(0, &verify(""));
    assert!(unpinned.says("anyone could have signed").stdout.starts_with("bundle ok: run "));
    let pinned = project.real.exits(0, &verify(&format!("--key '{fixtures}/bundle-v1.pub'")));
    assert!(pinned.stdout.contains("the pinned key") && pinned.stderr.is_empty(), "{pinned}");
    let other = format!("--key SHA256:{}", "A".repeat(43));
    assert_eq!(project.real.exits(1, &verify(&other)).says("not the pinned key").stdout, "");
    assert_eq!(project.scratch.sh("find state config run real -mindepth 1"), "");
}

#[test]
fn a_passed_value_does_not_reach_a_later_runs_bundle() {
    let project = Project::with(
        "export TOKEN=a-marker-of-some-length; holdfs run --env TOKEN -- sh -c 'echo $TOKEN > a.py'
        holdfs run -- sh -ec 'echo more >> a.py; sed -i s/more/most/ a.py; echo other > b.py'",
    );
    project.real.sh("holdfs run -- sh -ec 'mv a.py c.py; echo last >> c.py; echo plain > d.py'");
    export(&project, "");
    project.real.sh(r#"not grep -a a-marker-of "$SCRATCH/run.tar""#);
    assert!(has_content(&project, "plain"));
}

#[test]
fn altered_held_content_fails_verify_and_is_not_exported() {
    let project = Project::with("put README.md text");
    project.agent().sh("put justfile marker; put .hidden/tool other; mv .hidden .moved");
    project.real.sh("holdfs verify");
    project
        .real
        .sh(r#"echo more >> "$(grep -lx marker "$XDG_STATE_HOME"/holdfs/*/holding/objects/*)""#);
    let is_noticed = || {
        project.real.exits(1, "holdfs verify").says("held version of justfile does not match");
        project.real.exits(1, r#"holdfs export "$SCRATCH/run.tar""#).says("none was written");
    };
    assert!(project.status().pid.is_some());
    is_noticed();
    project.unmount();
    is_noticed();
}

#[test]
fn verify_names_a_crash_and_an_empty_journal_passes_no_pin() {
    let project = Project::with("holdfs run -- true; holdfs mount; holdfs unmount");
    let journal = r#""$XDG_STATE_HOME"/holdfs/*/journal"#;
    eventually("the daemon ends", || project.status().pid.is_none());
    project.real.sh(&format!(r#"printf '{{"v":1,"se' >> "$(ls {journal}/0*.jsonl)""#));
    assert!(project.real.sh("holdfs verify").contains("after a crash 1 time"));
    project.real.sh(&format!("rm -r {journal}"));
    let pinned = r#"holdfs verify --key "$XDG_STATE_HOME/holdfs/.keys/id_ed25519.pub""#;
    project.real.exits(1, pinned).says("vouches for nothing");
}
