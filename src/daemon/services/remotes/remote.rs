//! What the daemon keeps for a grant of `--remote` or `--push`.

use std::sync::Arc;

use super::found::Found;
use crate::error::{Error, Result};
use crate::fs::ViewId;
use crate::git::remote::routes;
use crate::jail::services::{PushRule, RemoteRule};
use crate::project::Project;
use crate::user_environment::UserEnvironment;

/// A granted remote. Its URLs and the user's settings are fixed.
pub struct Remote {
    pub(super) found: Found,
    pub(super) view: ViewId,
}

impl Remote {
    pub fn to_fetch(
        rule: &RemoteRule,
        project: &Project,
        view: ViewId,
        user: &UserEnvironment,
    ) -> Result<Arc<Self>> {
        Self::prepare(rule, project, view, user, Found::shown_for_fetch)
    }

    pub fn to_push(
        rule: &PushRule,
        project: &Project,
        view: ViewId,
        user: &UserEnvironment,
    ) -> Result<Arc<Self>> {
        Self::prepare(&rule.remote, project, view, user, Found::shown_for_push)
    }

    pub fn name(&self) -> &str {
        &self.found.name
    }

    fn prepare(
        RemoteRule { name, url }: &RemoteRule,
        project: &Project,
        view: ViewId,
        user: &UserEnvironment,
        shown: fn(&Found) -> String,
    ) -> Result<Arc<Self>> {
        let found = Found::look_up(project, name, user)?;
        if *url != Some(shown(&found)) {
            return Err(Error::new(format_args!("the URL of {name} has just changed"))
                .hint("look at it with `git remote -v`, and try again"));
        }
        if let Some(doubt) = found.doubt()? {
            return Err(doubt);
        }
        routes::write(project, &found.git.remotes())?;
        Ok(Arc::new(Self { found, view }))
    }
}
