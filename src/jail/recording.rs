//! What the command shows, as an asciicast of version 2: a line of JSON for the header, and one for
//! each event. Each is written at once, so a run that is killed leaves what it had shown.

#![expect(clippy::disallowed_methods, reason = "it owns the recordings in a project's state")]

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::json;

use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::mask::{self, Masks};
use crate::own_files;
use crate::store::hash_file;
use crate::version::Hash;

/// The label of the marker that ends a recording which is not whole.
const CUT: &str = "holdfs: the recording ends here, before the run does";
/// Kept free for that marker.
const RESERVE: u64 = 128;
/// The most output in one event. JSON can make it six times as long.
const EVENT_LIMIT: usize = 4096;
/// The size of a terminal that is not there or does not say.
const DEFAULT_SIZE: (u16, u16) = (80, 24);

#[derive(Clone)]
pub struct Recording(Arc<Mutex<Cast>>);

struct Cast {
    file: File,
    began: Instant,
    len: u64,
    limit: u64,
    /// Columns and rows.
    size: (u16, u16),
    /// Why nothing more is written.
    stopped: Option<Error>,
}

impl Recording {
    pub const LEAST_LIMIT: u64 = 1 << 10;

    pub fn create(path: &Path, limit: u64, size: Option<(u16, u16)>) -> Result<Self> {
        let size = size.filter(|it| it.0 > 0 && it.1 > 0).unwrap_or(DEFAULT_SIZE);
        let now = jiff::Timestamp::now().as_second();
        let header =
            format!(r#"{{"version":2,"width":{},"height":{},"timestamp":{now}}}"#, size.0, size.1)
                + "\n";
        let create = || -> io::Result<File> {
            own_files::make_dir(&path.with_file_name(""))?;
            let mut file = File::options().append(true).create_new(true).mode(0o600).open(path)?;
            file.write_all(header.as_bytes()).map(|()| file)
        };
        let file = create().doing(format_args!("create {}", show(path)))?;
        let (began, len) = (Instant::now(), header.len() as u64);
        Ok(Self(Arc::new(Mutex::new(Cast { file, began, len, limit, size, stopped: None }))))
    }

    /// For one stream of output. `plain`: no terminal has put a return before each line feed.
    pub(super) fn track(&self, plain: bool) -> Track {
        let (unmasked, undecoded) = (Vec::new(), Vec::new());
        Track { recording: self.clone(), masks: mask::known(), plain, unmasked, undecoded }
    }

    /// Why it ended before the run did.
    pub fn shortfall(&self) -> Option<Error> {
        self.0.lock().stopped.clone()
    }
}

impl Cast {
    fn line(&self, code: &str, data: &str) -> String {
        format!("[{:.6},\"{code}\",{}]\n", self.began.elapsed().as_secs_f64(), json!(data))
    }

    fn event(&mut self, code: &str, data: &str) {
        if self.stopped.is_some() {
            return;
        }
        let line = self.line(code, data);
        let written = match self.len + line.len() as u64 + RESERVE <= self.limit {
            true => self.file.write_all(line.as_bytes()).doing("write the recording"),
            false => Err(Error::new("the recording reached its limit, and lacks the rest")
                .hint("`holdfs run --recording-limit SIZE` allows more")),
        };
        match written {
            Ok(()) => self.len += line.len() as u64,
            Err(error) => {
                // The run goes on, and its end says what happened.
                let marker = self.line("m", CUT);
                let _ = self.file.set_len(self.len).and(self.file.write_all(marker.as_bytes()));
                self.stopped = Some(error);
            }
        }
    }
}

/// A value or a character can be split between two reads, so what may be the start of one waits.
pub(super) struct Track {
    recording: Recording,
    masks: Option<Arc<Masks>>,
    plain: bool,
    unmasked: Vec<u8>,
    undecoded: Vec<u8>,
}

impl Track {
    pub fn output(&mut self, bytes: &[u8]) {
        if self.recording.0.lock().stopped.is_some() {
            return;
        }
        match &self.masks {
            Some(masks) => {
                self.unmasked.extend(bytes);
                self.undecoded.extend(masks.text.take(&mut self.unmasked));
            }
            None => self.undecoded.extend(bytes),
        }
        let last = self.undecoded.utf8_chunks().last().map_or(&[][..], |it| it.invalid());
        let unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        self.write(self.undecoded.len() - if unfinished { last.len() } else { 0 });
    }

    pub fn resize(&self, size: (u16, u16)) {
        let mut cast = self.recording.0.lock();
        if size.0 > 0 && size.1 > 0 && std::mem::replace(&mut cast.size, size) != size {
            cast.event("r", &format!("{}x{}", size.0, size.1));
        }
    }

    fn write(&mut self, len: usize) {
        let text = String::from_utf8_lossy(&self.undecoded[..len]);
        let text = if self.plain { text.replace('\n', "\r\n").into() } else { text };
        let (mut cast, mut rest) = (self.recording.0.lock(), &*text);
        while !rest.is_empty() {
            let end = (0..=rest.len().min(EVENT_LIMIT)).rfind(|&at| rest.is_char_boundary(at));
            let (first, after) = rest.split_at(end.unwrap_or(rest.len()));
            cast.event("o", first);
            rest = after;
        }
        self.undecoded.drain(..len);
    }
}

impl Drop for Track {
    fn drop(&mut self) {
        let rest = self.masks.as_ref().and_then(|it| it.text.bytes(&self.unmasked));
        self.undecoded.extend(rest.as_ref().unwrap_or(&self.unmasked));
        self.write(self.undecoded.len());
    }
}

/// A recording that nothing writes any more.
pub struct Recorded {
    pub hash: Hash,
    pub size: u64,
    pub truncated: bool,
}

impl Recorded {
    /// Cuts off the part of a line that a killed writer can leave.
    pub fn close(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        let len = file.metadata()?.len();
        let start = len.saturating_sub(8 * EVENT_LIMIT as u64);
        let mut tail = vec![0; (len - start) as usize];
        file.read_exact_at(&mut tail, start)?;
        if let Some(last) = tail.iter().rposition(|&b| b == b'\n').filter(|it| it + 1 < tail.len())
        {
            tail.truncate(last + 1);
            file.set_len(start + tail.len() as u64)?;
        }
        let truncated = tail.ends_with(format!(",\"m\",\"{CUT}\"]\n").as_bytes());
        hash_file(&file).map(|(hash, size)| Self { hash, size, truncated })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(limit: u64, act: impl FnOnce(&mut Track)) -> (Vec<(String, String)>, Recorded) {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("recordings/1.cast");
        act(&mut Recording::create(&path, limit, None).unwrap().track(false));
        File::options().append(true).open(&path).unwrap().write_all(b"[9.0,\"o\",\"to").unwrap();
        let recorded = Recorded::close(&path).unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        assert_eq!(recorded.hash, blake3::hash(text.as_bytes()));
        let event = |line| serde_json::from_str::<(f64, String, String)>(line).unwrap();
        (text.lines().skip(1).map(event).map(|it| (it.1, it.2)).collect(), recorded)
    }

    #[test]
    fn a_character_that_is_split_between_reads_stays_whole() {
        let bytes = ["é€😀".as_bytes(), b"\xff.\xe2\x82"].concat();
        let (events, recorded) = record(1 << 20, |it| bytes.chunks(1).for_each(|b| it.output(b)));
        assert_eq!(events.into_iter().map(|it| it.1).collect::<String>(), "é€😀\u{fffd}.\u{fffd}");
        assert!(!recorded.truncated);
    }

    #[test]
    fn a_full_recording_ends_in_a_marker_within_its_limit() {
        let limit = Recording::LEAST_LIMIT;
        let (events, recorded) = record(limit, |it| (0..100).for_each(|_| it.output(b"some text")));
        assert_eq!(events.last(), Some(&("m".into(), CUT.into())));
        assert!(recorded.truncated && (limit / 2..=limit).contains(&recorded.size));
    }
}
