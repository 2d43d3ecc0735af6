//! `--sign`: signs a jail's commits and tags. One connection carries one request.

use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::ask::{self, Channel};
use super::grants::{Grants, Recorder};
use super::jailed::Surroundings;
use super::means::Means;
use super::server::Daemon;
use super::socket;
use crate::error::{Doing, Error, Result};
use crate::git::signing::{Payload, Program, SigningKey};
use crate::journal::{Event, Op};
use crate::user_environment::UserEnvironment;

/// A byte takes at most six in JSON.
const MESSAGE_LIMIT: u64 = 7 * Payload::LIMIT as u64;

/// The data to sign, or its signature. A request has no place for a key or a namespace.
#[derive(Serialize, Deserialize)]
struct Message(#[serde(with = "crate::bytes")] Vec<u8>);

/// Asks the daemon for a signature, from inside a jail.
pub fn request(data: Vec<u8>) -> Result<Vec<u8>> {
    let stream = ask::open(Channel::Signer)?;
    socket::send(&stream, &Message(data)).doing("ask the daemon to sign")?;
    let answer: Option<Result<Message>> =
        socket::receive(&stream, MESSAGE_LIMIT).doing("read the signature")?;
    Ok(answer.ok_or_else(|| Error::new("the daemon gave no signature"))??.0)
}

/// It lives as long as its grant. The lock lets one program run at a time.
pub struct Signer(Arc<Mutex<Program>>);

impl Signer {
    pub(super) fn prepare(
        key: Option<&SigningKey>,
        jail: &Surroundings,
        user: &UserEnvironment,
    ) -> Result<Arc<Self>> {
        let key = key.ok_or_else(|| Error::new("the grant to sign names no key"))?;
        let program = Program::new(key.clone(), user.clone(), &jail.project.root);
        Ok(Arc::new(Self(Arc::new(Mutex::new(program)))))
    }
}

/// A signer as a request holds it, which does not keep the grant alive.
struct Lent {
    grant: Weak<Signer>,
    program: Arc<Mutex<Program>>,
}

impl Lent {
    /// The one that was granted last.
    fn from(grants: &Grants) -> Option<Self> {
        grants.list().iter().rev().find_map(|grant| match grants.means().get(&grant.target)? {
            Means::Signer(signer) => {
                Some(Self { grant: Arc::downgrade(signer), program: signer.0.clone() })
            }
            _ => None,
        })
    }

    fn is_granted(&self) -> bool {
        self.grant.strong_count() > 0
    }

    /// No signature leaves without its record, or after its grant has ended.
    fn sign(&self, data: &[u8], daemon: &Daemon, recorder: &Recorder) -> Result<Message> {
        let payload = Payload::parse(data)?;
        let program = self.program.try_lock_for(Program::PATIENCE).ok_or_else(|| {
            Error::new("the key is busy with other signatures").hint("try again when they are done")
        })?;
        if !self.is_granted() {
            return Err(not_granted());
        }
        program.key().check_owner(payload.email())?;
        let signature = program.sign(data, &daemon.project.state)?;
        let signed = event(Op::Sign, payload.name_with(&signature)?);
        let mut is_recorded = false;
        let record = |is_granted: bool| {
            is_recorded = is_granted;
            is_granted.then_some(signed)
        };
        recorder.record_use(|| self.is_granted(), record).doing("write the journal")?;
        is_recorded.then_some(Message(signature)).ok_or_else(not_granted)
    }
}

/// Serves a connection from the jail with this number, on a thread of its own.
pub(super) fn serve(daemon: &Daemon, jail: u64, stream: UnixStream) {
    let received: Option<Message> = socket::receive(&stream, MESSAGE_LIMIT).ok().flatten();
    let access = daemon.access.lock();
    let Some(grants) = access.jails.get(&jail).map(|jail| &jail.grants) else { return };
    let (recorder, signer) = (grants.recorder.clone(), Lent::from(grants));
    drop(access);
    let answer = match (&received, signer) {
        (None, _) => Err(Error::new("the request to sign is malformed or too large")),
        (_, None) => Err(not_granted()),
        (Some(Message(data)), Some(signer)) => signer.sign(data, daemon, &recorder),
    };
    if let Err(error) = &answer {
        let hash = received.map(|data| format!(" (data with blake3 {})", blake3::hash(&data.0)));
        let refusal = event(Op::Refuse, format!("{error}{}", hash.unwrap_or_default()));
        if let Err(error) = recorder.record(refusal) {
            log::warn!("cannot record a refused signature: {error}");
        }
    }
    // If the asker has gone, nobody needs the answer.
    let _ = socket::send(&stream, &answer);
}

fn event(op: Op, detail: String) -> Event {
    Event { op, service: Some("sign".into()), detail: Some(detail), ..Event::default() }
}

fn not_granted() -> Error {
    Error::new("this jail is not granted signing")
        .hint("a person can allow it with `holdfs grant --sign` on the host")
}
