//! The rules that are code, because no glob can express them.

use std::sync::{Arc, LazyLock};

use super::subject::Finding;
use super::{RuleInfo, Trigger, Verdict};

macro_rules! builtins {
    ($($name:ident: $id:literal, $verdict:ident, $tool:literal, $trigger:ident, $reason:literal;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Builtin {
            $(#[doc = $reason] $name,)*
        }

        static RULES: LazyLock<Vec<(Verdict, Arc<RuleInfo>)>> = LazyLock::new(|| {
            vec![$((Verdict::$verdict, info($id, $tool, Trigger::$trigger, $reason)),)*]
        });
    };
}

builtins! {
    Moved: "moved", Hold, "any tool", Routine,
        "It is part of a directory move that involves held paths.";
    Renamed: "renamed", Hold, "any tool", Explicit,
        "It was renamed to a name that is held, and stays until that is approved.";
    HeldParent: "held-parent", Hold, "any tool", Explicit,
        "It lies in a directory that has not landed.";
    Restored: "restored", Hold, "any tool", Explicit,
        "`holdfs undo` brought it back, as part of a change that needs approval.";
    Attribute: "security-attribute", Deny, "the kernel", Explicit,
        "A security attribute can give a program privileges.";
    Device: "device", Deny, "the kernel", Explicit,
        "A device node gives access to hardware.";
    Setuid: "setuid", Deny, "the kernel", Explicit,
        "A setuid or setgid file runs with its owner's rights.";
    Special: "socket-or-fifo", Private, "any reader", Open,
        "A socket or FIFO can hang a host tool that opens it.";
    Symlink: "symlink", Hold, "any tool", Routine,
        "A symlink can lead a tool to any file, in the project or outside it.";
    Executable: "executable", Hold, "the shell", Explicit,
        "An executable file runs when it is called by name.";
    DotFile: "dot-file", Hold, "any tool", Routine,
        "Tools load dot-files unasked, and this one is not known to be inert.";
    DotDirectory: "dot-directory", Hold, "any tool", Routine,
        "Tools load dot-directories unasked, and this one is not known to be inert.";
    AmbiguousName: "ambiguous-name", Hold, "Windows and file shares", Routine,
        "Another system may take this name for that of a different file.";
    Environment: "python-environment-marker", Hold, "Python and editors", Open,
        "Editors run the interpreter of any directory that is marked as an environment.";
    NewGitDirectory: "git-new-directory", Hold, "git", Open,
        "Git obeys the configuration and hooks of any git directory that it finds.";
    GitDirectory: "git-directory", Hold, "git", Open,
        "It belongs to a git directory and is not known to be inert.";
    GitLock: "git-lock", Private, "git", Routine,
        "The lock of a held file would block the host's git and show it unapproved content.";
    GitState: "git-state", Private, "git", Routine,
        "The views have their own refs and index, and holdfs lands the commits that it has checked.";
    GitWorkTree: "git-new-work-tree", Private, "git", Open,
        "The host gets a new work tree's ties from holdfs, which writes them itself.";
    Gitlink: "git-submodule-link", Hold, "git", Open,
        "A gitlink makes git treat a directory as a repository, and check out the commit that it names.";
    Waited: "git-waited", Hold, "git", Routine,
        "This version was gated when it was committed.";
    Named: "named", Hold, "any tool", Routine,
        "An approved file names it.";
    Dependencies: "make-dependencies", Private, "make", Routine,
        "A makefile includes it, and a compiler writes it again in each build.";
    Ignored: "ignored-output", Private, "builds and tests", Explicit,
        "Git ignores it, and no tool is known to act on it.";
    StyleSheet: "style-sheet-code", Hold, "Tailwind CSS", Open,
        "Tailwind's language server runs the plugins and the configuration that a style sheet names.";
    ClosedDirectory: "closed-directory", Hold, "holdfs", Routine,
        "While it is closed to its owner, holdfs cannot tell what the files in it name.";
    Unread: "unread", Hold, "holdfs", Explicit,
        "A file that holdfs could not read may name it.";
    OwnRules: "holdfs-rules", Hold, "holdfs", Open,
        "It holds the project's own rules for holdfs.";
    Directory: "directory", Pass, "none", Explicit,
        "A plain directory runs nothing.";
    Template: "template-of-held", Hold, "build and setup steps", Routine,
        "It is the template of a held file, which a build or a person makes from it.";
    Unknown: "unknown", Hold, "unknown", Explicit,
        "No rule knows this kind of file.";
    HoldAll: "hold-all", Hold, "any tool", Explicit,
        "With --hold-all, everything that would pass is held.";
    Draft: "draft", Hold, "your builds and tests", Explicit,
        "In a draft, what would pass waits until the draft lands.";
    Allow: "allow", Deny, "holdfs", Explicit,
        "No --allow option names this path.";
    ReadOnly: "read-only", Deny, "holdfs", Explicit,
        "With --read-only, nothing can be written.";
}

fn info(id: &str, tool: &str, trigger: Trigger, reason: &str) -> Arc<RuleInfo> {
    Arc::new(RuleInfo {
        id: id.into(),
        tool: tool.into(),
        trigger,
        reason: reason.into(),
        rebuild: None,
        per_view: matches!(id, "git-lock" | "git-new-work-tree"),
    })
}

pub(super) fn infos() -> impl Iterator<Item = &'static Arc<RuleInfo>> {
    RULES.iter().map(|(_, info)| info)
}

impl RuleInfo {
    pub fn builtin(builtin: Builtin) -> Arc<Self> {
        Finding::from(builtin).rule.clone()
    }
}

impl From<Builtin> for Finding<'_> {
    fn from(builtin: Builtin) -> Self {
        let (verdict, rule) = &RULES[builtin as usize];
        Self { verdict: *verdict, rule, tree: None }
    }
}
