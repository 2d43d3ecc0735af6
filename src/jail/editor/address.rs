//! Where the browser finds a project's editor.
//!
//! A browser keeps the editor's state by host and port, so both last from run to run. It keeps cookies
//! by host alone, so each project has a random name under `localhost`, which no other page can guess.

use std::fs::{File, TryLockError};
use std::io::{self, Write};

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;
use crate::project::Project;

/// The file in the state directory that has the name. A running editor keeps it locked.
const FILE: &str = "editor-name";
const NAME_LENGTH: usize = 16;
/// The usual ports lie below those that Linux gives to outgoing connections.
const FIRST_PORT: u16 = 20_000;
const PORTS: u16 = 10_000;
/// How many ports are tried, from the usual one upward.
const TRIED: u16 = 100;

/// The right to be the project's one editor, for as long as this lives.
pub struct Claim {
    name: String,
    _lock: File,
}

pub struct Address {
    pub host: String,
    pub port: u16,
    /// The project's usual port, if that was not free.
    pub in_place_of: Option<u16>,
}

impl Claim {
    pub fn take(project: &Project) -> Result<Self> {
        project.create_state()?;
        let path = project.state.join(FILE);
        let what = format!("use {}", show(&path));
        let mut file = own_files::open_to_append(&path).doing(&what)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(Error::new("`holdfs edit` is already running for this project").hint(
                    "open the address that it printed, or end it; `holdfs status` has its process",
                ));
            }
            locked => locked.map_err(io::Error::from).doing(&what)?,
        }
        let mut name = io::read_to_string(&file).doing(&what)?.trim().to_owned();
        if name.is_empty() {
            name = super::random_digits().doing("choose the editor's name")?[..NAME_LENGTH].into();
            file.write_all(format!("{name}\n").as_bytes()).doing(&what)?;
        }
        if name.len() != NAME_LENGTH || !name.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(Error::new(format_args!("{} is damaged", show(&path)))
                .hint("delete it, and the editor gets a new address"));
        }
        Ok(Self { name, _lock: file })
    }

    /// On the `chosen` port, or else on the first free one from the project's usual port.
    pub fn address(&self, chosen: Option<u16>, is_free: impl Fn(u16) -> bool) -> Result<Address> {
        let host = format!("{}.localhost", self.name);
        let in_use = |port| {
            Error::new(format_args!("port {port} of this machine is in use"))
                .hint("end what listens there, or choose another with `--port`")
        };
        if let Some(port) = chosen {
            let address = Address { host, port, in_place_of: None };
            return if is_free(port) { Ok(address) } else { Err(in_use(port)) };
        }
        let usual = FIRST_PORT + u16::from_str_radix(&self.name[..4], 16).unwrap_or(0) % PORTS;
        let port =
            (usual..usual + TRIED).find(|&port| is_free(port)).ok_or_else(|| in_use(usual))?;
        Ok(Address { host, port, in_place_of: (port != usual).then_some(usual) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_name_gives_the_same_address_as_ever() {
        let temp = tempfile::tempdir().unwrap();
        let project = Project::new(temp.path().into(), temp.path().join("state"));
        project.create_state().unwrap();
        let sample = include_bytes!("../../../fixtures/editor-name-v1");
        own_files::replace(&project.state.join(FILE), sample).unwrap();
        let address = Claim::take(&project).unwrap().address(None, |_| true).unwrap();
        assert_eq!((&*address.host, address.port), ("3f9a81c2d4e5b607.localhost", 26_282));
    }
}
