//! The text of a configuration file, as keys and values in order. See `git-config(1)`.

use gix_config::parse::{EventRef, Events};

use crate::bytes::encode;

/// `section.name` or `section.subsection.name`. Only the subsection has upper-case letters.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Key {
    pub section: Vec<u8>,
    pub subsection: Option<Vec<u8>>,
    pub name: Vec<u8>,
}

impl Key {
    /// Splits a key as it is written on a command line.
    pub fn new(dotted: &[u8]) -> Self {
        let mut ends = dotted.splitn(2, |&byte| byte == b'.');
        let section = ends.next().unwrap_or_default().to_ascii_lowercase();
        let mut rest = ends.next().unwrap_or_default().rsplitn(2, |&byte| byte == b'.');
        let name = rest.next().unwrap_or_default().to_ascii_lowercase();
        Self { section, subsection: rest.next().map(Vec::from), name }
    }

    /// Whether this is the key `pattern`, in which the subsection `*` stands for any.
    pub fn is(&self, pattern: &str) -> bool {
        let pattern = Self::new(pattern.as_bytes());
        let has_subsection = match pattern.subsection.as_deref() {
            Some(b"*") => self.subsection.is_some(),
            _ => self.subsection == pattern.subsection,
        };
        self.section == pattern.section && self.name == pattern.name && has_subsection
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [Some(&self.section), self.subsection.as_ref(), Some(&self.name)];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten().map(|part| encode(part))).join("."))
    }
}

/// `None` for a key with no `=`, which is true as a boolean.
pub type Value = Option<Vec<u8>>;

/// The error is the number of the first line that is not valid.
pub fn entries(text: &[u8]) -> Result<Vec<(Key, Value)>, usize> {
    let events = Events::from_bytes(text, None).map_err(|error| error.line_number())?;
    let mut header = Key::default();
    let mut entries: Vec<(Key, Value)> = Vec::new();
    for event in events.iter() {
        let value = entries.last_mut().map(|(_, value)| value);
        match (event, value) {
            (EventRef::SectionHeader { name, separator, subsection_name }, _) => {
                header.section = name.to_ascii_lowercase();
                header.subsection = subsection_name.map(|subsection| subsection.to_vec());
                // In the old form, `[a.b]`, the subsection has no case either.
                if separator.is_some_and(|separator| separator == ".") {
                    header.subsection = header.subsection.map(|name| name.to_ascii_lowercase());
                }
            }
            (EventRef::SectionValueName(name), _) => {
                entries.push((Key { name: name.to_ascii_lowercase(), ..header.clone() }, None));
            }
            (EventRef::KeyValueSeparator, Some(value)) => *value = Some(Vec::new()),
            (
                EventRef::Value(part) | EventRef::ValueNotDone(part) | EventRef::ValueDone(part),
                Some(Some(value)),
            ) => value.extend(part.iter()),
            _ => {}
        }
    }
    for value in entries.iter_mut().filter_map(|(_, value)| value.as_mut()) {
        *value = gix_config::value::normalize(&value[..]).to_vec();
    }
    Ok(entries)
}

/// One setting under a header of its own, which git reads back as the same bytes.
pub fn write(text: &mut Vec<u8>, key: &Key, value: Option<&[u8]>) {
    text.push(b'[');
    text.extend(&key.section);
    if let Some(subsection) = &key.subsection {
        text.push(b' ');
        write_quoted(text, subsection);
    }
    text.extend(b"]\n\t");
    text.extend(&key.name);
    if let Some(value) = value {
        text.extend(b" = ");
        write_quoted(text, value);
    }
    text.push(b'\n');
}

fn write_quoted(text: &mut Vec<u8>, bytes: &[u8]) {
    text.push(b'"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => text.extend([b'\\', byte]),
            b'\n' => text.extend(b"\\n"),
            _ => text.push(byte),
        }
    }
    text.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_in_order_however_it_was_saved() {
        let text = b"\xef\xbb\xbf[Core]\r\n AutoCRLF\r\n eol = \"c\"r\\\r\nlf ; note\r\n\
            [Filter.LFS] required=\r\n[includeIf \"onbranch:A.b\"]\r\npath = x\r\n";
        let expected = [
            ("core.autocrlf", None),
            ("core.eol", Some("crlf")),
            ("filter.lfs.required", Some("")),
            ("includeif.onbranch:A.b.path", Some("x")),
        ];
        let expected =
            expected.map(|(key, value)| (Key::new(key.as_bytes()), value.map(Vec::from)));
        assert_eq!(entries(text).unwrap(), expected);
        assert_eq!(entries(b"[user]\nname = a\n[broken\n"), Err(3));
    }

    #[test]
    fn what_is_written_is_read_back() {
        let key = Key::new(b"includeif.gitdir:/a \"b\"/\\*.path");
        let value = b" \"x\"\n[core] # \\ \xff";
        let mut text = Vec::new();
        write(&mut text, &key, Some(value));
        assert_eq!(entries(&text).unwrap(), [(key, Some(value.to_vec()))]);
    }
}
