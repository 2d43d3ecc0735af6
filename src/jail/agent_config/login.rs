//! The login that `holdfs login` made, which the private homes of all projects share.
//!
//! Agents replace their login file by a rename, so it cannot be a mount. Each home has a copy.
//! A refresh token works once, so a copy that an agent has refreshed must soon reach the others:
//! each run passes changes on while it lasts, and looks at its start for those of killed runs.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};
use serde::{Deserialize, Serialize};

use super::files::{Access, Files, Stamp};
use super::record::{self, Hash};
use super::{Description, Report};
use crate::bytes::{Bytes, decode, show};
use crate::error::{Doing, Error, Result};
use crate::own_files;

const INTERVAL: Duration = Duration::from_millis(200);
const LOGIN: &str = "login";
const SHARERS: &str = "homes.json";
const LARGEST: usize = 1 << 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sharers {
    /// Each home that has a copy, with the hash of the login as it last had it from or gave it to
    /// the others.
    pub homes: BTreeMap<String, Hash>,
}

pub struct SharedLogin {
    dir: PathBuf,
    /// In a home.
    file: PathBuf,
}

/// Keeps one home in step until it is dropped.
pub(super) struct Keeper {
    stop: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// What a login file has. Only the keys that `holdfs login` left in it are shared: agents add
/// other logins to the same file, such as those for one project's MCP servers.
#[derive(Default, PartialEq)]
struct Login(BTreeMap<String, serde_json::Value>);

impl Login {
    /// A file that is half written or emptied must not replace a login that works.
    fn read(files: &Files, name: impl AsRef<Path>) -> Option<Self> {
        let content = files.read(name.as_ref()).filter(|content| content.len() <= LARGEST)?;
        serde_json::from_slice(&content).ok().map(Self).filter(|login| !login.0.is_empty())
    }

    /// The part that has the keys of `shared`, if there is any.
    fn part_like(mut self, shared: &Self) -> Option<Self> {
        self.0.retain(|key, _| shared.0.contains_key(key));
        (!self.0.is_empty()).then_some(self)
    }

    fn bytes(&self) -> Vec<u8> {
        serde_json::to_vec(&self.0).expect("it was read from JSON")
    }

    fn hash(&self) -> Hash {
        Hash::of(&self.bytes())
    }
}

impl SharedLogin {
    /// `None` if the agent has no login. `states` is the parent of the state directories.
    pub fn new(states: &Path, preset: &str, description: &Description) -> Option<Self> {
        let file = description.login.as_ref()?.file.to_path_buf();
        Some(Self { dir: states.join(".logins").join(preset), file })
    }

    fn what(&self) -> String {
        format!("update the shared login in {}", show(&self.dir))
    }

    /// Runs `change` under the lock, and saves what it did to the list of homes.
    fn locked<T>(
        &self,
        change: impl FnOnce(&Files, &mut Sharers) -> std::io::Result<T>,
    ) -> Result<T> {
        let shared = Files::create(&self.dir).doing(self.what())?;
        let lock = own_files::open_to_append(&self.dir.join("lock")).doing(self.what())?;
        lock.lock().doing(self.what())?;
        let before: Sharers = record::read(&self.dir.join(SHARERS))?;
        let mut sharers = before.clone();
        let outcome = change(&shared, &mut sharers).doing(self.what());
        if sharers != before {
            record::write(&self.dir.join(SHARERS), &sharers)?;
        }
        outcome
    }

    /// There is no other copy of a refreshed token that will be passed on, so it is flushed.
    fn store(&self, shared: &Files, login: &Login) -> std::io::Result<()> {
        shared.write(Path::new(LOGIN), &login.bytes(), Access::Data)?;
        File::open(self.dir.join(LOGIN))?.sync_all()
    }

    /// A state directory for the jail of one login, which is as private as the login will be.
    pub fn scratch(&self, states: &Path) -> Result<tempfile::TempDir> {
        Files::create(&self.dir).doing(self.what())?;
        own_files::scratch_dir(states, ".login-").doing(self.what())
    }

    /// Shares the login that an agent has just left in `home`.
    pub fn take_from(&self, home: &Path) -> Result<()> {
        let login = Files::open(home).ok().and_then(|home| Login::read(&home, &self.file));
        let login = login.ok_or_else(|| {
            Error::new(format_args!("the agent left no login in ~/{}", show(&self.file)))
                .hint("nothing has changed; try again, and finish the login before you leave it")
        })?;
        self.locked(|shared, _| self.store(shared, &login))
    }

    /// Removes the login, and its copy in every home. Says whether there was one.
    pub fn remove(&self) -> Result<bool> {
        self.locked(|shared, sharers| {
            let existed = shared.stamp(Path::new(LOGIN)).is_some();
            shared.remove(Path::new(LOGIN), Path::new(""))?;
            // What one agent did to its home must not keep the login in the others.
            let mut outcome = Ok(existed);
            sharers.homes.retain(|name, _| {
                let Ok(home) = Files::open(&PathBuf::from_bytes(decode(name))) else {
                    return false;
                };
                let Err(cause) = home.remove(&self.file, &self.file) else { return false };
                let file = show(&self.file);
                outcome = Err(std::io::Error::other(format!("{name}/{file} is left: {cause}")));
                true
            });
            outcome
        })
    }

    /// Gives `home` the login, unless there is none or the home has one of its own.
    pub(super) fn keep_in_step(self, home: &Path, report: &mut Report) -> Result<Option<Keeper>> {
        if !self.dir.join(LOGIN).exists() {
            return Ok(None);
        }
        let (key, home) = (show(home).into_owned(), Files::open(home).doing(self.what())?);
        let is_shared = self.locked(|shared, sharers| {
            for (other, agreed) in &mut sharers.homes {
                if let Ok(other) = Files::open(&PathBuf::from_bytes(decode(other))) {
                    self.collect(shared, &other, agreed)?;
                }
            }
            let Some(login) = Login::read(shared, LOGIN) else { return Ok(false) };
            let has_its_own = Login::read(&home, &self.file).is_some_and(|own| own != login);
            if has_its_own && !sharers.homes.contains_key(&key) {
                return Ok(false);
            }
            self.give(&home, &login)?;
            sharers.homes.insert(key.clone(), login.hash());
            Ok(true)
        })?;
        if !is_shared {
            report.login = Some("this home's own; log out in the jail to use the shared one");
            return Ok(None);
        }
        report.login = Some("shared between projects");
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let keep = move || {
            let mut seen = None;
            loop {
                let is_last = stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
                let shared = self.dir.join(LOGIN).metadata().ok().map(|meta| Stamp::of(&meta));
                let now = Some((shared, home.stamp(&self.file)));
                // After a failure it tries again, and so does the next run's start.
                if now != seen && self.exchange(&key, &home).is_ok() {
                    seen = now;
                }
                if is_last {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().spawn(keep).doing("watch the shared login")?;
        Ok(Some(Keeper { stop: Some(stop), thread: Some(thread) }))
    }

    /// Puts the shared keys in a home's login file, and leaves its other keys.
    fn give(&self, home: &Files, login: &Login) -> std::io::Result<()> {
        let mut own = Login::read(home, &self.file).unwrap_or_default();
        if login.0.iter().all(|(key, value)| own.0.get(key) == Some(value)) {
            return Ok(());
        }
        if home.stamp(&self.file).is_some() && home.read(&self.file).is_none() {
            home.set_aside(&self.file)?;
        }
        own.0.extend(login.0.clone());
        home.write(&self.file, &own.bytes(), Access::Data).map(drop)
    }

    /// Shares a home's login if its agent has changed it, unless a later one is shared already.
    fn collect(&self, shared: &Files, home: &Files, agreed: &mut Hash) -> std::io::Result<()> {
        let Some(login) = Login::read(shared, LOGIN) else { return Ok(()) };
        let own = Login::read(home, &self.file).and_then(|own| own.part_like(&login));
        let Some(own) = own.filter(|own| own.hash() != *agreed) else { return Ok(()) };
        let changed = |files: &Files, name| files.stamp(name).map(|stamp| stamp.changed);
        if login.hash() == *agreed || changed(home, &self.file) > changed(shared, Path::new(LOGIN))
        {
            self.store(shared, &own)?;
            *agreed = own.hash();
        }
        Ok(())
    }

    fn exchange(&self, key: &str, home: &Files) -> Result<()> {
        self.locked(|shared, sharers| {
            let Some(agreed) = sharers.homes.get_mut(key) else { return Ok(()) };
            self.collect(shared, home, agreed)?;
            if let Some(login) = Login::read(shared, LOGIN)
                && login.hash() != *agreed
            {
                self.give(home, &login)?;
                *agreed = login.hash();
            }
            Ok(())
        })
    }
}
