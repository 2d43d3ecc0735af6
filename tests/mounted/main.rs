//! The `holdfs` program through real mounts, one module per topic. A test that cannot mount fails.

mod harness;

mod always;
mod command_line;
mod container;
mod deciding;
mod failures;
mod gate;
mod git;
mod git_carriers;
mod git_config;
mod git_damage;
mod git_formats;
mod git_interleaved;
mod git_limits;
mod git_outside;
mod git_repositories;
mod git_sync;
mod git_verdicts;
mod git_waiting;
mod handles;
mod host_edits;
mod ide_view;
mod inspectors;
mod jail_grants;
mod jail_inside;
mod jail_layout;
mod jail_lifetime;
mod jail_proxy;
mod jail_reach;
mod jail_terminal;
mod journal;
mod links;
mod locks;
mod moves;
mod named;
mod names;
mod options;
mod origins;
mod persistence;
mod posix;
#[cfg(feature = "real-tools")]
mod real_tools;
mod runs_at_once;
mod secrets;
mod stored_state;
