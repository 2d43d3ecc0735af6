//! `holdfs amend`

use std::io::{self, IsTerminal, Read};

use crate::cli::output::{self, Line, Out};
use crate::cli::paths::{PathArg, Paths};
use crate::cli::render::size;
use crate::cli::{Exit, progress};
use crate::daemon::Request;
use crate::error::{Doing, Error, Result};
use crate::holding::Change;
use crate::project::Project;
use crate::store::Store;
use crate::version::{Shape, Version};

const LIMIT: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The change, by its id from `status`
    id: String,
    #[command(flatten)]
    path: PathArg,
}

pub fn run(project: &Project, Args { id, path }: Args, out: &mut Out) -> Result<Exit> {
    let path = path.within(&Paths::new(project)?)?;
    if io::stdin().is_terminal() {
        return Err(Error::new("the new content must come on standard input")
            .hint("`holdfs show ID PATH > FILE`, edit FILE, then `holdfs amend ID PATH < FILE`"));
    }
    let mut content = Vec::new();
    io::stdin().take(LIMIT + 1).read_to_end(&mut content).doing("read standard input")?;
    if content.len() as u64 > LIMIT {
        return Err(Error::new(format_args!("the new content is larger than {}", size(LIMIT)))
            .hint("write the file through a view instead"));
    }
    // A project that holds nothing must not get a store.
    progress::call::<Vec<Change>>(project, &Request::Resolve(vec![id.clone()]))?;
    let hash = Store::open(&project.store_dir())?.put_bytes(&content).doing("save the content")?;
    let content = Version::new(Shape::FILE, content.len() as u64, hash);
    match progress::call::<Option<String>>(project, &Request::Amend(id, path.clone(), content))? {
        Some(id) => out.line(Line::from(id)),
        None => output::note(format_args!("{path} is now as in the real tree, and no longer held")),
    }
    Ok(Exit::Done)
}
