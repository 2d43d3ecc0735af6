//! The jail of `holdfs run`, and its proxy.

mod address;
mod hosts;
mod http;
mod proxy;
mod shell;

pub use hosts::HostRule;
pub use proxy::{Proxy, RefusedHost};
pub use shell::shell_word;

/// Where the daemon answers questions, inside the jail.
pub const ASK_SOCKET: &str = "/run/holdfs/ask.sock";
