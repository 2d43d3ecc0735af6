//! Why a jail cannot be made here, and what to do about it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::programs::find_program;

pub(super) const INSTALL: &str = "install the bubblewrap package";

pub fn find_bwrap(project_root: &Path) -> Result<PathBuf> {
    find_program("bwrap", project_root)?
        .ok_or_else(|| Error::new("cannot make the jail: bwrap is not installed").hint(INSTALL))
}

/// `said` is what bubblewrap or `jail-init` wrote as it failed.
pub(super) fn diagnose(said: &str) -> Error {
    let setting = |name: &str| fs::read_to_string(Path::new("/proc/sys").join(name)).ok();
    let cause = said.trim().replace('\n', "; ");
    Error::new(format_args!("cannot make the jail: {cause}")).hint(fix(said, setting))
}

fn fix(said: &str, setting: impl Fn(&str) -> Option<String>) -> &'static str {
    let is = |name, value| setting(name).is_some_and(|found| found.trim() == value);
    let says = |texts: &[&str]| texts.iter().any(|text| said.contains(text));
    // AppArmor lets the namespace be made, and refuses the first step that needs privilege in it.
    let refused = says(&["namespace", "uid map", "gid map", "setgroups", "loopback:", "/ slave"]);
    if says(&["Unknown option"]) {
        "install a newer version of the bubblewrap package"
    } else if says(&["mount proc", "mount new procfs"]) {
        "a container is hiding parts of /proc; start it with `--security-opt systempaths=unconfined`"
    } else if !refused {
        "`holdfs doctor` checks this machine"
    } else if is("user/max_user_namespaces", "0") {
        "user namespaces are turned off; run `sudo sysctl user.max_user_namespaces=15000`"
    } else if says(&["ENOSPC", "No space left"]) {
        "no more namespaces are allowed; raise the limits that `sysctl user` lists"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "user namespaces are turned off; run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces; load its profile bwrap-userns-restrict as \
         docs/install.md shows, or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    } else {
        "user namespaces are refused here; if this is a container, start it with \
         `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fix_names_the_setting_that_caused_the_failure() {
        let apparmor = ("kernel/apparmor_restrict_unprivileged_userns", "1\n");
        let debian = ("kernel/unprivileged_userns_clone", "0\n");
        let (off, on) = (("user/max_user_namespaces", "0\n"), ("user/max_user_namespaces", "9\n"));
        let limit = "Creating new namespace failed: nesting depth exceeded (ENOSPC)";
        for (said, (name, value), expected) in [
            ("setting up uid map: Permission denied", apparmor, "AppArmor"),
            ("loopback: Failed RTM_NEWADDR: Operation not permitted", apparmor, "AppArmor"),
            ("Can't find source path /x: No such file or directory", apparmor, "doctor"),
            ("No permissions to create new namespace", debian, "unprivileged_userns_clone=1"),
            ("No permissions to create new namespace", on, "seccomp=unconfined"),
            (limit, off, "max_user_namespaces=15000"),
            (limit, on, "raise the limits"),
            ("Can't mount proc on /newroot/proc: Operation not permitted", on, "systempaths"),
            ("Unknown option --perms", on, "newer"),
        ] {
            let fix = fix(said, |asked| (asked == name).then(|| value.into()));
            assert!(fix.contains(expected), "{said}: {fix}");
        }
    }
}
