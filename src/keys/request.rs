//! Checks the head of a jail's request, and puts keys in place of their placeholders.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Uri, Version};

use super::Secret;
use crate::error::{Error, Result};
use crate::jail::hosts::{Destination, HostRule};
use crate::jail::services::KeyRule;
use crate::jail::{Service, has_issued_token};

/// A header or a parameter of a URL carries a credential if its name ends in one of these.
const CREDENTIALS: &str = "authorization apikey apitoken authkey authtoken accesstoken bearertoken \
    privatetoken jobtoken subscriptionkey subscriptiontoken";

/// These concern one hop only.
pub(super) const HOP_BY_HOP: &str =
    "connection keep-alive proxy-connection te trailer transfer-encoding upgrade http2-settings";
/// The relay answers `Expect` itself. A cookie is a credential too, a range could fetch a key in
/// pieces, another character set would disguise it, and the others could name another site.
const DROPPED: &str = "expect proxy-authorization cookie range if-range request-range x-ms-range \
    accept-charset forwarded x-forwarded-host x-forwarded-server x-host x-original-host";

/// A key that the jail has a placeholder for.
pub struct Key {
    pub rule: KeyRule,
    pub placeholder: String,
    /// `None` once its grant has ended.
    pub secret: Option<Secret>,
}

/// Makes `head` what the host is to get, and returns the names of the keys that it now has. `keys`
/// are those for `to`. After an error, the request must not be sent.
pub fn rewrite(head: &mut Parts, to: &Destination, keys: &[Key]) -> Result<BTreeSet<String>> {
    check_method(head)?;
    check_site(head, to)?;
    check_query(head, to)?;
    let path = head.uri.path_and_query().filter(|path| path.as_str().starts_with('/'));
    head.uri = Uri::from(path.ok_or_else(|| Error::new("the request has no path"))?.clone());
    head.version = Version::HTTP_11;

    let headers = &mut head.headers;
    if !has_only(headers, "transfer-encoding", "chunked") {
        return Err(Error::new("the request has a transfer coding other than chunked"));
    }
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in HOP_BY_HOP.split_ascii_whitespace().chain(DROPPED.split_ascii_whitespace()) {
        headers.remove(name);
    }
    let site = if to.port == 443 { to.host.to_string() } else { to.to_string() };
    headers.insert(header::HOST, site.try_into().map_err(Error::new)?);
    // A compressed reply could not be searched for the key.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    swap(headers, keys)
}

/// What is said of a key that was used after its grant.
pub fn ended(rule: &KeyRule) -> Error {
    let option = Service::Key(rule.clone()).as_option();
    Error::new(format_args!("the key {} is no longer granted", rule.name)).hint(format_args!(
        "a person can allow it again, outside the jail, with: holdfs grant {option}"
    ))
}

/// Whether each value of the header, if it has any, is `word`.
pub(super) fn has_only(headers: &HeaderMap, name: &str, word: &str) -> bool {
    headers.get_all(name).iter().all(|value| value.as_bytes().eq_ignore_ascii_case(word.as_bytes()))
}

fn check_method(head: &Parts) -> Result<()> {
    let overrides = ["x-http-method-override", "x-http-method", "x-method-override"];
    let overrides = overrides.into_iter().flat_map(|name| head.headers.get_all(name));
    for method in overrides.map(HeaderValue::as_bytes).chain([head.method.as_str().as_bytes()]) {
        if matches!(&method.to_ascii_uppercase()[..], b"TRACE" | b"TRACK" | b"CONNECT") {
            return Err(Error::new("TRACE, TRACK and CONNECT are not sent to a key's host"));
        }
    }
    Ok(())
}

/// One server may serve many sites, and the key is for one of them.
fn check_site(head: &Parts, to: &Destination) -> Result<()> {
    let hosts = head.headers.get_all(header::HOST).iter().map(|host| host.to_str().unwrap_or(""));
    let mut named = hosts.chain(head.uri.authority().map(|authority| authority.as_str()));
    let own = HostRule::from(to.clone());
    if named.all(|site| Destination::parse(site, Some(to.port)).is_ok_and(|site| own.allows(&site)))
    {
        return Ok(());
    }
    Err(Error::new("the request names another site than the one that it was sent to"))
}

fn check_query(head: &Parts, to: &Destination) -> Result<()> {
    for pair in head.uri.query().unwrap_or_default().split('&') {
        let name = pair.split('=').next().unwrap_or_default();
        let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy().to_lowercase();
        // Elsewhere, `key` has many innocent meanings.
        let is_googles = name.trim_start_matches('$') == "key"
            && to.host.to_string().ends_with(".googleapis.com");
        if is_googles || names_a_credential(&name) {
            return Err(Error::new("the request has a credential in its URL")
                .hint("send the variable's value in a header, such as Authorization"));
        }
    }
    Ok(())
}

/// `name` is in lower case. Its punctuation is ignored, since many servers read `_` as `-`.
fn names_a_credential(name: &str) -> bool {
    let letters = name.replace(|letter: char| !letter.is_ascii_alphabetic(), "");
    CREDENTIALS.split_ascii_whitespace().any(|ending| letters.ends_with(ending))
}

/// A host may store or show other headers, so a key goes only into one that is named for it. The
/// client chooses how the name of stored metadata ends, as in `x-goog-meta-token`.
fn may_carry_a_key(name: &str) -> bool {
    let mut words = name.split(|letter: char| !letter.is_ascii_alphabetic());
    let is_stored =
        words.any(|word| ["author", "idempotency", "meta", "metadata", "property"].contains(&word));
    let is_named_so =
        ["auth", "token", "secret"].iter().any(|word| name.contains(word)) || name.ends_with("key");
    is_named_so && !is_stored
}

fn swap(headers: &mut HeaderMap, keys: &[Key]) -> Result<BTreeSet<String>> {
    let mut used = BTreeSet::new();
    for (header, value) in headers {
        let text = if may_carry_a_key(header.as_str()) { value.to_str().ok() } else { None };
        let found = keys.iter().find_map(|key| Some((key, Slot::find(text?, &key.placeholder)?)));
        let Some((Key { rule, secret, .. }, slot)) = found else {
            // Some libraries send the header even if they have nothing to put in it.
            let is_empty = text.is_some_and(|text| ["", "Bearer"].contains(&text.trim()));
            if !is_empty && names_a_credential(header.as_str()) {
                let names = Vec::from_iter(keys.iter().map(|key| &*key.rule.name)).join(" or ");
                return Err(Error::new(format_args!(
                    "the header {header} has another credential than this host's key"
                ))
                .hint(format_args!("send the value that {names} has in the jail")));
            }
            continue;
        };
        let secret = secret.as_ref().ok_or_else(|| ended(rule))?;
        *value = slot.filled_with(secret.expose()).try_into().map_err(Error::new)?;
        value.set_sensitive(true);
        used.insert(rule.name.clone());
    }
    Ok(used)
}

/// Where a header's value has a placeholder. No form leaves room for a second token beside it.
enum Slot {
    /// After a scheme such as `Bearer `, or after nothing.
    Last { scheme: String },
    /// Within the base64 of `Basic`.
    Basic { before: String, after: String },
}

impl Slot {
    fn find(value: &str, placeholder: &str) -> Option<Self> {
        let (scheme, token) = value.split_at(value.find(' ').map_or(0, |space| space + 1));
        let (word, token) = (scheme.trim_end(), token.trim());
        let is_a_word = word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
        if token == placeholder && is_a_word && word.len() <= 16 {
            return Some(Self::Last { scheme: scheme.into() });
        }
        if !word.eq_ignore_ascii_case("basic") {
            return None;
        }
        let login = String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok()?;
        let (before, after) = match login.split_once(':')? {
            // Some hosts take the user for the key, and ignore the password.
            (user, password) if password == placeholder && !has_issued_token(user) => {
                (format!("{user}:"), String::new())
            }
            (user, filler @ ("" | "x" | "X" | "x-oauth-basic")) if user == placeholder => {
                (String::new(), format!(":{filler}"))
            }
            _ => return None,
        };
        Some(Self::Basic { before, after })
    }

    fn filled_with(&self, key: &str) -> String {
        match self {
            Self::Last { scheme } => format!("{scheme}{key}"),
            Self::Basic { before, after } => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{before}{key}{after}")))
            }
        }
    }
}
