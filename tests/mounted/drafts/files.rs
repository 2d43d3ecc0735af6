//! Files in a draft, whose kernel does not tell holdfs when they are opened or closed.

use super::{in_draft, project};
use crate::harness::{Jail, Project, eventually, hash_of_line};

/// One field of each of the draft's records of this operation on `path`.
fn recorded(project: &Project, op: &str, path: &str, field: &str) -> String {
    project.real.sh(&format!(
        r#"holdfs --draft one log --json {path} | jq -r 'select(.op == "{op}") | {field}'"#
    ))
}

#[test]
fn each_programs_version_is_hashed_before_it_is_shown_and_a_first_read_is_recorded() {
    let project = project();
    let mut jail = Jail::start(&project, "--draft one");
    jail.sh("cat a.md a.md; echo one > new.md; echo two > new.md; echo three | tee -a new.md");
    let hashes = ["one", "two", "two\nthree"].map(hash_of_line).join("\n");
    // A stall between a truncation and its write gives the empty file a record too.
    assert_eq!(recorded(&project, "write", "new.md", "select(.size > 0) | .blake3"), hashes);
    assert!(recorded(&project, "write", "new.md", ".process.exe").ends_with("/tee"));
    assert_eq!(recorded(&project, "seen", "a.md", r#".process.exe | sub(".*/"; "")"#), "cat");

    // No command asks for this one.
    jail.sh("echo quiet > b.md");
    let is_hashed = format!("grep -rq --include '*.jsonl' {} state", hash_of_line("quiet"));
    eventually("the quiet file's hash", || {
        project.scratch.sh(&format!("{is_hashed} && echo yes || true")) == "yes"
    });
    jail.sh("for n in $(seq 100); do echo $n > $n.md; done; exec 3>> a.md; echo last >&3");
    jail.end().succeeded();
    project.real.sh("holdfs draft land one --yes; grep -x last a.md; grep -x 77 77.md");
}

#[test]
fn a_first_read_is_recorded_though_it_follows_a_write() {
    let project = project();
    in_draft(&project, "one", "echo more >> a.md; cat a.md");
    assert!(recorded(&project, "seen", "a.md", ".process.exe").ends_with("/cat"));
}

#[test]
fn an_open_file_outlives_its_name() {
    let project = project();
    let script = r#"echo made > made.md; exec 3< a.md 4< b.md 5<> made.md
        rm a.md made.md; echo new > other.md; mv other.md b.md
        head -n 1 <&3; cat <&4; read -r line <&5; echo $line; echo more >&5; cat /proc/self/fd/5 b.md"#;
    assert_eq!(in_draft(&project, "one", script), "1\nold\nmade\nmade\nmore\nnew");
}

#[test]
fn a_file_of_the_hosts_can_be_read_on_after_the_host_has_replaced_it() {
    let project = project();
    project.real.sh("mkdir node_modules; seq 500000 > node_modules/large.js");
    let mut jail = Jail::start(&project, "--draft one");
    jail.sh("exec 3< node_modules/large.js; read -r line <&3");
    project.real.sh("echo new > other; mv other node_modules/large.js");
    eventually("the new file", || jail.attempt("head -n 1 node_modules/large.js").1 == "new");
    assert_eq!(jail.sh("tail -n 1 <&3"), "500000");
}

#[test]
fn a_secret_is_checked_at_each_read_under_any_name_or_none() {
    let project = project();
    project.real.sh("put id_rsa made-up-key; put id_ed25519 made-up-key; put .env KEY=made-up");
    let mut jail = Jail::start(&project, "--draft one");
    jail.fails("cat id_rsa", "Permission denied");
    jail.fails("cp id_rsa copy.md", "Permission denied");
    jail.fails("echo more | tee -a id_rsa", "Permission denied");
    jail.sh("exec 3< id_ed25519; rm id_ed25519");
    jail.fails("cat <&3", "Stale file handle");
    // A change to a file with no name would make a copy that counts as the agent's own.
    jail.fails("chmod 600 /proc/self/fd/3", "chmod");
    jail.fails("cat <&3", "Stale file handle");
    assert!(!jail.sh("cat .env copy.md").contains("made-up"));

    project.real.sh("holdfs --draft one grant id_rsa");
    assert_eq!(jail.sh("exec 4< id_rsa; cat id_rsa"), "made-up-key");
    // Each request of the kernel's has a record, and one `cat` can make several.
    let verdicts = recorded(&project, "read", "id_rsa", ".verdict");
    let mut verdicts = Vec::from_iter(verdicts.lines());
    verdicts.dedup();
    assert_eq!(verdicts, ["deny", "pass"]);
    project.real.sh("holdfs --draft one revoke id_rsa");
    jail.fails("cat id_rsa", "Permission denied");
    jail.fails("cat <&4", "Permission denied");
}

#[test]
fn reading_a_secret_does_not_set_off_a_flood_of_records() {
    let project = project();
    project.real.sh("put .env KEY=made-up");
    in_draft(&project, "one", "for n in $(seq 20); do cat .env; done");
    // It is one for each reader, and another each time that a reader is kept from running.
    let records = recorded(&project, "read", ".env", ".seq").lines().count();
    assert!((1..200).contains(&records), "{records}");
}

#[test]
fn locks_exclude_each_other() {
    let script = "exec 3< a.md; flock 3; flock -n a.md true || echo taken; exec 3<&-; flock -n a.md echo free";
    assert_eq!(in_draft(&project(), "one", script), "taken\nfree");
}

#[test]
fn a_file_that_became_a_secret_while_open_stays_one_when_it_has_no_name() {
    let project = project();
    project.real.sh("mkdir node_modules; seq 500000 > node_modules/large.js");
    let mut jail = Jail::start(&project, "--draft one");
    jail.sh("exec 3< node_modules/large.js; read -r line <&3");
    let rule =
        r#"(id: "x", globs: ["node_modules/large.js"], secret: true, verdict: hold, reason: "x")"#;
    project.scratch.sh(&format!("put config/holdfs/rules.ron '(version: 1, rules: [{rule}])'"));
    project.real.sh("holdfs --draft one reload");
    jail.fails("head -n 1 node_modules/large.js", "Permission denied");
    jail.sh("rm node_modules/large.js");
    jail.fails("chmod 600 /proc/self/fd/3", "Permission denied");
    jail.fails("cat <&3", "Permission denied");
}

#[test]
fn git_goes_on_with_the_packs_and_refs_that_the_host_replaces() {
    let project = project();
    project.real.sh("git repack -adq");
    let mut jail = Jail::start(&project, "--draft one");
    let ask = r#"echo HEAD:$file >&${COPROC[1]}; read -r id kind size <&${COPROC[0]}; echo $size"#;
    jail.sh("coproc git cat-file --batch-check; exec 3< .git/refs/heads/main");
    assert_eq!(jail.sh(&format!("file=b.md; {ask}")), "4");
    let before = project.real.sh("git rev-parse main");
    project.real.sh("put b.md later; git commit -qam Later; git repack -adq");
    eventually("the host's commit", || jail.attempt("git log -1 --format=%s main").1 == "Later");
    assert_eq!(jail.sh(&format!("file=a.md; {ask}; cat <&3")), format!("18\n{before}"));
}

#[test]
fn turns_at_a_log_and_reading_back_make_few_records_and_a_removed_version_is_saved() {
    let project = project();
    let mut jail = Jail::start(&project, "--draft one");
    jail.sh(r#"coproc { while read -r line; do echo $line >> log.md; echo; done; }
        for n in $(seq 50); do echo $n >> log.md; echo $n >&${COPROC[1]}; read -r <&${COPROC[0]}; read -r < log.md; done
        echo removed > gone.md; exec 3>> gone.md; rm gone.md; echo later >&3"#);
    // Each stall of a second allows nine more records of writes.
    for (op, most) in [("write", 60), ("seen", 25)] {
        assert!(recorded(&project, op, "log.md", ".seq").lines().count() < most, "{op}");
    }
    let hash = hash_of_line("removed");
    assert_eq!(project.scratch.sh(&format!("cat $(find state -name {hash})")), "removed");
}

#[test]
fn a_command_saves_a_removed_version_that_is_still_open() {
    let project = project();
    let mut jail = Jail::start(&project, "--draft one");
    jail.sh("echo removed > gone.md; exec 3< gone.md; rm gone.md");
    project.real.sh("holdfs --draft one status");
    let hash = hash_of_line("removed");
    assert_eq!(project.scratch.sh(&format!("cat $(find state -name {hash})")), "removed");
    assert_eq!(jail.sh("cat <&3"), "removed");
}

#[test]
fn a_path_that_is_not_allowed_is_refused_at_the_open() {
    let script = "if (exec 3>> a.md) 2> /dev/null; then echo opened; else echo refused; fi";
    let project = project();
    assert_eq!(in_draft(&project, "free", script), "opened");
    assert_eq!(in_draft(&project, "bound --allow b.md", script), "refused");
}
