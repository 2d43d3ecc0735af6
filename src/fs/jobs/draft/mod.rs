//! Drafts. A draft's own core holds every write, and says what it has. The project's core merges that
//! with the real tree, shows it, and lands it.
//!
//! | File | Runs in the core of | Job |
//! |---|---|---|
//! | `contents.rs` | The draft | Lists what the draft has changed |
//! | `offer.rs` | The project | Works out what would land, and its id, with `merge.rs`, `sort.rs` and `obstacle.rs` |
//! | `land.rs` | The project | Lands it, if that id was typed |

mod contents;
mod land;
mod merge;
mod obstacle;
mod offer;
mod sort;

pub use contents::{Contents, Wish, contents};
pub use land::{land, record};
pub use offer::{Offer, Rebase, offer};
