//! Says at the start of a run or mount what is hidden, and where that falls short.

use std::cell::LazyCell;
use std::collections::VecDeque;

use super::output::{self, Line, Out, Style};
use crate::daemon;
use crate::error::{Error, Result};
use crate::git::{self, Files, History};
use crate::path::RelPath;
use crate::policy::{Context, Hiding, Options};
use crate::project::Project;
use crate::text::count;
use crate::tree::Tree;
use crate::version::Kind;

/// A run waits for the search for a matching file, so it looks at no more names than this.
const MOST_NAMES: usize = 50_000;

/// The paths in git's index, in order.
struct Staged(Vec<RelPath>);

impl Context for Staged {
    fn exists(&self, _: &RelPath) -> bool {
        true
    }

    fn exists_real(&self, _: &RelPath) -> bool {
        true
    }

    fn tracked(&self, path: &RelPath) -> bool {
        self.0.binary_search(path).is_ok()
    }
}

pub fn announce(project: &Project, options: &Options) -> Result<()> {
    let policy = daemon::load_policy(project, options)?;
    if !policy.hides_any() {
        return Ok(());
    }
    let mut out = Out::stderr();
    for (nth, hiding) in policy.hidings().enumerate() {
        let label = if nth == 0 { "hidden" } else { "" };
        out.line(Line::from("  ").column(Style::Dim, label, "network".len()).plain(hiding.label()));
    }
    drop(out);
    let tree = Tree::of_project(&project.root)?;
    let (staged, history) =
        (Staged(git::staged_paths(&tree)), LazyCell::new(|| History::of(&tree)));
    let unmatched = unmatched(&tree, policy.hidings().collect(), &staged);
    for hiding in policy.hidings() {
        let (label, hides) =
            (hiding.label(), |path: &&RelPath| hiding.rule(path, &staged).is_some());
        let is_unmatched = unmatched.iter().any(|other| std::ptr::eq(*other, hiding));
        // A rule may serve many projects, so it need not match in each.
        if is_unmatched && options.hide.iter().any(|glob| glob == label) {
            output::warning(&Error::new(format_args!("--hide {label} matches no file")).hint(
                "a glob counts from the top of the project, follows no symlink and leaves .git out",
            ));
        }
        // The index has only the directory of a submodule, whose history is in `.git` too.
        let is_hidden_dir = |path: &RelPath| hiding.rule_beneath(path, &staged).is_some();
        let tracked = staged.0.iter().filter(|path| hides(path) || is_hidden_dir(path)).count();
        let found = if tracked > 0 {
            format!("git tracks {} that {label} hides", count(tracked, "file"))
        } else if let Some(path) = history.paths.iter().find(hides) {
            format!("git's history has {path}, which {label} hides")
        } else if !history.is_whole && !is_unmatched {
            format!("git's history was not searched to its start for what {label} hides")
        } else {
            continue;
        };
        output::warning(&Error::new(found).hint(
            "the agent can read whatever is in git's history or index, with `git show`; to keep \
             that from it, give it a clone without those files",
        ));
    }
    Ok(())
}

/// Those of `hidings` that are sure to match no file of the project.
fn unmatched<'a>(tree: &Tree, mut hidings: Vec<&'a Hiding>, staged: &Staged) -> Vec<&'a Hiding> {
    let (mut dirs, mut seen) = (VecDeque::from([RelPath::root()]), 0);
    while let Some(dir) = dirs.pop_front().filter(|_| !hidings.is_empty()) {
        for (path, kind) in tree.children(&dir).unwrap_or_default() {
            match kind {
                Kind::Dir if path.name() != b".git" => dirs.push_back(path),
                Kind::File => hidings.retain(|hiding| hiding.rule(&path, staged).is_none()),
                _ => {}
            }
            seen += 1;
        }
        if seen > MOST_NAMES {
            return Vec::new();
        }
    }
    hidings
}
