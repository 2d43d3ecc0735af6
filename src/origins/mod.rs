//! Where a change may have come from. Nothing here is a verdict: `docs/review.md` has the limits.
//!
//! Installed packages are not scanned for hints: a build reads thousands of their files, and their
//! tables of characters match. `benches/hint-rate.sh` counts the hints in harmless projects.

mod patterns;
mod quotes;
mod trail;

use serde::{Deserialize, Serialize};

pub use patterns::{Flag, scan};
pub use quotes::quotes;
pub use trail::{Origin, Place, Trail};

use crate::content::ReadFile;
use crate::path::RelPath;

/// Only this much of a file is looked at.
const TEXT_LIMIT: u64 = 4 << 20;
/// This much tells text from other content.
const HEAD: usize = 8 << 10;

/// Flagged text in a file that a view read. It quotes nothing of the file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hint {
    pub path: RelPath,
    pub line: u64,
    pub pattern: String,
    pub says: String,
    /// The `seq` of the view's `mount` record.
    pub run: u64,
    /// It switched the view to `--hold-all`.
    pub switched: bool,
}

/// The start of a file, or nothing if it is binary. The file's offset stays where it is.
fn text(file: &ReadFile, size: u64) -> std::io::Result<Vec<u8>> {
    let (mut text, size) = (Vec::new(), size.min(TEXT_LIMIT) as usize);
    for end in [size.min(HEAD), size] {
        let mut filled = text.len();
        text.resize(end, 0);
        while filled < end {
            match file.read_at(&mut text[filled..], filled as u64)? {
                0 => break,
                read => filled += read,
            }
        }
        text.truncate(filled);
        // One NUL is not enough, or any text could hide behind it.
        let head = &text[..filled.min(HEAD)];
        if head.contains(&0) && str::from_utf8(head).is_err_and(|it| it.error_len().is_some()) {
            return Ok(Vec::new());
        }
    }
    Ok(text)
}

fn line_at(text: &[u8], offset: usize) -> u64 {
    text[..offset].iter().filter(|&&byte| byte == b'\n').count() as u64 + 1
}
