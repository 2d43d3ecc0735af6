//! The files of `rules/`, which are part of the program.

macro_rules! embed {
    ($($name:literal)*) => {
        &[$((concat!($name, ".ron"), include_str!(concat!("../../rules/", $name, ".ron")))),*]
    };
}

/// Each name with its text. The order within a directory is that of its rules.
static FILES: &[(&str, &str)] = embed![
    "bytecode" "environments" "fallback" "generic" "git-bookkeeping" "git-held" "inert" "known"
    "agent-config" "outputs" "presets" "references" "secrets" "swap" "temporary" "writable"
    "catalogue/agents" "catalogue/automation" "catalogue/desktop" "catalogue/editors"
    "catalogue/git" "catalogue/go" "catalogue/infrastructure" "catalogue/jvm" "catalogue/dotnet"
    "catalogue/native" "catalogue/node" "catalogue/other-languages" "catalogue/php"
    "catalogue/python" "catalogue/python-imports" "catalogue/ruby" "catalogue/rust"
    "catalogue/shells"
    "inspect/git-config" "inspect/lines" "inspect/node" "inspect/python" "inspect/rust"
    "inspect/values" "inspect/vscode" "inspect/agents"
    "origins/hints" "origins/not-commands"
];

/// Those whose names begin with `prefix`.
pub fn files(prefix: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().copied().filter(move |(name, _)| name.starts_with(prefix))
}

pub fn text(name: &str) -> &'static str {
    files(name).next().expect("the file is embedded").1
}

/// Every file, each after a line with its name.
pub fn all() -> String {
    FILES.iter().flat_map(|&(name, text)| ["// rules/", name, "\n", text]).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    fn count(dir: &Path) -> usize {
        let entries = std::fs::read_dir(dir).unwrap().map(|it| it.unwrap().path());
        entries.map(|it| if it.is_dir() { count(&it) } else { 1 }).sum()
    }

    #[test]
    fn every_file_of_the_directory_is_embedded() {
        assert_eq!(super::FILES.len(), count(&Path::new(env!("CARGO_MANIFEST_DIR")).join("rules")));
    }
}
