//! The JSON that the commands promise. These types are kept apart from the product's, so that a
//! renamed field fails here.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Status {
    pub state_dir: PathBuf,
    pub pid: Option<i32>,
    pub private: Vec<String>,
    pub held: Vec<Change>,
    pub git_notes: Vec<Note>,
}

#[derive(Debug, Deserialize)]
pub struct Note {
    pub text: String,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Change {
    pub id: String,
    pub paths: Vec<String>,
    pub rule: String,
    pub trigger: String,
    pub conflict: bool,
    pub effects: Vec<Effect>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Effect {
    pub path: String,
    pub text: String,
}

#[derive(Debug, Deserialize)]
pub struct Explained {
    pub path: String,
    pub verdict: String,
    pub rule: String,
}

#[derive(Debug, Deserialize)]
pub struct Record {
    pub seq: u64,
    pub time: String,
    pub op: String,
    pub path: Option<String>,
    pub verdict: Option<String>,
    pub rule: Option<String>,
    pub blake3: Option<String>,
    pub process: Option<Process>,
    pub host: Option<String>,
    pub detail: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Process {
    pub pid: i32,
    pub exe: PathBuf,
}
