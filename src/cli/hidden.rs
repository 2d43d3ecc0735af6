//! Says at the start of a run or mount what is hidden, and where that falls short.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::path::Path;

use super::output::{self, Line, Out, Style};
use super::paths::Paths;
use crate::error::{Error, Result};
use crate::git::{self, Files, History};
use crate::path::RelPath;
use crate::policy::{Hiding, Policy, Staged};
use crate::project::Project;
use crate::text::{count, first_and_more};
use crate::tree::Tree;
use crate::version::Kind;

/// A run waits for the search for a matching file, so it looks at no more names than this.
const MOST_NAMES: usize = 50_000;
/// How far down an agent's settings are looked for, as in `.github/hooks/a.json`.
const SETTINGS_DEPTH: usize = 3;

/// A project hides files without being trusted, and so could switch off the user's deny rules.
/// `own_globs` are those of the hidden globs that the user chose. The agent starts `here`.
pub fn check_obeyed(
    project: &Project,
    here: &RelPath,
    policy: &Policy,
    own_globs: &[String],
    granted: &[RelPath],
) -> Result<()> {
    if policy.hidings().count() == policy.own_hidings(own_globs).count() {
        return Ok(());
    }
    let tree = Tree::of_project(&project.root)?;
    let staged = Staged::new(git::staged_paths(&tree));
    for path in obeyed_by_agents(&tree, here, granted) {
        let hides = |hiding: &&Hiding| hiding.rule(&path, &staged).is_some();
        if let Some(hiding) = policy.hidings().find(hides)
            && !policy.own_hidings(own_globs).any(|own| hides(&own))
        {
            let label = hiding.label();
            let message = format!("the project's {label} hides {path}, which an agent obeys");
            return Err(Error::new(message).hint(
                "the agent would start without those settings or instructions, and any deny rules \
                 in them; give the file back with --read PATH, or agree with --hide PATH",
            ));
        }
    }
    Ok(())
}

pub fn announce_mount(project: &Project, policy: &Policy) -> Result<()> {
    announce(project, &Paths::new(project)?.relative(Path::new("."))?, policy, &[])
}

pub fn announce(
    project: &Project,
    here: &RelPath,
    policy: &Policy,
    granted: &[RelPath],
) -> Result<()> {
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
        (Staged::new(git::staged_paths(&tree)), LazyCell::new(|| History::of(&tree)));
    let unmatched = unmatched(&tree, policy.hidings().collect(), &staged);
    let obeyed = obeyed_by_agents(&tree, here, granted);
    let mut in_git = Vec::new();
    for hiding in policy.hidings() {
        let (label, hides) =
            (hiding.label(), |path: &&RelPath| hiding.rule(path, &staged).is_some());
        warn_of_obeyed(label, &Vec::from_iter(obeyed.iter().filter(hides)));
        let is_unmatched = unmatched.iter().any(|other| std::ptr::eq(*other, hiding));
        // A rule may serve many projects, so it need not match in each.
        if is_unmatched && policy.options().hide.iter().any(|glob| glob == label) {
            output::warning(&Error::new(format_args!("--hide {label} matches no file")).hint(
                "a glob counts from the top of the project, follows no symlink and leaves .git out",
            ));
        }
        // The index has only the directory of a submodule, whose history is in `.git` too.
        let is_hidden_dir = |path: &RelPath| hiding.rule_beneath(path, &staged).is_some();
        let tracked =
            staged.paths().iter().filter(|path| hides(path) || is_hidden_dir(path)).count();
        let found = if tracked > 0 {
            format!("git tracks {} that {label} hides", count(tracked, "file"))
        } else if let Some(path) = history.paths.iter().find(hides) {
            format!("git's history has {path}, which {label} hides")
        } else if !history.is_whole && !is_unmatched {
            format!("git's history was not searched to its start for what {label} hides")
        } else {
            continue;
        };
        in_git.push(Error::new(found));
    }
    if let Some(last) = in_git.pop() {
        in_git.iter().for_each(output::warning);
        output::warning(&last.hint(
            "`git show` reads whatever git has; to prevent that, use a clone without those files",
        ));
    }
    Ok(())
}

fn warn_of_obeyed(label: &str, paths: &[&RelPath]) {
    let Some(paths) = first_and_more(paths) else { return };
    output::warning(&Error::new(format_args!("{label} hides {paths}, which an agent obeys")).hint(
        "the agent starts without those settings or instructions, and any deny rules in them; \
             give them back with --read PATH, or change what .holdfs.ron or the profile hides",
    ));
}

/// The settings and instructions that an agent finds in `dir` and the directories above it, but for
/// the `granted` ones. The number of names is not limited, since a project could then keep them
/// from being found.
fn obeyed_by_agents(tree: &Tree, dir: &RelPath, granted: &[RelPath]) -> Vec<RelPath> {
    let mut dirs = VecDeque::from_iter((0..=dir.depth()).map(|depth| (dir.prefix(depth), 1)));
    let mut found = Vec::new();
    while let Some((dir, level)) = dirs.pop_front() {
        for (path, kind) in tree.children(&dir).unwrap_or_default() {
            let may_have_settings = level > 1 || path.name().starts_with(b".");
            match kind {
                Kind::Dir
                    if may_have_settings && level < SETTINGS_DEPTH && path.name() != b".git" =>
                {
                    dirs.push_back((path, level + 1));
                }
                Kind::File if Policy::is_obeyed_by_agents(&path) => found.push(path),
                _ => {}
            }
        }
    }
    found.retain(|path| !granted.iter().any(|granted| path.starts_with(granted)));
    found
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
