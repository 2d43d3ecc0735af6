//! Git's hooks and configuration. An include counts whether or not its condition holds now.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix_config::file::Metadata;

use crate::bytes::{encode, show};
use crate::content::read_up_to;
use crate::git_pointer;
use crate::open;
use crate::path::RelPath;
use crate::policy::Trigger;
use crate::references::follow::{As, At, Follower};
use crate::references::found::{Extent, Step};
use crate::references::place::path_of;
use crate::references::{Content, Obstacle, TEXT_LIMIT};
use crate::version::Kind;

/// As deep as git goes.
const INCLUDES: usize = 10;

/// When git runs the value of a key, given without its subsection.
fn trigger(section: &str, name: &str, value: &[u8]) -> Option<Trigger> {
    match (section, name) {
        ("core", "fsmonitor") if matches!(value, b"true" | b"false") => None,
        ("core", "fsmonitor") | ("filter", "clean" | "smudge" | "process") => Some(Trigger::Open),
        ("diff", "external" | "command" | "textconv")
        | (
            "core",
            "pager" | "editor" | "sshcommand" | "gitproxy" | "askpass" | "alternaterefscommand",
        )
        | ("hook" | "trailer", "command" | "cmd")
        | ("gpg", "program" | "defaultkeycommand")
        | ("merge", "driver")
        | ("sequence", "editor")
        | ("credential", "helper")
        | ("remote", "uploadpack" | "receivepack")
        | ("interactive", "difffilter")
        | ("pager", _) => Some(Trigger::Routine),
        ("alias", _) | ("submodule", "update") if value.starts_with(b"!") => {
            Some(Trigger::Explicit)
        }
        ("difftool" | "mergetool", "cmd" | "path") => Some(Trigger::Explicit),
        _ => None,
    }
}

impl Follower<'_> {
    pub fn start_repository(&mut self, root: &RelPath) {
        let pointer = root.join(".git").expect("a valid name");
        let config = pointer.join("config").expect("a valid name");
        if self.content.unwatched().try_kind(&config) == Err(Obstacle::Foreign) {
            return self.unfollowed(&pointer.to_string(), "only another user can read it".into());
        }
        let dir = match self.text(&pointer) {
            Some(text) => git_pointer::target(&text)
                .and_then(|target| self.resolve(root, target.as_os_str().as_bytes())),
            None => self.resolve(root, b".git"),
        };
        let Some(own) = dir else { return };
        let common = self.text(&own.join("commondir").expect("a valid name")).and_then(|text| {
            self.resolve(&own, git_pointer::path_in(&text).as_os_str().as_bytes())
        });
        let common = common.unwrap_or(own.clone());
        let start = |this: &Self, dir: &RelPath, name: &str| {
            let path = dir.join(name).expect("a valid name");
            At::new(this.rule_of(&path), path.to_string(), &path, root.clone())
        };
        self.start_at(start(self, &common, "config"), As::GitConfig);
        self.start_at(start(self, &own, "config.worktree"), As::GitConfig);
        let Some(hooks) = self.resolve(&common, b"hooks") else { return };
        if !hooks.starts_with(&common) {
            self.gate(
                &start(self, &common, "hooks").on(Trigger::Routine).part("a symlink"),
                &hooks,
                Extent::Tree,
            );
        }
        self.each_hook(
            &start(self, &common.join("hooks").expect("a valid name"), "pre-commit"),
            &hooks,
        );
    }

    /// A directory of hooks, which run at the top of the work tree.
    pub fn hooks(&mut self, at: &At, text: &[u8]) {
        let Some(dir) = self.dir(at, text, Extent::Tree) else { return };
        // husky's generated hooks call those in the directory above.
        if dir.name() == b"_" && dir.depth() > 1 {
            self.gate(at, &dir.parent(), Extent::Tree);
            return self.each_hook(at, &dir.parent());
        }
        self.each_hook(at, &dir);
    }

    fn each_hook(&mut self, at: &At, dir: &RelPath) {
        self.lists(dir);
        for (path, kind) in self.content.names(dir) {
            if kind == Kind::Dir || path.name().contains(&b'.') {
                continue;
            }
            let hook = At::new(at.rule.clone(), path.to_string(), &path, at.cwd.clone());
            match kind {
                Kind::Symlink => {
                    self.runs(&hook, path.as_bytes());
                    self.file(&hook.part("a symlink"), &self.absolute(&path), Some(As::Program));
                }
                _ => self.start_at(hook, As::Program),
            }
        }
    }

    pub(super) fn git_config(&mut self, at: &At, text: &[u8]) {
        let dir = self.absolute(&at.file.parent());
        self.settings(at, text, path_of(&dir), 0);
    }

    /// A file of git's configuration that is outside the project, unless it is a symlink into it.
    pub fn outside_config(&mut self, at: &At, path: &Path, depth: usize) {
        let linked =
            fs::read_link(path).ok().zip(path.parent()).map(|(target, dir)| dir.join(target));
        let real = linked.as_deref().unwrap_or(path).as_os_str().as_bytes();
        if self.resolve(&at.cwd, real).is_some() {
            return self.file(at, real, Some(As::GitConfig));
        }
        if !self.reads_outside || depth > INCLUDES {
            return self.note(at, format!("it includes {}, which was not read", show(path)));
        }
        let is_regular = |file: &fs::File| file.metadata().is_ok_and(|meta| meta.is_file());
        let file = open::to_read(path).ok().filter(is_regular);
        let Some(text) = file.and_then(|file| read_up_to(&file, TEXT_LIMIT).ok()?) else {
            return;
        };
        let mut at = at.clone();
        at.chain.extend((depth > 0).then(|| Step { file: show(path).into(), part: String::new() }));
        self.settings(&at, &text, path.parent().unwrap_or(path), depth);
    }

    fn settings(&mut self, at: &At, text: &[u8], dir: &Path, depth: usize) {
        let Ok(config) =
            gix_config::File::from_bytes_no_includes(text, Metadata::api(), Default::default())
        else {
            self.note(at, "it cannot be parsed".into());
            return self.salvage(at, text);
        };
        for section in config.sections() {
            let header = section.header();
            let area = header.name().to_string().to_ascii_lowercase();
            let sub =
                header.subsection_name().map(|it| format!(".{}", encode(it))).unwrap_or_default();
            let names: std::collections::BTreeSet<_> =
                section.value_names().map(|it| it.to_string()).collect();
            for (name, value) in names
                .iter()
                .flat_map(|name| section.values(name).into_iter().map(move |it| (name, it)))
            {
                let at = at.part(format_args!("{area}{sub}.{name}"));
                match (area.as_str(), name.to_ascii_lowercase().as_str()) {
                    ("include" | "includeif", "path") => {
                        let at_home = value
                            .strip_prefix(b"~/")
                            .zip(self.home)
                            .map(|(rest, home)| home.join(path_of(rest)));
                        self.outside_config(
                            &at,
                            &at_home.unwrap_or(dir.join(path_of(&value))),
                            depth + 1,
                        );
                    }
                    ("core", "hookspath") => self.hooks(&at.on(Trigger::Routine), &value),
                    ("core", "attributesfile") => self.file(&at, &value, None),
                    ("init", "templatedir") => {
                        drop(self.dir(&at.on(Trigger::Routine), &value, Extent::Tree))
                    }
                    (area, name) => {
                        let Some(trigger) = trigger(area, name, &value) else { continue };
                        let (at, command) =
                            (at.on(trigger), value.strip_prefix(b"!").unwrap_or(&value));
                        // The user's own settings are no part of the project's list.
                        match at.file == at.cwd {
                            true => self.shell(&at, command),
                            false => self.command(&at, command, None),
                        }
                    }
                }
            }
        }
    }
}
