//! The grants in force, and the jails and mounts that have them.

mod alarm;
mod grantees;
mod grants;
mod in_force;
mod jail;

pub use grantees::no_jail;
pub use in_force::Access;
pub use jail::Jail;
