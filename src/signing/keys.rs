//! holdfs's own key, and the list of the keys that it has signed with. They lie beside the
//! projects' state directories, which no jail has and no `--read` grant serves.

use std::io::{self, Write};
use std::path::PathBuf;

use rustix::rand::{GetRandomFlags, getrandom};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey, PublicKey};

use super::{Pin, Signer};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::own_files;
use crate::project;

const OWN: &str = "id_ed25519";

pub struct Keys {
    pub dir: PathBuf,
}

impl Keys {
    pub fn of_user() -> Result<Self> {
        let state = project::xdg("XDG_STATE_HOME", ".local/state").ok_or_else(|| {
            Error::new("there is no place for holdfs's key").hint("set HOME or XDG_STATE_HOME")
        })?;
        Ok(Self { dir: state.join("holdfs/.keys") })
    }

    pub fn own(&self) -> Result<Signer> {
        let path = self.dir.join(OWN);
        if !path.exists() {
            self.make_own().doing(format_args!("make the key {}", show(&path)))?;
        }
        Signer::from_file(&path).map_err(|error| {
            error.hint("restore it, or remove it to have a new one made; old signatures stay good")
        })
    }

    fn make_own(&self) -> io::Result<()> {
        let mut seed = [0; 32];
        // A request of up to 256 bytes is never cut short.
        getrandom(&mut seed, GetRandomFlags::empty())?;
        let mut key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
        key.set_comment("holdfs");
        let private = key.to_openssh(LineEnding::LF).map_err(io::Error::other)?;
        let path = self.dir.join(OWN);
        own_files::make_dir(&self.dir)?;
        match own_files::create_once(&path, private.as_bytes()) {
            // Another project's daemon was first.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
            created => created?,
        }
        let public = key.public_key().to_openssh().map_err(io::Error::other)?;
        own_files::write(&path.with_extension("pub"), (public + "\n").as_bytes())
    }

    /// In the format of `ssh-keygen`'s allowed signers, with the principal `holdfs`.
    pub fn signers_path(&self) -> PathBuf {
        self.dir.join("signers")
    }

    /// Every key that holdfs has signed with here, so that a change of key is not an alarm.
    pub fn signers(&self) -> Result<Pin> {
        let path = self.signers_path();
        let text = if path.exists() { super::read_text(&path)? } else { String::new() };
        Ok(Pin::of_text(&text))
    }

    pub(super) fn note_signer(&self, key: &PublicKey) -> Result<()> {
        if self.signers()?.allows(key) {
            return Ok(());
        }
        let path = self.signers_path();
        let append = || {
            let bare = PublicKey::from(key.key_data().clone());
            let line = format!("holdfs {}\n", bare.to_openssh().map_err(io::Error::other)?);
            own_files::make_dir(&self.dir)?;
            let is_open =
                std::fs::read(&path).is_ok_and(|text| text.last().is_some_and(|&b| b != b'\n'));
            let mut file = own_files::open_to_append(&path)?;
            file.write_all([if is_open { "\n" } else { "" }, &line].concat().as_bytes())?;
            file.sync_all()?;
            own_files::flush_name(&path)
        };
        append().doing(format_args!("write {}", show(&path)))
    }
}
