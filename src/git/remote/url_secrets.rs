//! Where a URL can have a secret: in its password, its user name or its query.
//!
//! The three functions differ in what a mistake costs, so each says what it lets through.

/// Whether a URL in the text may have a secret, so that the text must stay out of a jail. It lets
/// through no query, and no user name but `git`.
pub fn has_private_url(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let (authority, _) = split_authority(rest);
        authority.contains('@') && !authority.starts_with("git@") || rest.contains('?')
    })
}

/// Whether a glob of URLs may have a secret. It lets through `?` and a user name of `*`, which are
/// wildcards there, and a user name for ssh.
pub fn pattern_has_secret(pattern: &str) -> bool {
    let Some((scheme, rest)) = pattern.split_once("://") else { return false };
    let Some((user, _)) = split_authority(rest).0.rsplit_once('@') else { return false };
    let is_wildcard = user.chars().all(|letter| "*:".contains(letter));
    !is_wildcard && is_secret_user(scheme, user)
}

/// The text for a message or a record. It keeps only the user names for ssh, and no query.
pub fn without_secrets(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut clean = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        // The scheme may be `git+ssh`, and any text may come before it.
        let scheme = if clean.ends_with("ssh") { "ssh" } else { "other" };
        let (url, after) = piece.split_at(piece.find(['\n', ' ']).unwrap_or(piece.len()));
        let (authority, path) = split_authority(url);
        let authority = match authority.rsplit_once('@') {
            Some((user, host)) if is_secret_user(scheme, user) => host,
            _ => authority,
        };
        clean.extend(["://", authority, path.split('?').next().unwrap_or_default(), after]);
    }
    clean
}

/// Splits what follows `://` into `USER:PASSWORD@HOST:PORT` and the rest.
fn split_authority(rest: &str) -> (&str, &str) {
    rest.split_at(rest.find('/').unwrap_or(rest.len()))
}

/// `user` is all that comes before the `@`. Servers take a token as a user name, but not over ssh.
fn is_secret_user(scheme: &str, user: &str) -> bool {
    scheme != "ssh" || user.contains(':')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_and_tokens_are_not_shown() {
        for (text, shown) in [
            ("https://ann:p@ss@a.test/x?token=1", "https://a.test/x"),
            ("for 'https://token@a.test': no", "for 'https://a.test': no"),
            ("ssh://git@a.test/x", "ssh://git@a.test/x"),
            ("ssh://git:word@a.test/x", "ssh://a.test/x"),
            ("git@a.test:x", "git@a.test:x"),
        ] {
            assert_eq!(without_secrets(text), shown);
        }
    }

    #[test]
    fn a_pattern_may_have_wildcards_where_other_text_stays_outside() {
        for (url, is_private, is_secret_pattern) in [
            ("https://a.test/@b", false, false),
            ("ssh://git@a.test/x", false, false),
            ("ssh://ann@a.test/x", true, false),
            ("https://*:*@a.test/x?", true, false),
            ("https://made-up@a.test/x", true, true),
            ("ssh://git:made-up@a.test/x", true, true),
        ] {
            let found = (has_private_url(url), pattern_has_secret(url));
            assert_eq!(found, (is_private, is_secret_pattern), "{url}");
        }
    }
}
