//! A base URL that sends an agent to another server than its vendor's.

use crate::error::{Error, Result};
use crate::jail::HostRule;
use crate::jail::hosts::Destination;

/// The host in a URL. `source` says where the URL is from. No error quotes the URL, which may
/// have a password.
pub fn host(source: &str, url: &str) -> Result<HostRule> {
    parse(url).map_err(|why| {
        Error::new(format_args!("{source} is not a gateway's URL: {why}"))
            .hint("write it like https://gateway.example.com/v1, or unset it")
    })
}

fn parse(url: &str) -> Result<HostRule, &'static str> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let default_port = match &*scheme.to_ascii_lowercase() {
        "http" => 80,
        "https" => 443,
        _ => return Err("it must begin with https:// or http://"),
    };
    // Clients disagree about where the host is in such a URL.
    if rest.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control()) {
        return Err("it has a backslash, a space or a control character");
    }
    let authority = &rest[..rest.find(['/', '?', '#']).unwrap_or(rest.len())];
    let server = &authority[authority.rfind('@').map_or(0, |at| at + 1)..];
    Ok(Destination::parse(server, Some(default_port))?.into())
}
