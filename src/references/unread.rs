//! What stays gated when a file cannot be read or understood. A failure never frees a file.

use std::collections::BTreeSet;

use super::command::is_script;
use super::content::{Content, Obstacle};
use super::follow::{As, At, Follower};
use super::found::Extent;
use super::{FILE_LIMIT, TEXT_LIMIT};
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::version::Kind;

fn unread(path: &RelPath, why: &str) -> At {
    let name = if path.is_root() { "the project".into() } else { path.to_string() };
    At::new(RuleInfo::builtin(Builtin::Unread), name, path, RelPath::root()).part(why)
}

impl Follower<'_> {
    /// The file at `path` could name any other, so every file is gated.
    pub fn gate_everything(&mut self, path: &RelPath, why: &str) {
        let at = unread(path, why);
        self.note(&at, format!("{why}, so every file is held"));
        self.gate(&at, &RelPath::root(), Extent::Tree);
    }

    /// Nothing is known to lead into `path`, so only what is in it is gated.
    pub fn gate_unlisted(&mut self, path: &RelPath) {
        let at = unread(path, "it cannot be read");
        self.note(&at, "it cannot be read, so what is in it is held and names nothing".into());
        self.gate_unspelled(&at, path, Extent::Tree);
    }

    pub(super) fn answer_failures(&mut self) {
        for (path, obstacle) in self.content.take_failures() {
            // Containers leave such files. Neither the user's tools nor the agent can read them.
            if obstacle == Obstacle::Foreign {
                self.unfollowed(&path.to_string(), "only another user can read it".into());
                continue;
            }
            if obstacle == Obstacle::Failed {
                self.try_again_later();
            }
            self.gate_everything(&path, "it cannot be read");
        }
    }

    /// The content of a file, which may be large if it is text. A compiled program has none.
    pub(super) fn whole(&mut self, path: &RelPath) -> Option<Vec<u8>> {
        let content = self.content.unwatched();
        match content.try_bytes(path, FILE_LIMIT) {
            Ok(None) if self.content.kind(path) == Some(Kind::File) => {}
            attempt => return self.content.noting(path, attempt),
        }
        if self.is_for_review {
            let why = format!("it is over {} MiB, so what it names is not shown", FILE_LIMIT >> 20);
            self.unfollowed(&path.to_string(), why);
            return None;
        }
        let Some(head) = self.content.noting(path, content.head(path)) else {
            self.unfollowed(&path.to_string(), "its content is not at hand".into());
            return None;
        };
        if head.contains(&0) && !head.starts_with(b"#!") {
            return None;
        }
        let text = self.content.bytes(path, TEXT_LIMIT);
        if text.is_none() {
            self.gate_everything(path, &format!("it is larger than {} MiB", TEXT_LIMIT >> 20));
        }
        text
    }

    /// For a text that its reader could not finish: every word that looks like a script is one.
    pub fn salvage(&mut self, at: &At, text: &[u8]) {
        let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@".contains(byte);
        let words: BTreeSet<_> = text.split(|byte| byte.is_ascii() && !is_in_word(byte)).collect();
        for word in words.into_iter().filter(|word| !word.starts_with(b"//")) {
            // What stood before the slash of `$root/a.sh` was a variable.
            let tail = word.iter().position(|&byte| byte == b'/').map(|slash| &word[slash + 1..]);
            let has_ending =
                word.rsplit(|&byte| byte == b'/').take(1).any(|name| name.contains(&b'.'));
            if is_script(word) {
                self.file(at, word, Some(As::Program));
            } else if has_ending {
                continue;
            }
            for name in tail.into_iter().flat_map(|tail| [word, tail]) {
                let path = self.resolve(&at.cwd, name);
                if path.is_some_and(|path| self.is(&path, Kind::File)) {
                    self.file(at, name, Some(As::Program));
                }
            }
        }
    }
}
