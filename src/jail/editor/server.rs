//! Finds code-server or openvscode-server, and knows how to start each.
//!
//! openvscode-server has been tried only as far as signing in and opening the project. Its page
//! loads the frame of each webview from Microsoft's `vscode-cdn.net`.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::jail::HOME;
use crate::programs::first_trusted;

const CODE_SERVER: &str = "code-server";
const OPENVSCODE_SERVER: &str = "openvscode-server";
const HOW_TO_GET: &str = "install one with `conda install -c conda-forge code-server` or \
    `npm install -g code-server`, or take a package from https://github.com/coder/code-server/releases; \
    `--server PATH` names one that is not on PATH";

#[derive(Clone, Copy)]
enum Kind {
    CodeServer,
    OpenVsCodeServer,
}

pub struct Server {
    kind: Kind,
    program: PathBuf,
}

impl Server {
    /// The server with this name or path, or else the first on `PATH`. One in the project is never taken.
    pub fn find(named: Option<&Path>, project_root: &Path) -> Result<Self> {
        let on_path = |names: &[&Path]| {
            let dirs = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
            let in_dir = |dir: PathBuf| names.iter().map(move |name| dir.join(name));
            first_trusted(dirs.into_iter().flat_map(in_dir), project_root)
        };
        let program = match named {
            Some(path) if path.as_os_str().as_bytes().contains(&b'/') => {
                let absolute = std::path::absolute(path).doing("find this directory")?;
                first_trusted([absolute], project_root)?.ok_or_else(|| {
                    Error::new(format_args!("{} is not a program outside the project", show(path)))
                        .hint("give the path of bin/code-server or bin/openvscode-server")
                })?
            }
            Some(name) => on_path(&[name])?.ok_or_else(|| {
                Error::new(format_args!("{} is not on PATH", show(name))).hint(HOW_TO_GET)
            })?,
            None => {
                on_path(&[CODE_SERVER, OPENVSCODE_SERVER].map(Path::new))?.ok_or_else(|| {
                    Error::new("neither code-server nor openvscode-server is on PATH")
                        .hint(HOW_TO_GET)
                })?
            }
        };
        Ok(Self { kind: Kind::of(&program)?, program })
    }

    /// The command that serves the current directory on a port of the jail's loopback. The server asks
    /// for no password, because holdfs checks each request before it enters the jail.
    pub fn serving(&self, port: u16) -> Vec<OsString> {
        let options = match self.kind {
            // Its port proxy would give any page of a dev server the editor's origin. The variable
            // PORT comes before `--bind-addr`, and after `--port`.
            Kind::CodeServer => format!(
                "--auth none --bind-addr 127.0.0.1:{port} --port {port} --disable-proxy --ignore-last-opened ."
            ),
            Kind::OpenVsCodeServer => format!(
                "--without-connection-token --host 127.0.0.1 --port {port} --default-folder ."
            ),
        };
        self.command(options.split(' ').map(OsString::from))
    }

    /// The command that installs these extensions, each an id or the path of a `.vsix`, and exits.
    pub fn installing(&self, extensions: Vec<OsString>) -> Vec<OsString> {
        self.command(extensions.into_iter().flat_map(|name| ["--install-extension".into(), name]))
    }

    /// No word of holdfs's has a space, at which conda-forge's wrapper would split it. Without
    /// `--extensions-dir` that wrapper chooses one in the installation, which is read-only here.
    fn command(&self, rest: impl Iterator<Item = OsString>) -> Vec<OsString> {
        let options = match self.kind {
            Kind::CodeServer => format!(
                "--extensions-dir {HOME}/.local/share/code-server/extensions --disable-telemetry --disable-update-check"
            ),
            Kind::OpenVsCodeServer => "--telemetry-level off".into(),
        };
        let options = options.split(' ').map(OsString::from);
        [self.program.clone().into()].into_iter().chain(options).chain(rest).collect()
    }

    /// The server's directory, if it must be put on `PATH`. conda-forge's and npm's servers run the
    /// `node` on `PATH`, and are built for the one beside them.
    pub fn first_on_path(&self) -> Option<PathBuf> {
        let (dir, path) = (self.program.parent()?, env::var_os("PATH").unwrap_or_default());
        let is_listed = env::split_paths(&path).any(|entry| entry == dir);
        (!is_listed && dir.join("node").is_file()).then(|| dir.into())
    }
}

impl Kind {
    /// By the program's name, or by that of the file that it leads to.
    fn of(program: &Path) -> Result<Self> {
        let by_name = |path: &Path| {
            let name = path.file_name()?.to_string_lossy();
            // The longer name has the shorter one in it.
            [(OPENVSCODE_SERVER, Self::OpenVsCodeServer), (CODE_SERVER, Self::CodeServer)]
                .into_iter()
                .find_map(|(known, kind)| name.contains(known).then_some(kind))
        };
        by_name(program).or_else(|| by_name(&program.canonicalize().ok()?)).ok_or_else(|| {
            Error::new(format_args!("cannot tell which server {} is", show(program)))
                .hint("its name must have code-server or openvscode-server in it")
        })
    }
}
