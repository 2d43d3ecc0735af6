//! `holdfs run`'s side of a run. A run is one open control connection: when that closes, for any
//! reason, the daemon ends the run.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::de::DeserializeOwned;

use super::client;
use super::protocol::{Begun, Request, RunRequest, RunSummary};
use super::socket::{self, Step};
use crate::error::{Doing, Error, Result};
use crate::jail::{Enforced, Placeholders};
use crate::project::Project;

pub struct Run {
    /// The agent view, to bind at the project's path.
    pub view: PathBuf,
    /// For each `--read` grant, what to bind and where.
    pub reads: Vec<(PathBuf, PathBuf)>,
    /// Where the recording belongs.
    pub recording: Option<PathBuf>,
    pub placeholders: Option<Placeholders>,
    control: UnixStream,
}

impl Run {
    pub fn begin(project: &Project, request: RunRequest) -> Result<Self> {
        let (places, needs_sign_in) = (request.reads.clone(), request.sign_in.is_some());
        let (Begun { view, reads, recording, placeholders, has_sign_in }, control) =
            client::converse(project, &Request::Run(request))?;
        if needs_sign_in && !has_sign_in {
            return Err(Error::new(
                "an older holdfs still serves this project, and cannot guard an editor",
            )
            .hint("end its runs, and give `holdfs unmount`; held changes stay"));
        }
        let control = control.expect("only a daemon begins a run");
        let recording = recording.map(|name| project.recordings_dir().join(name));
        Ok(Self {
            view,
            reads: reads.into_iter().zip(places).collect(),
            recording,
            placeholders,
            control,
        })
    }

    /// Hands the daemon the listeners that were made inside the jail, and what to record of it.
    pub fn attach(&self, proxy: OwnedFd, ask: OwnedFd, enforced: &Enforced) -> Result<()> {
        let sent = socket::send_step(&self.control, Step::Attach, &[proxy.as_fd(), ask.as_fd()]);
        self.reply(sent.and_then(|()| socket::send(&self.control, enforced)))
    }

    /// The daemon only ever replies, so between steps this is readable only if it has gone.
    pub fn connection(&self) -> BorrowedFd<'_> {
        self.control.as_fd()
    }

    /// Call it once the jail has gone.
    pub fn end(self, status: u8) -> Result<RunSummary> {
        self.reply(socket::send_step(&self.control, Step::End(status), &[]))
    }

    fn reply<T: DeserializeOwned>(&self, sent: std::io::Result<()>) -> Result<T> {
        let reply = match sent {
            Ok(()) => socket::receive(&self.control, u64::MAX).doing("understand the daemon")?,
            Err(_) => None,
        };
        reply.unwrap_or_else(|| {
            Err(Error::new("the daemon stopped during the run")
                .hint("what was held is kept, and `holdfs status` lists it"))
        })
    }
}
