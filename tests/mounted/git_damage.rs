//! Damaged packs and indexes in a view. The daemon lives, and the host's repository stays sound.

use std::fs;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::{Project, eventually};

/// Seeded variants of `bytes`, cut short or with a few bytes changed.
fn damaged(bytes: &[u8], count: usize) -> Vec<Vec<u8>> {
    let edits = prop::collection::vec((0..bytes.len(), prop_oneof![any::<u8>(), Just(0xff)]), 1..4);
    let (strategy, mut runner) = ((edits, 0..8 * bytes.len()), TestRunner::deterministic());
    let variant = |_| {
        let ((edits, len), mut bytes) =
            (strategy.new_tree(&mut runner).unwrap().current(), bytes.to_vec());
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        bytes.truncate(len);
        bytes
    };
    (0..count).map(variant).collect()
}

#[test]
fn damaged_packs_land_nothing_unsound() {
    let project = Project::in_git("put a.md text");
    // The last commit waits, so the pack is read in full every time.
    project.real.sh("git clone -q . ../other; cd ../other
        export GIT_AUTHOR_DATE='@1 +0000' GIT_COMMITTER_DATE='@1 +0000'
        for n in 1 2 3 4; do seq ${n}0 | sed s/$/-line/ > a.md; git commit -qam $n; done
        put Makefile new; git add .; git commit -qm Gated; git rev-parse HEAD > ../tip
        echo origin/main..HEAD | git pack-objects -q --revs --delta-base-offset ../p
        mv ../p-*.pack ../p.pack; mv ../p-*.idx ../p.idx");
    let agent = project.agent();
    agent.sh("cat ../p.pack > .git/objects/pack/p.pack; cat ../p.idx > .git/objects/pack/p.idx
              cp ../tip .git/refs/heads/topic");
    let pid = project.status().pid;
    for name in ["p.pack", "p.idx"] {
        assert_eq!(project.held(), ["Makefile"]);
        let path = agent.path(".git/objects/pack").join(name);
        let (sound, mut refusals) = (fs::read(&path).unwrap(), 0);
        for variant in damaged(&sound, 60) {
            fs::write(&path, variant).unwrap();
            let status = project.status();
            assert_eq!((status.pid, status.held.len() + status.git_notes.len()), (pid, 1));
            refusals += status.git_notes.len();
        }
        assert!(refusals > 0, "{name}");
        fs::write(path, sound).unwrap();
    }
    assert_eq!(project.real.sh("git fsck; git branch --list topic"), "");
}

/// The host commits after each has become the views' index, which then has to move along.
fn host_commits_over(project: &Project, indexes: Vec<Vec<u8>>) {
    let agent = project.agent();
    agent.sh("git tag forked");
    let pid = project.status().pid;
    for (n, index) in indexes.into_iter().enumerate() {
        fs::write(agent.path(".git/index"), index).unwrap();
        project.real.sh(&format!("put src/a.rs {n}; git commit -qam Host"));
        assert_eq!(project.status().pid, pid);
        let tip = ".git/refs/heads/main";
        eventually("the commit shows", || agent.read(tip) == project.real.read(tip));
    }
    assert_eq!(project.real.sh("git fsck; git status -s"), "");
}

#[test]
fn damaged_indexes_do_not_keep_the_hosts_commits_from_the_view() {
    let project = Project::in_git("put src/a.rs one; put src/b/c.rs one; put a.md one");
    let variants = [2, 4].map(|version| {
        project.real.sh(&format!(
            "git update-index --untracked-cache --index-version {version}; git status"
        ));
        damaged(&fs::read(project.real.path(".git/index")).unwrap(), 25)
    });
    host_commits_over(&project, variants.concat());
}

#[test]
fn indexes_that_would_overflow_the_stack_or_fill_the_memory_are_not_followed() {
    let trees = b"a\0-1 1\n".repeat(200_000);
    let deep =
        [b"DIRC\0\0\0\x02\0\0\0\0TREE", &(trees.len() as u32).to_be_bytes()[..], &trees, &[0; 20]];
    // Each entry repeats the path before it, which is a megabyte long.
    let entry = |path: &[u8]| [&[0; 63], path, &[0]].concat();
    let (first, rest) = (entry(&vec![b'a'; 1 << 20]), entry(b"").repeat(0xffff));
    let wide = [&b"DIRC\0\0\0\x04\0\x01\0\0"[..], &first, &rest, &[0; 20]];
    host_commits_over(&Project::in_git("put src/a.rs one"), vec![deep.concat(), wide.concat()]);
}
