//! A config file as lines and settings. gix-config reads it; what git would read otherwise, or
//! refuse, is an error here.

use std::collections::HashMap;

use gix_config::parse::{EventRef, Events};

use crate::policy::inspect::BOM;

/// `None` for a key with no `=`, which is true as a boolean.
pub type Value = Option<Vec<u8>>;

#[derive(Debug, Default)]
pub struct Config {
    pub has_bom: bool,
    /// Together, the file's text after the BOM.
    pub lines: Vec<Line>,
    pub headers: Vec<Header>,
    /// The lines that set each key.
    by_key: HashMap<Vec<u8>, Vec<usize>>,
}

/// A line with its continuations. A header and a setting that share a line are two of these.
#[derive(Debug, Default)]
pub struct Line {
    pub text: Vec<u8>,
    pub comment: Vec<u8>,
    /// The last header up to here.
    pub header: Option<usize>,
    pub is_header: bool,
    pub setting: Option<Setting>,
}

#[derive(Debug)]
pub struct Header {
    /// What its keys begin with.
    pub section: Vec<u8>,
    pub text: Vec<u8>,
}

#[derive(Debug)]
pub struct Setting {
    /// As `git config --list` spells it: in lower case, but for the subsection.
    pub key: Vec<u8>,
    /// The key's last part, as written.
    pub name: Vec<u8>,
    pub value: Value,
}

impl Config {
    /// An error completes the sentence "the file cannot be read:".
    pub fn parse(whole: &[u8]) -> Result<Self, String> {
        let text = whole.strip_prefix(BOM).unwrap_or(whole);
        let fault = |at: usize, what: &str| {
            format!("line {} {what}", text.iter().take(at).filter(|&&b| b == b'\n').count() + 1)
        };
        let is_odd = |at: &usize| match text[*at] {
            b'\r' => text.get(at + 1) != Some(&b'\n'),
            byte => byte.is_ascii_control() && !b"\t\n".contains(&byte),
        };
        if let Some(at) = (0..text.len()).find(is_odd) {
            return Err(fault(at, &format!("has the control character {:#04x}", text[at])));
        }
        let events = Events::from_bytes(text, None)
            .map_err(|error| format!("line {} is not valid git config", error.line_number()))?;
        let mut reader = Reader::default();
        let mut at = 0;
        for event in events.iter() {
            let mut raw = Vec::new();
            event.write_to(&mut raw).expect("a vector takes any write");
            // This refuses needless escapes, and the other encodings' marks that gix-config skips.
            if !text[at..].starts_with(&raw) {
                return Err(fault(at, "is not written as git would write it"));
            }
            reader.take(event, &raw).map_err(|what| fault(at, what))?;
            at += raw.len();
        }
        if at != text.len() {
            return Err(fault(at, "is not written as git would write it"));
        }
        // Whatever git appended would become part of the value.
        if reader.line.text.trim_ascii_end().ends_with(b"\\") && reader.continued {
            return Err(fault(
                text.trim_ascii_end().len(),
                "is continued past the end of the file",
            ));
        }
        reader.end_line();
        Ok(Self { has_bom: text.len() < whole.len(), ..reader.config })
    }

    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.lines.iter().filter_map(|line| line.setting.as_ref())
    }

    /// Every key once, in the order of the file.
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.lines.iter().enumerate().filter_map(|(at, line)| {
            let key = &line.setting.as_ref()?.key[..];
            (self.places(key)[0] == at).then_some(key)
        })
    }

    /// The numbers of the lines that set `key`.
    pub fn places(&self, key: &[u8]) -> &[usize] {
        self.by_key.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn values(&self, key: &[u8]) -> Vec<&Value> {
        let settings = self.places(key).iter().filter_map(|&at| self.lines[at].setting.as_ref());
        settings.map(|it| &it.value).collect()
    }
}

#[derive(Default)]
struct Reader {
    config: Config,
    line: Line,
    /// The last piece of a value ended in a backslash, so the next newline does not end the line.
    continued: bool,
    in_value: bool,
}

impl Reader {
    fn take(&mut self, event: EventRef, raw: &[u8]) -> Result<(), &'static str> {
        let after_bare_key = self.line.setting.as_ref().is_some_and(|it| it.value.is_none());
        match event {
            EventRef::Newline(_) if !self.in_value => {
                for newline in raw.split_inclusive(|&b| b == b'\n') {
                    self.line.text.extend(newline);
                    self.end_line();
                }
                return Ok(());
            }
            EventRef::Comment { .. } | EventRef::SectionValueName(_) if after_bare_key => {
                return Err("has text after a key, with no `=`");
            }
            EventRef::Comment { .. } => self.line.comment = raw.into(),
            EventRef::SectionHeader { name, separator, subsection_name } => {
                if self.line.is_header || self.line.setting.is_some() {
                    return Err("has a section header after other text");
                }
                if name.is_empty() {
                    return Err("has a section with no name");
                }
                let mut section = name.to_ascii_lowercase();
                if let Some(subsection) = subsection_name {
                    section.push(b'.');
                    section.extend(subsection.iter());
                }
                // In the old form, `[a.b]`, the subsection has no case either.
                if separator.is_some_and(|it| it == ".") {
                    section.make_ascii_lowercase();
                }
                self.config.headers.push(Header { section, text: raw.into() });
                self.line.is_header = true;
            }
            EventRef::SectionValueName(name) => {
                if self.line.is_header {
                    self.end_line();
                }
                let header = self.config.headers.last().ok_or("has a key outside any section")?;
                let key = [&header.section[..], b".", &name.to_ascii_lowercase()].concat();
                self.line.setting = Some(Setting { key, name: name.to_vec(), value: None });
            }
            EventRef::KeyValueSeparator => {
                self.line.setting.as_mut().ok_or("has a value with no key")?.value = Some(vec![]);
            }
            EventRef::Value(part) | EventRef::ValueNotDone(part) | EventRef::ValueDone(part) => {
                self.in_value = matches!(event, EventRef::ValueNotDone(_));
                self.continued = self.in_value || self.continued && part.is_empty();
                if let Some(value) = self.line.setting.as_mut().and_then(|it| it.value.as_mut()) {
                    value.extend(part.iter());
                }
            }
            EventRef::Newline(_) | EventRef::Whitespace(_) => {}
        }
        self.line.text.extend(raw);
        Ok(())
    }

    fn end_line(&mut self) {
        let mut line = std::mem::take(&mut self.line);
        let Config { lines, headers, by_key, .. } = &mut self.config;
        if let Some(Setting { key, value, .. }) = &mut line.setting {
            *value = value.as_ref().map(|it| gix_config::value::normalize(&it[..]).to_vec());
            by_key.entry(key.clone()).or_default().push(lines.len());
        }
        line.header = headers.len().checked_sub(1);
        lines.extend((!line.text.is_empty()).then_some(line));
        self.continued = false;
    }
}
