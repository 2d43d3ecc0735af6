//! The harness notices a script whose set-up fails.

use super::{Jail, Project};

#[test]
fn a_check_that_could_not_be_made_fails_its_script() {
    let project = Project::with("put a.txt text");
    project.real.sh("not grep marker a.txt; lacks marker cat a.txt; fails_saying 'No such' cat b");
    for (script, message) in [
        ("not grep text a.txt", "should have failed"),
        ("not grep marker missing.txt", "another reason"),
        ("not no-such-program", "another reason"),
        ("not holdfs --no-such-option", "another reason"),
        ("denied cat a.txt", "should have failed"),
        ("denied cat missing.txt", "should have said"),
        ("lacks text cat a.txt", "should have failed"),
    ] {
        project.real.exits(99, &format!("{script}; true")).says(message);
    }
    project.real.exits(1, "lacks marker cat missing.txt; true");
}

#[test]
fn a_jails_script_fails_with_any_of_its_commands() {
    let project = Project::with("");
    let mut jail = Jail::start(&project, "");
    assert_eq!(jail.attempt("false; echo text"), (false, "text".into()));
    assert_eq!(jail.attempt("false || true; echo text"), (true, "text".into()));
}
