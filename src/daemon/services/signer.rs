//! `--sign`: signs a jail's commits and tags. One connection carries one request.

use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::daemon::ask::{self, Channel};
use crate::daemon::recorder::Recorder;
use crate::daemon::socket;
use crate::error::{Doing, Error, Result};
use crate::git::signing::{Payload, Program, SigningKey};
use crate::journal::{Event, Op};
use crate::project::Project;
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
        project: &Project,
        user: &UserEnvironment,
    ) -> Result<Arc<Self>> {
        let key = key.ok_or_else(|| Error::new("the grant to sign names no key"))?;
        let program = Program::new(key.clone(), user.clone(), &project.root);
        Ok(Arc::new(Self(Arc::new(Mutex::new(program)))))
    }

    pub(in crate::daemon) fn lend(self: &Arc<Self>) -> Lent {
        Lent { grant: Arc::downgrade(self), program: self.0.clone() }
    }
}

/// A signer as a request holds it, which does not keep the grant alive.
pub(in crate::daemon) struct Lent {
    grant: Weak<Signer>,
    program: Arc<Mutex<Program>>,
}

impl Lent {
    fn is_granted(&self) -> bool {
        self.grant.strong_count() > 0
    }

    /// No signature leaves without its record, or after its grant has ended.
    fn sign(&self, data: &[u8], project: &Project, recorder: &Recorder) -> Result<Message> {
        let payload = Payload::parse(data)?;
        let program = self.program.try_lock_for(Program::PATIENCE).ok_or_else(|| {
            Error::new("the key is busy with other signatures").hint("try again when they are done")
        })?;
        if !self.is_granted() {
            return Err(not_granted());
        }
        program.key().check_owner(payload.email())?;
        let signature = program.sign(data, &project.state)?;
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

/// Serves a jail's connection. `look_up` gives the jail's recorder and its signer once the request
/// has come, or `None` if the run is over.
pub(in crate::daemon) fn serve(
    project: &Project,
    stream: UnixStream,
    look_up: impl FnOnce() -> Option<(Recorder, Option<Lent>)>,
) {
    let received: Option<Message> = socket::receive(&stream, MESSAGE_LIMIT).ok().flatten();
    let Some((recorder, signer)) = look_up() else { return };
    let answer = match (&received, signer) {
        (None, _) => Err(Error::new("the request to sign is malformed or too large")),
        (_, None) => Err(not_granted()),
        (Some(Message(data)), Some(signer)) => signer.sign(data, project, &recorder),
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
