//! Reads the real tree. Nothing here can change it: that is for [`crate::gate`] alone.

mod attributes;
mod beneath;
mod external_git;
mod lent;
mod read;
mod recent;
mod stat;
mod temp;

pub use attributes::{Alteration, Blueprint, When, timestamps};
pub(crate) use beneath::{
    DIRECTORY, is_absence, open_beneath, open_beneath_for_gate, open_dir, split,
};
pub use external_git::{ExternalGit, Layout, Root};
pub use read::{DirEntry, Tree};
pub use stat::{FileId, Owner, Stamp, Stat};
pub use temp::{is_landing_name, is_temp_name, temp_name};
