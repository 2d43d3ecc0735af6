//! The agent's configuration, its organisation's policy and its shared login, in a jail.
//!
//! What a [`Description`] lists is found on the host (`gather`), cleared of tokens (`filter`), and
//! written to a copy beside the private home (`install`). The jail has that copy read-only at the
//! host's paths. The user's part of it is also put in the private home, where the agent looks.

mod description;
mod document;
mod files;
mod filter;
mod gather;
mod install;
mod login;
mod project_paths;
mod record;
mod repeat;
mod tokens;

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

pub use description::Description;
pub(super) use files::{Access, Files};
use filter::Refusal;
use gather::{Gathering, Item, Omission, Role, USERS};
use install::Installer;
pub use login::SharedLogin;
pub use project_paths::ProjectPaths;
use record::{Hash, Record};
pub use tokens::has_issued_token;

use super::layout::{Entry, Layout};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;

/// The journal has this many of each list.
const MOST_RECORDED: usize = 50;

/// How much of the agent's set-up a jail gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    All,
    /// The organisation's policy and the shared login.
    WithoutUsers,
    /// Only the organisation's policy.
    ForLogin,
}

/// What a person is told, and the journal records.
#[derive(Debug, Default)]
pub struct Report {
    pub users: Vec<String>,
    pub organisations: Vec<String>,
    /// Secret files, and the keys that had tokens.
    pub left_out: Vec<String>,
    /// Where the private home differs from the user's configuration.
    pub own: Vec<String>,
    /// The agent's versions that gave way to the user's.
    pub replaced: Vec<String>,
    pub login: Option<&'static str>,
    pub warnings: Vec<Error>,
    /// Whether the same came in and was left out as in the last run with this home.
    pub is_as_before: bool,
}

impl Report {
    /// Each list with its label.
    pub fn lists(&self) -> [(&'static str, &[String]); 5] {
        [
            ("config", &self.users),
            ("policy", &self.organisations),
            ("without", &self.left_out),
            ("its own", &self.own),
            ("reset", &self.replaced),
        ]
    }

    /// One line for the journal, unless there is nothing to say. Only its parts have `; ` between them.
    pub fn summary(&self) -> Option<String> {
        let lists = self.lists().into_iter().filter(|(_, list)| !list.is_empty());
        let lists = lists.map(|(label, list)| {
            let more = list.len().saturating_sub(MOST_RECORDED);
            let rest = if more > 0 { format!(" and {more} more") } else { String::new() };
            format!("{label}: {}{rest}", list[..list.len() - more].join(", "))
        });
        let faults = self.warnings.iter().take(MOST_RECORDED).map(ToString::to_string);
        let login = self.login.map(|login| format!("login: {login}"));
        let parts: Vec<_> =
            lists.chain(login).chain(faults).map(|part| part.replace("; ", ", ")).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    fn name(&mut self, items: &[Item]) {
        let (users, policies): (Vec<_>, Vec<_>) =
            items.iter().partition(|item| item.name.starts_with(USERS));
        self.users = names_by_directory(&users);
        let is_outermost = |item: &&&Item| {
            policies.iter().all(|outer| item.known_as.parent() != Some(&outer.known_as))
        };
        let outermost = policies.iter().filter(is_outermost);
        self.organisations = outermost.map(|item| short(&item.known_as)).collect();
    }

    fn tokens_in(&mut self, file: &Path, keys: &[String]) {
        self.left_out.extend(keys.iter().map(|key| format!("{key} in {}", short(file))));
    }

    /// What may restrict the agent is never left out with a mere warning.
    fn omit(&mut self, Omission { known_as, why, role }: Omission) -> Result<()> {
        let file = short(&known_as);
        let error = Error::new(format_args!("cannot bring {file} into the jail: {why}"));
        match role {
            Role::Policy => {
                Err(error.hint("it is your organisation's policy; ask its owner to mend it"))
            }
            role if role.restricts() => Err(error.hint(
                "it may restrict the agent, so the run does not start; mend it, or leave your \
                 configuration out with --no-agent-config",
            )),
            _ => {
                self.warnings.push(Error::new(format_args!("{file} is left out: {why}")));
                Ok(())
            }
        }
    }

    fn refuse(&mut self, found: &gather::Found, refusal: &Refusal) -> Result<()> {
        let (why, role) = match refusal {
            Refusal::Secret => return Ok(()),
            Refusal::Faulty(why) => (why.clone(), found.role),
            Refusal::FaultyAndHarmless(why) => (why.clone(), Role::Plain),
        };
        self.omit(Omission { known_as: found.known_as.clone(), why, role })
    }
}

/// A path of the host's, with `~` for the home.
fn short(path: &Path) -> String {
    match crate::project::home().and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => format!("~/{}", show(rest)),
        None => show(path).into(),
    }
}

/// Whose set-up is wanted, and where.
pub struct Request<'a> {
    pub preset: &'a str,
    pub description: &'a Description,
    pub extent: Extent,
    /// The private home, on the host.
    pub home: &'a Path,
    pub project: &'a ProjectPaths,
}

/// The agent's set-up in one jail. Keep it until the jail has ended.
#[derive(Default)]
pub struct AgentSetUp {
    pub report: Report,
    /// Locked, shared, while the jail relies on the user's configuration in the home.
    _in_use: Option<File>,
    _login: Option<login::Keeper>,
}

impl AgentSetUp {
    /// Call this when all else is in the layout.
    pub fn add(layout: &mut Layout, request: &Request) -> Result<Self> {
        let Request { preset, description, extent, home, .. } = *request;
        let dir = home.with_file_name(".config").join(preset);
        let what = format!("bring the agent's configuration into {}", show(home));
        let copy = Files::create(&dir.join("copy")).doing(&what)?;
        let lock = own_files::open_to_append(&dir.join("lock")).doing(&what)?;
        lock.lock().doing(&what)?;
        let old: Record = record::read(&dir.join("record.json"))?;
        let in_use = own_files::open_to_append(&dir.join("in-use")).doing(&what)?;
        if extent != Extent::All && matches!(in_use.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(Error::new("another run is using your configuration in this private home")
                .hint("end that run first; it would lose your settings and deny rules"));
        }

        let mut report = Report::default();
        let (new, items) = install(layout, request, copy, &old, &mut report)?;
        if new != old {
            record::write(&dir.join("record.json"), &new)?;
        }
        for Item { name, known_as } in &items {
            if name.starts_with(USERS) {
                mount_at_hosts_path(layout, known_as, dir.join("copy").join(name));
            } else {
                // One mount has all that is in the same directory of /etc.
                let top: PathBuf = name.iter().take(2).collect();
                layout.put(Path::new("/").join(&top), Entry::ReadOnly(dir.join("copy").join(top)));
            }
        }

        let in_use = (extent == Extent::All && !report.users.is_empty()).then_some(in_use);
        in_use.as_ref().map(File::lock_shared).transpose().doing(&what)?;
        let shared = SharedLogin::new(&layout.bounds.states, preset, description);
        let login = match shared.filter(|_| extent != Extent::ForLogin) {
            Some(shared) => shared.keep_in_step(home, &mut report)?,
            None => None,
        };
        Ok(Self { report, _in_use: in_use, _login: login })
    }
}

/// Returns the new record, and the items of which something came in.
fn install(
    layout: &Layout,
    request: &Request,
    copy: Files,
    old: &Record,
    report: &mut Report,
) -> Result<(Record, Vec<Item>)> {
    let Request { description, extent, home, project, .. } = *request;
    let mut found = Gathering::new(layout.bounds);
    found.add_organisations(description);
    if extent == Extent::All {
        found.add_users(description);
    }
    let mut settings = BTreeMap::new();
    for (name, file) in &found.files {
        if let Role::Settings(rules) = file.role {
            match filter::settings(file, rules, project) {
                Ok(filtered) => drop(settings.insert(name.clone(), (file.clone(), filtered))),
                Err(refusal) => report.refuse(file, &refusal)?,
            }
        }
    }
    for (file, filtered) in settings.values() {
        found.add_named(description, &file.known_as, &filtered.kept);
    }
    found.add_loaded(description);
    found.add_imports(description);
    let Gathering { mut files, mut items, omissions, .. } = found;
    omissions.into_iter().try_for_each(|omission| report.omit(omission))?;
    files.retain(|_, file| !matches!(file.role, Role::Settings(_)));
    items.retain(|item| {
        let first = files.range(item.name.clone()..).next();
        settings.contains_key(&item.name)
            || first.is_some_and(|(file, _)| file.starts_with(&item.name))
    });
    let enforced = repeat::users_rules_as_policy(&mut settings);
    repeat::policy_as_users(description, &mut files, &mut settings, report)?;

    let failed = |name: &Path| {
        let (name, home) =
            (show(name.strip_prefix(USERS).unwrap_or(name)).into_owned(), show(home));
        move |cause| {
            Error::new(format_args!("cannot update {name} in the private home {home}: {cause}"))
                .hint("mend that home's permissions, or delete it to start afresh")
        }
    };
    let all = Path::new("the configuration");
    let mut installed = Report::default();
    let mut installer =
        Installer::new(copy, Files::open(home).map_err(failed(all))?, old, &mut installed);
    // Nothing is written until all that could stop the run has been read.
    let mut filtered = Vec::new();
    for (name, file) in &files {
        let outcome = installer.is_stale(name, file).then(|| filter::file(file));
        if let Some(Err(refusal)) = &outcome {
            report.refuse(file, refusal)?;
        }
        filtered.push(outcome);
    }
    let is_kept = |name: &Path| files.contains_key(name) || settings.contains_key(name);
    installer.withdraw(is_kept).map_err(failed(all))?;
    for (name, (file, users)) in settings {
        installer.settings(&name, &file, users).map_err(failed(&name))?;
    }
    for ((name, file), filtered) in files.iter().zip(filtered) {
        installer.file(name, file, filtered).map_err(failed(name))?;
    }
    items.retain(|item| installer.has(&item.name));
    for dir in &description.directories {
        for guard in &dir.guards {
            let name = Path::new(USERS).join(&*dir.path).join(&**guard);
            if extent == Extent::All {
                installer.note_additions(&name);
            }
        }
    }
    let mut new = installer.finish();
    *report = Report { warnings: std::mem::take(&mut report.warnings), ..installed };
    report.name(&items);
    new.told = Some(Hash::of(format!("{:?}", &report.lists()[..3]).as_bytes()));
    report.is_as_before = new.told == old.told;
    items.extend(enforced);
    Ok((new, items))
}

/// Where the jail has something else there already, such as a grant, that stays.
fn mount_at_hosts_path(layout: &mut Layout, known_as: &Path, source: PathBuf) {
    let Some((dir, name)) = known_as.parent().zip(known_as.file_name()) else { return };
    let Ok(dir) = layout.bounds.trace(dir) else { return };
    if layout.is_vacant(&dir.path.join(name)) {
        layout.link(&dir);
        layout.put(dir.path.join(name), Entry::ReadOnly(source));
    }
}

/// Such as `~/.claude (CLAUDE.md, skills)`.
fn names_by_directory(items: &[&Item]) -> Vec<String> {
    let mut dirs = BTreeMap::<_, Vec<_>>::new();
    for Item { known_as, .. } in items {
        let name = Path::new(known_as.file_name().unwrap_or_default());
        dirs.entry(known_as.parent().unwrap_or(known_as)).or_default().push(show(name));
    }
    let describe = |(dir, names): (&Path, Vec<std::borrow::Cow<str>>)| match &names[..] {
        [only] => short(&dir.join(&**only)),
        _ => format!("{} ({})", short(dir), names.join(", ")),
    };
    dirs.into_iter().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_format_1_opens() {
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/agent-config-v1");
        let record: Record = record::read(&sample.join("record.json")).unwrap();
        assert!(record.files["home/.claude/CLAUDE.md"].placed.is_some());
        assert!(record.settings["home/.claude/settings.json"].0.contains_key("permissions"));
        let sharers: login::Sharers = record::read(&sample.join("homes.json")).unwrap();
        assert_eq!(sharers.homes.len(), 1);
    }
}
