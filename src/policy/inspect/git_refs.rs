//! `HEAD` and `packed-refs`, accepted only as git itself writes them.

use crate::policy::fold;

/// Gaining, changing and losing a replacement all change what the host's git shows.
pub fn keeps_replacements(old: &[u8], new: &[u8]) -> bool {
    replacements(new).is_some_and(|new| replacements(old) == Some(new))
}

pub fn is_head(text: &[u8]) -> bool {
    let line = text.strip_suffix(b"\n").unwrap_or(text);
    match line.strip_prefix(b"ref: ") {
        // Through a symbolic HEAD, the host's next commit writes the ref that it names.
        Some(name) => is_ref_name(name) && !is_replacement(name),
        None => is_object_id(line),
    }
}

/// The lines of a `packed-refs` file that replace objects, or `None` if it is malformed.
fn replacements(text: &[u8]) -> Option<Vec<&[u8]>> {
    let mut found = Vec::new();
    for (number, line) in text.split_inclusive(|&b| b == b'\n').enumerate() {
        let line = line.strip_suffix(b"\n")?;
        let is_header = number == 0 && line.starts_with(b"# pack-refs with:");
        if is_header || line.strip_prefix(b"^").is_some_and(is_object_id) {
            continue;
        }
        let space = line.iter().position(|&b| b == b' ')?;
        let (id, name) = (&line[..space], &line[space + 1..]);
        if !is_object_id(id) || !is_ref_name(name) {
            return None;
        }
        found.extend(is_replacement(name).then_some(line));
    }
    Some(found)
}

fn is_object_id(text: &[u8]) -> bool {
    matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit)
}

/// The rules of `git check-ref-format`, for a name under `refs/`.
fn is_ref_name(name: &[u8]) -> bool {
    let is_component =
        |it: &[u8]| !it.is_empty() && !it.starts_with(b".") && !it.ends_with(b".lock");
    name.starts_with(b"refs/")
        && !name.ends_with(b".")
        && name.split(|&b| b == b'/').all(is_component)
        && !name.iter().any(|b| b.is_ascii_control() || b" ~^:?*[\\".contains(b))
        && !name.windows(2).any(|pair| pair == b".." || pair == b"@{")
}

fn is_replacement(name: &[u8]) -> bool {
    name.split(|&b| b == b'/').nth(1).is_some_and(|area| fold::name(area) == "replace")
}
