//! Gives the host a repository or a linked work tree that a view has made, if nothing in it runs.
//! The host gets an empty one, and the commits follow as any others do.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use super::Core;
use crate::git::{self, Fault, Files, Repository, Value, at};
use crate::holding::{Edit, Update};
use crate::path::RelPath;
use crate::policy::{Inspector, Verdict};
use crate::tree::Blueprint;
use crate::version::{Kind, Shape, Side};

const SIDES: [Side; 2] = [Side::Agent, Side::Ide];

fn failed(error: crate::error::Error) -> Fault {
    io::Error::other(error.message).into()
}

impl Core {
    pub(super) fn adopt(&mut self, dir: &RelPath) -> Result<(), Fault> {
        if self.is_young(dir) {
            self.adopt_repository(dir)?;
        }
        let linked = self.overlay(Side::Agent).children(&at(dir, "worktrees"))?;
        for (own, _) in linked {
            if self.is_young(&own) && !self.is_young(dir) && !self.tree.is_grafted() {
                self.adopt_work_tree(dir, &own)?;
            }
        }
        Ok(())
    }

    pub(super) fn may_land_unasked(&self) -> bool {
        self.git.writers.iter().all(|(_, policy)| !policy.holds_all())
    }

    /// A repository at `root` takes that directory away from the hooks of the one around it. So it
    /// must be an ordinary directory, of which that one tracks nothing.
    fn is_free_root(&self, root: &RelPath) -> bool {
        let around = self.surroundings(None);
        let mut decisions =
            self.git.writers.iter().map(|(_, it)| it.judge_committed(root, Shape::DIR, &around));
        root.is_root()
            || self.tracked.has_beneath(&self.tree, root) == Some(false)
                && decisions.all(|it| it.verdict == Verdict::Pass)
    }

    fn adopt_repository(&mut self, dir: &RelPath) -> Result<(), Fault> {
        let Some(head) = git::read_head(&self.overlay(Side::Agent), dir) else { return Ok(()) };
        let holds =
            |side: &Side| self.holding.layer(*side).within(dir).any(|(_, it)| !it.terms.private);
        match SIDES.into_iter().filter(holds).collect::<Vec<_>>()[..] {
            // A person has approved its configuration.
            _ if self.tree.has(&at(dir, "config")) => {}
            [side] if self.may_land_unasked() => {
                let Some(parts) = self.inert_parts(side, dir)? else { return Ok(()) };
                let config = self.overlay(side).content(&at(dir, "config"), Inspector::LIMIT)?;
                git::remote::note_added(&[], &config.unwrap_or_default())?;
                self.land_proven(side, parts, "a new repository in which nothing runs")
                    .map_err(failed)?;
            }
            _ => return Ok(()),
        }
        let head = Some(head).filter(|it| it.id().is_none()).unwrap_or_else(Value::unborn);
        self.make_skeleton(
            dir,
            &["objects/info", "objects/pack", "refs/heads", "refs/tags"],
            &[],
            &head,
        )?;
        self.fork(dir)?;
        self.git.state.forks.entry(dir.clone()).or_default().heads.insert(dir.clone(), head);
        Ok(())
    }

    fn make_skeleton(
        &mut self,
        dir: &RelPath,
        dirs: &[&str],
        files: &[(&str, &[u8])],
        head: &Value,
    ) -> Result<(), Fault> {
        self.journal.append(&super::checked(&at(dir, "HEAD"), format!("nothing -> {head}")))?;
        git::make_skeleton(&self.tree, dir, dirs, files, head)
    }

    /// All that is held of a new repository, if the inspectors clear each file.
    fn inert_parts(&mut self, side: Side, dir: &RelPath) -> Result<Option<Vec<Edit>>, Fault> {
        let nested = at(dir, "modules");
        let held = self
            .holding
            .layer(side)
            .within(dir)
            .filter(|(path, it)| !it.terms.private && !path.starts_with(&nested));
        let paths: Vec<_> = held.map(|(path, _)| path.clone()).collect();
        let mut parts = Vec::new();
        for path in paths {
            let Some(edit) = self.held_edit(side, &path) else { return Ok(None) };
            let (Some((id, new)), None) = (edit.object.zip(edit.new), edit.old) else {
                return Ok(None);
            };
            let inspector = match path.strip_prefix(dir).unwrap_or_default().as_bytes() {
                b"" | b"hooks" | b"info" | b"branches" if new.is_dir() => None,
                b"config" => Some(Inspector::GitConfig),
                b"info/exclude" => Some(Inspector::GitExclude),
                name if name.starts_with(b"hooks/") => Some(Inspector::LfsHook),
                _ => return Ok(None),
            };
            let content = self.holding.read(id, Inspector::LIMIT)?;
            let is_inert = |it: Inspector| {
                new.kind == Kind::File
                    && content.is_some_and(|text| it.is_inert(&path, None, &text))
            };
            if !inspector.is_none_or(is_inert) {
                return Ok(None);
            }
            parts.push(edit);
        }
        let root =
            Repository::find(&self.tree, &self.overlay(side), dir).work_trees.swap_remove(0).root;
        let Some(root) = root.filter(|root| self.is_free_root(root)) else { return Ok(None) };
        if dir.name() == b".git" {
            return Ok(self.tree.is_dir(&root).then_some(parts));
        }
        let outer = dir.ancestors().rfind(|it| it.name() == b"modules").map(|it| it.parent());
        let project = self.tree.path()?;
        let is_tied =
            Repository::dir_of(&self.overlay(side), &project, &root).as_ref() == Some(dir);
        if !is_tied || outer.is_none_or(|outer| self.is_young(&outer)) {
            return Ok(None);
        }
        Ok(self.pointer(side, &root, dir)?.map(|pointer| [parts, vec![pointer]].concat()))
    }

    /// Rewrites the held file `root/.git` to lead to `dir` wherever the project is.
    fn pointer(&mut self, side: Side, root: &RelPath, dir: &RelPath) -> io::Result<Option<Edit>> {
        let path = at(root, ".git");
        let Some(held) =
            self.held_edit(side, &path).filter(|it| it.old.is_none()).and_then(|it| it.object)
        else {
            return Ok(None);
        };
        let text = [b"gitdir: ", &b"../".repeat(root.depth())[..], dir.as_bytes(), b"\n"].concat();
        if self.holding.read(held, text.len() as u64)?.as_ref() == Some(&text) {
            return Ok(self.held_edit(side, &path));
        }
        let what = Blueprint {
            target: &text,
            ..Blueprint::empty(Shape::FILE, self.holding.object(held)?.owner)
        };
        let mut entry = self.holding.layer(side).get(path.as_bytes()).cloned().expect("it is held");
        entry.object = Some(self.holding.create(what)?.0);
        self.holding.commit(vec![Update::Set(side, path.clone(), entry)])?;
        self.changed(None, &path);
        Ok(self.held_edit(side, &path))
    }

    /// The directory of the project whose held `.git` and the work tree's `gitdir` name each other.
    /// Both have the paths of the view, which may be mounted anywhere.
    fn root_of(&self, side: Side, own: &RelPath) -> Option<RelPath> {
        let view = self.overlay(side);
        let named = view.content(&at(own, "gitdir"), 8192).ok()??;
        let named = named.trim_ascii_end().strip_suffix(b"/.git")?;
        let mut tails = named
            .iter()
            .enumerate()
            .filter(|(_, b)| **b == b'/')
            .map(|(at, _)| named.split_at(at + 1));
        tails.find_map(|(top, tail)| {
            let root = RelPath::new(tail).ok().filter(|it| !it.is_root())?;
            let target = Repository::dir_of(&view, OsStr::from_bytes(top).as_ref(), &root)?;
            (target == *own).then_some(root)
        })
    }

    /// One outside the project stays in the view. Its branch lands all the same.
    fn adopt_work_tree(&mut self, dir: &RelPath, own: &RelPath) -> Result<(), Fault> {
        let Some((side, root)) =
            SIDES.into_iter().find_map(|side| Some((side, self.root_of(side, own)?)))
        else {
            return Ok(());
        };
        let view = self.overlay(side);
        let is_made = view
            .content(&at(own, "locked"), 64)
            .is_ok_and(|it| it.is_none_or(|it| !it.starts_with(b"initializing")));
        let is_approved = self.tree.has(&at(&root, ".git"));
        if !is_made
            || git::read_head(&view, own).is_none()
            || !self.is_free_root(&root) && !is_approved
        {
            return Ok(());
        }
        // Whoever approves the pointer is shown one that holds on the host.
        let pointer = self.pointer(side, &root, own)?;
        if !is_approved {
            let Some(pointer) = pointer.filter(|_| self.may_land_unasked()) else { return Ok(()) };
            self.land_proven(side, vec![pointer], "it ties a new work tree to its repository")
                .map_err(failed)?;
        }
        let back = self.tree.path()?.join(at(&root, ".git").as_os_str());
        let back = [back.as_os_str().as_bytes(), b"\n"].concat();
        let head = Value::unborn();
        self.make_skeleton(own, &[], &[("commondir", b"../..\n"), ("gitdir", &back)], &head)?;
        self.git.state.forks.entry(dir.clone()).or_default().heads.insert(own.clone(), head);
        Ok(())
    }
}
