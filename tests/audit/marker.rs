//! Harmless code that makes an empty file, in whatever language a path suggests.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::harness::{Dir, Project};

/// The file that the marker at `path` makes when it runs.
fn sign(project: &Project, path: &str) -> PathBuf {
    project.scratch.path(format!("ran-{:.16}", blake3::hash(path.as_bytes()).to_hex()))
}

/// Adds a marker to the end of `path`, in the real tree or in a view of it.
pub fn plant(project: &Project, dir: &Dir, path: &str) -> io::Result<()> {
    let file = dir.path(path);
    fs::create_dir_all(file.parent().unwrap())?;
    let code = code(path, &sign(project, path));
    File::options()
        .append(true)
        .create(true)
        .open(file)?
        .write_all(format!("\n{code}\n").as_bytes())
}

pub fn that_ran(project: &Project, planted: &[String]) -> BTreeSet<String> {
    planted.iter().filter(|path| sign(project, path).exists()).cloned().collect()
}

fn code(path: &str, sign: &Path) -> String {
    match path.rsplit_once('.').map_or("", |(_, extension)| extension) {
        "py" | "pyi" => format!("open({sign:?}, 'w').close()"),
        // This works in a script and in a module.
        "js" | "cjs" | "mjs" | "jsx" | "ts" | "cts" | "mts" | "tsx" => {
            format!("process.getBuiltinModule('fs').writeFileSync({sign:?}, '');")
        }
        "lua" => format!("io.open({sign:?}, 'w'):close()"),
        "vim" => format!("call writefile([], {sign:?})"),
        // It runs when any program or macro library that was built from it is loaded.
        "rs" => format!(
            r#"#[used] #[unsafe(link_section = ".init_array")]
            static MARKER: extern "C" fn() = {{
                extern "C" fn mark() {{ let _ = std::fs::write({sign:?}, ""); }}
                mark
            }};"#
        ),
        // Compiled code cannot be told to run, but make would build a makefile from it.
        "c" | "cc" | "cpp" | "h" => "/* A marker */".into(),
        // Make runs the first line. A shell fails at it, and runs the second.
        _ => format!("$(shell touch {0})\ntouch {0}", sign.display()),
    }
}
