//! The branches and tags that a remote has now.

use std::collections::{BTreeMap, BTreeSet};

use gix_hash::ObjectId;

use super::protocol::Listed;
use super::scratch::Scratch;
use crate::error::Result;
use crate::path::RelPath;

#[derive(Default)]
pub struct Listing {
    /// An annotated tag also has an entry for its commit, whose name ends in `^{}`.
    refs: BTreeMap<RelPath, ObjectId>,
    /// What its `HEAD` names.
    default: Option<RelPath>,
    /// The refs that are other names for a branch.
    symbolic: BTreeSet<RelPath>,
}

impl Listing {
    pub fn of(scratch: &Scratch, url: &str) -> Result<Self> {
        let list = ["ls-remote", "--symref", "--", url, "HEAD", "refs/heads/*", "refs/tags/*"];
        Ok(Self::parse(&scratch.run(scratch.git(&list))?.succeeded()?.output))
    }

    pub fn parse(text: &[u8]) -> Self {
        let mut listing = Self::default();
        for line in text.split(|&byte| byte == b'\n') {
            let Some(tab) = line.iter().position(|&byte| byte == b'\t') else { continue };
            let (value, Ok(name)) = (&line[..tab], RelPath::new(&line[tab + 1..])) else {
                continue;
            };
            // The rest, such as a pull request from a fork, can be a stranger's work.
            let is_own = [&b"refs/heads/"[..], b"refs/tags/"]
                .iter()
                .any(|area| name.as_bytes().starts_with(area));
            match (value.strip_prefix(b"ref: "), ObjectId::from_hex(value)) {
                (Some(target), _) if name.as_bytes() == b"HEAD" => {
                    listing.default = RelPath::new(target).ok();
                }
                (Some(_), _) => _ = listing.symbolic.insert(name),
                (None, Ok(id)) if is_own => _ = listing.refs.insert(name, id),
                (None, _) => {}
            }
        }
        listing
    }

    pub fn get(&self, name: &RelPath) -> Option<ObjectId> {
        self.refs.get(name).copied()
    }

    pub fn default_branch(&self) -> Option<&RelPath> {
        self.default.as_ref()
    }

    pub fn is_symbolic(&self, name: &RelPath) -> bool {
        self.symbolic.contains(name)
    }

    pub fn tips(&self) -> Vec<ObjectId> {
        self.refs.values().copied().collect()
    }

    pub fn for_jail(&self) -> Vec<Listed> {
        let refs = self.refs.iter().filter(|(name, _)| !name.as_bytes().ends_with(b"^{}"));
        refs.map(|(name, id)| Listed { name: name.clone(), id: id.to_string() }).collect()
    }
}
