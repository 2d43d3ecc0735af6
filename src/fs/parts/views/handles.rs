//! The handles that one view's kernel has open.

use std::collections::VecDeque;
use std::io;

use foldhash::HashMap;
use rustix::io::Errno;

use super::nodes::NodeId;
use super::open::Role;
use crate::content::ReadFile;
use crate::fs::parts::caller::Caller;
use crate::path::RelPath;

const MOST_SENT_BACK: usize = 64;

pub struct Handle {
    pub node: NodeId,
    /// Writes are put down to whoever opened the file: the kernel's own carry no process.
    pub writer: Option<Caller>,
    /// Reads and writes go round the kernel's pages.
    pub direct: bool,
    /// The secret that it is open on. Reading it needs a grant.
    pub secret: Option<RelPath>,
    /// In a view that is not confined, what it reads while it may not read the node's file: the
    /// real or empty file that it opened, or nothing.
    pub approved: Option<Option<ReadFile>>,
}

impl Handle {
    pub fn reader(node: NodeId, secret: Option<RelPath>) -> Self {
        Self { node, writer: None, direct: false, secret, approved: None }
    }

    pub(super) fn role(&self) -> Role {
        match self.writer {
            None => Role::Reader,
            Some(_) if self.direct => Role::DirectWriter,
            Some(_) => Role::PageWriter,
        }
    }
}

#[derive(Default)]
pub struct Handles {
    by_number: HashMap<u64, Handle>,
    /// No handle has the number 0.
    last_number: u64,
    /// Threads whose last open was sent back to look the name up again. The kernel retries once.
    sent_back: VecDeque<u32>,
}

impl Handles {
    pub(super) fn add(&mut self, handle: Handle) -> u64 {
        self.last_number += 1;
        self.by_number.insert(self.last_number, handle);
        self.last_number
    }

    pub(super) fn remove(&mut self, number: u64) -> Option<Handle> {
        self.by_number.remove(&number)
    }

    pub fn get(&self, number: u64) -> io::Result<&Handle> {
        self.by_number.get(&number).ok_or(Errno::BADF.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Handle> {
        self.by_number.values()
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.by_number.keys().copied().collect()
    }

    /// The secret that a handle of the node is open on.
    pub fn secret_of(&self, node: NodeId) -> Option<&RelPath> {
        self.iter().filter(|handle| handle.node == node).find_map(|handle| handle.secret.as_ref())
    }

    /// From now on, reading through any handle of the node needs a grant for `path`.
    pub fn make_secret(&mut self, node: NodeId, path: &RelPath) {
        for handle in self.by_number.values_mut().filter(|handle| handle.node == node) {
            handle.secret = Some(path.clone());
        }
    }

    pub fn send_back(&mut self, thread: u32) {
        self.sent_back.truncate(MOST_SENT_BACK - 1);
        self.sent_back.push_front(thread);
    }

    /// Whether this open is the thread's second try. It says so once.
    pub fn take_sent_back(&mut self, thread: u32) -> bool {
        let at = self.sent_back.iter().position(|sent| *sent == thread);
        at.and_then(|at| self.sent_back.remove(at)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::parts::views::ROOT;

    #[test]
    fn a_closed_handles_number_is_never_given_out_again() {
        let mut handles = Handles::default();
        let first = handles.add(Handle::reader(ROOT, None));
        handles.remove(first).unwrap();
        let second = handles.add(Handle::reader(ROOT, None));
        assert!(first != 0 && handles.get(first).is_err() && handles.get(second).is_ok());
    }

    #[test]
    fn a_thread_is_known_to_be_on_its_second_try_once_and_not_for_ever() {
        let mut handles = Handles::default();
        (0..=MOST_SENT_BACK as u32).for_each(|thread| handles.send_back(thread));
        assert_eq!([0, 1, 1].map(|thread| handles.take_sent_back(thread)), [false, true, false]);
    }
}
