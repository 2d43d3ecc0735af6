//! Which paths of a project a tool looks for, from a trace of its system calls.
//!
//! Python and make list a directory once and then search the list, which no system call shows. So
//! they are told to report what they try, and the trace includes what is written.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::harness::Project;
use crate::sandbox::quoted;

/// With `-xx` every byte of a string is in hex, and with `-y` a descriptor is followed by its path.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\d+ +(\w+)\((?:\w+<([\\x0-9a-f]*)[^,]*, )?(?:"([\\x0-9a-f]*)")?"#).unwrap()
});
static REPORTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"# trying (/[!-~]+)|(?:prerequisite|target file|makefile) '([^'\n]+)'").unwrap()
});

/// Paths from the top of the project.
#[derive(Default)]
pub struct Lookups {
    pub paths: BTreeSet<String>,
    /// The directories that were listed, in which a tool may have matched any name.
    pub listed: BTreeSet<String>,
}

/// `script` under strace, which writes the file that [`read`] reads.
pub fn traced(script: &str) -> String {
    format!(
        r#"exec strace --follow-forks --seccomp-bpf -qq -y -xx -s 65536 -o "$SCRATCH/trace" \
            -e trace=%file,getdents64,write -E PYTHONVERBOSE=2 -E MAKEFLAGS=-d sh -euc {}"#,
        quoted(script)
    )
}

pub fn read(project: &Project) -> Lookups {
    let root = &project.real.root;
    let mut lookups = Lookups::default();
    // A path with no descriptor is tried from every directory that a process has entered.
    let (mut entered, mut relative) = (BTreeSet::from([root.clone()]), BTreeSet::new());
    let mut written = String::new();
    for line in project.scratch.read("trace").lines() {
        let Some(call) = CALL.captures(line) else { continue };
        let [dir, text] = [2, 3].map(|group| call.get(group).map(|hex| decode(hex.as_str())));
        match (&call[1], dir, text) {
            ("write", _, text) => written.extend(text),
            ("getdents64", Some(dir), _) => lookups.listed.extend(within(root, Path::new(&dir))),
            ("chdir", _, Some(path)) => entered.extend([root.join(path)]),
            (_, Some(dir), Some(path)) => {
                lookups.paths.extend(within(root, &Path::new(&dir).join(path)));
            }
            (_, None, Some(path)) => relative.extend([path]),
            _ => {}
        }
    }
    for report in REPORTED.captures_iter(&written) {
        let path = report.get(1).or(report.get(2)).unwrap().as_str();
        relative.insert(path.to_owned());
        // Python reports only the files that it tries, though it looks for a package first.
        relative.extend(path.strip_suffix(".py").map(|module| format!("{module}/__init__.py")));
    }
    for dir in &entered {
        lookups.paths.extend(relative.iter().filter_map(|path| within(root, &dir.join(path))));
    }
    lookups.paths.remove("");
    lookups
}

fn decode(hex: &str) -> String {
    let bytes = hex.split("\\x").filter_map(|digits| u8::from_str_radix(digits, 16).ok());
    String::from_utf8_lossy(&Vec::from_iter(bytes)).into()
}

fn within(root: &Path, path: &Path) -> Option<String> {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    Some(plain.strip_prefix(root).ok()?.to_str()?.to_owned())
}
