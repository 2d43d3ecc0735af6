//! The host edits a text file that is held.

use holdfs::fs::jobs;
use holdfs::holding::{Change, read_edit};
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

/// The two sides of the diff that a person is shown.
fn shown_texts(project: &Project, change: &Change) -> [String; 2] {
    let (old, new) = read_edit(&project.rig.disk.project, &change.edits[0], 1 << 20).unwrap();
    [old, new].map(|text| String::from_utf8(text.unwrap()).unwrap().trim_end().to_owned())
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
fn a_file_that_is_open_for_writing_is_not_resolved_over_the_hosts_other_lines() {
    let project = project();
    project.agent("put Makefile agent\nb\nc\nd\ne");
    let view = project.rig.view(Agent);
    let writer = view.open("Makefile", libc::O_WRONLY).unwrap();
    view.write(writer, Some(0), "AGENT").unwrap();
    project.host("put Makefile host\nb\nc\nd\nE");
    let ids = [project.only_change().id];
    let refusal = jobs::rebase(&mut project.rig.core.job(), &ids).unwrap().remove(0).unwrap_err();
    assert!(refusal.message.contains("being written"), "{refusal}");
    view.close(writer);
    resolve(&project);
    project.approve();
    assert_eq!(project.real().read("Makefile"), "AGENT\nb\nc\nd\nE");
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
fn a_merge_keeps_the_held_edits_and_what_only_the_host_changed() {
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
            let [old, new] = shown_texts(&project, &change);
            assert_eq!(old, text("host", hosts));
            project.rig.approve(&change.id).unwrap();
            let landed = project.real().read("Makefile").to_owned();
            assert_eq!(landed, new);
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

#[derive(Debug, Clone)]
enum Step {
    /// Each rewrites the line with this number, in the file as that side has it.
    AgentEdits(usize),
    HostEdits(usize),
    Show,
    Resolve,
    /// Approves the id that was last shown, however much has happened since.
    Approve,
}

#[test]
fn a_merge_never_lands_a_line_that_was_not_shown() {
    let step = prop_oneof![
        2 => (0..5usize).prop_map(Step::AgentEdits),
        2 => (0..5usize).prop_map(Step::HostEdits),
        3 => Just(Step::Show),
        1 => Just(Step::Resolve),
        3 => Just(Step::Approve),
    ];
    crate::steps::check_costly(step.boxed(), 60, |steps| {
        let (project, mut shown) = (project(), None);
        let real = || project.real().read("Makefile").to_owned();
        for (number, step) in steps.iter().enumerate() {
            let edit = |text: &str, at: usize| {
                let mut lines = Vec::from_iter(text.lines().map(String::from));
                lines[at] = format!("step{number}");
                format!("put Makefile {}", lines.join("\n"))
            };
            let mut expected = real();
            match step {
                Step::AgentEdits(at) => {
                    project.agent(&edit(project.view(Agent).read("Makefile"), *at));
                }
                Step::HostEdits(at) => {
                    project.host(&edit(&expected, *at));
                    continue;
                }
                Step::Show => {
                    let change = project.rig.queue().pop();
                    shown = change.map(|change| (shown_texts(&project, &change), change.id));
                }
                Step::Resolve if project.held().is_empty() => {}
                Step::Resolve => resolve(&project),
                Step::Approve => {
                    if let Some(([old, new], id)) = &shown
                        && project.rig.approve(id).is_ok()
                    {
                        assert_eq!(*old, expected);
                        expected.clone_from(new);
                    }
                }
            }
            assert_eq!(real(), expected);
        }
    });
}
