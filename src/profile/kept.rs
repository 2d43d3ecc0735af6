//! The two profiles in a project's state directory: the grants that the user saved, and a copy of
//! the project's profile as the user accepted it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{IN_PROJECT, Item, Profile, Source, format};
use crate::bytes::show;
use crate::error::{Doing, Result};
use crate::journal::{Event, Op};
use crate::own_files;
use crate::project::Project;
use crate::written::Written;

const SAVED: &str = "profile.ron";
const TRUSTED: &str = "trusted-profile.ron";

/// A person's decision about what later runs are granted.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// Accepts exactly these bytes as the project's profile.
    Trust(#[serde(with = "crate::bytes")] Vec<u8>),
    Distrust,
    Save(Vec<Item>),
    Unsave(Vec<Item>),
}

pub struct Kept {
    dir: PathBuf,
}

impl Kept {
    pub fn of(project: &Project) -> Self {
        Self { dir: project.state.clone() }
    }

    pub fn saved(&self) -> Result<Profile> {
        let file = self.dir.join(SAVED);
        let entries = format::parse(&Written::open(&file)?)?;
        Ok(Profile { source: Source::Saved, file, entries })
    }

    pub fn trusted(&self) -> Result<Option<Vec<u8>>> {
        let file = self.dir.join(TRUSTED);
        Written::bytes(&file, File::open(&file))
    }

    /// Makes the edit once `record` has put it into the journal. The caller has the project's lock.
    pub fn edit(&self, edit: &Edit, record: impl FnOnce(Event) -> Result<()>) -> Result<()> {
        let event = |op, items: &[Item]| {
            let grants = Some(items.iter().map(Item::to_string).collect());
            Event { op, grants, ..Event::default() }
        };
        let saved = || -> Result<BTreeSet<_>> {
            Ok(self.saved()?.entries.into_iter().map(|entry| entry.item).collect())
        };
        let (name, content, event) = match edit {
            Edit::Trust(bytes) => {
                let entries = format::parse(&Written::new(IN_PROJECT, bytes)?)?;
                let items: Vec<_> = entries.into_iter().map(|entry| entry.item).collect();
                let blake3 = Some(blake3::hash(bytes).to_string());
                (TRUSTED, Some(bytes.clone()), Event { blake3, ..event(Op::Trust, &items) })
            }
            Edit::Distrust => (TRUSTED, None, event(Op::Distrust, &[])),
            Edit::Save(items) => {
                let text = format::write(saved()?.union(&items.iter().cloned().collect()))?;
                // A profile past the limit would stop every later run.
                Written::new(show(&self.dir.join(SAVED)), text.as_bytes())?;
                (SAVED, Some(text.into()), event(Op::Save, items))
            }
            Edit::Unsave(items) => {
                let text = format::write(saved()?.iter().filter(|item| !items.contains(item)))?;
                (SAVED, Some(text.into()), event(Op::Unsave, items))
            }
        };
        record(event)?;
        self.replace(name, content).doing(format_args!("write {}", show(&self.dir.join(name))))
    }

    fn replace(&self, name: &str, content: Option<Vec<u8>>) -> io::Result<()> {
        let path = self.dir.join(name);
        match content {
            Some(content) => own_files::replace_durably(&path, &content),
            None => own_files::remove(&path).and_then(|()| own_files::flush_name(&path)),
        }
    }
}
