//! Which changes to a key are inert, by the allowlist in `rules/inspect/git-config.ron`.

use std::collections::HashSet;
use std::sync::LazyLock;

use serde::Deserialize;

use super::parse::{Config, Value};
use super::values::{self, Check};
use crate::bytes::encode;
use crate::path::RelPath;
use crate::policy::embedded;

static LIST: LazyLock<List> = LazyLock::new(|| {
    ron::from_str(embedded::text("inspect/git-config.ron"))
        .expect("the embedded allowlist is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    inert: Vec<Allowed>,
    effects: Vec<(String, Vec<String>)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Allowed {
    keys: Vec<String>,
    value: Check,
    #[serde(default)]
    when: When,
    #[serde(default)]
    many: bool,
}

#[derive(Default, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum When {
    #[default]
    Always,
    Unset,
    NewSection,
    NewRepository,
}

struct Key<'a> {
    section: &'a [u8],
    subsection: Option<&'a [u8]>,
    name: &'a [u8],
}

impl<'a> Key<'a> {
    fn new(key: &'a [u8]) -> Self {
        let mut ends = key.splitn(2, |&b| b == b'.');
        let section = ends.next().unwrap_or_default();
        let mut rest = ends.next().unwrap_or_default().rsplitn(2, |&b| b == b'.');
        Self { section, name: rest.next().unwrap_or_default(), subsection: rest.next() }
    }

    fn is(&self, pattern: &str) -> bool {
        let pattern = Key::new(pattern.as_bytes());
        self.section.eq_ignore_ascii_case(pattern.section)
            && (pattern.name == b"*" || self.name.eq_ignore_ascii_case(pattern.name))
            && self.subsection.is_some() == pattern.subsection.is_some()
    }

    /// The remote that the key belongs to.
    fn remote(&self) -> Option<&'a [u8]> {
        self.subsection.filter(|_| self.section == b"remote")
    }

    fn allowances(&self) -> impl Iterator<Item = &'static Allowed> {
        LIST.inert.iter().filter(|it| it.keys.iter().any(|pattern| self.is(pattern)))
    }

    fn plain_subsection(&self) -> Option<&'a str> {
        let Some(name) = self.subsection else { return Some("") };
        str::from_utf8(name).ok().filter(|name| match self.section {
            _ if name.len() > 255 || name.contains(']') => false,
            b"remote" => values::is_remote_name(name),
            b"lfs" => values::is_url(name),
            b"submodule" => values::is_submodule_name(name),
            _ => values::is_ref(name),
        })
    }
}

/// Whether the key could be removed and set again unasked, so that its place does not matter.
pub fn is_free(path: &RelPath, key: &[u8], values: &[&Value]) -> bool {
    let key = Key::new(key);
    let Some(subsection) = key.plain_subsection() else { return false };
    key.allowances().filter(|it| it.when == When::Always).any(|allowed| {
        values.iter().all(|it| allowed.value.accepts(path, subsection, it.as_deref()))
    })
}

/// Judges giving keys of `old` the values that they have in `new`.
pub struct Judge<'a> {
    path: &'a RelPath,
    old: &'a Config,
    new: &'a Config,
    is_new_file: bool,
    sections: HashSet<(&'a [u8], Option<&'a [u8]>)>,
    /// The remotes whose `url` is among the keys to be changed.
    changing: HashSet<&'a [u8]>,
}

impl<'a> Judge<'a> {
    pub fn new(
        path: &'a RelPath,
        (old, is_new_file): (&'a Config, bool),
        new: &'a Config,
        keys: &[&'a [u8]],
    ) -> Self {
        let sections = old.keys().map(Key::new).map(|it| (it.section, it.subsection)).collect();
        let urls = keys.iter().map(|it| Key::new(it)).filter(|it| it.name == b"url");
        let changing = urls.filter_map(|it| it.remote()).collect();
        Self { path, old, new, is_new_file, sections, changing }
    }

    /// Why the change to `key` is not inert.
    pub fn reason(&self, key: &[u8]) -> Option<String> {
        let (old, new) = (self.old.values(key), self.new.values(key));
        let why = self.objection(key, &old, &new)?;
        let verb = match (old.is_empty(), new.is_empty()) {
            (true, _) => "sets",
            (_, true) => "removes",
            _ => "changes",
        };
        Some(format!("{verb} `{}`{why}", encode(key)))
    }

    fn objection(&self, whole: &[u8], old: &[&Value], new: &[&Value]) -> Option<String> {
        let key = Key::new(whole);
        let effect = || {
            let known = LIST.effects.iter().find(|(_, keys)| keys.iter().any(|it| key.is(it)));
            Some(format!(", which {}", known.map_or("is not known to be inert", |it| &it.0)))
        };
        // `config.worktree` adds to `config`, so what looks new there may not be.
        let is_main = self.path.name() == b"config";
        let applies = |allowed: &&Allowed| match allowed.when {
            When::Always => true,
            When::Unset => is_main && old.is_empty(),
            When::NewSection => is_main && !self.sections.contains(&(key.section, key.subsection)),
            When::NewRepository => is_main && self.is_new_file,
        };
        let allowances: Vec<_> = key.allowances().filter(applies).collect();
        let Some(first) = allowances.first() else { return effect() };
        let Some(subsection) = key.plain_subsection() else {
            return Some(", whose middle part is not a plain name".into());
        };
        let accepts = |allowed: &Allowed, values: &[&Value]| {
            values.iter().all(|it| allowed.value.accepts(self.path, subsection, it.as_deref()))
        };
        let Some(allowed) = allowances.iter().find(|it| accepts(it, new)) else {
            return Some(format!(" to a value other than {}", first.value.wanted()));
        };
        if !accepts(allowed, old) {
            return Some(", whose present value is not inert".into());
        }
        if new.len() > 1 && !allowed.many {
            return Some(" more than once".into());
        }
        // Git takes the name of a remote that has no URL for a path.
        let named = new.iter().filter(|_| matches!(allowed.value, Check::Remote));
        let named = named.filter_map(|it| it.as_deref()).filter(|it| *it != b".");
        let own = key.remote().filter(|_| key.name != b"url");
        let unsettled = named.chain(own).find(|remote| !self.is_settled(remote))?;
        Some(format!(", for the remote `{}`, whose URL is missing or waits", encode(unsettled)))
    }

    fn is_settled(&self, remote: &[u8]) -> bool {
        let url = [b"remote.", remote, b".url"].concat();
        match self.changing.contains(remote) {
            true => self.reason(&url).is_none(),
            false => self.old.values(&url).last().is_some_and(|it| it.iter().any(|it| it != b"")),
        }
    }
}
