//! Finds held content that was changed in the state directory, behind the journal's back.

use std::collections::{HashMap, HashSet};
use std::fs::File;

use regex::bytes::Regex;

use super::{Change, Edit, object_path};
use crate::content::{has_hash, hash_file};
use crate::error::{Error, Result};
use crate::journal::{Op, Reader, Record, records_of_line};
use crate::path::RelPath;
use crate::project::Project;
use crate::version::{Hash, Kind};

/// A file counts as altered if the last word on its path is a write of other content, and no record
/// has what it holds now. A crash, a move or a merge can leave content with no `write` of its own.
/// `queue` must settle the views' writes.
pub fn altered(project: &Project, queue: impl Fn() -> Vec<Change>) -> Result<Vec<Error>> {
    let is_file = |edit: &Edit| !edit.merged && edit.new.is_some_and(|new| new.kind == Kind::File);
    let hashed = |edit: Edit| {
        let file = File::open(object_path(project, edit.object?)).ok()?;
        Some((hash_file(&file).ok()?.0.to_string(), edit))
    };
    let files: Vec<_> = queue()
        .into_iter()
        .flat_map(|change| change.edits)
        .filter(is_file)
        .filter_map(hashed)
        .collect();
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let mut unknown: HashSet<_> = files.iter().map(|(hash, _)| hash.clone()).collect();
    let mut last = HashMap::<RelPath, (u64, Op, Option<Hash>)>::new();
    let concerns = Regex::new(r#""verdict":"(hold|private)"|"op":"(approve|reject|land|undo)""#);
    let (concerns, mut reader) = (concerns.expect("valid"), Reader::new(&project.journal_dir()));
    let wanted: HashSet<_> = files
        .iter()
        .flat_map(|(_, edit)| edit.path.ancestors().chain([edit.path.clone()]))
        .collect();
    while let Some(line) = reader.next_line()? {
        if !concerns.is_match(line) {
            continue;
        }
        for Record { seq, event, .. } in records_of_line(line).into_iter().flatten() {
            event.blake3.iter().for_each(|hash| _ = unknown.remove(hash));
            if !matches!(event.op, Op::Seen | Op::Chmod | Op::Chown | Op::Utimes | Op::Xattr) {
                let what = (seq, event.op, event.content_hash());
                let paths = event.path.into_iter().chain(event.from).chain(event.links);
                last.extend(paths.filter(|path| wanted.contains(path)).map(|path| (path, what)));
            }
        }
    }
    if unknown.is_empty() {
        return Ok(Vec::new());
    }
    // What a view has written meanwhile is another version by now.
    let still = queue().into_iter().flat_map(|change| change.edits);
    let still: HashSet<_> =
        still.filter_map(|edit| Some((edit.object?, edit.new?.blake3))).collect();
    let is_still = |edit: &Edit| {
        edit.object.zip(edit.new).is_some_and(|(id, new)| still.contains(&(id, new.blake3)))
    };
    let suspects = files.iter().filter(|(hash, edit)| unknown.contains(hash) && is_still(edit));
    let faults = suspects.filter_map(|(_, edit @ Edit { path, .. })| {
        let around = path.ancestors().chain([path.clone()]).filter_map(|path| last.get(&path));
        let (seq, _, recorded) =
            around.max_by_key(|(seq, ..)| *seq).filter(|(_, op, _)| *op == Op::Write)?;
        // A record of version 0.1 has another hash for sparse content.
        let file = File::open(object_path(project, edit.object?)).ok()?;
        if recorded.is_some_and(|hash| has_hash(&file, &hash).unwrap_or(false)) {
            return None;
        }
        let fault = format!("the held version of {path} does not match its hash in record {seq}");
        Some(Error::new(fault).hint("no view wrote that; keep a copy of the state, then reject it"))
    });
    Ok(faults.collect())
}
