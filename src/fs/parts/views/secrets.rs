//! The secrets that one view may read, and those that it has asked for in vain.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::nodes::NodeId;
use crate::fs::parts::caller::Caller;
use crate::path::RelPath;

/// `status` lists no more refused secrets than this. The journal has them all.
const MOST_REFUSED: usize = 100;

/// The secrets that a view may read. They have a lock of their own, so that revoking one does not
/// wait for the core.
#[derive(Clone, Default)]
pub struct SecretGrants(Arc<Mutex<Granted>>);

#[derive(Default)]
struct Granted {
    /// A directory covers its contents.
    paths: BTreeSet<RelPath>,
    /// The secrets that have been opened, whose content the kernel may have cached.
    opened: BTreeSet<(RelPath, NodeId)>,
}

impl Granted {
    fn covers(&self, path: &RelPath) -> bool {
        self.paths.iter().any(|granted| path.starts_with(granted))
    }
}

impl SecretGrants {
    /// Returns the nodes that this makes unreadable. Open files lose access once the kernel has
    /// dropped its pages of those.
    pub fn replace(&self, paths: BTreeSet<RelPath>) -> Vec<NodeId> {
        let mut granted = self.0.lock();
        let before = std::mem::replace(&mut granted.paths, paths);
        let was_covered = |path: &RelPath| before.iter().any(|old| path.starts_with(old));
        let lost =
            granted.opened.iter().filter(|(path, _)| was_covered(path) && !granted.covers(path));
        lost.map(|(_, node)| *node).collect()
    }
}

#[derive(Debug, Clone, Copy)]
pub enum SecretsAskedFor {
    /// All that were refused.
    Refused,
    /// Those of them that git asked for.
    RefusedToGit,
    /// The dotenv files whose stand-ins were opened.
    StoodIn,
}

#[derive(Default)]
pub struct Secrets {
    granted: SecretGrants,
    /// In the order of [`SecretsAskedFor`].
    asked_for: [BTreeSet<RelPath>; 3],
}

impl Secrets {
    pub fn grants(&self) -> SecretGrants {
        self.granted.clone()
    }

    pub fn is_granted(&self, path: &RelPath) -> bool {
        self.granted.0.lock().covers(path)
    }

    pub fn granted_paths(&self) -> Vec<RelPath> {
        self.granted.0.lock().paths.iter().cloned().collect()
    }

    pub fn note_opened(&self, path: &RelPath, node: NodeId) {
        self.granted.0.lock().opened.insert((path.clone(), node));
    }

    pub fn note_refused(&mut self, caller: &Caller, path: &RelPath) {
        let [refused, refused_to_git, _] = &mut self.asked_for;
        if refused.len() < MOST_REFUSED {
            refused.insert(path.clone());
            refused_to_git.extend(caller.is_git().then(|| path.clone()));
        }
    }

    pub fn note_stood_in(&mut self, path: RelPath) {
        self.asked_for[SecretsAskedFor::StoodIn as usize].insert(path);
    }

    pub fn has_stood_in(&self, path: &RelPath) -> bool {
        self.asked_for[SecretsAskedFor::StoodIn as usize].contains(path)
    }

    pub(super) fn ungranted(&self, which: SecretsAskedFor) -> impl Iterator<Item = &RelPath> {
        self.asked_for[which as usize].iter().filter(|path| !self.is_granted(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_grant_names_the_opened_nodes_that_no_other_grant_covers() {
        let path = |text| RelPath::new(text).unwrap();
        let secrets = Secrets::default();
        assert!(secrets.grants().replace([path("keys"), path("keys/a.pem")].into()).is_empty());
        secrets.note_opened(&path("keys/a.pem"), 2);
        secrets.note_opened(&path("keys/b.pem"), 3);
        assert_eq!(secrets.grants().replace([path("keys/a.pem")].into()), [3]);
        assert!(
            secrets.is_granted(&path("keys/a.pem")) && !secrets.is_granted(&path("keys/b.pem"))
        );
    }
}
