//! What `holdfs --help` and the first man page say after the commands.

use std::fmt::Write;

/// Each heading has its terms, and each term has its meaning.
pub const SECTIONS: [(&str, &[(&str, &str)]); 3] = [
    (
        "Start with",
        &[
            ("holdfs run -- claude", "Run an agent, or any command, in this project"),
            (
                "holdfs run --draft NAME -- claude",
                "The same, and nothing lands until `draft land NAME`",
            ),
            ("holdfs review", "Go through what was held; or use status, diff and approve"),
        ],
    ),
    (
        "Words",
        &[
            ("real tree", "The project's directory on disk, which your own tools use"),
            ("view", "A mount of the project that checks each write: agent or ide"),
            ("held", "Written in a view, but not in the real tree until you approve"),
            ("land", "To reach the real tree; ordinary edits do so at once"),
            ("private", "Kept in the view for good, as node_modules and target are"),
            ("draft", "An agent's own copy of the project, which lands as a whole"),
            ("jail", "The sandbox of a run: the project, toolchains and your grants"),
            ("journal", "The signed record of every write and decision"),
        ],
    ),
    (
        "Exit status",
        &[
            ("0", "Done; but run exits with its command's status"),
            ("1", "Refused, or a check failed"),
            ("2", "Wrong usage"),
        ],
    ),
];

pub fn text() -> String {
    let mut text = String::new();
    for (heading, terms) in SECTIONS {
        let width = terms.iter().map(|(term, _)| term.len()).max().unwrap_or_default();
        // Writing to a string cannot fail.
        let _ = writeln!(text, "{heading}:");
        let _ = terms.iter().try_for_each(|(term, it)| writeln!(text, "  {term:width$}  {it}"));
        text.push('\n');
    }
    text.trim_end().into()
}
