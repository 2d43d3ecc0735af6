//! `holdfs verify`

use std::collections::HashMap;

use crate::bytes::show;
use crate::cli::Exit;
use crate::cli::output::{self, Line, Out};
use crate::cli::render::count;
use crate::error::{Error, Result};
use crate::journal::{self, Op};
use crate::project::Project;
use crate::store::Store;
use crate::version::Hash;

pub fn run(project: &Project, out: &mut Out) -> Result<Exit> {
    if !project.is_known() {
        return Err(Error::new(format_args!("{} has no journal", show(&project.root)))
            .hint("it begins with the first `holdfs mount`; name another project with `-C DIR`"));
    }
    super::settle(project);
    let store = Store::open(&project.store_dir())?;
    let mut missing = Vec::new();
    let look_for = |seq: u64, hash: Hash| {
        if !store.path(&hash).exists() {
            missing.push((seq, hash));
        }
    };
    let chain = journal::verify(&project.journal_dir(), look_for).inspect_err(output::error);
    if let Ok(journal::Verified { records, head, sealed, torn }) = chain {
        let records = count(records as usize, "record");
        out.line(Line::from(format_args!("journal ok: {records}, sealed up to {sealed}")));
        out.line(Line::from(format_args!("head: {head}")));
        if torn {
            out.line(Line::from("an unfinished record follows: a write in progress, or a crash"));
        }
        out.flush();
    }

    if !missing.is_empty() && chain.is_ok() {
        let mut dropped = HashMap::new();
        journal::Reader::new(&project.journal_dir()).each(|record| {
            if record.event.op == Op::Gc {
                dropped.extend(record.event.blake3.map(|hash| (hash, record.seq)));
            }
        })?;
        missing.retain(|(seq, hash)| dropped.get(&hash.to_string()).is_none_or(|at| at < seq));
    }
    // A power loss can do this too, so it is not a failure.
    if let Some((seq, hash)) = missing.first() {
        output::warning(&Error::new(format_args!(
            "the store lacks the content of {}, first {hash} of record {seq}",
            count(missing.len(), "record")
        )));
    }
    let store = store.verify()?;
    for blob in &store.bad {
        output::error(&Error::new(format_args!("{} does not match its hash", show(blob))));
    }
    if store.bad.is_empty() && missing.is_empty() {
        out.line(Line::from(format_args!("content ok: {}", count(store.blobs as usize, "file"))));
    }
    Ok(Exit::refused_if(chain.is_err() || !store.bad.is_empty()))
}
