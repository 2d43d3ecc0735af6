//! Who signed which records, and whether that is good enough.

use crate::cli::output::{Line, Out, Style};
use crate::cli::render::count;
use crate::error::{Error, Result};
use crate::journal::{Coverage, Gap, Signed};
use crate::signing::{Keys, Pin, fingerprint};

/// Without a pin, any key that holdfs has signed with here will do, and so will unsigned records.
/// `settled` is the last record when the check began: those after it are still being written.
pub fn judge(coverage: &Coverage, pin: Option<&Pin>, settled: Option<u64>) -> Result<()> {
    let stranger = |trusted: &Pin| coverage.signers.iter().find(|it| !trusted.allows(&it.key));
    let signed_by = |Signed { key, first, last, .. }: &Signed, which| {
        let (records, key) = (records(*first, *last), fingerprint(key));
        Error::new(format_args!("{records}: the signer is {key}, {which}"))
    };
    let Some(pin) = pin else {
        return stranger(&Keys::of_user()?.signers()?).map_or(Ok(()), |signed| {
            Err(signed_by(signed, "which holdfs has never signed with here").hint(
                "someone may have signed an altered journal; if it comes from another machine, \
                 name that machine's key with --key",
            ))
        });
    };
    if let Some(signed) = stranger(pin) {
        return Err(signed_by(signed, "not the pinned key")
            .hint("if that key is trusted too, give another --key for it"));
    }
    let unsigned = coverage.unsigned.iter().filter(|gap| !is_in_progress(gap, settled));
    let mut gaps = coverage.late.iter().filter(|gap| !gap.fits_crash).chain(unsigned);
    gaps.next().map_or(Ok(()), |gap| {
        let records = records(gap.first, gap.last);
        Err(Error::new(format_args!("{records}: the pinned key does not vouch for that"))
            .hint("a checkpoint that was kept elsewhere can: see `holdfs verify --help`"))
    })
}

pub fn show(out: &mut Out, coverage: &Coverage, settled: Option<u64>) {
    for Signed { key, checkpoints, first, last } in &coverage.signers {
        let (records, checkpoints) =
            (records(*first, *last), count(*checkpoints as usize, "checkpoint"));
        let (key, kind) = (fingerprint(key), key.algorithm());
        out.line(Line::from(format_args!("signed by {key} ({kind}): {records}, {checkpoints}")));
    }
    let late = coverage.late.iter().map(|gap| ("signed only later", gap));
    for (label, gap) in late.chain(coverage.unsigned.iter().map(|gap| ("not signed", gap))) {
        let cause = match gap.fits_crash {
            _ if is_in_progress(gap, settled) => "written since the check began",
            true => "as a crash would leave it",
            false => {
                "no crash: an older holdfs, a full disk, a key that was not at hand, or removed checkpoints"
            }
        };
        let records = records(gap.first, gap.last);
        out.line(Line::styled(Style::Yellow, label).plain(format_args!(": {records} ({cause})")));
    }
    if coverage.more_late > 0 {
        let more = count(coverage.more_late as usize, "more range");
        out.line(Line::styled(Style::Yellow, "signed only later").plain(format_args!(": {more}")));
    }
}

fn is_in_progress(gap: &Gap, settled: Option<u64>) -> bool {
    settled.is_some_and(|settled| gap.first > settled)
}

fn records(first: u64, last: u64) -> String {
    if first == last { format!("record {first}") } else { format!("records {first} to {last}") }
}
