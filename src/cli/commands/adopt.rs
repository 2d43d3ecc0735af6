//! `holdfs adopt`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::bytes::show;
use crate::cli::{Exit, output};
use crate::daemon::socket::{self, Lock};
use crate::error::{Error, Result};
use crate::jail::shell_word;
use crate::project::{Project, Stray};

/// How long another command, or a daemon that is stopping, may keep a lock.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// The state directory, by the name that `status` suggests or by its path
    state: PathBuf,
}

pub fn run(project: &Project, args: Args) -> Result<Exit> {
    let adopted = project.with_stray_state(&args.state)?;
    let had_state = project.is_known();
    let _locks = (lock(&adopted)?, had_state.then(|| lock(project)).transpose()?);
    if had_state {
        project.set_state_aside()?;
        output::note(format_args!(
            "set aside its state so far; `holdfs adopt {}` goes back to that",
            project.key()
        ));
    }
    adopted.claim_state()?;
    output::note(format_args!(
        "{} now has the state in {}",
        show(&project.root),
        show(&adopted.state)
    ));
    Ok(Exit::Done)
}

fn lock(project: &Project) -> Result<Lock> {
    let start = Instant::now();
    loop {
        if let Some(lock) = Lock::try_take(project)? {
            return Ok(lock);
        }
        if socket::connect(project).is_some() || start.elapsed() > PATIENCE {
            return Err(Error::new(format_args!("a daemon is using {}", show(&project.state)))
                .hint(
                    "end its runs, give `holdfs unmount MOUNTPOINT` for its views, and try again",
                ));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Points to the state that the project may have had before it was moved or restored.
pub fn point_to_strays(project: &Project) {
    for Stray { state, last_seen } in project.strays() {
        let whose = if last_seen == project.root {
            "an earlier directory at this path".into()
        } else {
            format!("a project that is no longer at {}", show(&last_seen))
        };
        let name = shell_word(state.file_name().unwrap_or_default().as_encoded_bytes());
        let found = format!("{} has the held changes, rules and journal of {whose}", show(&state));
        output::warning(
            &Error::new(found).hint(format_args!(
                "if this is that project, `holdfs adopt {name}` takes them over"
            )),
        );
    }
}
