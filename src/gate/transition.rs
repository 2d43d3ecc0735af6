//! The terms in which grounds are compared with a change.

use crate::path::RelPath;
use crate::policy::Pass;
use crate::version::{Shape, Version};

/// One path's change from one version to another.
pub(super) type Transition<'a> = (&'a RelPath, Option<Version>, Option<Version>);

/// A new directory may inherit the setgid bit, which the policy does not look at.
pub(super) fn is_judged_as(judged: Shape, made: Shape) -> bool {
    let ignored = if made.is_dir() { libc::S_ISGID } else { 0 };
    judged.kind == made.kind && judged.mode | ignored == made.mode | ignored
}

/// Whether `pass` is for an existing file of this shape.
pub(super) fn is_for_existing(pass: &Pass, shape: Shape) -> bool {
    is_judged_as(pass.shape(), shape.without_setid())
}
