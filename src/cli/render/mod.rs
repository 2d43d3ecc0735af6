//! How the queue, a change and a record look. These functions do no input or output of their own,
//! so their tests need no project.

mod change;
mod commits;
mod dependencies;
pub mod draft;
mod effects;
mod item;
mod jails;
mod lines;
mod named;
mod next_steps;
mod origins;
mod profiles;
mod record;
mod rejections;
mod resume;
mod run;
mod savepoints;
mod scan;
mod servers;
mod status;
mod summary;
#[cfg(test)]
mod tests;
mod undo;
mod words;
mod work;

pub use change::{Detail, change, edits};
pub use commits::{approved as approved_commits, notes as git_notes, waiting as waiting_commits};
pub use effects::{effects, reason};
pub use item::kind;
pub use jails::{Refusal, expiry, jail, mount_grants, refusals};
pub use named::{Shown, named};
pub use next_steps::installs;
pub use origins::origins;
pub use profiles::{in_banner as profiles_in_banner, offered_profile, profiles};
pub use record::{record, run as listed_run, run_heading, second};
pub use rejections::rejections;
pub use resume::resume;
pub use run::{agent_config, closing, opening, opening_of_login, real_keys};
pub use savepoints::savepoints;
pub use scan::scan;
pub use servers::{Server, servers};
pub use status::status;
pub use undo::undo;
pub use words::{count, size, state_full, subject, trigger_style, verdict, when, when_briefly};
pub use work::{Content, files, stat, title as run_title};
