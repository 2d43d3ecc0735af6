//! Which branches of a remote a jail may push to.

use gix_glob::wildmatch;

use super::listing::Listing;
use super::protocol::BranchUpdate;
use crate::bytes::encode;
use crate::error::{Error, Result};
use crate::jail::services::PushRule;
use crate::text::shell_word;

/// `rules` are the jail's grants for one remote. Only its own name allows the default branch.
pub fn check(rules: &[PushRule], listing: &Listing, update: &BranchUpdate) -> Result<()> {
    let branch = update.branch();
    let refuse = |why: &str| {
        let remote = rules.first().map_or(&[][..], |rule| rule.remote.name.as_bytes());
        let word = shell_word([remote, b":", branch].concat());
        Err(Error::new(why).hint(format_args!(
            "push to another branch, or a person can allow it with `holdfs grant --push {word}`"
        )))
    };
    if listing.is_symbolic(&update.name) {
        return Err(Error::new("it is another name for a branch").hint("push to that branch"));
    }
    if rules.iter().flat_map(|rule| &rule.branches).any(|named| named.as_bytes() == branch) {
        return Ok(());
    }
    let matches =
        |glob: &String| wildmatch(glob.as_str().into(), branch.into(), Default::default());
    match listing.default_branch() {
        None => refuse("the remote does not say which is its default branch"),
        // The server's file system may ignore case.
        Some(default) if default.as_bytes().eq_ignore_ascii_case(update.name.as_bytes()) => {
            refuse(&format!("{} is the default branch", encode(branch)))
        }
        _ if rules
            .iter()
            .any(|rule| rule.branches.is_empty() || rule.branches.iter().any(matches)) =>
        {
            Ok(())
        }
        _ => refuse(&format!("{} is not among the granted branches", encode(branch))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path::RelPath;

    fn allows(rule: &str, listed: &str, branch: &str) -> bool {
        let name = RelPath::new(format!("refs/heads/{branch}")).unwrap();
        let update = BranchUpdate { name, old: None, new: gix_hash::Kind::Sha1.empty_tree() };
        check(&[rule.parse().unwrap()], &Listing::parse(listed.as_bytes()), &update).is_ok()
    }

    #[test]
    fn only_its_own_name_allows_the_default_branch() {
        let listed = "ref: refs/heads/main\tHEAD\nref: refs/heads/main\trefs/heads/master\n";
        for (rule, branch, expected) in [
            ("origin", "fix", true),
            ("origin", "main", false),
            ("origin", "Main", false),
            ("origin", "master", false),
            ("origin:*", "main", false),
            ("origin:main", "main", true),
            ("origin:main", "fix", false),
            ("origin:x,agent/*", "agent/a/b", true),
            ("origin:x,agent/*", "agent", false),
        ] {
            assert_eq!(allows(rule, listed, branch), expected, "{rule} {branch}");
        }
        assert!(!allows("origin", "", "fix") && allows("origin:fix", "", "fix"));
    }
}
