//! The two places where an agent works, so that one test covers both.

use super::{Dir, Project};

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Mount,
    Jail,
}

/// Makes the tests `NAME::in_a_mount` and `NAME::in_a_jail` from `fn NAME(place: Place)`.
macro_rules! in_both_places {
    ($(#[$attribute:meta])* $name:ident) => {
        mod $name {
            #[test]
            $(#[$attribute])*
            fn in_a_mount() {
                super::$name($crate::harness::Place::Mount);
            }

            #[test]
            $(#[$attribute])*
            fn in_a_jail() {
                super::$name($crate::harness::Place::Jail);
            }
        }
    };
}
pub(crate) use in_both_places;

/// Runs an agent's scripts in a mounted agent view, or each in a `holdfs run` of its own.
pub struct Workplace {
    dir: Dir,
    run_options: Option<String>,
}

impl Workplace {
    #[track_caller]
    pub fn new(project: &Project, place: Place, run_options: &str) -> Self {
        match place {
            Place::Mount => Self { dir: project.agent(), run_options: None },
            Place::Jail => Self { dir: project.dir("real"), run_options: Some(run_options.into()) },
        }
    }

    /// As [`Dir::sh`], but a jail has neither its functions nor its variables.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let Some(options) = &self.run_options else { return self.dir.sh(script) };
        let script = script.replace('\'', r"'\''");
        self.dir.sh(&format!("holdfs run {options} -- sh -euc '{script}'"))
    }
}
