//! The holding area: what each view has that the real tree has not.
//!
//! Paths live in memory, in one [`Layer`] per kind of view, and on disk in an append-only index.
//! Content lives in one flat directory of objects. So a rename moves no data, names of any length
//! and depth fit, and nothing depends on the state directory's file system being the project's.
//!
//! Every object is a plain file of mode 0600, whatever type and mode a view shows for it. So
//! nothing held can be run or followed where it is stored.

#![expect(clippy::disallowed_methods, reason = "owns the holding area's index and objects")]

mod area;
mod attachments;
mod audit;
mod change;
mod companions;
mod entry;
mod git_files;
mod ids;
mod index;
mod layer;
mod link_count;
mod object_files;
mod objects;
mod one_path;
mod overlay;
mod part;
mod private;
mod queue;
mod reading;
mod rejections;
mod shelf;
mod unwanted;

pub use area::{Compaction, Holding};
pub use attachments::{Attachment, attach};
pub use audit::altered;
pub use change::{Change, Commits, Edit, Named, Note, Private, Queue};
pub use entry::{Details, Entry, Group, Object, ObjectId};
pub use ids::{Approval, Ids};
pub use index::Update;
pub use layer::Layer;
pub use object_files::{ObjectFiles, object_path, read_edit};
pub use objects::Unfilled;
pub use one_path::{Real, Which};
pub use overlay::{Backing, Found, Overlay, Place, name_hash, present};
pub use part::{Outcome, Ties};
pub use private::PrivateRoots;
pub use queue::{HeldEntries, Pending, mark_conflicts, rank};
pub use reading::Reading;
pub use rejections::{Reason, Rejection, Rejections};
pub use shelf::{Shelf, Shelved};
