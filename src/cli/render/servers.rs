//! The servers in running jails: where each is published, or the command that would publish it.

use serde::Serialize;

use crate::cli::output::{Line, Out, Style};
use crate::daemon::{JailServer, JailStatus};

#[derive(Serialize)]
pub struct Server {
    run: u64,
    /// In the jail.
    port: u16,
    listening: bool,
    /// Where the host reaches it, if it is published.
    url: Option<String>,
    /// The command that publishes it, if it is not.
    grant: Option<String>,
}

impl Server {
    /// Among several jails the command names the run, because only one jail can have a port of the host.
    pub fn of(jails: &[JailStatus]) -> Vec<Self> {
        let mut all = Vec::new();
        for JailStatus { number: run, servers, .. } in jails {
            let only = if jails.len() > 1 { format!(" --run {run}") } else { String::new() };
            all.extend(servers.iter().map(|&JailServer { port, host_port, listens }| Self {
                run: *run,
                port,
                listening: listens,
                url: host_port.map(|host_port| format!("http://localhost:{host_port}/")),
                grant: host_port.is_none().then(|| format!("holdfs grant --publish {port}{only}")),
            }));
        }
        all
    }
}

pub fn servers(out: &mut Out, servers: &[Server]) {
    if servers.is_empty() {
        return;
    }
    out.blank();
    out.line(Line::styled(Style::Bold, "servers"));
    for Server { run, port, listening, url, grant } in servers {
        let line =
            Line::from("  ").column(Style::Plain, format_args!("port {port} of run {run}"), 0);
        out.line(match url {
            Some(url) if *listening => line.plain(url),
            Some(url) => line.column(Style::Plain, url, 0).and(Style::Dim, "nothing listens yet"),
            None => line.and(Style::Dim, "not published"),
        });
        if let Some(grant) = grant {
            out.line(Line::from(format_args!("    {grant}")));
        }
    }
}
