//! A signed statement of the chain's head, as one line. Checkpoints form a chain of their own.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::line::{self, Head};
use super::seal::damaged;
use super::segment;
use crate::bytes::show;
use crate::error::{Doing, Result};
use crate::signing::{self, PublicKey, Signer};
use crate::version::{Hash, hex};

/// It does not end in `.jsonl`, so that `*.jsonl` is the records and nothing else.
pub const NAME: &str = "checkpoints.ndjson";
pub const NAMESPACE: &str = "holdfs-checkpoint";
/// The largest RSA key takes under half of this.
pub const MAX_LEN: usize = 16 << 10;
const FORMAT: u32 = 1;

/// None of its text needs escaping in JSON.
#[derive(Debug, Clone, Deserialize)]
pub struct Checkpoint {
    pub v: u32,
    /// Counts from 1, without gaps.
    #[serde(rename = "checkpoint")]
    pub number: u64,
    pub journal: String,
    pub project: String,
    pub host: String,
    pub time: String,
    /// The signer wrote the records from this one to `seq`. Earlier ones it only found there.
    pub from: u64,
    pub seq: u64,
    #[serde(with = "hex")]
    pub hash: Hash,
    /// The hash of the line before.
    #[serde(with = "hex")]
    pub prev: Hash,
    /// An SSHSIG without its armour.
    pub signature: String,
}

/// Which checkpoint is the last: its number and the hash of its line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    pub number: u64,
    pub line: Hash,
}

impl Mark {
    pub const NONE: Self = Self { number: 0, line: Head::EMPTY.hash };
}

impl Checkpoint {
    pub fn sign(signer: &Signer, dir: &Path, after: Mark, from: u64, head: Head) -> Result<Self> {
        let mut checkpoint = Self {
            v: FORMAT,
            number: after.number + 1,
            journal: super::id(dir)?.unwrap_or_default(),
            project: project_of(dir),
            host: host(),
            time: format!("{:.6}", jiff::Timestamp::now()),
            from,
            seq: head.seq,
            hash: head.hash,
            prev: after.line,
            signature: String::new(),
        };
        let armoured = signer.sign(NAMESPACE, checkpoint.statement().as_bytes())?;
        checkpoint.signature = armoured.lines().filter(|it| !it.starts_with('-')).collect();
        Ok(checkpoint)
    }

    /// What is signed: the line up to its last field.
    fn statement(&self) -> String {
        let Self { v, number, journal, project, host, time, from, seq, hash, prev, .. } = self;
        format!(
            "{{\"v\":{v},\"checkpoint\":{number},\"journal\":\"{journal}\",\
             \"project\":\"{project}\",\"host\":\"{host}\",\"time\":\"{time}\",\
             \"from\":{from},\"seq\":{seq},\"hash\":\"{hash}\",\"prev\":\"{prev}\""
        )
    }

    /// Without its newline.
    pub fn line(&self) -> String {
        format!("{},\"signature\":\"{}\"}}", self.statement(), self.signature)
    }

    /// Takes only the bytes that [`Checkpoint::line`] gives.
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        let found = serde_json::from_slice(line).ok();
        match found
            .filter(|it: &Self| it.line().as_bytes() == line && it.number <= line::MAX_NUMBER)
        {
            Some(found) if found.v == FORMAT => Ok(found),
            Some(Self { v, .. }) => {
                Err(format!("it has format {v}, and this holdfs reads {FORMAT}"))
            }
            None => Err("it is malformed".into()),
        }
    }

    /// Fails unless the signature is good.
    pub fn signer(&self) -> Result<PublicKey> {
        let lines = self.signature.as_bytes().chunks(70);
        let body: String =
            lines.map(|it| String::from_utf8_lossy(it).into_owned() + "\n").collect();
        let armoured =
            format!("-----BEGIN SSH SIGNATURE-----\n{body}-----END SSH SIGNATURE-----\n");
        signing::check(NAMESPACE, self.statement().as_bytes(), &armoured)
    }

    pub fn head(&self) -> Head {
        Head { seq: self.seq, hash: self.hash }
    }

    pub fn mark(&self) -> Mark {
        Mark { number: self.number, line: blake3::hash(self.line().as_bytes()) }
    }
}

/// The name of the state directory that the journal is in.
pub fn project_of(dir: &Path) -> String {
    word(&dir.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy())
}

pub fn host() -> String {
    word(&rustix::system::uname().nodename().to_string_lossy())
}

fn word(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' };
    if name.is_empty() { "-".into() } else { name.chars().map(plain).collect() }
}

/// The end of the file of checkpoints.
pub struct End {
    pub last: Option<Checkpoint>,
    /// The length of its whole lines.
    pub len: u64,
}

impl End {
    pub fn mark(&self) -> Mark {
        self.last.as_ref().map_or(Mark::NONE, Checkpoint::mark)
    }
}

fn open(dir: &Path) -> io::Result<Option<File>> {
    match File::open(dir.join(NAME)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file.map(Some),
    }
}

/// Reads only the end. What a crash left of a line is passed over, and other damage is an error.
pub fn end(dir: &Path) -> Result<End> {
    let tail = open(dir).and_then(|file| file.as_ref().map(segment::tail).transpose());
    let Some(tail) = tail.doing(format_args!("read {}", show(&dir.join(NAME))))? else {
        return Ok(End { last: None, len: 0 });
    };
    let bad = |fault| damaged(dir, format_args!("its last checkpoint is bad: {fault}"));
    if !line::is_start_of(&tail.rest, |whole| Checkpoint::parse(whole).is_ok()) {
        return Err(bad("its line has no end".into()));
    }
    let last = tail.line.map(|line| Checkpoint::parse(&line)).transpose().map_err(bad)?;
    Ok(End { last, len: tail.end })
}

/// Reads the lines between two offsets.
pub struct Lines {
    path: PathBuf,
    file: Option<BufReader<Take<File>>>,
}

impl Lines {
    pub fn new(dir: &Path, start: u64, end: u64) -> Result<Self> {
        let path = dir.join(NAME);
        let part = |mut file: File| {
            file.seek(SeekFrom::Start(start))?;
            Ok(BufReader::new(file.take(end.saturating_sub(start))))
        };
        let file = open(dir).and_then(|file| file.map(part).transpose());
        Ok(Self { file: file.doing(format_args!("read {}", show(&path)))?, path })
    }

    /// Without its newline. One that is too long comes in pieces, which do not parse.
    pub fn next_line(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(file) = &mut self.file else { return Ok(None) };
        let mut line = Vec::new();
        let read = file.take(MAX_LEN as u64).read_until(b'\n', &mut line);
        let read = read.doing(format_args!("read {}", show(&self.path)))?;
        line.pop_if(|last| *last == b'\n');
        Ok((read > 0).then_some(line))
    }
}
