//! A project's rule files: reading them, and adding to its own.

use std::path::Path;
use std::sync::Arc;

use super::protocol::Proposed;
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::fs::jobs::{self, Job};
use crate::journal::{Event, Op, Process};
use crate::mounts;
use crate::outer::{self, Above};
use crate::own_files;
use crate::path::RelPath;
use crate::policy::{Options, OuterRules, Policy, RuleFile, Site};
use crate::profile::Profiles;
use crate::project::{self, Project};
use crate::tree::{Layout, Tree};
use crate::version::Kind;

pub fn load(project: &Project, options: &Options) -> Result<Arc<Policy>> {
    Files::read(project)?.policy(options)
}

/// The options that a run has if its command line gives none.
pub fn options_of_profiles(project: &Project) -> Result<Options> {
    Ok(Profiles::read(project)?.tighten(Options::default()))
}

/// Lets the core read, at any later time, the policy that a run would then have.
pub fn offer_next_policy(project: &Project, job: &mut Job) {
    let project = project.clone();
    jobs::find_next_policy_by(job, move || load(&project, &options_of_profiles(&project)?));
}

/// Returns how many views there are. If a file is broken, they all keep the rules that they had.
pub fn reload(project: &Project, job: &mut Job, by: &Arc<Process>) -> Result<usize> {
    let (files, views) = (Files::read(project)?, jobs::mounted_options(job).len());
    files.policy(&Options::default())?;
    if views > 0 {
        let event = Event { op: Op::Reload, process: Some(by.clone()), ..Event::default() };
        jobs::replace_policy(job, |options| files.policy(options), &[event], || Ok(()))?;
    }
    Ok(views)
}

#[derive(Clone)]
pub struct Files {
    everywhere: RuleFile,
    /// The user's, in the project's state directory.
    pub own: RuleFile,
    in_project: Option<RuleFile>,
    outer: Arc<[OuterRules]>,
    site: Site,
    is_for_draft: bool,
}

impl Files {
    pub fn read(project: &Project) -> Result<Self> {
        // A dangling symlink is an error, not an absence: the user meant rules to be there.
        let [everywhere, own] = project.rule_files().map(|path| match path.symlink_metadata() {
            Ok(_) => RuleFile::read(&path),
            Err(_) => RuleFile::without_rules(&path),
        });
        let (everywhere, own, site) = (everywhere?, own?, site(project)?);
        Ok(Self {
            everywhere,
            own,
            in_project: read_in_project(&project.root)?,
            outer: read_outer(project, &site)?,
            site,
            is_for_draft: project.draft.is_some(),
        })
    }

    pub fn policy(&self, options: &Options) -> Result<Arc<Policy>> {
        let user = [self.everywhere.clone(), self.own.clone()];
        let policy = Policy::at(&self.site, options, &user, self.in_project.as_ref())?;
        let policy = policy.within(self.outer.clone());
        Ok(Arc::new(if self.is_for_draft { policy.for_draft() } else { policy }))
    }

    pub fn with_rules(&self, rules: &[Proposed]) -> Result<Self> {
        Ok(Self {
            own: self.own.with_rules(rules.iter().map(|proposed| &proposed.rule))?,
            ..self.clone()
        })
    }

    /// Writes [`Self::own`] in one step. Its mode stays, and so does a symlink that leads to it.
    pub fn save(&self, project: &Project) -> Result<()> {
        let [_, path] = project.rule_files();
        let path = path.canonicalize().unwrap_or(path);
        own_files::replace_keeping_mode(&path, self.own.text.as_bytes())
            .doing(format_args!("write {}", show(&path)))?;
        // The rule is there now, so the views must get it whatever comes of this.
        if let Err(error) = own_files::flush_name(&path) {
            log::warn!("cannot flush the directory of {path:?}: {error}");
        }
        Ok(())
    }
}

fn site(project: &Project) -> Result<Site> {
    let (views, key, root) =
        (mounts::views()?, project.without_draft().key(), project.root.clone());
    let resolve = move |path: &Path| {
        let resolved = mounts::resolve(&views, path).ok()?;
        // The top of a view stands for the top of its project.
        let is_view = views.iter().any(|view| view.key == key && view.mountpoint == resolved);
        Some(if is_view { root.clone() } else { resolved })
    };
    let own_path = project.root.strip_prefix("/").unwrap_or(&project.root);
    Ok(Site {
        root: project.root.clone(),
        home: project::home(),
        contains_own_path: project.root.join(own_path).symlink_metadata().is_ok(),
        resolve: Arc::new(resolve),
    })
}

/// The rule files of the repository around the project.
fn read_outer(project: &Project, site: &Site) -> Result<Arc<[OuterRules]>> {
    let mut all = Vec::new();
    // A linked work tree has its own copy of them, whose globs count from its own top.
    if Layout::find(&project.root).is_some_and(|layout| layout.is_linked()) {
        return Ok(all.into());
    }
    for Above { dir, project } in outer::directories(&project.root) {
        if dir.join(Policy::IN_PROJECT).symlink_metadata().is_ok()
            && let Some(file) = read_in_project(&dir)?
        {
            let site = Site { root: dir, contains_own_path: false, ..site.clone() };
            all.push(OuterRules::new(&site, file, project)?);
        }
    }
    Ok(all.into())
}

fn read_in_project(root: &Path) -> Result<Option<RuleFile>> {
    let (full, path) =
        (root.join(Policy::IN_PROJECT), RelPath::new(Policy::IN_PROJECT).expect("a valid path"));
    let reading = format!("read {}", show(&full));
    let tree = Tree::of_project(root)?;
    let Some(stat) = tree.stat(&path).doing(&reading)? else { return Ok(None) };
    let limit = RuleFile::LIMIT;
    match tree.read(&path, limit).doing(&reading)?.filter(|_| stat.shape.kind == Kind::File) {
        Some(bytes) => RuleFile::new(&full, bytes).map(Some),
        None => Err(Error::new(format_args!(
            "{} is not a plain file of at most {limit} bytes",
            show(&full)
        ))
        .hint("put the rules themselves there; holdfs follows no symlink in the project")),
    }
}
