//! Keeps a held file and the real one together, where an inspector can merge them: inert edits go
//! to the real tree, the host's come to the view, and only the rest waits.

use std::io;

use super::gate::Ruling;
use super::nodes::Backing;
use super::{Core, ViewId};
use crate::holding::{Entry, ObjectId, Update};
use crate::journal::{Event, Op};
use crate::path::RelPath;
use crate::policy::{Inspector, Verdict};
use crate::tree::{Blueprint, Owner, inode};
use crate::version::{Kind, Shape, Side, Version};

const SIDES: [Side; 2] = [Side::Agent, Side::Ide];

/// A real file, or a base.
struct Text {
    content: Vec<u8>,
    version: Version,
}

impl Core {
    /// The inspector that would merge a file held by this ruling.
    pub(super) fn merger(&self, view: ViewId, ruling: &Ruling) -> Option<Inspector> {
        let inspector = self.views[view].policy.inspect(&ruling.decision.rule);
        inspector.filter(|it| it.merges() && ruling.is(Verdict::Hold))
    }

    /// The real version when the view took the file's lock, if it has that lock.
    pub(super) fn base_at_lock(
        &self,
        side: Side,
        path: &RelPath,
        inspector: Inspector,
    ) -> Option<Version> {
        let lock = self.holding.layer(side).get(inspector.lock(path)?.as_bytes())?;
        lock.terms.guarded.as_deref().copied()
    }

    /// A view's lock is private and does not stop the host. What the host writes between the lock
    /// and its rename would look like something that the view had removed, so the base is taken now.
    pub(super) fn guarded(&self, view: ViewId, lock: &Ruling) -> Option<Box<Version>> {
        let path = lock.path.as_bytes().strip_suffix(b".lock");
        let path = RelPath::new(path.filter(|_| lock.is(Verdict::Private))?).ok()?;
        let inspector = self.merger(view, &self.rule(view, &path, Shape::FILE).ok()?)?;
        self.save_base(&path, inspector).ok()?.map(Box::new)
    }

    /// The real version, with its content saved for a merge.
    pub(super) fn save_base(
        &self,
        path: &RelPath,
        inspector: Inspector,
    ) -> io::Result<Option<Version>> {
        match self.tree.stat(path)? {
            Some(it)
                if it.shape.kind == Kind::File && inspector.too_large(path, it.size).is_none() =>
            {
                let (hash, size) = self.store.put(&self.tree.open(path)?)?;
                Ok(Some(Version::new(it.shape, size, hash)))
            }
            _ => self.tree.version(path),
        }
    }

    pub(super) fn is_merged(&self, side: Side, path: &RelPath) -> bool {
        self.holding.layer(side).get(path.as_bytes()).is_some_and(|it| it.terms.merged)
    }

    fn merged_paths(&self) -> Vec<(RelPath, Inspector)> {
        let entries = SIDES.into_iter().flat_map(|side| self.holding.layer(side).iter());
        let merged = entries.filter(|(_, entry)| entry.terms.merged);
        merged.filter_map(|(path, it)| Some((path.clone(), Inspector::of(&it.rule)?))).collect()
    }

    /// Removes the lock of a landing that a crash interrupted. Its entry is still there.
    pub(super) fn clear_own_locks(&self) {
        for lock in self.merged_paths().iter().filter_map(|(path, it)| it.lock(path)) {
            if let Err(error) = self.holding.unlock(&self.tree, &lock) {
                log::warn!("cannot remove {lock:?}: {error}");
            }
        }
    }

    pub(super) fn merge_all(&mut self) {
        self.merged_paths().iter().for_each(|(path, _)| self.merge_at(path));
    }

    /// Merges what either view holds at `path`. What fails stays held, and is tried again later.
    pub(super) fn merge_at(&mut self, path: &RelPath) {
        for side in SIDES {
            if self.is_merged(side, path)
                && let Err(error) = self.merge(side, path)
            {
                log::warn!("{path:?} stays held: {error}");
            }
        }
    }

    pub(super) fn merge(&mut self, side: Side, path: &RelPath) -> io::Result<()> {
        if let Some(entry) = self.holding.layer(side).get(path.as_bytes()).cloned()
            && let Some(id) = entry.object
            && let Some(inspector) = self.ready_merger(side, path, &entry, id)?
        {
            self.merge_by(inspector, side, path, entry, id)?;
        }
        self.drop_if_moot(side, path).map(drop)
    }

    /// The entry's inspector, if the file stands by itself and nobody is writing it.
    fn ready_merger(
        &self,
        side: Side,
        path: &RelPath,
        entry: &Entry,
        id: ObjectId,
    ) -> io::Result<Option<Inspector>> {
        let object = self.holding.object(id)?;
        let layer = self.holding.layer(side);
        let is_held = |dir| layer.get(dir).is_some_and(|it| !it.terms.private);
        let alone = object.shape.kind == Kind::File
            && object.names.len() == 1
            && entry.binding().is_none()
            && !path.ancestor_bytes().any(is_held)
            && self.tree.is_dir(&path.parent());
        let mut inspector = Inspector::of(&entry.rule).filter(|_| alone && !self.has_writer(id));
        // A view that has been mounted since may have stricter options.
        for view in self.views.ids().into_iter().filter(|it| self.views[*it].side == side) {
            let now = self.merger(view, &self.rule(view, path, object.shape)?);
            inspector = inspector.filter(|it| now == Some(*it));
        }
        Ok(inspector)
    }

    fn has_writer(&self, id: ObjectId) -> bool {
        let held = Backing::Held(id);
        let in_view = |view: ViewId| {
            let view = &self.views[view];
            let writers = view.handles.values().filter(|it| it.writer.is_some());
            let mut open = writers.filter_map(|it| view.nodes.get(it.node).ok());
            open.any(|node| {
                let grant = node.open.as_ref().and_then(|it| it.grant.as_ref());
                node.backing == held || grant.is_some_and(|it| it.backing == held)
            })
        };
        self.dirty.contains_key(&held) || self.views.ids().into_iter().any(in_view)
    }

    fn merge_by(
        &mut self,
        inspector: Inspector,
        side: Side,
        path: &RelPath,
        entry: Entry,
        id: ObjectId,
    ) -> io::Result<()> {
        let (Some(held), Some((base, real))) =
            (self.holding.read(id, Inspector::LIMIT)?, self.base_and_real(path, &entry)?)
        else {
            return Ok(());
        };
        let [base_content, real_content] = [&base, &real].map(|it| Some(&it.as_ref()?.content[..]));
        let Some(merge) = inspector.merge(path, base_content, &held, real_content) else {
            return Ok(());
        };
        let (was, owner) = self.holding.object(id).map(|it| (it.shape, it.owner))?;
        // The real file keeps its mode, and the view follows it unless it has chosen another.
        let real_shape = real.as_ref().map_or(was, |it| it.version.shape());
        let kept_mode = base.as_ref().is_some_and(|it| it.version.shape() == was);
        let shape = if kept_mode { real_shape } else { was };
        let rewrites = merge.held != held || shape != was;
        let lock = inspector.lock(path);
        let is_locked_in = |side| {
            let lock = lock.as_ref().and_then(|it| self.holding.layer(side).get(it.as_bytes()));
            lock.is_some_and(|it| !it.is_gone())
        };
        // Whoever has the view's lock may have read the file, and would write the host's edits away.
        if rewrites && SIDES.into_iter().any(is_locked_in)
            || real.is_none() && was.mode & !0o664 != 0
        {
            return Ok(());
        }

        let mut views = self.views.ids().into_iter().map(|it| &self.views[it]);
        let event = Event {
            path: Some(path.clone()),
            rule: Some(entry.rule.id.clone()),
            view: Some(side),
            run: views.find(|it| it.side == side).map(|it| it.run),
            ..Event::default()
        };
        if let Some(content) = merge.real.filter(|it| Some(&it[..]) != real_content) {
            let event = Event { process: entry.terms.process.clone(), ..event.clone() };
            let to = (&content[..], real_shape, owner);
            if inspector == Inspector::GitConfig {
                crate::git::remote::note_added(real_content.unwrap_or_default(), &content)?;
            }
            self.land_merged((path, lock.as_ref()), event, real.as_ref(), to)?;
        }

        let mut next = entry.clone();
        next.terms.base = merge.base.as_ref().map(|it| Version::of(real_shape, it));
        if next.terms.base == entry.terms.base && !rewrites {
            return Ok(());
        }
        merge.base.iter().try_for_each(|it| self.store.put_bytes(it).map(drop))?;
        if rewrites {
            let detail = Some("merged with the real file".into());
            let event = Event { op: Op::Write, verdict: Some(Verdict::Hold), detail, ..event };
            self.journal.append(&with_text(event, &merge.held, shape))?;
            let what = Blueprint { target: &merge.held, ..Blueprint::empty(shape, owner) };
            next.object = Some(self.holding.create(what)?.0);
        }
        let made = next.object;
        let committed = self.holding.commit(vec![Update::Set(side, path.clone(), next)]);
        made.into_iter().for_each(|it| self.holding.collect(it));
        self.epoch += 1;
        self.changed(None, path);
        committed
    }

    /// `None` if either is there but is no file that an inspector could read.
    fn base_and_real(
        &self,
        path: &RelPath,
        entry: &Entry,
    ) -> io::Result<Option<(Option<Text>, Option<Text>)>> {
        let real = match self.tree.stat(path)?.map(|it| it.shape) {
            None => None,
            Some(shape) => match self.tree.read(path, Inspector::LIMIT)? {
                Some(content) if shape.kind == Kind::File => {
                    Some(Text { version: Version::of(shape, &content), content })
                }
                _ => return Ok(None),
            },
        };
        let Some(version) = entry.terms.base else { return Ok(Some((None, real))) };
        let saved = self.store.get(&version.blake3);
        let content = saved.and_then(|it| inode::read_up_to(&it, Inspector::LIMIT)).ok().flatten();
        let content =
            content.filter(|it| version.kind == Kind::File && blake3::hash(it) == version.blake3);
        Ok(content.map(|content| (Some(Text { content, version }), real)))
    }

    fn land_merged(
        &mut self,
        (path, lock): (&RelPath, Option<&RelPath>),
        event: Event,
        real: Option<&Text>,
        to: (&[u8], Shape, Owner),
    ) -> io::Result<()> {
        if let Some(lock) = lock {
            self.holding.unlock(&self.tree, lock)?;
            if self.tree.stat(lock)?.is_some() {
                return Err(io::Error::other(format!("the host has {lock}")));
            }
        }
        real.iter().try_for_each(|it| self.store.put_bytes(&it.content).map(drop))?;
        let old = real.map(|it| it.version);
        let event = Event { op: Op::Land, verdict: Some(Verdict::Pass), old, ..event };
        self.recorded(&with_text(event, to.0, to.1), |core| {
            core.holding.land_merged(&core.tree, (path, lock), old, to).map_err(io::Error::other)
        })
    }
}

fn with_text(event: Event, content: &[u8], shape: Shape) -> Event {
    let Version { blake3, size, mode, .. } = Version::of(shape, content);
    Event { blake3: Some(blake3.to_string()), size: Some(size), mode: Some(mode), ..event }
}
