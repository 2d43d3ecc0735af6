//! Commits that lost a race. The host and a view have both committed to one branch since the last
//! sync, which in a shared repository would have put one commit on top of the other. So the view's
//! are made again on the host's tip.

use gix_hash::{ObjectId, oid};
use gix_object::tree::Editor;
use gix_object::{Data, Kind, TreeRef, WriteTo};

use super::Sync;
use super::indexes::is_current;
use super::outgoing::Verdict;
use crate::git::diff::Difference;
use crate::git::examine::Examined;
use crate::git::fault::{Fault, Result, refuse};
use crate::git::files::at;
use crate::git::history::leads_to;
use crate::git::objects::Objects;
use crate::git::refs::Value;
use crate::path::RelPath;

/// More commits than this were not made in a race.
const MOST: usize = 20;

struct Trees<'a>(&'a Objects<'a>);

impl gix_object::Find for Trees<'_> {
    fn try_find<'a>(
        &self,
        id: &oid,
        buffer: &'a mut Vec<u8>,
    ) -> gix_error::Result<Option<Data<'a>>> {
        let Ok(content) = self.0.read(id, Kind::Tree) else { return Ok(None) };
        *buffer = content;
        Ok(Some(Data { kind: Kind::Tree, object_hash: self.0.hash, data: buffer }))
    }
}

impl Sync<'_, '_> {
    /// The commits have been cleared and imported. Returns whether they have landed on the branch.
    pub(super) fn replay(&mut self, name: &RelPath, examined: &Examined) -> Result<bool> {
        let [host, base] = [&self.host.refs, &self.fork.refs].map(|refs| refs.get(name)?.id());
        let Some((host, base)) = host.zip(base) else { return Ok(false) };
        if !self.is_plain_race(name, examined, base) || !leads_to(self.objects, host, base) {
            return Ok(false);
        }
        let what = format!("the commits of {name}, made again on {host}");
        self.sides.real.record(&at(&self.repository.dir, "objects"), what)?;
        self.memo.unflushed = true;
        let mut tip = host;
        for (id, links) in examined.commits.iter().rev() {
            let edits = self.differences(Some(links.parents[0]), Some(*id))?;
            let Some(tree) = self.apply(name, tip, &edits)? else { return Ok(false) };
            let Some(again) = self.commit_again(id, tree, tip)? else { return Ok(false) };
            tip = again;
        }
        // On their new base, the same edits could be named or gated.
        let mut again = self.examiner.examine(tip, self.offer_of(Vec::new()), self.fork)?;
        let work_tree = self.host.checked_out(name);
        if let Verdict::Stays = self.clear(name, &mut again, work_tree)? {
            return Ok(false);
        }
        // The views' reflogs have the first commits, whose only copies will be the host's.
        self.keep(examined.tip, name)?;
        // The views move first. If the host's ref then cannot, they are merely ahead of it.
        self.set_view(name, Some(Value::Id(tip)))?;
        self.fork.refs.set(name, Some(&Value::Id(host)));
        self.report.replayed.push((name.clone(), examined.commits.len()));
        self.give(name, Some(Value::Id(tip))).map(|()| true)
    }

    /// Whether the commits are a short line from `base`, and no other new ref points into them.
    fn is_plain_race(&self, name: &RelPath, examined: &Examined, base: ObjectId) -> bool {
        let commits = &examined.commits;
        let is_line = commits.iter().all(|(_, links)| links.parents.len() == 1);
        let mut others =
            self.view.refs.0.iter().filter(|(other, value)| {
                *other != name && self.fork.refs.get(other) != Some(value)
            });
        let points_into = |(_, value): (_, &Value)| {
            let target = value.id().and_then(|id| self.objects.peel(id).ok());
            target.is_some_and(|(target, _)| commits.iter().any(|(id, _)| *id == target))
        };
        commits.len() <= MOST
            && is_line
            && commits.last().is_some_and(|(_, links)| links.parents[0] == base)
            && !others.any(points_into)
    }

    /// The tree of the commit `onto` with these edits. `None` if they collide with the host's, or
    /// if one has waited for a person, who was then told where it would land.
    fn apply(
        &self,
        name: &RelPath,
        onto: ObjectId,
        edits: &[Difference],
    ) -> Result<Option<ObjectId>> {
        let (finder, tree) = (&self.checker.finder, self.objects.commit(&onto)?.tree);
        let work_tree = self.host.checked_out(name);
        let work_tree =
            work_tree.filter(|number| self.repository.work_trees[*number].root.is_some());
        let conversion = work_tree.map(|number| &self.checker.conversions[number]);
        let content = self.objects.read(&tree, Kind::Tree)?;
        let top = TreeRef::from_bytes(&content, self.objects.hash).map_err(malformed)?;
        let trees = Trees(self.objects);
        let mut editor = Editor::new(top.into(), &trees, self.objects.hash);
        for edit in edits {
            let now = finder.find(&tree, &edit.path)?;
            // Both sides commit from one work tree. If that still has the view's version, it is
            // the later one.
            let is_later = || {
                conversion.is_some_and(|conversion| is_current(self.sides.tree, conversion, edit))
            };
            let is_directory = now != finder.leaf(&tree, &edit.path)?;
            let is_file = |dir: RelPath| !matches!(finder.leaf(&tree, &dir), Ok(None));
            if is_directory
                || edit.path.ancestors().any(is_file)
                || now != edit.old && now != edit.new && !is_later()
                || self.fork.has_gated(&self.repository.root().append(&edit.path))
            {
                return Ok(None);
            }
            let names = edit.path.names().map(<&gix_object::bstr::BStr>::from);
            match edit.new {
                Some(item) => editor.upsert(names, item.kind, item.id),
                None => editor.remove(names),
            }
            .map_err(malformed)?;
        }
        let store = |tree: &gix_object::Tree| {
            let mut content = Vec::new();
            tree.write_to(&mut content)?;
            self.add_to_host(Kind::Tree, &content)
        };
        editor.write(store).map(Some)
    }

    /// The same author, dates and message on another tree and parent. `None` if it is signed.
    fn commit_again(&self, id: &oid, tree: ObjectId, parent: ObjectId) -> Result<Option<ObjectId>> {
        let content = self.objects.read(id, Kind::Commit)?;
        let commit = gix_object::CommitRef::from_bytes(&content, self.objects.hash);
        if commit.map_err(malformed)?.extra_headers.iter().any(|(key, _)| *key != "encoding") {
            return Ok(None);
        }
        let rest = content.splitn(3, |byte| *byte == b'\n').nth(2).unwrap_or_default();
        let start = format!("tree {tree}\nparent {parent}\n");
        self.add_to_host(Kind::Commit, &[start.as_bytes(), rest].concat()).map(Some)
    }

    fn add_to_host(&self, kind: Kind, content: &[u8]) -> Result<ObjectId> {
        let id = gix_object::compute_hash(self.objects.hash, kind, content).map_err(malformed)?;
        self.writer.iter().try_for_each(|writer| writer.add_object(&id, kind, content))?;
        Ok(id)
    }
}

fn malformed(error: impl std::fmt::Display) -> Fault {
    refuse(format_args!("it cannot be put on top of the host's commits: {error}"))
}
