//! Writes one file's part of a patch, as `git apply` takes it. See `git-diff(1)`.

use std::io::{self, Write};

use gix_hash::Kind;
use gix_zlib::Compression;
use gix_zlib::stream::deflate;

use super::format;
use crate::path::RelPath;
use crate::text::diff;
use crate::tree::Tree;

const BASE_85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// The most bytes that one line of a binary patch stands for.
const BINARY_LINE: usize = 52;

/// All that git knows of a file's type and permissions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Plain = 0o100644,
    Executable = 0o100755,
    Symlink = 0o120000,
}

#[derive(Clone, Copy)]
pub struct Blob<'a> {
    pub path: &'a RelPath,
    pub mode: Mode,
    pub content: &'a [u8],
}

/// Git applies a binary patch only if it names both versions by the repository's hash function.
pub struct Patcher(Kind);

impl Patcher {
    pub fn of(tree: Option<&Tree>) -> Self {
        let dir = RelPath::new(".git").expect("it is a name");
        Self(tree.and_then(|tree| format::check(tree, &dir).ok()).unwrap_or(Kind::Sha1))
    }

    /// It is empty if git sees no difference.
    pub fn patch(&self, old: Option<Blob>, new: Option<Blob>) -> io::Result<Vec<u8>> {
        let (Some(source), Some(target)) = (old.or(new), new.or(old)) else {
            return Ok(Vec::new());
        };
        if (source.mode == Mode::Symlink) != (target.mode == Mode::Symlink) {
            return Ok([self.patch(old, None)?, self.patch(None, new)?].concat());
        }
        let (before, after) = (quoted("a/", source.path), quoted("b/", target.path));
        let mut text = Vec::new();
        writeln!(text, "diff --git {before} {after}")?;
        let title = text.len();
        match (old.map(|old| old.mode as u32), new.map(|new| new.mode as u32)) {
            (None, Some(mode)) => writeln!(text, "new file mode {mode:o}")?,
            (Some(mode), None) => writeln!(text, "deleted file mode {mode:o}")?,
            (Some(old), Some(new)) if old != new => {
                writeln!(text, "old mode {old:o}\nnew mode {new:o}")?
            }
            _ => {}
        }
        if source.path != target.path {
            writeln!(text, "rename from {}", quoted("", source.path))?;
            writeln!(text, "rename to {}", quoted("", target.path))?;
        }
        let [old_content, new_content] =
            [old, new].map(|side| side.map_or(&[][..], |blob| blob.content));
        if old_content == new_content {
            return Ok(if text.len() == title { Vec::new() } else { text });
        }
        writeln!(text, "index {}..{}", self.id(old)?, self.id(new)?)?;
        if old_content.contains(&0) || new_content.contains(&0) {
            writeln!(text, "GIT binary patch")?;
            // The second is for applying the patch in reverse.
            write_literal(&mut text, new_content)?;
            write_literal(&mut text, old_content)?;
        } else {
            writeln!(text, "--- {}", old.map_or("/dev/null", |_| &before))?;
            writeln!(text, "+++ {}", new.map_or("/dev/null", |_| &after))?;
            text.extend(diff::unified(old_content, new_content));
        }
        Ok(text)
    }

    fn id(&self, blob: Option<Blob>) -> io::Result<gix_hash::ObjectId> {
        let Some(Blob { content, .. }) = blob else { return Ok(self.0.null()) };
        gix_object::compute_hash(self.0, gix_object::Kind::Blob, content)
            .map_err(|error| io::Error::other(error.to_string()))
    }
}

/// In C's quotes, unless every byte is a visible ASCII character that needs none.
fn quoted(prefix: &str, path: &RelPath) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let name: String = path.as_bytes().iter().map(escape).collect();
    let quote = if path.as_bytes().iter().copied().all(is_plain) { "" } else { "\"" };
    format!("{quote}{prefix}{name}{quote}")
}

/// The content is deflated. Each line has a letter for its count of bytes, and those in base 85.
fn write_literal(text: &mut Vec<u8>, content: &[u8]) -> io::Result<()> {
    let mut packer = deflate::Write::new(Vec::new(), Compression::BEST_SPEED);
    packer.write_all(content).and_then(|()| packer.flush())?;
    writeln!(text, "literal {}", content.len())?;
    for line in packer.into_inner().chunks(BINARY_LINE) {
        let length = line.len() as u8;
        text.push(if length <= 26 { b'A' + length - 1 } else { b'a' + length - 27 });
        for group in line.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let number = u32::from_be_bytes(padded);
            text.extend(
                (0..5).rev().map(|place| BASE_85[(number / 85_u32.pow(place) % 85) as usize]),
            );
        }
        text.push(b'\n');
    }
    writeln!(text)
}
