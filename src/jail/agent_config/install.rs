//! Brings the copy and the private home up to date with what was found on the host.

use std::io;
use std::path::{Path, PathBuf};

use super::document::Table;
use super::files::{Access, Files, SET_ASIDE, Stamp};
use super::filter::{self, Filtered, Refusal};
use super::gather::{Found, Role, USERS};
use super::record::{Copied, Hash, Record};
use super::{Report, short};
use crate::bytes::{Bytes, decode, show};

/// The agent's own additions to a directory of guards are named up to this many.
const MOST_NAMED: usize = 20;

pub struct Installer<'a> {
    /// The filtered files, which no jail can write.
    copy: Files,
    home: Files,
    old: &'a Record,
    new: Record,
    report: &'a mut Report,
}

/// A file's name in the private home. The organisation's files have none.
fn in_home(name: &Path) -> Option<&Path> {
    name.strip_prefix(USERS).ok()
}

fn key(name: &Path) -> String {
    show(name).into()
}

impl<'a> Installer<'a> {
    pub fn new(copy: Files, home: Files, old: &'a Record, report: &'a mut Report) -> Self {
        let new = Record { holdfs: env!("CARGO_PKG_VERSION").into(), ..Record::default() };
        Self { copy, home, old, new, report }
    }

    /// Whether a file has to be read: it has changed since it was filtered, or its copy is gone.
    pub fn is_stale(&self, name: &Path, found: &Found) -> bool {
        let is_current = |old: &Copied| {
            // A power cut can leave a copy empty.
            let is_whole = |hash| {
                if found.role.restricts() {
                    self.copy.read(name).is_some_and(|content| Hash::of(&content) == hash)
                } else {
                    self.has(name)
                }
            };
            old.source == found.stamp && old.blake3.is_none_or(is_whole)
        };
        self.old.holdfs != self.new.holdfs
            || !self.old.files.get(&key(name)).is_some_and(is_current)
    }

    /// Takes out what earlier runs put in and `is_kept` no longer wants.
    pub fn withdraw(&mut self, is_kept: impl Fn(&Path) -> bool) -> io::Result<()> {
        let name_of = |key: &str| PathBuf::from_bytes(decode(key));
        for (name, old) in self.old.files.iter().map(|(key, old)| (name_of(key), old)) {
            if !is_kept(&name) {
                self.withdraw_file(&name, old.blake3)?;
            }
        }
        for name in self.old.settings.keys().map(|key| name_of(key)).filter(|name| !is_kept(name)) {
            self.copy.remove(&name, Path::new(USERS))?;
            self.merge(&name, &Table::default())?;
        }
        Ok(())
    }

    fn withdraw_file(&self, name: &Path, content: Option<Hash>) -> io::Result<()> {
        self.copy.remove(name, Path::new(USERS))?;
        let Some(name) = in_home(name).filter(|_| content.is_some()) else { return Ok(()) };
        if self.home.stamp(name).is_some() && self.hash_in_home(name) != content {
            return self.home.set_aside(name);
        }
        self.home.remove(name, &name.iter().take(1).collect::<PathBuf>())
    }

    fn hash_in_home(&self, name: &Path) -> Option<Hash> {
        self.home.read(name).map(|content| Hash::of(&content))
    }

    /// `filtered` is `None` if the file is not stale.
    pub fn file(
        &mut self,
        name: &Path,
        found: &Found,
        filtered: Option<Result<Filtered<Vec<u8>>, Refusal>>,
    ) -> io::Result<()> {
        let old = self.old.files.get(&key(name));
        let old_hash = old.and_then(|old| old.blake3);
        let secret = Copied { source: found.stamp, blake3: None, tokens: Vec::new(), placed: None };
        let mut new = match filtered {
            None => old.cloned().unwrap_or(secret),
            Some(Ok(Filtered { kept, tokens })) => {
                self.copy.write(name, &kept, found.access)?;
                Copied { blake3: Some(Hash::of(&kept)), tokens, ..secret }
            }
            Some(Err(Refusal::Secret)) => self.withdraw_file(name, old_hash).map(|()| secret)?,
            Some(Err(Refusal::Faulty(_) | Refusal::FaultyAndHarmless(_))) => {
                return self.withdraw_file(name, old_hash);
            }
        };
        self.report.tokens_in(&found.known_as, &new.tokens);
        match (new.blake3, in_home(name)) {
            (None, _) => self.report.left_out.push(short(&found.known_as)),
            (Some(_), Some(place)) => {
                new.placed = self.place(name, place, found, &new, old_hash)?
            }
            (Some(_), None) => {}
        }
        self.new.files.insert(key(name), new);
        Ok(())
    }

    /// Puts a file of the copy in the private home. Returns its stamp, unless the agent's stays.
    fn place(
        &mut self,
        name: &Path,
        place: &Path,
        found: &Found,
        new: &Copied,
        old_hash: Option<Hash>,
    ) -> io::Result<Option<Stamp>> {
        let is_guard = matches!(found.role, Role::Guard);
        if let Some(stamp) = self.home.stamp(place) {
            // Another run's agent may have written to a guard just before its stamp was taken.
            if new.placed == Some(stamp) && !is_guard {
                return Ok(new.placed);
            }
            let own = self.hash_in_home(place);
            let is_users = own.is_some() && (own == old_hash || own == new.blake3);
            if !is_users && !is_guard && own.is_some() && old_hash == new.blake3 {
                self.report.own.push(format!("~/{}", show(place)));
                return Ok(None);
            }
            if is_users && new.placed == Some(stamp) && own == new.blake3 {
                return Ok(new.placed);
            }
            if !is_users {
                self.home.set_aside(place)?;
                self.report.replaced.push(format!("~/{}", show(place)));
            }
        }
        let content = self.copy.read(name).ok_or(io::ErrorKind::NotFound)?;
        self.home.write(place, &content, found.access).map(Some)
    }

    pub fn settings(
        &mut self,
        name: &Path,
        found: &Found,
        users: Filtered<Table>,
    ) -> io::Result<()> {
        self.report.tokens_in(&found.known_as, &users.tokens);
        let content =
            filter::syntax_of_settings(name).write(&users.kept).map_err(io::Error::other)?;
        if self.copy.read(name).as_ref() != Some(&content) {
            self.copy.write(name, &content, Access::Data)?;
        }
        let own = self.merge(name, &users.kept)?;
        if found.role.restricts() && !own.0.is_empty() {
            let more = (own.0.len() > MOST_NAMED).then(|| "and more".into());
            let keys: Vec<_> = own.0.into_keys().take(MOST_NAMED).chain(more).collect();
            let place = show(in_home(name).unwrap_or(name));
            self.report.own.push(format!("~/{place} ({})", keys.join(", ")));
        }
        self.new.settings.insert(key(name), users.kept);
        Ok(())
    }

    /// Puts `users` in place of the user's earlier part of a settings file. Returns the agent's part.
    fn merge(&mut self, name: &Path, users: &Table) -> io::Result<Table> {
        let Some(place) = in_home(name) else { return Ok(Table::default()) };
        let syntax = filter::syntax_of_settings(name);
        let present = self.home.read(place).and_then(|content| syntax.parse(&content).ok());
        let base = self.old.settings.get(&key(name));
        let mut merged = present.clone().unwrap_or_default();
        base.inspect(|base| merged.subtract(base));
        merged.overlay(users);
        // Before the first merge, a person may have set the file up in the jail, tokens included.
        let loses_nothing = |present: &Table| {
            let mut lost = present.clone();
            lost.subtract(&merged);
            lost.0.is_empty()
        };
        let present = present.filter(|present| base.is_some() || loses_nothing(present));
        if present.is_none() && self.home.stamp(place).is_some() {
            self.home.set_aside(place)?;
            self.report.replaced.push(format!("~/{}", show(place)));
        }
        let write = |table: &Table| syntax.write(table).map_err(io::Error::other);
        let content = write(&merged)?;
        if merged.0.is_empty() {
            self.home.remove(place, place)?;
        } else if present.as_ref().map(write).transpose()?.as_ref() != Some(&content) {
            self.home.write(place, &content, Access::Data)?;
        }
        merged.subtract(users);
        Ok(merged)
    }

    /// Names what the agent has added to a directory of guards, where it could outrank them.
    pub fn note_additions(&mut self, name: &Path) {
        let Some(dir) = in_home(name) else { return };
        let is_own = |path: &PathBuf| {
            self.copy.stamp(&Path::new(USERS).join(path)).is_none()
                && !show(path).contains(SET_ASIDE)
        };
        let own = self.home.list(dir).into_iter().filter(is_own).take(MOST_NAMED);
        let own: Vec<_> = own.map(|path| format!("~/{}", show(&path))).collect();
        self.report.own.extend(own);
    }

    /// Whether the copy has something under this name.
    pub fn has(&self, name: &Path) -> bool {
        self.copy.stamp(name).is_some()
    }

    pub fn finish(self) -> Record {
        self.new
    }
}
