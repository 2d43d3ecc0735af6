//! Pure verdicts: no function here touches the project. The first step that applies decides:
//!
//! 1. `--read-only`, devices, and setuid and setgid files are denied.
//! 2. The user's own rules (`user.rs`).
//! 3. The outermost private tree, Python environment or new bare repository (`defaults.rs`).
//! 4. The inside of a git directory (`git.rs`).
//! 5. Editors' swap files, then the deepest match in `rules/catalogue/`.
//! 6. `generic.ron`, executables, symlinks, and dot-names that are not in `inert.ron` are held.
//! 7. Plain directories and `known.ron` pass. Then comes `fallback.ron`.
//! 8. A template follows the file that is made from it. Anything else is held as `unknown`.
//!
//! From step 3 on, a file that an approved file names is held where it would pass. `.holdfs.ron`,
//! `--allow` and `--hold-all` may then tighten the result, and `ignored.rs` may make it private.

mod allow;
mod builtin;
mod defaults;
pub mod dependency_dirs;
pub mod embedded;
mod example;
mod fold;
mod format;
mod git;
mod glob;
mod hidden;
mod ids;
mod ignored;
pub mod inspect;
mod layer;
mod outer;
mod pack_ids;
mod packs;
mod python;
mod site;
pub mod stand_in;
mod standing;
mod subject;
#[cfg(test)]
mod tests;
mod user;
mod variables;
mod verdict;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use builtin::Builtin;
pub use format::RuleFile;
pub use hidden::{Hiding, Staged};
pub use ids::{is_secret_rule, stored_rule};
pub use ignored::IgnoreList;
pub use inspect::{Inspector, Merge, ignore_patterns};
pub use outer::OuterRules;
pub use python::is_python_shadow;
pub use site::Site;
pub use standing::StandingRule;
pub use verdict::{Context, Decision, Empty, Ignored, Pass, RuleClass, RuleInfo, Trigger, Verdict};

use self::allow::Allow;
use self::packs::{PACKS, SECRETS};
use self::subject::{Finding, Subject};
use crate::error::Result;
use crate::path::RelPath;
use crate::version::{Kind, Shape};

/// What the command line says about the policy.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    pub allow: Vec<String>,
    /// Globs of files that the agent view hides as it hides secrets.
    #[serde(default)]
    pub hide: Vec<String>,
    pub hold_all: bool,
    #[serde(default)]
    pub hold_on_hint: bool,
    pub read_only: bool,
    pub rules: Vec<RuleFile>,
}

impl Options {
    /// As on a command line, one option with its value in each.
    pub fn words(&self) -> Vec<String> {
        let Self { allow, hide, hold_all, hold_on_hint, read_only, rules } = self;
        let flags = [
            (hold_all, "--hold-all"),
            (hold_on_hint, "--hold-on-hint"),
            (read_only, "--read-only"),
        ];
        let flags = flags.into_iter().filter(|it| *it.0).map(|it| it.1.into());
        let allow = allow.iter().map(|glob| format!("--allow={glob}"));
        let hide = hide.iter().map(|glob| format!("--hide={glob}"));
        let rules = rules.iter().map(|file| format!("--rules={}", file.name));
        flags.chain(allow).chain(hide).chain(rules).collect()
    }
}

#[derive(Clone)]
pub struct Policy {
    /// What `user` and `in_project` were made of, apart from the options' files.
    files: Arc<(Vec<RuleFile>, Option<RuleFile>)>,
    user: Arc<user::Rules>,
    in_project: Arc<user::Rules>,
    hide: Arc<[Hiding]>,
    outer: Arc<[OuterRules]>,
    allow: Option<Arc<Allow>>,
    options: Options,
    /// Nothing passes, and nothing is inspected.
    is_for_draft: bool,
}

impl Policy {
    /// The name of the rule file at the top of a project.
    pub const IN_PROJECT: &str = ".holdfs.ron";

    /// Later files of `user` win over earlier ones, and `options.rules` over all of them.
    /// `in_project` may only tighten. Globs must be relative to the project.
    pub fn new(
        options: &Options,
        user: &[RuleFile],
        in_project: Option<&RuleFile>,
    ) -> Result<Self> {
        Self::at(&Site::nowhere(), options, user, in_project)
    }

    /// As [`Self::new`], for the project at `site`, so that a glob may also be an absolute path.
    /// The first file of `user` serves every project, and so may have globs for others.
    pub fn at(
        site: &Site,
        options: &Options,
        user: &[RuleFile],
        in_project: Option<&RuleFile>,
    ) -> Result<Self> {
        let own = user.iter().skip(1).chain(&options.rules);
        Ok(Self {
            files: Arc::new((user.into(), in_project.cloned())),
            user: user::trusted(site, user.first(), own).map(Arc::new)?,
            in_project: user::tightening(site, in_project).map(Arc::new)?,
            hide: options
                .hide
                .iter()
                .map(|glob| Hiding::of_flag(site, glob))
                .collect::<Result<_>>()?,
            outer: Arc::default(),
            allow: Allow::new(site, &options.allow)?.map(Arc::new),
            options: options.clone(),
            is_for_draft: false,
        })
    }

    /// The same, tightened by the rule files of the repository around the project.
    pub fn within(self, outer: Arc<[OuterRules]>) -> Self {
        Self { outer, ..self }
    }

    /// The same rules for a draft's view.
    pub fn for_draft(self) -> Self {
        Self { is_for_draft: true, ..self }
    }

    /// The same rules for what leaves a draft.
    pub fn outside_draft(&self) -> Self {
        Self { is_for_draft: false, ..self.clone() }
    }

    /// The verdict on creating, changing or removing `path`, which has or would have `shape`.
    pub fn judge(&self, path: &RelPath, shape: Shape, context: &dyn Context) -> Decision {
        let found = match self.refusal(shape) {
            Some(builtin) => builtin.into(),
            None => Subject::with(path, shape, context, |subject| {
                let found = self.apply_options(subject, self.under_both_spellings(subject));
                self.ignored_output(subject, &found).unwrap_or(found)
            }),
        };
        self.decision(found, path, shape, context).on_write(path, shape)
    }

    /// The verdict on a path of a commit. What one view may not write, the host may have.
    pub fn judge_committed(&self, path: &RelPath, shape: Shape, context: &dyn Context) -> Decision {
        let found = Subject::with(path, shape, context, |subject| {
            match self.under_both_spellings(subject) {
                found if found.verdict == Verdict::Pass && self.options.hold_all => {
                    Builtin::HoldAll.into()
                }
                found => found,
            }
        });
        self.decision(found, path, shape, context)
    }

    /// Whichever rule holds a hidden file, the decision's id says that the file is hidden. That
    /// keeps its content out of a bundle.
    fn decision(
        &self,
        found: Finding,
        path: &RelPath,
        shape: Shape,
        context: &dyn Context,
    ) -> Decision {
        let decision = found.decision(path, context);
        if decision.verdict() == Verdict::Hold
            && !shape.is_dir()
            && self.hidden(path, context).is_some()
            && !found.is(Builtin::OwnRules)
            && !is_secret_rule(&decision.rule().id)
        {
            let id = ids::for_hiding(&decision.rule().id);
            let rule = RuleInfo { id, ..RuleInfo::clone(decision.rule()) };
            return Decision::hold(rule.into(), decision.tree().cloned());
        }
        decision
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Those that are there, the weakest first.
    pub fn user_files(&self) -> impl Iterator<Item = &RuleFile> {
        self.files.0.iter().filter(|it| !it.is_stand_in()).chain(&self.options.rules)
    }

    /// Those above the project, and then its own.
    pub fn project_files(&self) -> impl Iterator<Item = &RuleFile> {
        self.outer.iter().map(OuterRules::file).chain(&self.files.1)
    }

    pub fn holds_all(&self) -> bool {
        self.options.hold_all
    }

    /// Whether a hint would switch the view to [`Self::holding_all`].
    pub fn awaits_hint(&self) -> bool {
        self.options.hold_on_hint && !self.options.hold_all
    }

    /// The same rules, under `--hold-all`.
    pub fn holding_all(&self) -> Self {
        Self { options: Options { hold_all: true, ..self.options.clone() }, ..self.clone() }
    }

    /// The rule that makes the file at `path` a secret.
    pub fn secret(&self, path: &RelPath, context: &dyn Context) -> Option<Arc<RuleInfo>> {
        self.hidden(path, context).cloned().or_else(|| Self::known_secret(path, context))
    }

    /// Each `--hide` glob, and each rule with `secret: true`.
    pub fn hidings(&self) -> impl Iterator<Item = &Hiding> {
        let own = self.hide.iter().chain(&self.user.hidings).chain(&self.in_project.hidings);
        own.chain(self.outer.iter().flat_map(OuterRules::hidings))
    }

    /// Those that the user chose: the `globs` among the hidden ones, and their own rules.
    pub fn own_hidings<'a>(&'a self, globs: &'a [String]) -> impl Iterator<Item = &'a Hiding> {
        let named =
            self.hide.iter().filter(|hiding| globs.iter().any(|glob| glob == hiding.label()));
        named.chain(&self.user.hidings)
    }

    pub fn hides_any(&self) -> bool {
        self.hidings().next().is_some()
    }

    /// Whether it hides all that `other` hides, by the same rules.
    pub fn hides_all_of(&self, other: &Self) -> bool {
        other.hidings().all(|theirs| self.hidings().any(|ours| ours.is_same(theirs)))
    }

    /// The rule by which the user hides the file at `path`.
    pub fn hidden(&self, path: &RelPath, context: &dyn Context) -> Option<&Arc<RuleInfo>> {
        self.hidings().find_map(|hiding| hiding.rule(path, context))
    }

    /// Whether `path` has the name of a dotenv file, whether or not it is a secret.
    pub fn is_dotenv(path: &RelPath) -> bool {
        Subject::with(path, Shape::FILE, &Empty, |subject| {
            let found = (!path.is_root()).then(|| SECRETS.leaf(subject, 0)).flatten();
            found.is_some_and(|found| found.rule.id == pack_ids::SECRET_ENVIRONMENT)
        })
    }

    /// Whether `path` has a name under which programs write a file before they rename it.
    pub fn is_temporary(path: &RelPath) -> bool {
        !path.is_root()
            && Subject::with(path, Shape::FILE, &Empty, |subject| {
                PACKS.temporary.leaf(subject, 0).is_some()
            })
    }

    /// Whether `path` has settings or instructions for a coding agent.
    pub fn is_obeyed_by_agents(path: &RelPath) -> bool {
        Subject::with(path, Shape::FILE, &Empty, |subject| {
            packs::AGENTS
                .nearest(subject, 0)
                .is_some_and(|found| found.rule.id != pack_ids::HOLDFS_PROFILE)
        })
    }

    /// Whether an empty file that `rule` holds does the same as no file, and is not worth a question.
    pub fn is_idle_when_empty(rule: &RuleInfo) -> bool {
        rule.id == pack_ids::GIT_ALTERNATES
    }

    /// The rule of holdfs's own that makes the file at `path` a secret.
    fn known_secret(path: &RelPath, context: &dyn Context) -> Option<Arc<RuleInfo>> {
        Subject::with(path, Shape::FILE, context, |subject| {
            let rule = SECRETS.nearest(subject, 0)?.rule;
            let shipped = dependency_dirs::ships_secrets(path);
            (!shipped).then(|| rule.clone())
        })
    }

    /// What can prove an edit inert, for a path that `rule` holds.
    pub fn inspect(&self, rule: &RuleInfo) -> Option<Inspector> {
        PACKS.inspector(rule).filter(|_| !self.options.hold_all && !self.is_for_draft)
    }

    /// The denials that no rule can lift.
    fn refusal(&self, shape: Shape) -> Option<Builtin> {
        match shape.kind {
            _ if self.options.read_only => Some(Builtin::ReadOnly),
            Kind::Device => Some(Builtin::Device),
            Kind::File if shape.mode & (libc::S_ISUID | libc::S_ISGID) != 0 => {
                Some(Builtin::Setuid)
            }
            _ => None,
        }
    }

    /// Judges the path as Linux reads it and as the most forgiving file system would. The
    /// stricter answer counts, so folding can only tighten.
    fn under_both_spellings(&self, subject: &Subject) -> Finding<'_> {
        let written = self.by_rules(subject);
        if subject.keys.iter().all(|name| fold::is_plain(name)) {
            return written;
        }
        let folded: Vec<String> = subject.raw.iter().map(|name| fold::name(name)).collect();
        let keys: Vec<&[u8]> = folded.iter().map(String::as_bytes).collect();
        if keys == subject.keys {
            return written;
        }
        let aliased = self.by_rules(&Subject { keys: &keys, ..*subject });
        let rank = |found: &Finding| (found.verdict, !found.is(Builtin::Unknown));
        if rank(&aliased) >= rank(&written) { aliased } else { written }
    }

    fn by_rules(&self, subject: &Subject) -> Finding<'_> {
        let default = defaults::or_named(subject, defaults::judge(subject));
        let mut found = user::overrule(&self.user.layer, subject, default);
        let tightened = user::overrule(&self.in_project.layer, subject, found);
        // A hold that an inspector can lift is looser than one that it cannot.
        let rank = |found: &Finding| (found.verdict, PACKS.inspector(found.rule).is_none());
        if rank(&tightened) > rank(&found) {
            found = tightened;
        }
        for rules in self.outer.iter() {
            let tightened = rules.overrule(subject, found);
            if rank(&tightened) > rank(&found) {
                found = tightened;
            }
        }
        // A write to a hidden file never passes. A hold that warns of something more urgent keeps
        // its reason.
        if !subject.shape.is_dir()
            && found.verdict <= Verdict::Hold
            && let Some(rule) = self.hidden(subject.path, subject.context)
            && (rank(&found) < (Verdict::Hold, true) || found.rule.trigger >= rule.trigger)
        {
            found = Finding { verdict: Verdict::Hold, rule, tree: found.tree };
        }
        match subject.keys {
            // Git's data stays in one piece, or what passed would name what did not.
            _ if default.is_git_state() && found.verdict != Verdict::Deny => default,
            [name] if *name == Self::IN_PROJECT.as_bytes() && found.verdict != Verdict::Deny => {
                Builtin::OwnRules.into()
            }
            _ => found,
        }
    }

    /// The private rule that replaces the hold `found`, if git ignores the file.
    fn ignored_output(&self, subject: &Subject, found: &Finding) -> Option<Finding<'static>> {
        let is_single_hold = found.verdict == Verdict::Hold && found.tree.is_none();
        if !is_single_hold || subject.shape.is_dir() || self.options.hold_all {
            return None;
        }
        // The rule for executables and symlinks hides what the name alone would get.
        let plain = if found.is(Builtin::Executable) || found.is(Builtin::Symlink) {
            self.under_both_spellings(&Subject { shape: Shape::FILE, ..*subject })
        } else {
            *found
        };
        let output = ignored::output(subject, &plain)?;
        // A project's own hold leaves no trace on a path that was held anyway.
        let mut own = user::overrule(&self.in_project.layer, subject, Builtin::Directory.into());
        for rules in self.outer.iter() {
            own = rules.overrule(subject, own);
        }
        let is_hidden = self.hidden(subject.path, subject.context).is_some();
        (own.verdict == Verdict::Pass && !is_hidden).then_some(output)
    }

    fn apply_options<'a>(&self, subject: &Subject, found: Finding<'a>) -> Finding<'a> {
        let outside = self.allow.as_ref().and_then(|allow| allow.restrict(subject));
        match (found.verdict, subject.shape.kind, outside) {
            (Verdict::Deny, ..) => found,
            (.., Some(restricted)) => restricted,
            (Verdict::Pass | Verdict::Hold, Kind::Fifo | Kind::Socket, _) => {
                Finding::from(Builtin::Special).rooted(subject.depth())
            }
            (Verdict::Pass, ..) if self.is_for_draft => Builtin::Draft.into(),
            (Verdict::Pass, ..) if self.options.hold_all => Builtin::HoldAll.into(),
            _ => found,
        }
    }
}
