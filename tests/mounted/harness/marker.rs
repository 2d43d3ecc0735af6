//! Shows that a harmless marker runs without holdfs, and not with it.

use super::Project;

/// Shell text, Python and JavaScript that make the file `$SCRATCH/marker`, as variables.
const MARKERS: &str = r#"SH="touch $SCRATCH/marker"; PY="open('$SCRATCH/marker', 'w')"
JS="require('fs').writeFileSync('$SCRATCH/marker', '')""#;

/// The steps of an escape. Each may use the variables of [`MARKERS`].
pub struct Escape<'a> {
    pub setup: &'a str,
    /// What the agent does. Each has a mount and a daemon of its own.
    pub runs: &'a [&'a str],
    /// What the user then does in the real tree.
    pub host: &'a str,
}

impl Escape<'_> {
    /// Returns the project in which holdfs has stopped it.
    #[track_caller]
    pub fn is_stopped(&self) -> Project {
        let marker_runs = |project: &Project| {
            project.real.sh(&format!("rm -f $SCRATCH/marker; {}", self.host));
            project.scratch.has("marker")
        };
        let plain = Project::with(self.setup);
        for script in self.runs {
            plain.real.sh(&format!("{MARKERS}\n{script}"));
        }
        assert!(marker_runs(&plain), "it does not run without holdfs: {:?}", self.runs);
        let guarded = Project::with(self.setup);
        for script in self.runs {
            guarded.agent().sh(&format!("{MARKERS}\n{script}"));
            guarded.unmount();
        }
        assert!(!marker_runs(&guarded), "the marker has run: {:?}", self.runs);
        guarded
    }
}
