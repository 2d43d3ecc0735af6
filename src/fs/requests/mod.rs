//! The FUSE operations in all but their encoding, so that tests can drive them with no kernel.
//!
//! Each begins by waiting for any claim on its paths, and by claiming them itself if it has much to
//! do. On a view's own thread both fail at once with an error that [`must_wait`] knows, before
//! anything has changed. The request is then made again on a thread of its own.

mod admit;
mod attributes;
mod copy;
mod create;
mod descriptors;
mod earlier_saves;
mod git_stand_ins;
mod hold;
mod left_behind;
mod link;
mod locks;
mod lookup;
mod moving;
mod old_names;
mod open;
mod put;
mod read;
mod remove;
mod rename;
mod replace;
mod request;
mod secrets;
mod slow;
mod stand_ins;
mod target;
mod unapproved;
pub mod unopened;
mod writable;
mod write;
mod xattr;

pub use admit::note_failed_read;
pub use attributes::{Changes, setattr};
pub use create::{create, make, tmpfile};
pub use git_stand_ins::{depends_on_caller, lookup_by};
pub use link::link;
pub use locks::{Locking, flush, lock_file, locking};
pub use lookup::{getattr, lookup, lookup_gone, may_seem_free, note_absent, readdir, readlink};
pub(super) use open::close_handle;
pub use open::{forget, open_to_read, open_to_write, release, reopen_to_read};
pub use read::{Holes, content_to_offer, fsync, holes, reader};
pub use remove::{rmdir, unlink};
pub use rename::rename;
pub use request::{Request, Waiting, must_wait};
pub use write::{fallocate, write};
pub use xattr::{getxattr, listxattr, setxattr};
