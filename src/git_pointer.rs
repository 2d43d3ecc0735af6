//! The file `.git` that stands for a git directory elsewhere: `gitdir: PATH`.
//!
//! holdfs must find the directory that git finds, so this follows `read_gitfile_gently` in git's
//! `setup.c`: only line ends are trimmed, and a space or a tab is part of the path.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Git refuses a larger pointer.
pub const LIMIT: u64 = 1 << 20;

const PREFIX: &[u8] = b"gitdir: ";

/// The path in a pointer, or `None` if git would refuse the text. A relative path starts from the
/// directory that has the pointer.
pub fn target(text: &[u8]) -> Option<&Path> {
    let rest = text.strip_prefix(PREFIX)?;
    let has_path = !without_line_ends(rest).is_empty();
    (has_path && text.len() as u64 <= LIMIT).then(|| path_in(rest))
}

/// The pointer that git writes for `target`.
pub fn text(target: &Path) -> Vec<u8> {
    [PREFIX, target.as_os_str().as_bytes(), b"\n"].concat()
}

/// The path in a file such as `commondir`, which git reads like a pointer without the prefix.
pub fn path_in(text: &[u8]) -> &Path {
    // To git the path is a C string, so it ends at the first NUL.
    let path = without_line_ends(text).split(|&byte| byte == 0).next().unwrap_or_default();
    Path::new(OsStr::from_bytes(path))
}

fn without_line_ends(mut text: &[u8]) -> &[u8] {
    while let [rest @ .., b'\n' | b'\r'] = text {
        text = rest;
    }
    text
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_pointer_leads_where_git_says() {
        let temp = tempfile::tempdir().unwrap();
        let top = temp.path().canonicalize().unwrap();
        for name in ["a", "a ", "a\t", " a", "a\n", "a\nb"] {
            fs::create_dir_all(top.join(name).join("objects")).unwrap();
            fs::create_dir_all(top.join(name).join("refs")).unwrap();
            fs::write(top.join(name).join("HEAD"), "ref: refs/heads/main\n").unwrap();
        }
        let padded = |size: u64| format!("gitdir: a{}", "\n".repeat(size as usize - 9));
        for (pointer, expected) in [
            ("gitdir: a", Some("a")),
            ("gitdir: a\r\n\n\r", Some("a")),
            ("gitdir: a \n", Some("a ")),
            ("gitdir: a\t\n", Some("a\t")),
            ("gitdir:  a\n", Some(" a")),
            ("gitdir: a\nb\n", Some("a\nb")),
            ("gitdir: a\0b\n", Some("a")),
            ("gitdir: a\n\0", Some("a\n")),
            (&padded(LIMIT), Some("a")),
            (&padded(LIMIT + 1), None),
            ("gitdir: \r\n", None),
            ("gitdir:a\n", None),
            ("GITDIR: a\n", None),
            ("\u{feff}gitdir: a\n", None),
        ] {
            assert_eq!(target(pointer.as_bytes()), expected.map(Path::new), "{pointer:.20?}");
            fs::write(top.join("pointer"), pointer).unwrap();
            let mut git = Command::new("git");
            git.args(["rev-parse", "--resolve-git-dir"]).arg(top.join("pointer"));
            let said = String::from_utf8(git.output().unwrap().stdout).unwrap();
            let found = said.strip_suffix('\n').map(Path::new);
            assert_eq!(found, expected.map(|name| top.join(name)).as_deref(), "{pointer:.20?}");
        }
    }

    #[test]
    fn a_written_pointer_reads_back() {
        let path = Path::new(OsStr::from_bytes(b"../.git/modules/\xff b "));
        assert_eq!(target(&text(path)), Some(path));
    }
}
