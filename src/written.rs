//! A RON file that a person writes: the settings or a profile. Rule files share its checks.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use ron::extensions::Extensions;
use serde::Deserialize;

use crate::bytes::show;
use crate::error::{Doing, Error, Result};

pub struct Written {
    /// What messages call it.
    name: String,
    /// With no BOM, and with LF after each line.
    text: String,
}

impl Written {
    /// The most bytes that such a file may have.
    pub const LIMIT: u64 = 64 << 10;

    /// A file that does not exist is an empty one.
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(show(path), &Self::bytes(path, File::open(path))?.unwrap_or_default())
    }

    /// Enough of the file for [`Self::new`], or `None` if it does not exist.
    pub fn bytes(path: &Path, opened: io::Result<impl io::Read>) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        match opened.and_then(|file| file.take(Self::LIMIT + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(|_| Some(bytes)).doing(format_args!("read {}", show(path))),
        }
    }

    pub fn new(name: impl Display, bytes: &[u8]) -> Result<Self> {
        if bytes.len() as u64 > Self::LIMIT {
            let message = format!("{name}: the file may have at most {} bytes", Self::LIMIT);
            return Err(Error::new(message).hint("check that this is the file you meant"));
        }
        let text = as_utf8(&name, bytes)?;
        check_no_colour(&name, text)?;
        // RON ends a comment only at LF, so after a lone CR it would swallow the next line.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { name: name.to_string(), text: text + "\n" })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// A file with only comments gives the default. `example` shows the form after a mistake.
    pub fn parse<'a, T: Default + Deserialize<'a>>(&'a self, example: &str) -> Result<T> {
        if self.text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with("//")) {
            return Ok(T::default());
        }
        ron_options().from_str(&self.text).map_err(|error| {
            let (name, at) = (&self.name, error.span.start);
            Error::new(format_args!("{name}:{}:{}: {}", at.line, at.col, error.code))
                .hint(format_args!("correct the file, whose form is {example}"))
        })
    }

    /// `FILE:LINE:COLUMN` of a part of the text that [`Self::parse`] borrowed.
    pub fn place_of(&self, part: &str) -> String {
        let (line, column) = end_of(&self.text[..part.as_ptr().addr() - self.text.as_ptr().addr()]);
        format!("{}:{line}:{column}", self.name)
    }
}

/// The `version` field of a format that has had one version.
#[derive(Default, Deserialize)]
#[serde(try_from = "u32")]
pub struct FirstVersion;

impl TryFrom<u32> for FirstVersion {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            1 => Ok(Self),
            _ => Err(format!("this holdfs reads version 1, not {version}")),
        }
    }
}

/// RON in which `Some(…)` may be left out.
pub fn ron_options() -> ron::Options {
    ron::Options::default().with_default_extension(Extensions::IMPLICIT_SOME)
}

/// The text of the file that messages call `name`.
pub fn as_utf8(name: impl Display, bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        let (line, column) = end_of(&String::from_utf8_lossy(&bytes[..error.valid_up_to()]));
        Error::new(format_args!("{name}:{line}:{column}: the file is not UTF-8"))
            .hint("save it again with the UTF-8 encoding")
    })
}

/// Colour codes cannot be seen when the file is printed, so the error names them.
pub fn check_no_colour(name: impl Display, text: &str) -> Result<()> {
    let Some(offset) = text.find("\x1b[") else { return Ok(()) };
    let (line, column) = end_of(&text[..offset]);
    let message = format!("{name}:{line}:{column}: the file has terminal colour codes");
    Err(Error::new(message).hint("save it again as plain text, without colour"))
}

/// The line and column that follow `text`.
pub fn end_of(text: &str) -> (usize, usize) {
    (text.matches('\n').count() + 1, text.chars().rev().take_while(|&c| c != '\n').count() + 1)
}
