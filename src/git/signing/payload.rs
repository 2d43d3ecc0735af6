//! The check that data is a commit or a tag, as git hands it to a signing program.

use std::sync::LazyLock;

use gix_object::Kind;
use regex::bytes::Regex;

use crate::error::{Error, Result};

/// An unsigned commit or tag.
pub struct Payload<'a> {
    data: &'a [u8],
    kind: Kind,
    hash: gix_hash::Kind,
    /// Where the empty line after the headers is.
    headers_end: usize,
    email: &'a [u8],
}

/// The headers that git writes, in git's order, and the empty line after them.
static FORMS: LazyLock<Vec<(Kind, gix_hash::Kind, Regex)>> = LazyLock::new(|| {
    let person = r"[^<>\n]* <([^<>\n]*)> [0-9]{1,19} [+-][0-9]{4}\n";
    let mut forms = Vec::new();
    for hash in [gix_hash::Kind::Sha1, gix_hash::Kind::Sha256] {
        let id = format!(r"[0-9a-f]{{{}}}\n", hash.len_in_hex());
        let more = format!(r"(?:encoding [!-~]+\n)?(?:mergetag object {id}(?: [^\n]*\n)+)*");
        let commit = format!("tree {id}(?:parent {id})*author {person}committer {person}{more}");
        let name = r"[^\x00-\x20\x7f]+";
        let tag = format!(r"object {id}type (?:commit|tag|tree|blob)\ntag {name}\ntagger {person}");
        for (kind, headers) in [(Kind::Commit, commit), (Kind::Tag, tag)] {
            let form = Regex::new(&format!(r"(?-u)\A{headers}\n")).expect("the pattern is valid");
            forms.push((kind, hash, form));
        }
    }
    forms
});

impl<'a> Payload<'a> {
    /// In bytes.
    pub const LIMIT: usize = 1 << 20;

    pub fn parse(data: &'a [u8]) -> Result<Self> {
        if data.len() > Self::LIMIT {
            return Err(Error::new("data of more than 1 MiB is not signed")
                .hint("shorten the message, or sign it on the host"));
        }
        let parsed = FORMS.iter().find_map(|&(kind, hash, ref form)| {
            let found = form.captures(data)?;
            // The last person is the committer or the tagger.
            let email = found.get(found.len() - 1)?.as_bytes();
            Some(Self { data, kind, hash, headers_end: found.get(0)?.end() - 1, email })
        });
        match parsed {
            Some(payload) if !data.contains(&0) => Ok(payload),
            _ => Err(Error::new("the data is not a commit or a tag as git writes them")
                .hint("--sign signs nothing else; sign it on the host")),
        }
    }

    /// The committer's or the tagger's.
    pub fn email(&self) -> &'a [u8] {
        self.email
    }

    /// The kind and the id of the object that git makes of it with this signature.
    pub fn name_with(&self, signature: &[u8]) -> Result<String> {
        let object = self.object_with(signature);
        let id = gix_object::compute_hash(self.hash, self.kind, &object).map_err(Error::new)?;
        Ok(format!("{} {id}", self.kind))
    }

    fn object_with(&self, signature: &[u8]) -> Vec<u8> {
        if self.kind == Kind::Tag {
            return [self.data, signature].concat();
        }
        let (headers, message) = self.data.split_at(self.headers_end);
        let name = if self.hash == gix_hash::Kind::Sha1 { "gpgsig" } else { "gpgsig-sha256" };
        let mut object = [headers, name.as_bytes()].concat();
        for line in signature.split_inclusive(|&byte| byte == b'\n') {
            object.push(b' ');
            object.extend(line);
        }
        object.extend(message);
        object
    }
}
