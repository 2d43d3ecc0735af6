//! Carries keys from one config file into another, and leaves the rest of that one as it is.

use std::collections::{HashMap, HashSet};

use super::parse::{Config, Line, Setting};
use crate::policy::inspect::BOM;

/// The text of `into`, with each of `keys` set as `from` has it, or not at all. Settings are
/// written afresh, as git writes them, so nothing of `from`'s layout comes along.
pub fn carry(keys: &[&[u8]], from: &Config, into: &Config) -> Vec<u8> {
    let keys: HashSet<&[u8]> = keys.iter().copied().collect();
    let is_carried = |line: &Line| line.setting.as_ref().is_some_and(|it| keys.contains(&*it.key));
    let is_crlf = into.lines.first().is_some_and(|line| line.text.ends_with(b"\r\n"));
    let newline: &[u8] = if is_crlf { b"\r\n" } else { b"\n" };

    let mut slots: Vec<Slot> = into.lines.iter().map(|it| Slot::new(it, is_carried(it))).collect();
    let mut section_ends = HashMap::new();
    for (at, line) in into.lines.iter().enumerate() {
        if let Some(header) = line.header.filter(|_| line.is_header || line.setting.is_some()) {
            section_ends.insert(&into.headers[header].section, at);
        }
    }
    let mut counts: HashMap<&[u8], usize> = HashMap::new();
    for line in from.lines.iter().filter(|line| is_carried(line)) {
        let (Some(setting), Some(header)) = (&line.setting, line.header) else { continue };
        let (header, places) = (&from.headers[header], into.places(&setting.key));
        let count = counts.entry(&setting.key).or_default();
        if let Some(&at) = places.get(*count) {
            let old = &into.lines[at];
            slots[at].kept = old.setting.as_ref().is_some_and(|it| it.value == setting.value);
            slots[at].replacement = (!slots[at].kept).then_some(setting);
        } else {
            let at = places.last().copied().unwrap_or_else(|| {
                *section_ends.entry(&header.section).or_insert_with(|| {
                    slots.push(Slot { text: &header.text, kept: true, ..Slot::default() });
                    slots.len() - 1
                })
            });
            slots[at].added.push(setting);
        }
        *count += 1;
    }
    drop_emptied_headers(&mut slots, into);

    let mut text = Vec::new();
    let start_line = |text: &mut Vec<u8>| {
        if text.last().is_some_and(|&b| b != b'\n') {
            text.extend(newline);
        }
    };
    for (at, slot) in slots.iter().enumerate() {
        let shares_headers_line = into.lines.get(at).is_some_and(|it| it.setting.is_some())
            && slots[at - 1].added.is_empty();
        if !(slot.kept && shares_headers_line) {
            start_line(&mut text);
        }
        if slot.kept {
            text.extend(slot.text);
        }
        let changed = (!slot.kept).then(|| {
            let parts = [&slot.replacement.map(spell).unwrap_or_default()[..], slot.comment];
            // Git refuses a comment after a key that has no value.
            let is_bare = slot.replacement.is_some_and(|it| it.value.is_none());
            let parts: Vec<_> = parts.into_iter().filter(|it| !it.is_empty()).collect();
            parts.join(if is_bare { newline } else { &b" "[..] })
        });
        let added = slot.added.iter().copied().map(spell);
        for line in changed.into_iter().filter(|it| !it.is_empty()).chain(added) {
            start_line(&mut text);
            text.extend([b"\t", &line[..], newline].concat());
        }
    }
    [if into.has_bom { BOM } else { b"" }, &text].concat()
}

/// What becomes of one line.
#[derive(Default)]
struct Slot<'a> {
    text: &'a [u8],
    comment: &'a [u8],
    kept: bool,
    replacement: Option<&'a Setting>,
    /// The settings that follow it.
    added: Vec<&'a Setting>,
}

impl<'a> Slot<'a> {
    fn new(line: &'a Line, is_carried: bool) -> Self {
        Self { text: &line.text, comment: &line.comment, kept: !is_carried, ..Self::default() }
    }
}

/// As git does, removes the header of a section that has lost all its keys and has no comment.
fn drop_emptied_headers(slots: &mut [Slot], into: &Config) {
    let mut start = 0;
    for lines in into.lines.chunk_by(|a, b| a.header == b.header) {
        let section = &mut slots[start..start + lines.len()];
        start += lines.len();
        let is_empty = |(slot, line): (&Slot, &Line)| {
            let has_setting = slot.kept && line.setting.is_some() || slot.replacement.is_some();
            !has_setting && slot.added.is_empty() && slot.comment.is_empty()
        };
        if section.iter().any(|it| !it.kept) && section.iter().zip(lines).all(is_empty) {
            section[0].kept = false;
        }
    }
}

fn spell(setting: &Setting) -> Vec<u8> {
    let Some(value) = &setting.value else { return setting.name.clone() };
    let needs_quotes =
        value.starts_with(b" ") || value.ends_with(b" ") || value.iter().any(|b| b";#".contains(b));
    let quote: &[u8] = if needs_quotes { b"\"" } else { b"" };
    let mut text = [&setting.name[..], b" = ", quote].concat();
    for &byte in value {
        match byte {
            b'\n' => text.extend(b"\\n"),
            b'\t' => text.extend(b"\\t"),
            b'\x08' => text.extend(b"\\b"),
            b'"' | b'\\' => text.extend([b'\\', byte]),
            _ => text.push(byte),
        }
    }
    text.extend(quote);
    text
}
