//! What a request to approve, reject or discard carries.

use serde::{Deserialize, Serialize};

use crate::holding::Reason;
use crate::path::RelPath;

/// A person's decision on a subject, which is some ids or a private path.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Decision<T> {
    /// An older daemon knows only this form. It refuses the other, and so never decides more than
    /// was meant.
    Whole(T),
    Qualified {
        subject: T,
        only: Vec<RelPath>,
        reason: Option<Reason>,
    },
}

impl<T> Decision<T> {
    pub fn new(subject: T, only: Vec<RelPath>, reason: Option<Reason>) -> Self {
        if only.is_empty() && reason.is_none() {
            Self::Whole(subject)
        } else {
            Self::Qualified { subject, only, reason }
        }
    }

    pub fn subject(&self) -> &T {
        let (Self::Whole(subject) | Self::Qualified { subject, .. }) = self;
        subject
    }

    /// The paths of `--only`. With none, all of the subject is decided.
    pub fn only(&self) -> &[RelPath] {
        if let Self::Qualified { only, .. } = self { only } else { &[] }
    }

    pub fn reason(&self) -> Option<&Reason> {
        if let Self::Qualified { reason, .. } = self { reason.as_ref() } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_daemon_reads_a_whole_decision_and_refuses_a_part() {
        let sent = |only| serde_json::to_string(&Decision::new(["3f9a"], only, None)).unwrap();
        let as_older_daemon = |text: &str| serde_json::from_str::<Vec<String>>(text).ok();
        assert_eq!(as_older_daemon(&sent(Vec::new())).unwrap(), ["3f9a"]);

        let only = vec![RelPath::new(b"not-utf-8-\xff").unwrap()];
        let part = sent(only.clone());
        assert_eq!(as_older_daemon(&part), None);
        assert_eq!(serde_json::from_str::<Decision<Vec<String>>>(&part).unwrap().only(), only);
    }
}
