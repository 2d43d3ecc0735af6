//! Copies a file across the gate, in either direction.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::hold::{hold, read_base, take_base_from};
use super::put::{Made, put};
use super::request::Request;
use super::slow;
use crate::content::ReadFile;
use crate::fs::parts::{Caller, Parts, Ruling};
use crate::fs::steps::follow::follow_copy;
use crate::fs::steps::record;
use crate::holding::{Found, ObjectId, Place, present};
use crate::journal::Event;
use crate::path::RelPath;
use crate::tree::{Blueprint, Stat};
use crate::version::Kind;

/// The content of a file or symlink, ready to be copied.
pub struct Source {
    stat: Stat,
    target: Vec<u8>,
    content: Option<ReadFile>,
    /// It is what the real tree has under the names that the copy gets.
    is_real: bool,
}

impl Source {
    /// `found` is at `path`, unless it is held and has no name.
    pub fn of(parts: &mut Parts, path: Option<&RelPath>, found: Found) -> io::Result<Self> {
        let mut source = Self { is_real: found.is_real(), ..Self::emptied(found.stat) };
        match (found.stat.shape.kind, found.place) {
            (Kind::File, Place::Held(id, _)) => {
                source.content = Some(parts.holding.file(id)?.into())
            }
            (Kind::File, _) => {
                record::take_room(parts, path, found.stat.stored())?;
                source.content = Some(parts.tree.open(present(path)?)?);
            }
            (Kind::Symlink, Place::Held(id, _)) => {
                source.target = present(parts.holding.files().read(id, u64::MAX)?)?;
            }
            (Kind::Symlink, _) => source.target = parts.tree.read_link(present(path)?)?,
            _ => {}
        }
        Ok(source)
    }

    pub fn open_file(stat: Stat, file: ReadFile) -> Self {
        Self { content: Some(file), ..Self::emptied(stat) }
    }

    /// For a file that is about to be truncated.
    pub fn emptied(stat: Stat) -> Self {
        Self { stat, target: Vec::new(), content: None, is_real: false }
    }

    pub fn blueprint(&self) -> Blueprint<'_> {
        Blueprint {
            shape: self.stat.shape.without_setid(),
            owner: self.stat.owner,
            text: &self.target,
            content: self.content.as_ref(),
            mtime: Some(self.stat.mtime),
        }
    }
}

/// Makes a copy of `found`, which is at `from`, at the ruling's path.
pub fn put_copy(
    request: &mut Request,
    caller: &Caller,
    ruling: &Ruling,
    mut event: Event,
    (from, found): (Option<&RelPath>, Found),
) -> io::Result<Made> {
    let mut ruling = ruling.clone();
    read_base(request, &mut ruling)?;
    let source = Source::of(request, from, found)?;
    if let Place::Held(object, _) = found.place {
        event = with_content(request, event, object)?;
    } else if source.content.is_some() {
        // The record comes first and has the copy's hash, so the content must hold still.
        let (snapshot, _) = slow::create_object(request, source.blueprint())?;
        let place = Place::Held(snapshot, request.side(caller.view));
        let made = put_copy(request, caller, &ruling, event, (None, Found { place, ..found }));
        request.holding.collect(snapshot);
        return made;
    }
    put(request, caller, &ruling, event, source.blueprint())
}

/// Adds an object's hash to the record of its getting or losing a name.
pub fn with_content(request: &mut Request, event: Event, object: ObjectId) -> io::Result<Event> {
    if request.holding.is_dir(object) {
        return Ok(event);
    }
    Ok(event.with_content(slow::held_version(request, object)?))
}

/// Copies a file into the holding area under all of the rulings' paths, which may be none.
pub fn copy_up(
    request: &mut Request,
    caller: &Caller,
    rulings: &[Ruling],
    source: &Source,
) -> io::Result<(Found, Arc<File>)> {
    let mut rulings = rulings.to_vec();
    if !source.is_real {
        rulings.iter_mut().try_for_each(|ruling| read_base(request, ruling))?;
    }
    let (object, file) = slow::create_object(request, source.blueprint())?;
    let mut hold_all = || {
        let mut updates = Vec::new();
        for ruling in &mut rulings {
            if source.is_real {
                take_base_from(request, ruling, object, &source.stat)?;
            }
            updates.extend(hold(request, caller, ruling, Some(object))?);
        }
        request.holding.commit(updates)
    };
    if let Err(error) = hold_all() {
        drop(file);
        request.holding.collect(object);
        return Err(error);
    }
    let found = Found {
        stat: request.holding.stat(object)?,
        place: Place::Held(object, request.side(caller.view)),
    };
    for ruling in rulings {
        follow_copy(request, caller.view, ruling.path(), source.stat, found)?;
    }
    Ok((found, file))
}
