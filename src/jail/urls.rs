//! Tells the URLs that must stay out of a jail.

/// Whether text has a URL with a user name or a query, either of which may be a token.
pub fn has_private_url(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let host = rest.split('/').next().unwrap_or_default();
        host.contains('@') && !host.starts_with("git@") || rest.contains('?')
    })
}
