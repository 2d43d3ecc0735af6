//! Keeps out of the queue's patch what a bundle would leave out, since a patch is made to be sent on.

use std::collections::HashMap;

use super::content::Why;
use super::secrets::Secrets;
use crate::error::Result;
use crate::holding::Edit;
use crate::journal::{Op, PassedValues, Reader, Record};
use crate::path::RelPath;
use crate::policy::{Verdict, is_secret_rule};
use crate::project::Project;
use crate::tree::Tree;
use crate::version::Hash;

pub struct Screen {
    secrets: Secrets,
    values: PassedValues,
    /// The view of each jail that was passed variables and has not ended cleanly.
    unsearched: HashMap<u64, u64>,
    /// The view that last wrote each held path.
    writers: HashMap<RelPath, u64>,
}

impl Screen {
    pub fn read(project: &Project, tree: &Tree) -> Result<Self> {
        let mut values = PassedValues::default();
        let (mut unsearched, mut writers) = (HashMap::new(), HashMap::new());
        Reader::new(&project.journal_dir()).each(|Record { seq, event, .. }| {
            values.take(&event);
            let Some(view) = event.run else { return };
            match (event.op, event.verdict, event.jail) {
                (Op::Start, ..) if event.env.iter().flatten().next().is_some() => {
                    unsearched.insert(seq, view);
                }
                (Op::End, _, Some(jail)) if event.truncated != Some(true) => {
                    unsearched.remove(&jail);
                }
                (_, Some(Verdict::Hold), _) => writers.extend(event.path.map(|path| (path, view))),
                _ => {}
            }
        })?;
        let secrets = Secrets::new(Some(tree), values.secrets_read())?;
        Ok(Self { secrets, values, unsearched, writers })
    }

    /// Why this content, which is one side of `edit`, must be left out.
    pub fn objection(&self, edit: &Edit, hash: Hash, content: &[u8]) -> Option<Why> {
        let writer = self.writers.get(&edit.path);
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
            self.unsearched.values().any(|view| Some(view) == writer).then_some(Why::Unsearched)
        }
    }
}
