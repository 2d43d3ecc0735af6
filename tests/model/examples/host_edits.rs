//! The host edits a text file that is held.

use holdfs::fs::jobs;
use holdfs::version::Side::{Agent, Ide};
use proptest::prelude::*;

use super::NONE;
use super::project::Project;

fn project() -> Project {
    Project::with("put Makefile a\nb\nc\nd\ne")
}

fn resolve(project: &Project) {
    let id = project.only_change().id;
    jobs::rebase(&mut project.rig.core.job(), &[id]).unwrap().remove(0).unwrap();
}

#[test]
fn edits_to_other_lines_are_merged_in_the_view_and_under_a_new_id() {
    for side in [Agent, Ide] {
        let project = project();
        project.run(side, "put Makefile A\nb\nc\nd\ne");
        let shown = project.only_change().id;
        project.host("put Makefile a\nB\nc\nd\ne");
        project.rig.approve(&shown).unwrap_err();
        assert_eq!(project.view(Agent).read("Makefile"), "A\nB\nc\nd\ne");
        project.host("put Makefile a\nB\nc\nd\nE; chmod 600 Makefile");
        assert_eq!(project.only_change().edits[0].new.unwrap().mode, 0o600);
        project.approve();
        assert_eq!(project.real().read("Makefile"), "A\nB\nc\nd\nE");
        assert_eq!(project.held(), NONE);
        project.rig.disk.verify();
    }
}

#[test]
fn an_edit_that_the_host_has_made_too_leaves_the_queue() {
    let project = project();
    project.agent("put Makefile A\nb\nc\nd\ne");
    project.host("put Makefile A\nb\nc\nd\nE");
    assert_eq!(project.held(), NONE);
    assert_eq!(project.view(Agent).read("Makefile"), "A\nb\nc\nd\nE");
}

#[test]
fn resolving_a_conflict_keeps_the_hosts_other_lines() {
    let project = project();
    project.agent("put Makefile agent\nb\nc\nd\ne");
    project.host("put Makefile host\nb\nc\nd\nE");
    assert!(project.only_change().conflict());
    resolve(&project);
    assert_eq!(project.real().read("Makefile"), "host\nb\nc\nd\nE");
    project.approve();
    assert_eq!(project.real().read("Makefile"), "agent\nb\nc\nd\nE");
}

#[test]
fn an_earlier_save_on_the_shelf_is_merged_too() {
    let project = project();
    project.ide("put Makefile one\nb\nc\nd\ne; put Makefile two\nb\nc\nd\ne");
    project.host("put Makefile a\nb\nc\nd\nE");
    let earlier = project.rig.queue().into_iter().find(|change| change.edits[0].shelved).unwrap();
    project.rig.approve(&earlier.id).unwrap();
    assert_eq!(project.real().read("Makefile"), "one\nb\nc\nd\nE");
}

#[test]
fn the_hosts_lines_of_a_secret_never_reach_the_agent() {
    for (path, is_secret) in [(".exrc", false), (".env", true)] {
        let project = Project::with(&format!("put {path} a\n\nb"));
        project.agent(&format!("put {path} A\n\nb"));
        project.host(&format!("put {path} a\n\nb\nKEY=made-up"));
        assert_eq!(project.only_change().conflict(), is_secret);
        if is_secret {
            resolve(&project);
        }
        assert_eq!(project.view(Agent).read(path).contains("made-up"), !is_secret);
    }
}

/// Each of 8 lines is kept, or else deleted (0), replaced (1) or followed by a new one (2).
fn text(author: &str, edits: &[u8]) -> String {
    let line = |(at, edit)| match edit {
        &0 => String::new(),
        1 => format!("{author}{at}\n"),
        2 => format!("base{at}\n{author}{at}\n"),
        _ => format!("base{at}\n"),
    };
    edits.iter().enumerate().map(line).collect::<String>() + "end"
}

#[test]
fn a_merge_lands_only_what_was_shown_and_keeps_what_only_the_host_changed() {
    let edits = || prop::collection::vec(0..9u8, 8);
    crate::steps::check_costly((edits(), edits()).boxed(), 4, |rounds| {
        for (agents, hosts) in rounds {
            let project = Project::with(&format!("put Makefile {}", text("", &[9; 8])));
            project.agent(&format!("put Makefile {}", text("agent", agents)));
            project.host(&format!("put Makefile {}", text("host", hosts)));
            let is_resolved = project.rig.queue().iter().any(|change| change.conflict());
            if is_resolved {
                resolve(&project);
            }
            let Some(change) = project.rig.queue().pop() else { continue };
            let read =
                holdfs::holding::read_edit(&project.rig.disk.project, &change.edits[0], 1 << 20);
            let (old, new) = read.map(|(old, new)| (old.unwrap(), new.unwrap())).unwrap();
            assert_eq!(old, format!("{}\n", text("host", hosts)).as_bytes());
            project.rig.approve(&change.id).unwrap();
            let landed = project.real().read("Makefile").to_owned();
            assert_eq!(format!("{landed}\n").as_bytes(), new);
            for at in 0..8usize {
                let is_far =
                    agents[at.saturating_sub(1)..8.min(at + 2)].iter().all(|edit| *edit > 2);
                let is_alone = hosts[at.saturating_sub(1)..8.min(at + 2)]
                    .iter()
                    .filter(|edit| **edit <= 2)
                    .count()
                    == 1;
                assert_eq!(landed.contains(&format!("agent{at}")), matches!(agents[at], 1 | 2));
                if !is_resolved || is_far && is_alone {
                    assert_eq!(landed.contains(&format!("host{at}")), matches!(hosts[at], 1 | 2));
                }
            }
        }
    });
}
