//! Finds the URL of the remote that `--remote` or `--push` names.

use super::Lookup;
use crate::cli::decide;
use crate::cli::output::{self, Out};
use crate::daemon::remotes::Found;
use crate::error::{Error, Result};
use crate::jail::services::{PushRule, RemoteRule};
use crate::user_environment::UserEnvironment;

pub fn to_fetch(RemoteRule { name, .. }: &RemoteRule, lookup: &Lookup) -> Result<RemoteRule> {
    Ok(RemoteRule { name: name.clone(), url: Some(find(name, lookup)?.shown_for_fetch()) })
}

pub fn to_push(rule: &PushRule, lookup: &Lookup) -> Result<PushRule> {
    let name = rule.remote.name.clone();
    let url = Some(find(&name, lookup)?.shown_for_push());
    Ok(PushRule { remote: RemoteRule { name, url }, branches: rule.branches.clone() })
}

/// A remote that a view added needs a person's yes, which a profile cannot give.
fn find(name: &str, lookup: &Lookup) -> Result<Found> {
    let found = Found::look_up(lookup.project, name, &UserEnvironment::of_this_process())?;
    match found.doubt()? {
        Some(doubt) if lookup.is_saved => return Err(doubt),
        Some(Error { message, hint }) => {
            output::warning(&Error::new(message));
            let action = "use your credentials there";
            decide::agree(action, &hint.unwrap_or_default(), &mut Out::stderr())?;
            found.accept()?;
        }
        None => {}
    }
    Ok(found)
}
