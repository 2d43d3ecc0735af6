//! The argument `RUN`: a run's number, or `last`.

use std::str::FromStr;

use regex::bytes::Regex;

use crate::error::Result;
use crate::journal::{self, Op, Reader, Record};
use crate::project::Project;
use crate::version::Side;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RunName {
    Last,
    Number(u64),
}

impl FromStr for RunName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        if text.eq_ignore_ascii_case("last") {
            return Ok(Self::Last);
        }
        text.parse()
            .map(Self::Number)
            .map_err(|_| "give a number from `holdfs log --runs`, or `last`")
    }
}

impl RunName {
    /// `last` is the jail or agent view that began last, or an IDE view if there has been neither.
    pub fn number(self, project: &Project) -> Result<u64> {
        if let Self::Number(number) = self {
            return Ok(number);
        }
        let (mut agents, mut editors) = (None, None);
        let mut reader = Reader::new(&project.journal_dir());
        // Few lines begin a run, and parsing the others would take most of the time.
        let begins = Regex::new(r#""op":"(mount|start)""#).expect("it is valid");
        while let Some(line) = reader.next_line()? {
            let record = begins.is_match(line).then(|| serde_json::from_slice(line));
            let Some(Ok(Record { seq, event, .. })) = record else { continue };
            match (event.op, event.view) {
                (Op::Mount, Some(Side::Ide)) => editors = Some(seq),
                (Op::Mount | Op::Start, _) => agents = Some(seq),
                _ => {}
            }
        }
        agents.or(editors).ok_or_else(|| journal::no_run(&project.journal_dir()))
    }

    /// The same, for an option that may be left out.
    pub fn number_of(name: Option<Self>, project: &Project) -> Result<Option<u64>> {
        name.map(|name| name.number(project)).transpose()
    }
}
