//! `holdfs edit`

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use crate::bytes::show;
use crate::cli::Exit;
use crate::cli::jailed::{Options, Prepared, Task};
use crate::cli::output::{self, Line, Out};
use crate::cli::paths::Paths;
use crate::cli::start::Start;
use crate::daemon;
use crate::error::{Doing, Error, Result};
use crate::jail::editor::{Claim, Server, SignIn};
use crate::jail::services::PublishRule;
use crate::jail::{Console, Service};
use crate::profile::Item;
use crate::project::Project;

/// The preset that grants the registry from which both servers take extensions.
const REGISTRY: &str = "open-vsx";
const BETWEEN_PROBES: Duration = Duration::from_millis(100);
/// The status of a program that ends for Ctrl-C.
const INTERRUPTED: u8 = 128 + libc::SIGINT as u8;

#[derive(clap::Args)]
pub struct Args {
    /// The server's name or path [default: the first code-server or openvscode-server on PATH]
    #[arg(long, value_name = "PROGRAM")]
    server: Option<PathBuf>,
    /// Listen on this port of your loopback [default: one that stays the same for the project]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1024..))]
    port: Option<u16>,
    /// Install this extension from Open VSX, or this .vsix file, and exit; may be repeated
    #[arg(long, value_name = "ID|FILE", conflicts_with = "port")]
    install_extension: Vec<PathBuf>,
    /// More arguments for the server, after `--`
    #[arg(value_name = "ARG", last = true)]
    arguments: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

/// Standard output has the address alone.
pub fn run(project: &Project, dash_c: Option<&Path>, args: Args) -> Result<Exit> {
    let Args { server, port, install_extension, arguments, options } = args;
    let Some(setup) = options.user_setup()? else { return Ok(Exit::Usage) };
    let server = Server::find(server.as_deref(), &project.root)?;
    let paths = Paths::new(project)?;
    let mut task = Task {
        start: Start::find(project, &paths, dash_c)?.at_top(project),
        command: Vec::new(),
        // No command's name chooses the agent, so its key does.
        grants: options.presets_of_keys(&setup),
        first_on_path: server.first_on_path(),
        sign_in: None,
    };
    if !install_extension.is_empty() {
        let extensions = install_extension.iter().map(|name| reach(name, &paths, &mut task.grants));
        task.command = server.installing(extensions.collect::<Result<_>>()?);
        task.command.extend(arguments);
        let finished = Prepared::new(project, options, setup, task)?.run(Console::Unattended)?;
        return Ok(finished.exit_as_command());
    }

    let claim = Claim::take(project)?;
    let address = claim.address(port, daemon::is_port_free)?;
    let (port, sign_in) = (address.port, SignIn::new(address.port)?);
    // A server's own lines give an address that does not work, and say that it has no password.
    // With more arguments it may be asked to print something else.
    let console = if arguments.is_empty() { Console::OnlyErrors } else { Console::Unattended };
    task.command = [server.serving(port), arguments].concat();
    task.grants.push(Item::Service(Service::Publish(PublishRule { host_port: port, port })));
    task.sign_in = Some(sign_in.clone());
    let prepared = Prepared::new(project, options, setup, task)?;
    if let Some(usual) = address.in_place_of {
        let moved =
            format_args!("the editor is on port {port}, since its usual port {usual} is in use");
        output::warning(
            &Error::new(moved).hint("the browser keeps open tabs and its layout by port"),
        );
    }
    // By now the port is the daemon's, so the secret goes to nobody else.
    let url = sign_in.url(&address);
    let announcer = thread::Builder::new().spawn(move || announce_when_up(&sign_in, &url));
    announcer.doing("start a thread")?;

    let finished = prepared.run(console)?;
    drop(claim);
    Ok(match finished.status() {
        INTERRUPTED => finished.exit_with(Exit::Done),
        _ => finished.exit_as_command(),
    })
}

/// Grants what the server needs in order to install an extension, and returns its name in the jail.
fn reach(extension: &Path, paths: &Paths, grants: &mut Vec<Item>) -> Result<OsString> {
    if !extension.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("vsix")) {
        grants.push(Item::Preset(REGISTRY.into()));
        return Ok(extension.into());
    }
    if let Ok(inside) = paths.relative(extension) {
        return Ok(Path::new(".").join(inside.as_os_str()).into());
    }
    let file = paths.absolute(extension);
    let file = file.canonicalize().doing(format_args!("find {}", show(&file)))?;
    grants.push(Item::Read(file.clone()));
    Ok(file.into())
}

/// Prints the address once the server answers. It gives up once the port is no longer published.
fn announce_when_up(sign_in: &SignIn, url: &str) {
    let answers = || -> io::Result<bool> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, sign_in.port))?;
        stream.write_all(sign_in.probe().as_bytes())?;
        let mut status = Vec::new();
        BufReader::new(stream).read_until(b'\n', &mut status)?;
        // That status is holdfs's own, for a server that is not there.
        Ok(!status.is_empty() && !status.starts_with(b"HTTP/1.1 502"))
    };
    loop {
        match answers() {
            Ok(true) => break,
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => return,
            Ok(false) | Err(_) => thread::sleep(BETWEEN_PROBES),
        }
    }
    let mut errors = Out::stderr();
    errors.hint("open this address, and keep it to yourself; approve in another terminal, and end the editor with Ctrl-C");
    errors.flush();
    let mut out = Out::stdout();
    out.line(Line::from(url));
    out.finish().unwrap_or_else(|error| output::warning(&error));
}
