//! The four hooks that git-lfs installs whenever its filter runs. Each only hands over to the
//! host's git-lfs, and without the one for `pre-push` a push would leave the LFS objects behind.

use crate::path::RelPath;

const NAMES: [&str; 4] = ["post-checkout", "post-commit", "post-merge", "pre-push"];

/// The hook's name, if `path` is one of the four.
pub fn name(path: &RelPath) -> Option<&'static str> {
    let name = NAMES.into_iter().find(|name| name.as_bytes() == path.name())?;
    (path.parent().name() == b"hooks").then_some(name)
}

/// Every text that git-lfs has written for a hook. They differ in the message for when git-lfs is
/// missing. That is compared too, so that the agent cannot put its own words on the user's screen.
fn texts(name: &str) -> Vec<String> {
    let message = |place: &str| {
        format!(
            "This repository is configured for Git LFS but 'git-lfs' was not found on your path. \
             If you no longer wish to use Git LFS, remove this hook by deleting {place}."
        )
    };
    let in_hooks_path = format!(
        "the '{name}' file in the hooks directory (set by 'core.hookspath'; usually '.git/hooks')"
    );
    let places = [&format!(".git/hooks/{name}"), &format!("'.git/hooks/{name}'"), &in_hooks_path];
    let echoed = places.map(|place| format!(r#"echo >&2 "\n{}\n""#, message(place)));
    let printed = format!(r#"printf >&2 "\n%s\n\n" "{}""#, message(&in_hooks_path));
    let hook = |complaint: String| {
        format!(
            "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || {{ {complaint}; exit 2; }}\n\
             git lfs {name} \"$@\"\n"
        )
    };
    echoed.into_iter().chain([printed]).map(hook).collect()
}

pub fn reasons(path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> Vec<String> {
    let texts = name(path).map(texts).unwrap_or_default();
    let is_standard = |text: &[u8]| texts.iter().any(|known| known.as_bytes() == text);
    if !is_standard(new) {
        vec!["makes a hook that git runs".into()]
    } else if !old.is_none_or(is_standard) {
        vec!["replaces a hook with git-lfs's".into()]
    } else {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_git_lfss_own_text_under_its_own_name_is_inert() {
        let is_inert = |path: &str, old: Option<&str>, new: &str| {
            reasons(&RelPath::new(path).unwrap(), old.map(str::as_bytes), new.as_bytes()).is_empty()
        };
        let (texts, path) = (texts("pre-push"), ".git/hooks/pre-push");
        assert!(is_inert(path, None, &texts[0]));
        assert!(is_inert(path, Some(&texts[0]), &texts[3]));
        assert!(!is_inert(path, Some("#!/bin/sh\nmake check\n"), &texts[0]));
        assert!(!is_inert(path, None, &format!("{}touch marker\n", texts[0])));
        assert!(!is_inert(path, None, &texts[0].replace("your path", "$(touch marker)")));
        assert!(!is_inert(".git/hooks/post-merge", None, &texts[0]));
        assert!(!is_inert(
            ".git/hooks/pre-commit",
            None,
            &texts[0].replace("pre-push", "pre-commit")
        ));
    }
}
