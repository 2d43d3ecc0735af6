//! The policy options that a draft keeps for its later runs, and for the jail of `draft sync`.

use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;
use crate::policy::Options;
use crate::project::Project;

const FILE: &str = "options.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved {
    v: u32,
    options: Options,
}

/// The options of a run in `draft`: those that are `given`, or else the last ones. What the draft has
/// hidden stays hidden.
pub fn choose(draft: &Project, given: Option<Options>) -> Result<Options> {
    let path = draft.state.join(FILE);
    let kept = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Options::default(),
        json => parse(&json.doing(format_args!("read {}", show(&path)))?).ok_or_else(|| {
            Error::new(format_args!("{} has an unknown format", show(&path)))
                .hint("upgrade holdfs, or remove that file and give the options again")
        })?,
    };
    let Some(mut given) = given else { return Ok(kept) };
    given.hide.retain(|glob| !kept.hide.contains(glob));
    Ok(Options { hide: [kept.hide, given.hide].concat(), ..given })
}

pub fn keep(draft: &Project, options: Options) -> Result<()> {
    let (path, json) = (draft.state.join(FILE), serde_json::to_vec(&Saved { v: FORMAT, options }));
    own_files::replace_durably(&path, &json.expect("it has no map"))
        .doing(format_args!("write {}", show(&path)))
}

fn parse(json: &[u8]) -> Option<Options> {
    let saved = serde_json::from_slice::<Saved>(json).ok()?;
    (saved.v == FORMAT).then_some(saved.options)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_format_is_read() {
        let options = super::parse(include_bytes!("../../fixtures/draft-options-v1.json")).unwrap();
        assert_eq!(options.words(), ["--hold-on-hint", "--allow=src/**", "--hide=customers/"]);
    }
}
