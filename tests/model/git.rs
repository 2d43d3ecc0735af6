//! Plays git in a view, and runs the real one on the host.
//!
//! No program can enter a view that has no kernel. So git makes the objects and the index in a
//! scratch repository, and they are written into the view as git would write them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::io::Errno;
use tempfile::TempDir;

use crate::files::{Item, Op, split};
use crate::kernel::Kernel;

/// A fixed date gives a sequence the same ids each time.
const DATE: &str = "1700000000 +0000";

pub fn git(dir: &Path, args: &[&str]) -> String {
    git_with_input(dir, args, "")
}

fn git_with_input(dir: &Path, args: &[&str], input: &str) -> String {
    let mut child = Command::new("git")
        .args(["-c", "user.name=Ann", "-c", "user.email=ann@example.com"])
        .args(["-c", "maintenance.auto=false", "-c", "core.fsync=none"])
        .args(args)
        .current_dir(dir)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null")])
        .envs([("GIT_AUTHOR_DATE", DATE), ("GIT_COMMITTER_DATE", DATE)])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("run git");
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [text, errors] = [output.stdout, output.stderr].map(|out| String::from_utf8(out).unwrap());
    assert!(output.status.success(), "git {args:?}: {text}{errors}");
    text
}

pub fn init(dir: &Path) {
    git(dir, &["init", "--quiet", "--template=", "--initial-branch=main"]);
}

/// The paths in the output of `--raw`, each with its new mode and blob unless it is deleted.
pub fn raw_changes(raw: &str) -> impl Iterator<Item = (&str, Option<(u32, &str)>)> {
    raw.lines().filter(|line| line.starts_with(':')).map(|line| {
        let [_, mode, _, blob, _, path] = line.split([' ', '\t']).collect::<Vec<_>>()[..] else {
            panic!("git printed {line:?}")
        };
        let mode = u32::from_str_radix(mode, 8).unwrap() & 0o777;
        (path, (mode != 0).then_some((mode, blob)))
    })
}

pub struct Committed {
    pub branch: String,
    pub parent: String,
    pub id: String,
}

/// Each method can be repeated from its start after `EAGAIN`.
pub struct ViewGit {
    scratch: TempDir,
}

impl ViewGit {
    pub fn new(project: &Path) -> Self {
        let scratch = TempDir::new().unwrap();
        init(scratch.path());
        let alternates = scratch.path().join(".git/objects/info/alternates");
        fs::write(alternates, format!("{}/.git/objects\n", project.display())).unwrap();
        Self { scratch }
    }

    fn own(&self, name: &str) -> PathBuf {
        self.scratch.path().join(".git").join(name)
    }

    /// Saves or removes one file, and commits that.
    pub fn commit(
        &self,
        view: &Kernel,
        (path, item): (&str, Option<&Item>),
        subject: &str,
    ) -> Result<Committed, Errno> {
        save(view, path, item)?;
        let (branch, parent) = head(view)?;
        let edit = match item {
            Some(Item::File(text, mode)) => {
                format!("M 100{mode:o} inline {path}\ndata {}\n{text}", text.len())
            }
            _ => format!("D {path}"),
        };
        let script = format!(
            "commit refs/heads/scratch\nmark :1\ncommitter Agent <agent@example.com> {DATE}\n\
             data <<END\n{subject}\nEND\nfrom {parent}\n{edit}\n\nget-mark :1\n"
        );
        let args = ["fast-import", "--quiet", "--force"];
        let id = git_with_input(self.scratch.path(), &args, &script).trim().to_string();
        self.write_objects(view)?;
        self.write_index(view, &id)?;
        replace(view, &format!("refs/heads/{branch}"), format!("{id}\n").as_bytes())?;
        Ok(Committed { branch, parent, id })
    }

    /// Switches to the branch, which it first makes if there is none.
    pub fn switch(&self, view: &Kernel, branch: &str) -> Result<(), Errno> {
        let ((_, old), name) = (head(view)?, format!("refs/heads/{branch}"));
        match line(view, &name) {
            Err(Errno::NOENT) => replace(view, &name, format!("{old}\n").as_bytes())?,
            new => self.check_out(view, &old, &new?)?,
        }
        replace(view, "HEAD", format!("ref: {name}\n").as_bytes())
    }

    fn check_out(&self, view: &Kernel, old: &str, new: &str) -> Result<(), Errno> {
        let scratch = self.scratch.path();
        for (path, entry) in raw_changes(&git(scratch, &["diff-tree", "-r", old, new])) {
            let item = entry
                .map(|(mode, blob)| Item::File(git(scratch, &["cat-file", "blob", blob]), mode));
            save(view, path, item.as_ref())?;
        }
        self.write_index(view, new)
    }

    fn write_index(&self, view: &Kernel, commit: &str) -> Result<(), Errno> {
        git(self.scratch.path(), &["read-tree", commit]);
        replace(view, "index", &fs::read(self.own("index")).unwrap())
    }

    /// Gives the view each loose object that it lacks.
    fn write_objects(&self, view: &Kernel) -> Result<(), Errno> {
        let names = |dir: &str| {
            let entries = fs::read_dir(self.own(dir)).unwrap().map(Result::unwrap);
            let mut names: Vec<_> =
                entries.map(|entry| format!("{dir}/{}", entry.file_name().display())).collect();
            names.sort();
            names
        };
        let dirs = names("objects").into_iter().filter(|dir| split(dir).1.len() == 2);
        for name in dirs.flat_map(|dir| names(&dir)) {
            let path = format!(".git/{name}");
            if view.has(&path)? {
                continue;
            }
            let temp = format!("{}/tmp_obj_a", split(&path).0);
            create(view, &temp, &fs::read(self.own(&name)).unwrap())?;
            view.run(&Op::Link(temp.clone(), path))?;
            view.run(&Op::Unlink(temp))?;
        }
        Ok(())
    }
}

/// The current branch and its commit.
fn head(view: &Kernel) -> Result<(String, String), Errno> {
    let head = line(view, "HEAD")?;
    let branch = head.strip_prefix("ref: refs/heads/").expect("no step detaches HEAD");
    Ok((branch.into(), line(view, &format!("refs/heads/{branch}"))?))
}

fn line(view: &Kernel, name: &str) -> Result<String, Errno> {
    Ok(view.text(&format!(".git/{name}"))?.trim().into())
}

/// Removes a ref while it has its lock.
pub fn delete_ref(view: &Kernel, name: &str) -> Result<(), Errno> {
    let (path, lock) = (format!(".git/{name}"), format!(".git/{name}.lock"));
    create(view, &lock, b"")?;
    [path, lock].into_iter().try_for_each(|path| view.run(&Op::Unlink(path)))
}

/// Changes a file of the git directory by way of its lock.
pub fn replace(view: &Kernel, name: &str, content: &[u8]) -> Result<(), Errno> {
    let (path, lock) = (format!(".git/{name}"), format!(".git/{name}.lock"));
    assert!(!view.has(&lock)?, "{lock} is in git's way");
    create(view, &lock, content)?;
    view.run(&Op::Rename(lock, path))
}

fn create(view: &Kernel, path: &str, content: &[u8]) -> Result<(), Errno> {
    let dir = split(path).0;
    if !dir.is_empty() && !view.has(dir)? {
        view.run(&Op::Mkdir(dir.into()))?;
    }
    let handle = view.open(path, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC)?;
    let written = view.write(handle, Some(0), content);
    view.close(handle);
    written
}

/// Makes the work tree have `item`. An executable gets its mode before its content, as from git.
pub fn save(view: &Kernel, path: &str, item: Option<&Item>) -> Result<(), Errno> {
    match item {
        Some(Item::File(text, mode)) => {
            if *mode != 0o644 {
                create(view, path, b"")?;
                view.run(&Op::Chmod(path.into(), *mode))?;
            }
            create(view, path, text.as_bytes())
        }
        _ if view.has(path)? => view.run(&Op::Unlink(path.into())),
        _ => Ok(()),
    }
}
