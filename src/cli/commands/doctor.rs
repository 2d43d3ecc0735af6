//! `holdfs doctor`

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, CWD};

use crate::bytes::show;
use crate::cli::Exit;
use crate::cli::output::{Line, Out, Style};
use crate::cli::render::{count, size};
use crate::daemon::{self, Explained, Request, Status};
use crate::error::{Doing, Error, Result};
use crate::open;
use crate::profile::UserSetup;
use crate::project::Project;
use crate::settings::Settings;
use crate::signing::{self, Signer};
use crate::tree::Tree;
use crate::{fuse, git, jail};

/// Below this, a build in a private tree is likely to fill the state directory's disk.
const LOW_SPACE: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Required,
    Advised,
}

pub fn run(dash_c: Option<&Path>, out: &mut Out) -> Exit {
    use Need::{Advised, Required};
    let mut failed = false;
    let mut report = |name: &str, need, found: Result<String>| {
        failed |= need == Required && found.is_err();
        show_check(out, name, need, found);
    };
    let project = Project::locate(dash_c);
    // Programs are never taken from the project. Without one there is nothing to keep out of.
    let root = project.as_ref().map_or(Path::new("/dev/null"), |project| &project.root);
    report("kernel", Required, kernel());
    report("/dev/fuse", Required, fuse::check_device().map(|()| "opens".into()));
    let need = if rustix::process::geteuid().is_root() { Advised } else { Required };
    report("fusermount3", need, fuse::fusermount(root).map(|path| show(&path).into()));
    report("jail", Advised, jail::check(root).map(|it| format!("{it} can make one")));
    let settings = Settings::load().and(UserSetup::read()).map(|it| show(&it.profile.file).into());
    report("settings", Required, settings);
    // holdfs's own key is not made just to be looked at.
    if Settings::load().is_ok_and(|it| it.signing_key.is_some()) {
        let ready = |it: Signer| it.probe().map(|()| signing::fingerprint(it.public_key()));
        report("signing key", Advised, Signer::load().and_then(ready));
    }
    match &project {
        Err(error) => {
            report(
                "project",
                if dash_c.is_some() { Required } else { Advised },
                Err(error.clone()),
            );
        }
        Ok(project) => {
            report("project", Required, Ok(show(&project.root).into()));
            report("state", Required, state(project));
            report("disk", Advised, space(project));
            report("rules", Required, rules(project));
            report("inotify", Advised, watches(&project.root));
            report("views", Required, views(project));
            for found in repository(project) {
                report("git", Advised, found);
            }
        }
    }
    Exit::refused_if(failed)
}

fn show_check(out: &mut Out, name: &str, need: Need, found: Result<String>) {
    let (style, mark) = match (&found, need) {
        (Ok(_), _) => (Style::Green, "ok"),
        (Err(_), Need::Advised) => (Style::Yellow, "warning"),
        (Err(_), Need::Required) => (Style::Red, "error"),
    };
    let columns = |mark, name| Line::default().column(style, mark, 7).column(Style::Bold, name, 11);
    let Error { message, hint } = found.map_or_else(|error| error, Error::new);
    out.line(columns(mark, name).plain(message));
    if let Some(hint) = hint {
        out.line(columns("", "").and(Style::Cyan, "hint: ").plain(hint));
    }
    out.flush();
}

fn kernel() -> Result<String> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    open::location(CWD, "/".as_ref())
        .doing(format_args!("call openat2 on Linux {release}"))
        .map_err(|error| {
            error.hint("holdfs needs Linux 5.8, and no seccomp filter against openat2")
        })?;
    // These have openat2, but their utimensat takes no empty path.
    if ["5.6.", "5.7."].iter().any(|old| release.starts_with(old)) {
        return Err(Error::new(format_args!(
            "Linux {release} cannot set file times as holdfs does"
        ))
        .hint("holdfs needs Linux 5.8"));
    }
    Ok(format!("Linux {release} has openat2"))
}

/// The state directory, or where it would be made.
fn nearest(project: &Project) -> &Path {
    project.state.ancestors().find(|dir| dir.exists()).unwrap_or(&project.state)
}

fn state(project: &Project) -> Result<String> {
    let dir = nearest(project);
    // The trailing dot fails if a file is where a directory should be.
    rustix::fs::access(dir.join("."), Access::WRITE_OK | Access::EXEC_OK)
        .doing(format_args!("write in {}", show(dir)))
        .map_err(|error| error.hint("set XDG_STATE_HOME to a directory of your own"))?;
    Ok(show(&project.state).into())
}

fn space(project: &Project) -> Result<String> {
    let disk = rustix::fs::statvfs(nearest(project)).doing("measure the state directory's disk")?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let found = format!("{} free for the state directory", size(free));
    match free < LOW_SPACE {
        true => Err(Error::new(format_args!("only {found}"))
            .hint("when it is full, every write in a view fails; free some space")),
        false => Ok(found),
    }
}

fn rules(project: &Project) -> Result<String> {
    // With options given, the files are read again even if a daemon has an older copy.
    let request = Request::Explain(Vec::new(), Some(Default::default()));
    daemon::call::<Vec<Explained>>(project, &request)?;
    let files = project.rule_files().into_iter().filter(|file| file.exists());
    Ok(files.fold("built in".into(), |list, file| format!("{list}, {}", show(&file))))
}

/// The watcher takes one inotify watch per directory of the real tree.
fn watches(root: &Path) -> Result<String> {
    const LIMIT: &str = "/proc/sys/fs/inotify/max_user_watches";
    let limit = fs::read_to_string(LIMIT).doing(format_args!("read {LIMIT}"))?;
    let limit: usize = limit.trim().parse().map_err(Error::new)?;
    let (mut dirs, mut pending) = (0, vec![PathBuf::from(root)]);
    while let Some(dir) = pending.pop() {
        dirs += 1;
        if dirs > limit {
            return Err(Error::new(format_args!(
                "the project needs more than the {limit} watches allowed"
            ))
            .hint("raise the sysctl fs.inotify.max_user_watches"));
        }
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        let subdirs = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(subdirs.map(|entry| entry.path()));
    }
    Ok(format!("the project needs {dirs} of {limit} watches"))
}

/// One result for each thing that will not work in the project's repository, or one that all will.
fn repository(project: &Project) -> Vec<Result<String>> {
    let limits = match Tree::of_project(&project.root) {
        Ok(tree) => git::limits(&tree, &[]),
        Err(error) => vec![error],
    };
    if limits.is_empty() && project.root.join(".git").exists() {
        return vec![Ok("commits can land in this repository".into())];
    }
    limits.into_iter().map(Err).collect()
}

fn views(project: &Project) -> Result<String> {
    let status: Status = daemon::call(project, &Request::Status)?;
    match super::dead_mounts(project, &status)?.first() {
        Some(dead) => Err(Error::new(format_args!("the view at {} is dead", show(dead)))
            .hint("clear it with `holdfs unmount`")),
        None => Ok(format!("{} mounted, none dead", count(status.mounts.len(), "view"))),
    }
}
