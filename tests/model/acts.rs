//! The steps that can take part in an interleaving, with their numbers resolved.

use holdfs::holding::Change;
use holdfs::version::Side;
use rustix::io::Errno;

use crate::daemon::Report;
use crate::files::{Item, Op};
use crate::rig::{Rig, Timing};
use crate::steps::{Step, pick};

pub type Outcome = Result<(), Errno>;

/// The outcome of a decision that was refused.
pub const REFUSED: Outcome = Err(Errno::CANCELED);

pub enum Act<'a> {
    In(Side, &'a Op),
    WriteOpen(Side, u64, &'a str),
    Host(&'a str, Option<&'a Item>, Report),
    Approve(&'a Change),
    Reject(&'a Change),
    Wait(u64),
}

impl<'a> Act<'a> {
    /// `None` if the step has nothing to pick from.
    pub fn of(step: &'a Step, queue: &'a [Change], handles: &[(Side, u64)]) -> Option<Self> {
        Some(match step {
            Step::In(side, op) => Self::In(*side, op),
            Step::WriteOpen(at, data) => {
                let (side, handle) = handles[pick(handles, *at)?];
                Self::WriteOpen(side, handle, data)
            }
            Step::Host(path, item, when) => Self::Host(path, item.as_ref(), *when),
            Step::Approve(at) => Self::Approve(&queue[pick(queue, *at)?]),
            Step::Reject(at) => Self::Reject(&queue[pick(queue, *at)?]),
            Step::Wait(time) => Self::Wait(*time),
            _ => panic!("{step:?} cannot be interleaved"),
        })
    }

    fn run(&self, rig: &Rig) -> Outcome {
        match *self {
            Self::In(side, op) => return rig.view(side).run(op),
            Self::WriteOpen(side, handle, data) => return rig.view(side).write(handle, None, data),
            Self::Approve(change) => return rig.approve(&change.id).map_or(REFUSED, |_| Ok(())),
            Self::Reject(change) => return rig.try_reject(&change.id).map_or(REFUSED, |_| Ok(())),
            Self::Host(path, item, when) => rig.host(path, item, when),
            Self::Wait(time) => rig.wait(time),
        }
        Ok(())
    }

    /// Runs both, and gives their outcomes in the same order.
    pub fn interleave(rig: &Rig, [work, between]: [&Self; 2], at: usize) -> ([Outcome; 2], Timing) {
        let (outer, inner, timing) = rig.meanwhile(at, || work.run(rig), || between.run(rig));
        ([outer, inner], timing)
    }
}
