//! The `log` crate's messages, escaped like all other output. `HOLDFS_LOG` sets the level.

use log::{LevelFilter, Log, Metadata, Record};

use super::output;

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record) {
        // fuser warns of each operation that we leave to the kernel's fallback.
        if record.target() == "fuser"
            && record.level() == log::Level::Warn
            && log::max_level() <= LevelFilter::Warn
        {
            return;
        }
        let (now, level) = (jiff::Timestamp::now(), record.level());
        let line = format!("{now:.3} {level} {}: {}", record.target(), record.args());
        output::note(crate::mask::text(&line));
    }

    fn flush(&self) {}
}

pub fn install() {
    let level = std::env::var("HOLDFS_LOG").ok().and_then(|level| level.parse().ok());
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(level.unwrap_or(LevelFilter::Warn));
    }
}
