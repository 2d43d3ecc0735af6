//! Keeps the values of the variables that jails are passed out of what holdfs stores.
//!
//! A process learns values and never forgets them, so that a record that comes after its run's end
//! is masked too.

use std::borrow::Cow;
use std::io::{self, Read};
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::bytes;
use crate::path::RelPath;

/// Shorter values, such as `1` and `true`, are everywhere: masking them would spoil the record, and
/// the gaps would give them away.
pub const SHORTEST: usize = 6;
/// Shorter values may be the name of something in the project by chance.
const SHORTEST_IN_A_PATH: usize = 16;

const MARK: &str = "[masked ";

static KNOWN: RwLock<Option<Arc<Masks>>> = RwLock::new(None);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    #[serde(with = "crate::bytes")]
    pub value: Vec<u8>,
}

impl std::fmt::Debug for Variable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Variable {
    /// Going by its name.
    pub fn is_credential(&self) -> bool {
        names_a_credential(&self.name)
    }

    /// The value as it is, as a terminal shows it, and as a record has it.
    fn spellings(&self) -> impl Iterator<Item = Self> {
        // A value that was read from a file may end in a newline, which its users drop.
        let value = self.value.trim_ascii();
        let shown = value.split(|&b| b == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
        let mut all = vec![shown, value.to_vec(), bytes::encode(value).as_bytes().to_vec()];
        all.dedup();
        all.retain(|_| value.len() >= SHORTEST);
        all.extend(password_in_url(value).filter(|part| part.len() >= SHORTEST).map(Vec::from));
        all.into_iter().map(|value| Self { name: self.name.clone(), value })
    }
}

pub fn names_a_credential(variable: &str) -> bool {
    let name = variable.to_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASS"].iter().any(|word| name.contains(word))
}

/// Programs show a URL in many forms, so its password is masked wherever it is. A login with no
/// password is a token.
fn password_in_url(value: &[u8]) -> Option<&[u8]> {
    let (_, rest) = str::from_utf8(value).ok()?.split_once("://")?;
    let (login, _) = rest.split(['/', '?', '#']).next()?.rsplit_once('@')?;
    Some(login.split_once(':').map_or(login, |(_, password)| password).as_bytes())
}

pub struct Masks {
    variables: Vec<Variable>,
    pub text: Mask,
    /// For paths in the project. `undo` needs those as they are, so this has only long credentials.
    pub paths: Mask,
}

pub fn learn(new: &[Variable]) {
    let mut known = KNOWN.write();
    let mut variables = known.as_ref().map(|it| it.variables.clone()).unwrap_or_default();
    let is_new = |it: &&Variable| it.value.len() >= SHORTEST && !variables.contains(it);
    let new: Vec<_> = new.iter().filter(is_new).cloned().collect();
    if !new.is_empty() {
        variables.extend(new);
        let long = variables.iter().filter(|it| it.value.len() >= SHORTEST_IN_A_PATH);
        let (text, paths) = (Mask::of(&variables), Mask::of(long.filter(|it| it.is_credential())));
        *known = Some(Arc::new(Masks { variables, text, paths }));
    }
}

/// `None` while there is nothing to mask.
pub fn known() -> Option<Arc<Masks>> {
    KNOWN.read().clone()
}

pub fn text(text: &str) -> Cow<'_, str> {
    known().and_then(|it| it.text.text(text)).map_or(text.into(), Cow::Owned)
}

pub fn bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    known().and_then(|it| it.text.bytes(bytes)).map_or(bytes.into(), Cow::Owned)
}

pub fn path(path: &RelPath) -> RelPath {
    let masked = known().and_then(|it| it.paths.bytes(path.as_bytes()));
    masked.map_or_else(|| path.clone(), |it| RelPath::new(it).unwrap_or_else(|_| RelPath::root()))
}

/// Whether [`path`] has put a name in place of a value.
pub fn is_masked(path: &RelPath) -> bool {
    path.as_bytes().windows(MARK.len()).any(|it| it == MARK.as_bytes())
}

pub struct Mask {
    /// One for each of the finder's patterns.
    spellings: Vec<Variable>,
    finder: AhoCorasick,
}

impl Mask {
    pub fn of<'a>(variables: impl IntoIterator<Item = &'a Variable>) -> Self {
        let spellings: Vec<_> = variables.into_iter().flat_map(Variable::spellings).collect();
        // A host's name is recorded in lower case.
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .ascii_case_insensitive(true)
            .build(spellings.iter().map(|it| &it.value))
            .expect("an environment is far smaller than the finder's limits");
        Self { spellings, finder }
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.finder.is_match(bytes)
    }

    /// `None` if nothing in them is masked.
    pub fn bytes(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.is_in(bytes).then(|| self.up_to(bytes, |rest| rest.len()).0)
    }

    pub fn text(&self, text: &str) -> Option<String> {
        self.bytes(text.as_bytes()).map(|masked| String::from_utf8_lossy(&masked).into())
    }

    /// For a stream. Takes all from `pending` but an end that more bytes could make a value.
    pub fn take(&self, pending: &mut Vec<u8>) -> Vec<u8> {
        let (masked, used) = self.up_to(pending, |rest| self.settled(rest));
        pending.drain(..used);
        masked
    }

    /// Masks the values that begin before `end`. Also gives how many bytes that covered.
    fn up_to(&self, bytes: &[u8], end: impl Fn(&[u8]) -> usize) -> (Vec<u8>, usize) {
        let (mut masked, mut rest) = (Vec::new(), bytes);
        loop {
            let end = end(rest);
            let Some(found) = self.finder.find(rest).filter(|it| it.start() < end) else {
                masked.extend(&rest[..end]);
                return (masked, bytes.len() - rest.len() + end);
            };
            masked.extend(&rest[..found.start()]);
            masked.extend(format!("{MARK}{}]", self.spellings[found.pattern()].name).bytes());
            rest = &rest[found.end()..];
        }
    }

    /// How many bytes come before the first that may begin an unfinished value.
    fn settled(&self, bytes: &[u8]) -> usize {
        let unfinished = |Variable { value, .. }: &Variable| {
            let mut starts = bytes.len().saturating_sub(value.len() - 1)..bytes.len();
            starts.find(|&at| bytes[at..].eq_ignore_ascii_case(&value[..bytes.len() - at]))
        };
        self.spellings.iter().filter_map(unfinished).min().unwrap_or(bytes.len())
    }

    /// The variables whose values are in `content`, which is read in bounded memory.
    pub fn names_in(&self, mut content: impl Read) -> io::Result<Vec<String>> {
        let overlap = self.finder.max_pattern_len();
        let (mut names, mut window) = (std::collections::BTreeSet::new(), Vec::new());
        while (&mut content).take(256 << 10).read_to_end(&mut window)? > 0 {
            let found = self.finder.find_iter(&window);
            names.extend(found.map(|it| &self.spellings[it.pattern()].name));
            window.drain(..window.len().saturating_sub(overlap));
        }
        Ok(names.into_iter().cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn mask(values: &[(&str, &str)]) -> Mask {
        let variable =
            |&(name, value): &(&str, &str)| Variable { name: name.into(), value: value.into() };
        Mask::of(&values.iter().map(variable).collect::<Vec<_>>())
    }

    #[test]
    fn a_value_is_masked_in_each_of_its_spellings_unless_it_is_short() {
        let mask = mask(&[("A", "Marker-1\n"), ("B", "one\ntwo"), ("C", "true"), ("D", "")]);
        let masked = mask.text("marker-1.test one\r\ntwo one\ntwo true");
        assert_eq!(masked.unwrap(), "[masked A].test [masked B] [masked B] true");
        assert_eq!(mask.text("true"), None);
    }

    #[test]
    fn the_password_of_a_url_is_masked_apart_from_it() {
        let mask = mask(&[("A", "https://me:marker-1@a.test/v1"), ("B", "http://marker-2@b.test")]);
        let masked = mask.text("me:marker-1@a.test:443 marker-2");
        assert_eq!(masked.unwrap(), "me:[masked A]@a.test:443 [masked B]");
    }

    #[test]
    fn a_value_is_found_across_the_reads_of_a_file() {
        let content = [vec![b'.'; (256 << 10) - 3], b"marker".into()].concat();
        let names = mask(&[("A", "marker"), ("B", "absent")]).names_in(&content[..]);
        assert_eq!(names.unwrap(), ["A"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_stream_is_masked_as_its_whole_would_be(
            parts in prop::collection::vec("(aab|aabaab|a|b|x){0,3}", 0..12),
        ) {
            let mask = mask(&[("1", "aabaab"), ("2", "aabaabaa"), ("3", "baabxa")]);
            let (mut pending, mut masked) = (Vec::new(), Vec::new());
            for part in &parts {
                pending.extend(part.bytes());
                masked.extend(mask.take(&mut pending));
            }
            masked.extend(mask.bytes(&pending).unwrap_or(pending));
            let whole = parts.concat().into_bytes();
            prop_assert_eq!(masked, mask.bytes(&whole).unwrap_or(whole));
        }
    }
}
