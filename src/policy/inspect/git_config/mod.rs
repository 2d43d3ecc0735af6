//! Git's `config` and `config.worktree`, key by key. `rules/inspect/git-config.ron` has the keys.
//!
//! Included files and the global config are not read, so a remote that only they define counts as
//! missing.

mod keys;
mod parse;
#[cfg(test)]
mod tests;
mod values;
mod write;

use std::collections::HashSet;

use self::keys::Judge;
use self::parse::Config;
use self::write::carry;
use super::Merge;
use crate::bytes::encode;
use crate::path::RelPath;

/// Before 2.40.1, git took the rest of a line this long for a new line (CVE-2023-29007).
const LONG_LINE: usize = 1023;

pub fn reasons(path: &RelPath, old: Option<&[u8]>, new: &[u8]) -> Vec<String> {
    let is_new_file = old.is_none();
    let (old, new) = match (Config::parse(old.unwrap_or_default()), Config::parse(new)) {
        (Ok(old), Ok(new)) => (old, new),
        (_, Err(why)) => return vec![format!("cannot be read: {why}")],
        (Err(why), _) => return vec![format!("replaces a file that cannot be read: {why}")],
    };
    let keys = changed(&old, &new);
    let judge = Judge::new(path, (&old, is_new_file), &new, &keys);
    let of_keys = keys.iter().filter_map(|key| judge.reason(key));
    let moved = first_moved(path, &old, &new)
        .map(|key| format!("moves `{}` among keys whose order can matter", encode(key)));
    of_keys.chain(moved).chain(fragile_line(&old, &new)).collect()
}

pub fn merge(
    path: &RelPath,
    base_text: Option<&[u8]>,
    held_text: &[u8],
    real_text: Option<&[u8]>,
) -> Option<Merge> {
    let host_wrote = real_text != base_text;
    if !host_wrote && reasons(path, real_text, held_text).is_empty() {
        let all = held_text.to_vec();
        return Some(Merge { real: Some(all.clone()), base: Some(all.clone()), held: all });
    }
    if host_wrote && real_text.is_none() {
        return None;
    }
    let parse = |text: Option<&[u8]>| Config::parse(text.unwrap_or_default()).ok();
    let (base, held, real) = (parse(base_text)?, parse(Some(held_text))?, parse(real_text)?);

    let mut ours = changed(&base, &held);
    ours.retain(|key| held.values(key) != real.values(key));
    let (free, conflicts): (Vec<_>, Vec<_>) =
        ours.into_iter().partition(|key| base.values(key) == real.values(key));
    let judge = Judge::new(path, (&real, real_text.is_none()), &held, &free);
    let (inert, waiting): (Vec<_>, Vec<_>) =
        free.iter().copied().partition(|key| judge.reason(key).is_none());

    let landed_text = match inert.is_empty() {
        true => real_text.map(<[u8]>::to_vec),
        false => Some(carry(&inert, &held, &real)),
    };
    // What lands is proved by itself, so a fault in the merge cannot carry anything past the gate.
    if landed_text.as_ref().is_some_and(|it| !reasons(path, real_text, it).is_empty()) {
        return None;
    }
    if !host_wrote {
        return Some(Merge {
            base: landed_text.clone(),
            real: landed_text,
            held: held_text.into(),
        });
    }
    let landed = parse(landed_text.as_deref())?;
    let held = if first_moved(path, &base, &held).is_some() {
        // A new order exists only in the held file's own text.
        let mut theirs = changed(&base, &real);
        theirs.retain(|key| base.values(key) == held.values(key));
        carry(&theirs, &real, &held)
    } else {
        carry(&[&waiting[..], &conflicts].concat(), &held, &landed)
    };
    Some(Merge { base: Some(carry(&conflicts, &base, &landed)), real: landed_text, held })
}

/// The keys whose values differ.
fn changed<'a>(old: &'a Config, new: &'a Config) -> Vec<&'a [u8]> {
    let removed = old.keys().filter(|key| new.places(key).is_empty());
    new.keys().filter(|key| old.values(key) != new.values(key)).chain(removed).collect()
}

/// The first key that is not inert and has kept its values, but not its place among such keys.
/// The order decides, for one, whether a key overrides an included file.
fn first_moved<'a>(path: &RelPath, old: &'a Config, new: &'a Config) -> Option<&'a [u8]> {
    let is_fixed = |key: &&[u8]| {
        let values = old.values(key);
        values == new.values(key) && !keys::is_free(path, key, &values)
    };
    let fixed: HashSet<&[u8]> = old.keys().filter(is_fixed).collect();
    let order = |config: &'a Config| {
        config.settings().map(|it| &it.key[..]).filter(|key| fixed.contains(key))
    };
    order(old).zip(order(new)).find(|(was, is)| was != is).map(|(_, is)| is)
}

/// Git renames and removes sections line by line, with no regard for continuations or quotes. So
/// the host's `git branch -m` could turn the rest of a value or of a header into settings.
fn fragile_line(old: &Config, new: &Config) -> Option<String> {
    let known: HashSet<&[u8]> = old.lines.iter().map(|line| line.text.trim_ascii_end()).collect();
    let (mut number, mut column) = (1, 0);
    for line in &new.lines {
        column += line.text.len();
        let is_new = !known.contains(line.text.trim_ascii_end());
        let has_inside = |text: &[u8], byte| text[..text.len() - 1].contains(&byte);
        if is_new && has_inside(&line.text, b'\n') {
            return Some(format!("continues line {number} on the next, which git can misread"));
        }
        let header = line.header.filter(|_| is_new && line.is_header);
        if header.is_some_and(|at| has_inside(&new.headers[at].text, b']')) {
            return Some(format!("puts `]` in a name on line {number}, which git can misread"));
        }
        if is_new && column >= LONG_LINE {
            return Some(format!("makes line {number} so long that older gits misread it"));
        }
        number += line.text.iter().filter(|&&b| b == b'\n').count();
        column *= usize::from(!line.text.ends_with(b"\n"));
    }
    None
}
