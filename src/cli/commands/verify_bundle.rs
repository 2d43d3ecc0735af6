//! `holdfs verify BUNDLE`, which needs no project and makes no state.

use std::fs::File;
use std::path::Path;

use crate::bytes::show;
use crate::cli::Exit;
use crate::cli::output::{self, Line, Out};
use crate::cli::render::count;
use crate::error::{Doing, Error, Result};
use crate::evidence::{self, Checked};
use crate::signing::{Pin, fingerprint};

pub fn run(path: &Path, pin: Option<&Pin>, out: &mut Out) -> Result<Exit> {
    let file = File::open(path).doing(format_args!("open {}", show(path)))?;
    let named = |fault: Error| Error { message: format!("{} {fault}", show(path)), ..fault };
    let Checked { description: about, signer, checkpoints, files, left_out } =
        evidence::verify(file).map_err(named)?;
    pin.map_or(Ok(()), |pin| pin.check(&signer))?;

    let records = about.records;
    let mut line = |text: String| out.line(Line::from(text));
    line(format!("bundle ok: run {} of {} on {}", about.run, about.project, about.machine));
    line(format!("exported: {:.0}, by holdfs {}", about.exported, about.holdfs));
    line(format!("records: {} to {}, head {}", records.first, records.last, records.head));
    line(match checkpoints.last {
        None => "checkpoints: none".into(),
        Some(seq) => {
            let keys = Vec::from_iter(checkpoints.keys.iter().map(fingerprint)).join(", ");
            format!("checkpoints: up to record {seq}, by {keys}")
        }
    });
    for late in &checkpoints.late {
        let (first, last) = (late.start(), late.end());
        line(format!("records {first} to {last} were not signed by their writer, only afterwards"));
    }
    line(format!("content: {}, {left_out} left out", count(files, "file")));
    let key = signer.to_openssh().unwrap_or_default();
    line(format!("signer: {}{}", fingerprint(&signer), pin.map_or("", |_| ", the pinned key")));
    line(format!("key: {}", key.trim_end()));
    out.flush();
    match pin {
        None => output::warning(
            &Error::new("without --key, anyone could have signed this bundle")
                .hint("get the signer's key from somewhere you trust, and give it as --key"),
        ),
        Some(pin) => {
            for key in checkpoints.keys.iter().filter(|key| !pin.allows(key)) {
                let other = format!("{} signed checkpoints, and is not pinned", fingerprint(key));
                output::warning(
                    &Error::new(other).hint("if it is trusted too, give another --key"),
                );
            }
        }
    }
    Ok(Exit::Done)
}
