//! The ids of the rules in `rules/` that the code singles out. A test ties each to its rule.

pub const TEST_INPUT: &str = "test-input";
pub const MAKEFILE_PART: &str = "makefile-part";
pub const GIT_CONFIG: &str = "git-config";
pub const GIT_EXCLUSIONS: &str = "git-exclusions";
pub const GIT_HOOKS: &str = "git-hooks";
pub const IGNORE_LIST: &str = "ignore-list";
pub const SECRET_ENVIRONMENT: &str = "secret-environment";
pub const HOLDFS_PROFILE: &str = "holdfs-profile";
pub const MAKE_STATE: &str = "ignored-make-state";
pub const GIT_ALTERNATES: &str = "git-alternates";

/// The rules that hold a kind of file which builds write.
pub const BUILT_KINDS: [&str; 4] = ["compiled-code", "linker-input", "archive", "command"];
/// The rules that hold a file for where it lies, or for how its name begins.
pub const BY_PLACE: [&str; 3] = ["top-configuration", "package-configuration", MAKEFILE_PART];

/// The rules that hold what Python loads from the top of a project for its name alone.
pub const PYTHON_SHADOWS: [&str; 6] = [
    "python-shadow",
    "python-optional-import",
    "python-missing-package",
    "python-installer-shadow",
    "python-tool-shadow",
    "python-startup",
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::packs::PACKS;

    #[test]
    fn each_id_is_that_of_an_embedded_rule() {
        let single = [
            TEST_INPUT,
            MAKEFILE_PART,
            GIT_CONFIG,
            GIT_EXCLUSIONS,
            GIT_HOOKS,
            IGNORE_LIST,
            SECRET_ENVIRONMENT,
            HOLDFS_PROFILE,
            MAKE_STATE,
            GIT_ALTERNATES,
        ];
        for id in single.into_iter().chain(PYTHON_SHADOWS).chain(BUILT_KINDS).chain(BY_PLACE) {
            assert!(PACKS.infos().any(|rule| rule.id == id), "{id}");
        }
    }
}
