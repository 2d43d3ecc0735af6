//! `holdfs verify`

use crate::bytes::show;
use crate::cli::Exit;
use crate::cli::output::{self, Line, Out};
use crate::cli::render::count;
use crate::error::{Error, Result};
use crate::journal;
use crate::project::Project;
use crate::store::Store;

pub fn run(project: &Project, out: &mut Out) -> Result<Exit> {
    if !project.is_known() {
        return Err(Error::new(format_args!("{} has no journal", show(&project.root)))
            .hint("it begins with the first `holdfs mount`; name another project with `-C DIR`"));
    }
    super::settle(project);
    let store = Store::open(&project.store_dir())?;
    let (mut missing, mut first_missing) = (0, None);
    let look_for = |seq, hash| {
        if !store.path(&hash).exists() {
            missing += 1;
            first_missing.get_or_insert((seq, hash));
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

    // A power loss can do this too, so it is not a failure.
    if let Some((seq, hash)) = first_missing {
        output::warning(&Error::new(format_args!(
            "the store lacks the content of {}, first {hash} of record {seq}",
            count(missing, "record")
        )));
    }
    let store = store.verify()?;
    for blob in &store.bad {
        output::error(&Error::new(format_args!("{} does not match its hash", show(blob))));
    }
    if store.bad.is_empty() && missing == 0 {
        out.line(Line::from(format_args!("content ok: {}", count(store.blobs as usize, "file"))));
    }
    Ok(Exit::refused_if(chain.is_err() || !store.bad.is_empty()))
}
