//! Keeps out of the queue's patch what a bundle would leave out, since a patch is made to be sent on.

use std::collections::BTreeSet;

use super::content::Why;
use super::secrets::Secrets;
use crate::error::Result;
use crate::holding::Edit;
use crate::journal::{PassedValues, Reader, Unsearched};
use crate::path::RelPath;
use crate::policy::is_secret_rule;
use crate::project::Project;
use crate::tree::Tree;
use crate::version::Hash;

pub struct Screen {
    secrets: Secrets,
    values: PassedValues,
    unsearched: BTreeSet<RelPath>,
}

impl Screen {
    pub fn read(project: &Project, tree: &Tree) -> Result<Self> {
        let (mut values, mut unsearched) = (PassedValues::default(), Unsearched::default());
        Reader::new(&project.journal_dir()).each(|record| {
            values.take(&record.event);
            unsearched.take(&record);
        })?;
        let secrets = Secrets::new(Some(tree), values.secrets_read())?;
        Ok(Self { secrets, values, unsearched: unsearched.files(|_| true) })
    }

    /// Why this content, which is one side of `edit`, must be left out.
    pub fn objection(&self, edit: &Edit, hash: Hash, content: &[u8]) -> Option<Why> {
        if content.is_empty() {
            None
        } else if is_secret_rule(&edit.rule.id) || self.secrets.is_named(&edit.path) {
            Some(Why::Secret)
        } else if self.values.is_in(&hash) {
            Some(Why::PassedValue)
        } else if self.secrets.are_quoted(content) {
            Some(Why::QuotesSecret)
        } else if self.values.files().contains(&edit.path) {
            Some(Why::HadValue)
        } else {
            self.unsearched.contains(&edit.path).then_some(Why::Unsearched)
        }
    }
}
