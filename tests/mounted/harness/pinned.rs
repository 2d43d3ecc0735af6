//! The packages that `.ci/packages` installs at the versions in `fixtures/tool-versions`.

use std::path::Path;

/// The path of a package's program, which has the name in the table's first column.
#[track_caller]
pub fn program(name: &str) -> String {
    let lines = include_str!("../../../fixtures/tool-versions").lines();
    let mut rows = lines.map(|line| Vec::from_iter(line.split(' ')));
    let row = rows.find(|row| row[0] == name).expect("the table lists the program");
    let [_, client, _, version, target, ..] = row[..] else { panic!("{row:?} needs five columns") };
    let bin = if client == "npm" { "node_modules/.bin" } else { "bin" };
    // These packages' install scripts, which do not run, would put the native program in `bin`.
    let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let bin = match name {
        "claude" => format!("node_modules/@anthropic-ai/claude-code-linux-{processor}"),
        "opencode" => format!("node_modules/opencode-linux-{processor}/bin"),
        _ => bin.into(),
    };
    let path = format!("/usr/local/lib/holdfs-tests/{name}-{version}/{bin}/{name}");
    assert!(Path::new(&path).exists(), "{path} is missing: run `.ci/packages {target}`");
    path
}

/// A command that starts Python with the pinned package of this program on its path.
pub fn python_with(name: &str) -> String {
    let path = program(name);
    format!("PYTHONPATH={} python3", Path::new(&path).ancestors().nth(2).unwrap().display())
}
