//! What a run changed, worked out from the journal and the queue. A run's last lines, `diff --run`,
//! `log --runs` and the evidence report all count with this.

mod account;
mod accounts;
mod changes;
mod earlier;
mod edit;
mod files;
mod landed;
mod summary;
mod undos;

pub use account::{Account, Work};
pub use accounts::{Accounts, Follower};
pub use changes::{Change, Changes, Fate};
pub use edit::{Action, FileEdit, State};
pub use files::{File, Standing, Step};
pub use summary::{Counts, Named, Summary};
