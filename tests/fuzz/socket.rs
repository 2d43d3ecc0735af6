//! The input is what a peer sends to the control socket, or to a jail's socket for questions,
//! before it closes. Messages are parsed and never acted on.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use holdfs::daemon::ask::Question;
use holdfs::daemon::socket::{self, Step};
use holdfs::daemon::{Request, Status, Target};
use holdfs::error::Error;
use holdfs::path::RelPath;
use serde::Serialize;
use serde::de::DeserializeOwned;

const LIMIT: usize = 2048;

pub fn check(input: &[u8]) -> bool {
    // More than a socket holds would block the writer.
    let input = &input[..input.len().min(2 * LIMIT)];
    let (request, question) = (receive::<Request>(input), receive::<Question>(input));
    let reply = receive::<Result<Status, Error>>(input);
    if let Some(request) = &request {
        let is_status = matches!(request, Request::Status);
        assert_eq!(question.is_some(), is_status, "a jail may ask for the status alone");
        stays_inside(request);
    }
    let step = socket::receive_step(&sent(input)).unwrap().map(|(step, _)| step);
    match (step, input) {
        (Some(Step::Attach), [b'A', _, ..]) => {}
        (Some(Step::End(status)), [b'E', given, ..]) => assert_eq!(status, *given),
        (Some(_), _) => panic!("a step that was not sent"),
        (None, _) => assert!(!matches!(input, [b'A' | b'E', _, ..]), "a step was lost"),
    }
    request.is_some() || question.is_some() || reply.is_some() || step.is_some()
}

fn sent(bytes: &[u8]) -> UnixStream {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(bytes).unwrap();
    ours.shutdown(Shutdown::Write).unwrap();
    theirs
}

/// A message is one whole line within the limit, and means the same once it is sent on.
fn receive<T: Serialize + DeserializeOwned>(input: &[u8]) -> Option<T> {
    let received = socket::receive::<T>(&sent(input), LIMIT as u64);
    let is_whole = input.iter().take(LIMIT).any(|&b| b == b'\n');
    assert_eq!(matches!(received, Ok(None)), !is_whole);
    let message = received.ok()??;

    let (ours, theirs) = UnixStream::pair().unwrap();
    socket::send(&ours, &message).unwrap();
    let again: T = socket::receive(&theirs, u64::MAX).unwrap().unwrap();
    assert_eq!(serde_json::to_string(&again).unwrap(), serde_json::to_string(&message).unwrap());
    Some(message)
}

/// No path of the project leads out of it, and a revocation finds each grant that it covers.
fn stays_inside(request: &Request) {
    let (mut paths, targets): (Vec<RelPath>, Vec<Target>) = match request {
        Request::Discard(path) => (vec![path.subject().clone()], Vec::new()),
        Request::Explain(paths, _) => (paths.clone(), Vec::new()),
        Request::Undo(wish) | Request::UndoTo(_, wish) => (wish.paths.clone(), Vec::new()),
        Request::Run(run) => (Vec::new(), run.grants().into_iter().map(|it| it.target).collect()),
        Request::Grant(_, grants, _) => {
            (Vec::new(), grants.iter().map(|it| it.target.clone()).collect())
        }
        Request::Revoke(_, targets) => (Vec::new(), targets.clone()),
        _ => return,
    };
    paths.extend(targets.iter().filter_map(Target::secret).cloned());
    for path in paths.iter().filter(|it| !it.is_root()) {
        let mut names = path.as_bytes().split(|&b| b == b'/');
        assert!(names.all(|it| !matches!(it, b"" | b"." | b"..") && !it.contains(&0)), "{path}");
    }
    for (one, other) in targets.iter().zip(targets.iter().rev()) {
        assert!(one.covers(one));
        assert_eq!(one.overlaps(other), other.overlaps(one));
        assert!(!one.covers(other) || one.overlaps(other));
    }
}
