//! Runs the host's signing program, with no terminal to prompt on and a limit on its time.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process_group};

use super::key::{Format, SigningKey, Source};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::git::config::read_file;
use crate::own_files;
use crate::programs::find_program;
use crate::user_environment::UserEnvironment;

const OUTPUT_LIMIT: u64 = 256 << 10;
/// How many characters of a program's complaint are quoted.
const QUOTED: usize = 400;
const NO_PROMPT: [&str; 3] = ["--batch", "--no-tty", "--pinentry-mode=error"];

pub struct Program {
    key: SigningKey,
    user: UserEnvironment,
    project: PathBuf,
}

impl Program {
    /// A person may have to touch a token, or to confirm in their agent's window.
    pub const PATIENCE: Duration = Duration::from_secs(60);

    pub fn new(key: SigningKey, user: UserEnvironment, project: &Path) -> Self {
        Self { key, user, project: project.into() }
    }

    pub fn key(&self) -> &SigningKey {
        &self.key
    }

    /// Fails if the key is missing or locked, as far as that shows without troubling a person.
    pub fn check(&self) -> Result<()> {
        let checked = match &self.key.source {
            _ if !self.is_standard() => Ok(()),
            Source::File(path) => self.check_file(path),
            Source::Public(line) => self.check_agent(line),
            Source::Named(name) if self.is_on_token(name) => Ok(()),
            Source::Named(name) => self.sign_with_gpg(name, Stdio::null()).map(drop),
        };
        checked.map_err(|error| self.explain(&error))
    }

    /// An armoured signature. The jail must not be able to write in `scratch`.
    pub fn sign(&self, data: &[u8], scratch: &Path) -> Result<Vec<u8>> {
        let dir = own_files::scratch_dir(scratch, ".tmp").doing("make a temporary directory")?;
        let [input, public] = ["data", "key.pub"].map(|name| dir.path().join(name));
        own_files::write(&input, data).doing("write the data to sign")?;
        let signed = match &self.key.source {
            Source::File(path) => self.sign_with_ssh(path, &input),
            Source::Public(line) => {
                own_files::write(&public, line.as_ref()).doing("write the public key")?;
                self.sign_with_ssh(&public, &input)
            }
            Source::Named(name) => {
                self.sign_with_gpg(name, File::open(&input).doing("read the data to sign")?.into())
            }
        };
        let mut signature = signed.map_err(|error| self.explain(&error))?;
        // Git drops these too.
        signature.retain(|&byte| byte != b'\r');
        if !signature.starts_with(b"-----BEGIN ") {
            return Err(self.explain(&Error::new("the program gave no signature")));
        }
        Ok(signature)
    }

    /// Any other program gets only the arguments that git would give it.
    fn is_standard(&self) -> bool {
        [self.key.format.default_program(), "gpg2"]
            .iter()
            .any(|name| self.key.program.ends_with(name))
    }

    fn explain(&self, error: &Error) -> Error {
        let remedy = match self.key.format {
            Format::Ssh => "unlock it with `ssh-add`, where SSH_AUTH_SOCK names your agent",
            _ => "unlock it by signing something on the host, so that gpg-agent remembers it",
        };
        Error::new(format_args!("cannot sign with {}: {error}", self.key))
            .hint(format_args!("{remedy}; or check user.signingKey"))
    }

    fn sign_with_ssh(&self, key: &Path, input: &Path) -> Result<Vec<u8>> {
        let mut command = self.command(&self.key.program);
        run(command.args(["-Y", "sign", "-n", "git", "-f"]).arg(key).arg(input))?;
        read_file(&input.with_extension("sig"))
    }

    fn sign_with_gpg(&self, name: &str, input: Stdio) -> Result<Vec<u8>> {
        let mut command = self.command(&self.key.program);
        if self.is_standard() {
            command.args(NO_PROMPT);
        }
        run(command.args(["--status-fd=2", "-bsau", name]).stdin(input))
    }

    /// `ssh-keygen` takes either half of a key, and finds the other beside it.
    fn check_file(&self, path: &Path) -> Result<()> {
        let name = path.as_os_str().as_bytes();
        let stem = name.strip_suffix(b"-cert.pub").or_else(|| name.strip_suffix(b".pub"));
        let private = OsStr::from_bytes(stem.unwrap_or(name));
        let mut command = self.command(&self.key.program);
        let Err(unusable) = run(command.args(["-y", "-P", "", "-f"]).arg(private)) else {
            return Ok(());
        };
        let text = read_file(path)?;
        let public = match ssh_key::PrivateKey::from_openssh(&text) {
            Ok(key) => key.public_key().to_openssh().map_err(Error::new)?.into_bytes(),
            Err(_) if text.starts_with(b"-----") => {
                read_file(Path::new(OsStr::from_bytes(&[name, b".pub"].concat())))?
            }
            Err(_) => text,
        };
        self.check_agent(&String::from_utf8_lossy(&public))
            .map_err(|error| Error::new(format_args!("{error}, and {unusable}")))
    }

    fn check_agent(&self, public: &str) -> Result<()> {
        let Some(ssh_add) = find_program("ssh-add", &self.project)? else { return Ok(()) };
        let listed = run(self.command(&ssh_add).arg("-L")).unwrap_or_default();
        let wanted = public.split_whitespace().nth(1);
        if String::from_utf8_lossy(&listed).split_whitespace().any(|word| Some(word) == wanted) {
            return Ok(());
        }
        Err(Error::new("no ssh-agent has it"))
    }

    /// A trial signature with such a key could wait for a touch.
    fn is_on_token(&self, name: &str) -> bool {
        let mut command = self.command(&self.key.program);
        command.args(NO_PROMPT).args(["--with-colons", "--list-secret-keys", "--", name]);
        // The fifteenth field has a token's serial number, or else `+` or `#`.
        String::from_utf8_lossy(&run(&mut command).unwrap_or_default()).lines().any(|line| {
            let is_key = ["sec:", "ssb:", "crs:"].iter().any(|kind| line.starts_with(kind));
            is_key && line.split(':').nth(14).is_some_and(|serial| serial.len() > 1)
        })
    }

    fn command(&self, program: &Path) -> Command {
        // The program may be a script, which must find none of its commands in the project.
        let dirs = env::split_paths(self.user.get("PATH").unwrap_or_default()).filter(|dir| {
            dir.is_absolute()
                && !dir.starts_with(&self.project)
                && dir.canonicalize().is_ok_and(|real| !real.starts_with(&self.project))
        });
        let mut command = Command::new(program);
        command.env_clear().envs(self.user.iter()).env_remove("GPG_TTY");
        command.env("PATH", env::join_paths(dirs).unwrap_or_default());
        command.env("SSH_ASKPASS_REQUIRE", "never").current_dir("/").stdin(Stdio::null());
        crate::sys::process::start_detached(&mut command, Vec::new());
        command
    }
}

/// What the command prints, if it succeeds.
fn run(command: &mut Command) -> Result<Vec<u8>> {
    let name = show(Path::new(command.get_program())).into_owned();
    let mut attempt = || -> io::Result<_> {
        // An agent that the program starts would keep a pipe open.
        let scratch_file = || own_files::scratch_file(&env::temp_dir());
        let (output, errors) = (scratch_file()?, scratch_file()?);
        command.stdout(output.try_clone()?).stderr(errors.try_clone()?);
        let has_succeeded = wait(command.spawn()?)?;
        Ok((has_succeeded, content(output)?, content(errors)?))
    };
    let (has_succeeded, output, errors) = attempt().doing(format_args!("run {name}"))?;
    if has_succeeded {
        return Ok(output);
    }
    let errors = String::from_utf8_lossy(&errors);
    let lines: Vec<_> = errors.lines().filter(|line| !line.starts_with("[GNUPG:]")).collect();
    let said = crate::text::start_of(&lines.join("; "), QUOTED);
    Err(Error::new(format_args!("{name} failed: {said}")))
}

/// Whether the child succeeded.
fn wait(mut child: Child) -> io::Result<bool> {
    let start = Instant::now();
    while start.elapsed() < Program::PATIENCE {
        if let Some(status) = child.try_wait()? {
            return Ok(status.success());
        }
        thread::sleep(Duration::from_millis(5));
    }
    kill_process_group(Pid::from_child(&child), Signal::KILL)?;
    child.wait()?;
    Err(io::Error::other(format!("it took more than {} seconds", Program::PATIENCE.as_secs())))
}

fn content(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(OUTPUT_LIMIT).read_to_end(&mut bytes)?;
    Ok(bytes)
}
