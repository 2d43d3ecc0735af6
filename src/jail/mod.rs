//! The jail of `holdfs run`, and its proxy.

mod address;
mod agent_config;
mod bounds;
mod certificates;
mod check;
mod diagnose;
pub mod editor;
mod enforced;
mod entrance;
mod environment;
mod git;
mod host_crates;
pub mod hosts;
pub mod http;
mod identity;
mod init;
mod launch;
mod layout;
mod link;
mod network;
mod placeholders;
mod plan;
mod presets;
mod proxy;
mod pump;
mod recording;
mod replies;
mod seccomp;
pub mod services;
mod sockets;
mod streams;
mod supervise;
mod system;
mod terminal;
mod toolchains;
pub mod upstream;
mod wanted;
mod word_list;

pub use agent_config::{Extent, Report as ConfigReport, SharedLogin, has_issued_token};
pub use bounds::{Bounds, Traced};
pub use check::check;
pub use diagnose::find_bwrap;
pub use enforced::Enforced;
pub use entrance::{Entrance, Placement};
pub use environment::variable_name;
pub use git::{GRANTED_KEY, Secrets};
pub use hosts::HostRule;
pub use identity::Account;
pub use init::init;
pub use launch::{Ended, launch};
pub use network::{Network, Reservation, dns};
pub use placeholders::Placeholders;
pub use plan::{Plan, Served};
pub use presets::{Preset, Presets, UserVariables};
pub use proxy::{Failure, Interceptor, Onward, Proxy, RefusedHost, Tunnel, copy_both_ways, relay};
pub use recording::{Recorded, Recording};

pub use crate::text::shell_word;

pub use services::Service;
pub use sockets::{SocketKind, Sockets};
pub use streams::Console;
pub use wanted::Wanted;

/// Where the daemon answers questions, inside the jail.
pub const ASK_SOCKET: &str = "/run/holdfs/ask.sock";
/// This program, inside the jail.
pub const PROGRAM: &str = "/run/holdfs/bin/holdfs";
/// Where the proxy listens, inside the jail. No server of the agent's would choose it.
const PROXY_ADDRESS: &str = "127.72.70.83:31280";
/// The jail's own directory for holdfs.
const RUNTIME: &str = "/run/holdfs";
/// The private home. It is not at the user's home's path, so nothing is mounted within it.
const HOME: &str = "/run/holdfs/home";

/// The variable that has the name of a jail's draft.
pub const DRAFT: &str = "HOLDFS_DRAFT";
