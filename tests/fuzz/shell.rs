//! The input is an `.envrc` in a small project that exists only in memory. Each of its lines is
//! also the data of a command that is complete by construction. Nothing is ever run.

use std::path::Path;

use holdfs::path::RelPath;
use holdfs::references::shell::commands_in;
use holdfs::references::{self, Content, References};
use holdfs::version::Kind;

use crate::pick;

const DIRS: [&str; 3] = ["", "sub", "bin"];
const FILES: [(&str, &str); 6] = [
    ("a.sh", ". ./.envrc\n"),
    ("a.py", "import os\n"),
    ("sub/a.js", "require('./b')\n"),
    ("sub/.envrc", "source_up\n"),
    ("package.json", r#"{"scripts": {"build": "sh a.sh", "test": "npm run build"}}"#),
    ("Makefile", "all:\n\t./a.sh\n"),
];

struct Project<'a>(&'a [u8]);

impl Content for Project<'_> {
    fn kind(&self, path: &RelPath) -> Option<Kind> {
        match path.as_bytes() {
            b"link" => Some(Kind::Symlink),
            name if DIRS.iter().any(|it| it.as_bytes() == name) => Some(Kind::Dir),
            _ => self.bytes(path, u64::MAX).map(|_| Kind::File),
        }
    }

    fn bytes(&self, path: &RelPath, _: u64) -> Option<Vec<u8>> {
        match path.as_bytes() {
            b".envrc" => Some(self.0.into()),
            b"link" => Some("sub".into()),
            name => FILES.iter().find(|it| it.0.as_bytes() == name).map(|it| it.1.into()),
        }
    }

    fn names(&self, dir: &RelPath) -> Vec<(RelPath, Kind)> {
        let all = FILES.iter().map(|it| (RelPath::new(it.0).unwrap(), Kind::File));
        all.filter(|(path, _)| path.parent() == *dir).collect()
    }
}

fn named(envrc: &[u8]) -> Vec<RelPath> {
    let (start, known) = (RelPath::new(".envrc").unwrap(), References::default());
    let found = references::follow_one(&Project(envrc), Path::new("/project"), &start, &known);
    for target in found.targets() {
        assert!(RelPath::new(target.path.as_bytes()).is_ok());
        // A hook begins a chain of its own, and after `husky .` the makefile is one.
        let first = target.chain[0].file.as_str();
        assert!(matches!(first, ".envrc" | "Makefile"), "{first}");
    }
    found.targets().map(|it| it.path.clone()).collect()
}

pub fn check(input: &[u8]) -> bool {
    let found = named(input);
    // What stands in a file takes nothing away from the commands before it.
    let marker = RelPath::new("marker.sh").unwrap();
    assert!(named(&[b"./marker.sh\n", input].concat()).contains(&marker));

    let lines = input.split(|&b| b == b'\n').take(16);
    lines.filter(|it| it.len() < 1024 && !it.contains(&0)).for_each(hides_nothing);
    !found.is_empty()
}

/// `data`, with `before` in front of each of the `special` bytes.
fn escaped(data: &[u8], special: &[u8], before: &[u8]) -> Vec<u8> {
    let each = |byte: &u8| [if special.contains(byte) { before } else { b"" }, &[*byte]].concat();
    data.iter().flat_map(each).collect()
}

/// Quoted data is one word, as it is to a POSIX shell, and the command after it is still seen.
fn hides_nothing(data: &[u8]) {
    let only = |allowed: &[u8]| -> Vec<u8> {
        data.iter().copied().filter(|b| b.is_ascii_digit() || allowed.contains(b)).collect()
    };
    let single = [b"'", &escaped(data, b"'", b"'\\'")[..], b"'"].concat();
    let double = [b"\"", &escaped(data, b"\"\\$`", b"\\")[..], b"\""].concat();
    let dollar = [b"$'", &escaped(data, b"'\\", b"\\")[..], b"'"].concat();
    let every: Vec<u8> = (1..=u8::MAX).filter(|b| !b.is_ascii_alphanumeric()).collect();
    let bare = [&escaped(data, &every, b"\\")[..], b"''"].concat();
    let quoted = [single, double, dollar, bare];
    let word = &quoted[pick(data, quoted.len())];
    let sum = only(b" +-*/%<>&|^!~");

    let alone = commands_in(&[b"echo ", &word[..], b" end"].concat());
    assert_eq!(alone, [[b"echo".to_vec(), data.into(), b"end".into()]]);
    for (before, middle, after) in [
        ("echo ", &word[..], ""),
        ("echo \"$(echo ", word, ")\""),
        ("x=${y:-", word, "}"),
        ("cat <<< ", word, ""),
        ("case x in ", word, ") ;; esac"),
        ("echo x #", data, ""),
        ("cat <<'END'\n.", data, "\nEND"),
        ("echo $((1", &sum, "1))"),
        ("((x = 1", &sum, "1))"),
    ] {
        let text = [before.as_bytes(), middle, after.as_bytes(), b"\n./marker.sh\n"].concat();
        let last = commands_in(&text).pop();
        assert_eq!(last, Some(vec![b"./marker.sh".into()]), "{}", text.escape_ascii());
    }
}
