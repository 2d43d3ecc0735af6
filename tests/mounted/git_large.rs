//! Long histories under many refs. `cargo bench --bench clone` has what they cost.

use crate::harness::{NONE, Project};

/// Makes `../origin` with 300 commits to `file`, and a tag and a branch at every 30th.
fn origin(file: &str) -> String {
    format!(
        r#"git init -q -b main ../origin; for n in $(seq 300); do
            printf 'commit refs/heads/main\ncommitter A <a@b> %s +0000\ndata 4\nEdit\n' $((1700000000 + n))
            printf 'M 644 inline {file}\ndata <<END\n%0200d\nEND\n' $n
            [ $((n % 30)) != 0 ] || printf 'reset refs/%s\nfrom refs/heads/main\n' tags/v$n heads/b$n
        done | git -C ../origin fast-import --quiet"#
    )
}

/// For how many repositories the state remembers judged commits.
fn remembered(project: &Project) -> usize {
    let files = std::fs::read_dir(project.status().state_dir.join("holding")).unwrap();
    files
        .filter(|file| file.as_ref().unwrap().file_name().as_encoded_bytes().starts_with(b"judged"))
        .count()
}

#[test]
fn clone_lands_as_one_sound_pack() {
    let project = Project::with(&origin("src/a.c"));
    // A remote that is a path would be held.
    project.agent().sh("url=https://example.com/lib
        git -c url.file://$SCRATCH/origin.insteadOf=$url clone -q $url lib");
    assert_eq!(project.held(), NONE);
    let facts = "cd lib; git fsck --strict; git tag | wc -l; git rev-list --count HEAD
        git count-objects -v | grep -E '^(count|packs)'; git status -s";
    assert_eq!(project.real.sh(facts), "10\n300\ncount: 0\npacks: 1");
    assert_eq!(remembered(&project), 0);
}

#[test]
fn later_commands_do_not_read_a_waiting_history_again() {
    let project = Project::with(&origin("Makefile"));
    let agent = project.agent();
    agent.sh("git clone -q --no-local $SCRATCH/origin lib; cd lib; git branch second HEAD~100");
    let change = project.only_change();
    assert_eq!(remembered(&project), 1);
    // With its pack unpacked and an old tree gone, the history can no longer be walked.
    let tree = agent.sh(
        r#"cd lib; mv .git/objects/pack/*.pack $TMPDIR/p; rm -f .git/objects/pack/*
        git unpack-objects -q < $TMPDIR/p; git rev-parse v30^{tree} | sed 's,..,lib/.git/objects/&/,'"#,
    );
    agent.sh(&format!("mv {tree} $TMPDIR/tree"));
    project.unmount();
    assert_eq!(project.only_change(), change);

    // What is remembered lets nothing land.
    project.approve();
    assert!(project.git_notes().contains("is missing"));
    project.agent().sh(&format!("mkdir -p $(dirname {tree}); cp $TMPDIR/tree {tree}"));
    assert_eq!((project.git_notes(), remembered(&project)), (String::new(), 0));
    assert_eq!(project.real.sh("cd lib; git fsck --strict; git rev-list --count main"), "300");
}

#[test]
fn fetched_refs_with_gated_edits_stay_behind_with_a_note_until_the_host_has_them() {
    let project = Project::with(&format!(
        "{}; git init -q -b main; git remote add origin $SCRATCH/origin
        git fetch -q --no-tags origin b30; git reset -q --hard FETCH_HEAD",
        origin("Makefile")
    ));
    project.agent().sh("git fetch -q --tags");
    project.unmount();
    assert_eq!(project.held(), NONE);
    assert!(project.git_notes().contains("fetched only in the view"));
    assert_eq!(project.real.sh("git tag"), "v30");

    project.real.sh("git fetch -q --no-tags origin; git merge -q origin/b90");
    project.status();
    assert_eq!(project.real.sh("git tag"), "v30\nv60\nv90");
}

#[test]
fn memory_of_other_commits_or_in_another_format_is_passed_over() {
    let project = Project::with(&origin("Makefile"));
    project.agent().sh("git clone -q --no-local $SCRATCH/origin lib");
    project.unmount();
    let (change, state) = (project.only_change(), project.status().state_dir);
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/judged-v1.json");
    for content in [format!("cat '{sample}'"), "echo '{\"version\":2}'".into(), "true".into()] {
        project.real.sh(&format!("{content} > $(ls {}/holding/judged-*)", state.display()));
        assert_eq!(project.only_change(), change);
    }
}
