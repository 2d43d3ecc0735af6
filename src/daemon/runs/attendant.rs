//! Serves a jail while it runs: its proxy, its questions, and what `holdfs run` says of it.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::socket_peercred;

use super::desk::Desk;
use crate::daemon::access::{Access, Jail};
use crate::daemon::boundary;
use crate::daemon::protocol::REQUEST_LIMIT;
use crate::daemon::recorder::RunId;
use crate::daemon::services::servers::SocketTables;
use crate::daemon::socket::{self, Step};
use crate::daemon::views::Mount;
use crate::error::{Doing, Error, Result};
use crate::fs::FileSystem;
use crate::jail::{Entrance, Network, Sockets};

/// Sleeps until the jail connects or `holdfs run` speaks. Returns the exit status, or `None` if
/// the connection closed without one.
pub fn attend(
    core: &FileSystem,
    access: &Access,
    desk: &Arc<Desk>,
    view: &Mount,
    number: u64,
    control: &UnixStream,
) -> Result<Option<u8>> {
    let Some(proxy) = access.with_jail(number, Jail::proxy) else { return Ok(None) };
    let mut listeners = None::<(TcpListener, UnixListener)>;
    loop {
        let mut fds = vec![PollFd::new(control, PollFlags::IN)];
        if let Some((web, ask)) = &listeners {
            fds.extend([PollFd::new(web, PollFlags::IN), PollFd::new(ask, PollFlags::IN)]);
        }
        rustix::io::retry_on_intr(|| poll(&mut fds, None)).doing("wait for the jail")?;
        let ready: Vec<_> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
        if let Some((web, ask)) = &listeners {
            let taken = [
                ready[1].then(|| web.accept().and_then(|(client, _)| proxy.serve(client))),
                ready[2].then(|| ask.accept().and_then(|(client, _)| desk.serve(client))),
            ];
            if let Some(error) = taken.into_iter().flatten().find_map(Result::err) {
                // The listener stays readable while descriptors are short.
                log::warn!("cannot take a connection from a jail: {error}");
                std::thread::sleep(Duration::from_millis(100));
            }
        }
        if !ready[0] {
            continue;
        }
        match socket::receive_step(control).doing("hear from `holdfs run`")? {
            None => return Ok(None),
            Some((Step::End(status), _)) => return Ok(Some(status)),
            Some((Step::Attach, fds)) => {
                let enforced = socket::receive(control, REQUEST_LIMIT);
                let Some(enforced) = enforced.doing("hear from `holdfs run`")? else {
                    return Ok(None);
                };
                let attached = attach(access, view, number, fds).and_then(|opened| {
                    listeners = Some(opened);
                    let id = RunId::of_jail(view.run, number);
                    boundary::of_jail(core, id, &view.options, enforced)
                });
                let _ = socket::send(control, &attached);
            }
        }
    }
}

/// Finds the namespaces of a jail that has just been made. `fds` are the listeners that were made
/// inside it, for the proxy and for questions.
fn attach(
    access: &Access,
    view: &Mount,
    number: u64,
    fds: Vec<OwnedFd>,
) -> Result<(TcpListener, UnixListener)> {
    let [web, ask] = <[_; 2]>::try_from(fds)
        .map_err(|_| Error::new("the jail's sockets did not reach the daemon"))?;
    let unblock = |fd| rustix::io::ioctl_fionbio(fd, true);
    unblock(&web).and(unblock(&ask)).doing("listen in the jail")?;
    // A listener has the credentials of the process that made it.
    let init = socket_peercred(&ask).doing("find the jail")?.pid;
    let init = init.as_raw_pid() as u32;
    view.callers.processes.add_jail(number, init);
    let entrance = Entrance::of(init).doing("find the jail's mounts")?;
    let tables = SocketTables::of(init).doing("find the jail's servers")?;
    let ask = UnixListener::from(ask);
    let sockets = Sockets::accept(&ask).doing("reach the jail's network")?;
    access.change_jail(number, |jail| jail.attach(entrance, tables, sockets));
    // The network serves the clients that do not use the proxy variables.
    if let Some((proxy, sockets)) = access.with_jail(number, |jail| (jail.proxy(), jail.sockets()))
    {
        let network = Network::start(proxy, sockets)?;
        access.change_jail(number, |jail| jail.set_network(network));
    }
    Ok((web.into(), ask))
}
