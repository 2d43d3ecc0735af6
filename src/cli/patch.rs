//! `diff --patch`: changed files as `git apply` takes them.

use super::commands::show;
use super::output::{self, Out};
use super::render::{Content, Detail};
use crate::error::{Doing, Error, Result};
use crate::git::patch::{Blob, Mode, Patcher};
use crate::project::Project;
use crate::text::count;
use crate::tree::Tree;
use crate::work::{File, FileEdit, Standing, State};

/// Writes what it can, and fails if that is not all of it. A terminal gets the text escaped.
pub fn write(out: &mut Out, project: &Project, files: &[&File], content: &Content) -> Result<()> {
    let patcher = Patcher::of(Tree::new(&project.root).ok().as_ref());
    let mut left_out = 0;
    for file in files {
        if out.is_closed() {
            break;
        }
        match of_file(&patcher, &file.net, content) {
            Ok(text) => show::write(&text[..], out, |_| ()).doing("write the patch")?,
            Err(why) => {
                out.flush();
                let name = file.net.name();
                output::warning(&Error::new(format_args!("{name} is left out, because {why}")));
                left_out += 1;
            }
        }
    }
    out.flush();
    let is_applied = |standing| matches!(standing, Standing::Landed | Standing::Approved);
    let unapproved =
        files.iter().filter(|file| file.steps.iter().any(|step| !is_applied(step.standing)));
    if let unapproved @ 1.. = unapproved.filter(|file| !file.net.path.is_in_git()).count() {
        let files = count(unapproved, "file");
        output::note(format_args!(
            "note: nobody has approved {files}; applying the patch skips that check"
        ));
    }
    if let Some(file) = files.iter().find(|file| file.steps[0].edit.builds_on_held) {
        output::note(format_args!(
            "note: the run began with a held version of {}, so apply the earlier run's patch first",
            file.net.source_path()
        ));
    }
    if left_out > 0 {
        return Err(Error::new(format_args!("the patch lacks {}", count(left_out, "file")))
            .hint("the rest applies; name paths to get a patch of only those"));
    }
    Ok(())
}

/// An error completes "left out, because".
fn of_file(patcher: &Patcher, edit: &FileEdit, content: &Content) -> Result<Vec<u8>, String> {
    if edit.path.is_in_git() || edit.source_path().is_in_git() {
        return Err("git applies no patch within a git directory".into());
    }
    let limit = Detail { full: true, ..Detail::default() }.limit();
    let is_same = edit.has_same_content();
    let read = |state: State| match (state, state.hash()) {
        (State::Absent, _) => Ok(None),
        _ if is_same => Ok(Some(Vec::new())),
        (_, Some(hash)) => {
            content(hash, limit)?.map(Some).ok_or(format!("it is over {} MiB", limit >> 20))
        }
        (_, None) => Err("the records do not say what it had before or after".to_owned()),
    };
    let (old, new) = (read(edit.old)?, read(edit.new)?);
    let new_state = if edit.new == State::Same { edit.old } else { edit.new };
    let old_mode = mode(edit.old, edit.old_mode.or(edit.mode));
    let new_mode = mode(new_state, edit.mode.or(edit.old_mode));
    let old =
        old.as_deref().map(|content| Blob { path: edit.source_path(), mode: old_mode, content });
    let new = new.as_deref().map(|content| Blob { path: &edit.path, mode: new_mode, content });
    patcher.patch(old, new).map_err(|error| error.to_string())
}

fn mode(state: State, bits: Option<u32>) -> Mode {
    match state {
        State::Link(_) => Mode::Symlink,
        _ if bits.is_some_and(|bits| bits & 0o100 != 0) => Mode::Executable,
        _ => Mode::Plain,
    }
}
