//! Gives the host the objects of commits that have been cleared.

use gix_object::Kind;

use super::Sync;
use crate::git::fault::Result;
use crate::git::files::at;
use crate::git::judge::{Needed, refuse_stand_in};
use crate::git::objects::Objects;
use crate::git::real_git::RealGit;
use crate::git::unseen::Unseen;
use crate::version::{Shape, Version};

/// More objects than this become a pack, as when git itself receives them.
const MOST_LOOSE: usize = 100;

impl Sync<'_, '_> {
    pub(super) fn import(
        &mut self,
        missing: &[Needed],
        what: impl std::fmt::Display,
    ) -> Result<()> {
        let Some(writer) = self.writer.as_ref().filter(|_| !missing.is_empty()) else {
            return Ok(());
        };
        let what = format!("{} objects for {what}", missing.len());
        let record = || self.sides.real.record(&at(&self.repository.dir, "objects"), what);
        self.memo.unflushed = true;
        import_objects(self.objects, (writer, record), self.checker.unseen, missing)
    }
}

/// Each object of `missing` comes after those that it names. If one is unsound, none is written.
pub(in crate::git) fn import_objects(
    objects: &Objects,
    (writer, record): (&RealGit, impl FnOnce() -> std::io::Result<()>),
    unseen: &Unseen,
    missing: &[Needed],
) -> Result<()> {
    objects.restart_count();
    let is_pack = missing.len() > MOST_LOOSE;
    let read_sound = |object: &Needed| -> Result<Vec<u8>> {
        let content = objects.read(&object.id, object.kind)?;
        if let (Kind::Blob, Some(path)) = (object.kind, &object.path) {
            refuse_stand_in(path, &content)?;
        }
        Ok(content)
    };
    if !is_pack {
        missing.iter().try_for_each(|object| read_sound(object).map(drop))?;
    }
    record()?;
    let read = |object: &Needed| -> Result<Vec<u8>> {
        let content = read_sound(object)?;
        if object.kind == Kind::Blob {
            // An LFS object comes before its pointer, which is not looked at again.
            let lfs_content = objects.lfs().import(&content, writer)?;
            if object.passes {
                // This comes before the host has the blob, in case the daemon dies in between.
                let own = Version::of(Shape::FILE, &content).blake3;
                let hashes: Vec<_> = lfs_content.into_iter().chain([own]).collect();
                unseen.note_passed(&hashes)?;
            }
        }
        Ok(content)
    };
    if is_pack {
        // Newest first, so that the versions that git reads most are whole.
        writer.add_pack(objects.hash, missing.len(), |pack| {
            missing.iter().rev().try_for_each(|object| {
                Ok(pack.add(object.id, object.kind, object.path.as_ref(), read(object)?)?)
            })
        })?;
        objects.reopen_packs();
    } else {
        objects.restart_count();
        for object in missing {
            writer.add_object(&object.id, object.kind, &read(object)?)?;
        }
    }
    Ok(())
}
