//! What a run changed: its last lines, `diff --run`, and patches that real git applies.

use crate::harness::{Jail, PROMPT, Project, Terminal};

#[track_caller]
fn has_all(text: &str, expected: &[&str]) {
    expected.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

#[track_caller]
fn has_none(text: &str, unwanted: &[&str]) {
    unwanted.iter().for_each(|part| assert!(!text.contains(part), "{part:?} in:\n{text}"));
}

/// Each run's number, and its counts of passed and held files.
fn listed(project: &Project) -> Vec<[u64; 3]> {
    let runs = project.whole("--runs", "");
    runs.iter()
        .map(|run| ["run", "passed", "held"].map(|name| run[name].as_u64().unwrap()))
        .collect()
}

#[test]
fn a_runs_last_lines_have_only_its_own_work_and_every_command_has_the_same_counts() {
    let project = Project::with(
        "put old.md old; put gone.md gone; put from.md moves; put package.json '{}'
        holdfs run -- sh -c 'echo earlier > justfile'",
    );
    let (mut first, mut second) = (Jail::start(&project, ""), Jail::start(&project, ""));
    second.sh("echo other > other.md; echo other > .exrc");
    first.sh(r#"echo new > new.md; sed -i s/old/edited/ old.md; rm gone.md; mv from.md to.md
        echo brief > brief.md; rm brief.md; echo '{"scripts":{"prepare":"true"}}' > package.json"#);
    let closing = first.end().stderr;
    second.end();

    let [_, [run, 4, 1], [_, 1, 1]] = listed(&project)[..] else {
        panic!("{:?}", listed(&project))
    };
    let counts = format!("{run} added 1 file, changed 2, moved 1 and deleted 1: 4 applied, 1 held");
    has_all(
        &closing,
        &[
            &counts,
            "added    new.md\n",
            "changed  old.md, package.json (held)\n",
            "moved    from.md -> to.md\n",
            "deleted  gone.md\n",
            "2 more changes from other runs",
            &format!("`holdfs diff --run {run}`"),
            "`holdfs review`",
            "after you approve package.json, run `npm install`",
        ],
    );
    let diff = project.real.sh(&format!("holdfs diff --run {run}"));
    has_all(&diff, &[&counts, "-old\n+edited", "-gone", "+new", "prepare"]);
    for text in [closing.split_once("holdfs: run").unwrap().1, &diff] {
        has_none(text, &["justfile", "other.md", ".exrc", "brief.md"]);
    }
    let stat = project.real.sh(&format!("holdfs diff --run {run} --stat | tr -s ' '"));
    has_all(&stat, &[&counts, "changed old.md +1 -1 applied", "5 files, 3 lines added, 3 removed"]);
    let export = format!("holdfs export ../run.tar --run {run}; tar -xOf ../run.tar report.html");
    has_all(&project.real.sh(&export), &[&counts]);
}

#[test]
fn a_run_is_shown_whole_after_its_files_have_changed_and_until_gc_drops_them() {
    let project = Project::with(
        "put a.md base; put Makefile base:; put justfile base:
        holdfs run -- sh -ec 'for f in a.md Makefile justfile .exrc; do echo first >> $f; done'
        put a.md hosts; holdfs reject --yes justfile; put justfile hosts; holdfs approve --yes .exrc
        holdfs run -- sh -ec 'echo second >> Makefile'",
    );
    let first = format!("holdfs diff --run {}", listed(&project)[0][0]);
    let diff = project.real.sh(&first);
    has_all(
        &diff,
        &[
            "added .exrc  (approved)\n@@ -0,0 +1 @@\n+first",
            "changed Makefile  (held and since rewritten)\n@@ -1 +1,2 @@\n base:\n+first",
            "changed a.md  (applied)\n@@ -1 +1,2 @@\n base\n+first",
            "changed justfile  (rejected)\n@@ -1 +1,2 @@\n base:\n+first",
        ],
    );
    has_none(&diff, &["second", "hosts"]);
    has_all(
        &project.real.sh("holdfs diff --run last"),
        &["earlier run left held", " first\n+second"],
    );
    has_none(&project.real.sh(&format!("{first} a.md")), &["changed Makefile"]);

    project.real.sh("holdfs verify; holdfs gc --max-size 0");
    has_all(&project.real.sh(&first), &["changed a.md", "no copy is left"]);
    project.real.exits(1, &format!("{first} --patch")).says("a.md is left out");
}

/// The rows of `diff --stat` for a run, with single spaces.
fn stat(project: &Project, run: u64) -> String {
    project.real.sh(&format!("holdfs diff --run {run} --stat | tr -s ' '"))
}

#[test]
fn a_held_edit_stays_the_runs_own_when_the_hosts_edits_are_merged_into_it() {
    let project = Project::with("seq 30 > Makefile");
    let mut jail = Jail::start(&project, "");
    jail.sh("sed -i s/^1$/first/ Makefile");
    project.real.sh("holdfs status; sed -i s/^10$/during/ Makefile");
    has_all(&jail.end().stderr, &["changed 1 file: 1 held", "Makefile (held)"]);
    project.real.sh("sed -i s/^20$/after/ Makefile; holdfs status");
    let first = listed(&project)[0][0];
    has_all(&stat(&project, first), &["changed Makefile +1 -1 held\n"]);

    project.real.sh("holdfs run -- sed -i s/^30$/second/ Makefile");
    let second = listed(&project)[1][0];
    project.real.sh("sed -i s/^15$/last/ Makefile; holdfs approve --yes Makefile");
    assert_eq!(project.real.sh("grep '[a-z]' Makefile | xargs"), "first during last after second");
    has_all(&stat(&project, second), &["changed Makefile +1 -1 approved\n"]);
}

#[test]
fn a_run_says_what_has_been_undone_and_a_later_run_starts_from_what_the_undo_left() {
    let project = Project::with(
        "put a.md base; put Makefile base:; holdfs savepoint start
        holdfs run -- sh -ec 'echo one >> a.md; echo one >> Makefile'; holdfs savepoint between
        holdfs run -- sh -ec 'echo two >> a.md; echo two >> Makefile'; holdfs savepoint end",
    );
    let [[one, ..], [two, ..]] = listed(&project)[..] else { panic!("{:?}", listed(&project)) };
    let (applied, undone) = ("applied", "applied, then undone");
    let (held, rewritten, gone) = ("held", "held and since rewritten", "no longer held");
    for (savepoint, marks) in [
        ("between", [(one, applied, held), (two, undone, rewritten)]),
        ("end", [(one, applied, rewritten), (two, applied, held)]),
        ("start", [(one, undone, gone), (two, undone, gone)]),
    ] {
        project.real.sh(&format!("holdfs undo --yes --to {savepoint}"));
        for (run, passing, gated) in marks {
            let rows = [format!("a.md +1 -0 {passing}\n"), format!("Makefile +1 -0 {gated}\n")];
            has_all(&stat(&project, run), &[&rows[0], &rows[1]]);
        }
    }
    project.real.sh("cp -a . ../copy; holdfs run -- sh -c 'echo three >> Makefile'");
    project.real.sh("holdfs diff --run last --patch > ../run.patch");
    assert_eq!(project.dir("copy").sh("git apply ../run.patch; cat Makefile"), "base:\nthree");
}

#[test]
fn a_part_that_is_decided_and_a_file_that_is_taken_leave_the_rest_of_a_run_as_it_was() {
    let project = Project::in_git("put package.json '{}'");
    project.real.sh("holdfs run -- sh -ec 'for f in Makefile justfile .exrc; do echo $f > $f; done
        git add -A; git commit -qm Three; mkdir node_modules; echo private > node_modules/a.txt'");
    project.real.sh("holdfs approve --yes --only Makefile; holdfs reject --yes --only justfile
        holdfs take node_modules/a.txt");
    let stat = stat(&project, listed(&project)[0][0]);
    has_all(&stat, &["added 3 files: 1 held, 1 approved, 1 rejected", "Makefile +1 -0 approved"]);
    has_none(&stat, &["node_modules"]);
}

const BEFORE: &str = r#"printf 'one\ntwo\n' > text.md; printf 'a\r\nb\r\n' > crlf.txt; printf 'no end' > open.txt
    printf '\0old' > old.bin; printf '\0gone' > gone.bin; : > empty.md; seq 40 > long.txt
    put tool plain; put run.sh true; chmod +x run.sh; ln -s text.md link; ln -s text.md to-file
    put to-link file; put to-dir file; put replaced.md loses; put wins.md wins; put again.md first
    for name in same edited gone deep/down; do put dir/$name.md $name; done; put Makefile all:
    cp -a . ../copy"#;

const EDITS: &str = r#"echo three >> text.md; printf 'a\r\nc\r\n' > crlf.txt; printf 'still no end' > open.txt
    printf '\0new' > old.bin; head -c 300 /dev/urandom > new.bin; printf '\0' >> new.bin; rm gone.bin empty.md
    : > blank.md; sed -i '3d; 20s/^/x\n/; 38d' long.txt; chmod +x tool; chmod -x run.sh
    ln -sfn crlf.txt link; ln -s open.txt new-link; rm to-file to-link to-dir
    echo file > to-file; ln -s text.md to-link; mkdir to-dir; echo in > to-dir/in.md
    mv wins.md replaced.md; mv again.md was.md; echo second > again.md; ln text.md hard.md
    mv dir moved; echo more >> moved/edited.md; rm moved/gone.md; mv Makefile justfile
    for name in 'a b' 'q"\' "$(printf 'tab\tnew\nline')" "$(printf '\377é')"; do echo odd > "$name.md"; done
    printf '\033[2J\n' > escape.md; echo true > later; chmod +x later"#;

/// The names, types, executable bits and contents of the files in the current directory.
const LISTING: &str = r"{ find . -type f -perm -100; find . -type l -printf '%p %l\n'
    find . -type f -exec cksum {} +; } | LC_ALL=C sort | cat -v";

#[test]
fn git_applies_the_patch_of_a_run_and_gets_what_the_agent_had() {
    let project = Project::with(BEFORE);
    let before = project.real.sh(LISTING);
    let mut jail = Jail::start(&project, "");
    jail.sh(EDITS);
    let after = jail.sh(LISTING);
    jail.end();
    project.real.sh("rm -r text.md moved; holdfs diff --run last --patch > ../run.patch");

    let copy = project.dir("copy");
    copy.sh("git apply ../run.patch");
    assert_eq!(copy.sh(LISTING), after);
    copy.sh("git apply -R --include='*.bin' --include='*.txt' ../run.patch");
    has_all(&before, &[&copy.sh("cksum ./old.bin"), &copy.sh("cksum ./long.txt")]);

    let shown = Terminal::open(&project).sh("holdfs diff --run last --patch escape.md");
    has_all(&shown, &["diff --git a/escape.md b/escape.md", r"\u{1b}"]);
}

#[test]
fn files_that_move_between_applied_held_and_private_names_are_counted_where_they_end_up() {
    let project = Project::with(
        "put a.md a; put b.md b; put docs/c.md c; put Makefile make:; put justfile just:
        put package.json '{}'; cp -a . ../copy",
    );
    let mut jail = Jail::start(&project, "");
    jail.sh("mv a.md .exrc; mv Makefile make.md; sed -i s/just/edited/ justfile
        mkdir node_modules; mv b.md docs node_modules; echo out > node_modules/out.md
        mv node_modules/out.md .; mkdir t; echo x > t/x.md; mv t node_modules/t
        echo rc > tmp.md; mv tmp.md .nvimrc");
    let after = jail.sh(&format!("rm -r node_modules; {LISTING}"));
    jail.end();
    has_none(&stat(&project, listed(&project)[0][0]), &[" sed", "tmp.md", "x.md", "node_modules"]);
    project.real.sh("holdfs diff --run last --patch > ../run.patch");
    assert_eq!(project.dir("copy").sh(&format!("git apply ../run.patch; {LISTING}")), after);
}

#[test]
fn the_patch_has_files_whose_names_were_used_again() {
    for script in [
        "rm -r d/s; mv d e; mkdir d; echo new > d/a.md; mv e d/s",
        "mv d/a.md d/Makefile; echo new > d/a.md; chmod +x d/b.md; mv d e",
        "mv d/a.md Makefile; echo new > d/a.md; chmod +x d/a.md",
        "echo held > d/Makefile; mv d e; mkdir d; rmdir d",
    ] {
        let project = Project::with("for f in a b s/a; do put d/$f.md $f; done; cp -a . ../copy");
        let mut jail = Jail::start(&project, "");
        let after = jail.sh(&format!("{script}; {LISTING}"));
        jail.end();
        project.real.sh("holdfs diff --run last --patch > ../run.patch");
        let patched = project.dir("copy").sh(&format!("git apply ../run.patch; {LISTING}"));
        assert_eq!(patched, after, "{script}");
    }
}

#[test]
fn the_queue_has_a_summary_and_a_patch_too() {
    let project = Project::with(
        "put Makefile old:; cp -a . ../copy
        holdfs run -- sh -ec 'echo new: > Makefile; echo set > .exrc; echo passes > a.md'",
    );
    let stat = project.real.sh("holdfs diff --stat | tr -s ' '");
    assert_eq!(
        stat,
        " added .exrc +1 -0 held\n changed Makefile +1 -1 held\n2 files, 2 lines added, 1 removed"
    );
    project
        .real
        .exits(0, "holdfs diff --patch > ../queue.patch")
        .says("nobody has approved 2 files");
    let applied =
        project.dir("copy").sh("git apply ../queue.patch; cat Makefile .exrc; not test -e a.md");
    assert_eq!(applied, "new:\nset");

    project.ide().sh("put Makefile mine:");
    project.real.exits(1, "holdfs diff --patch").says("several versions of Makefile");
}

#[test]
fn secrets_and_passed_values_are_left_out_as_in_a_bundle() {
    let project =
        Project::with("put .env KEY=marker-granted-0123456789; put prod.env marker-replaced");
    project.real.sh(r#"TOKEN=marker-passed-value holdfs run --env TOKEN --read .env -- sh -euc '
        . ./.env; echo "key $KEY" > quote.md; echo "$TOKEN" | tee token.md Makefile
        echo znexre-arj | tr a-z n-za-m > t; mv t prod.env; echo harmless > notes.md'"#);
    project.real.sh("grep -q marker- quote.md; grep -q marker- token.md");
    let diff = project.real.sh("holdfs diff --run last");
    has_all(&diff, &["+harmless", "quotes a secret", "value of a variable", "name of a secret"]);
    let patch = project.real.exits(1, "holdfs diff --run last --patch");
    patch.says("the patch lacks 4 files");
    has_all(&patch.stdout, &["+harmless"]);
    [diff, patch.stdout].iter().for_each(|text| has_none(text, &["marker-"]));
}

#[test]
fn the_queues_patch_and_a_merged_version_give_away_no_secret_or_passed_value() {
    let project = Project::with("put .env KEY=marker-granted-0123456789; seq 20 > Makefile");
    project.real.sh(r#"TOKEN=marker-passed-value holdfs run --env TOKEN --read .env -- sh -euc '
        . ./.env; echo "key $KEY" > justfile; echo "$TOKEN" >> Makefile; echo harmless > .exrc'
        sed -i s/^1$/host/ Makefile"#);
    has_all(&project.real.sh("holdfs diff"), &["+marker-passed-value", "+key marker-granted"]);
    let patch = project.real.exits(1, "holdfs diff --patch --unsearched");
    patch.says("quotes a secret").says("value of a variable").says("the patch lacks 2 files");
    has_all(&patch.stdout, &["+harmless"]);
    let bundle = project.real.sh("holdfs export ../run.tar; tar -xOf ../run.tar");
    has_all(&bundle, &["harmless"]);
    [patch.stdout, bundle].iter().for_each(|text| has_none(text, &["marker-pas", "marker-gra"]));

    let mut jail = Jail::start_with(&project, "TOKEN=marker-passed-value", "--env TOKEN");
    jail.sh("echo $TOKEN > .exrc");
    project.real.exits(1, "holdfs diff --patch .exrc").says("nobody searched it");
    has_all(&project.real.sh("holdfs diff --patch --unsearched .exrc"), &["+marker-passed-value"]);
}

#[test]
fn last_names_a_run_for_every_command_and_a_wrong_name_says_what_to_give() {
    let project = Project::with("");
    project.real.exits(1, "holdfs diff --run last").says("has had no run");
    project.real.exits(2, "holdfs diff --run latest").says("or `last`");
    let mut jail = Jail::start(&project, "");
    jail.sh("mkdir a; echo text > a/b.md");
    project.ide();
    let run = listed(&project)[0][0];
    let said = project.real.sh(
        "holdfs grant --run last --net example.test; holdfs revoke --run last --net example.test
        holdfs diff --run last; holdfs log --run last; holdfs export ../run.tar --run last",
    );
    let [to, from, exported] = ["to", "from", "exported"].map(|word| format!("{word} run {run}"));
    has_all(&said, &[&to, &from, "has not ended", "+text", &exported]);
    project.real.exits(1, "holdfs diff --run 9999").says("there is no run 9999");
    project.real.exits(1, "holdfs diff --run last other").says("changed nothing at other");
    jail.end();
    project.real.sh("holdfs undo --run last --yes; not test -e a/b.md");
}

#[test]
fn a_plain_mount_keeps_its_work_too_but_no_large_file() {
    let project = Project::with("");
    project.agent().sh("put a.md small; yes | head -c 9M > large.txt || true");
    project.unmount();
    assert_eq!(
        project.real.sh("holdfs diff --run last --full --patch large.txt | tail -n 1"),
        "+y"
    );
    let diff = project.real.sh("rm a.md large.txt; holdfs diff --run last");
    has_all(
        &diff,
        &["+small", "added large.txt  (applied)\nnew: left out, because no copy is left"],
    );
}

#[test]
fn review_shows_the_run_that_wrote_the_chosen_change() {
    let project = Project::with(
        "holdfs run -- sh -ec 'echo held-marker > .exrc; echo landed-marker > a.md'
        holdfs run -- sh -c 'echo later > b.md'",
    );
    let mut terminal = Terminal::open(&project);
    terminal.enter("holdfs review").displays("+held-marker");
    terminal.keys("v").displays("added 2 files: 1 applied, 1 held").displays("+landed-marker");
    terminal.keys("v").displays("change 1 of 1").keys("q").shows(PROMPT);
}

#[test]
fn the_report_has_the_changes_before_the_timeline_and_folds_a_long_command() {
    let project =
        Project::with(r#"holdfs run -- sh -c "echo text > a.md # $(seq -s - 200) end-marker""#);
    let page = project.real.sh("holdfs export ../run.tar; tar -xOf ../run.tar report.html");
    assert!(
        page.find("<section id=changes>").unwrap() < page.find("<section id=timeline>").unwrap()
    );
    let (_, command) = page.split_once("<dt>Command</dt><dd><details><summary>").unwrap();
    let (in_sight, folded) =
        command.split_once("</details>").unwrap().0.split_once("</summary>").unwrap();
    assert!(!in_sight.contains("end-marker") && folded.contains("end-marker"), "{command}");
}

#[test]
fn an_ignored_file_that_comes_into_the_queue_is_the_work_of_its_run() {
    for script in [
        "echo marker > app; chmod +x app; git add -f app; git commit -qm App",
        "echo app.xyz >> .gitignore; echo marker > app.xyz; git checkout -q .gitignore",
    ] {
        let project = Project::in_git("put .gitignore app");
        let real = &project.real;
        let ended = real.sh(&format!("holdfs run -- sh -ec '{script}' 2>&1"));
        assert!(ended.contains("added 1 file: 1 held"), "{ended}");
        assert_eq!(ended.contains("branch main waits"), script.contains("commit"), "{ended}");
        assert!(real.sh("holdfs diff --run last --patch").contains("+marker"));
        real.sh("holdfs approve --all --yes; grep -q marker app*");
        real.sh("holdfs undo --yes; holdfs approve --all --yes; ! grep -qs marker app*");
    }
}

#[test]
fn a_run_says_where_to_read_a_held_file_with_a_secrets_name() {
    let project = Project::with("");
    project.real.sh("holdfs run -- sh -c 'echo echo M1 > .envrc'");
    let (shown, id) = (project.real.sh("holdfs diff --run last"), project.only_change().id);
    has_all(&shown, &["left out", &format!("`holdfs diff {id}` shows what is held for .envrc")]);
    assert!(project.real.sh(&format!("holdfs diff {id}")).contains("+echo M1"));
}
