//! Sizes, lengths of time and moments, as people type them.

use jiff::civil::{Date, DateTime, Time};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, ZonedDateTime};

pub fn bytes(text: &str) -> Result<u64, &'static str> {
    let (number, unit) =
        text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let prefix = unit.strip_suffix("ib").or(unit.strip_suffix('b'));
    let unit = prefix.filter(|it| matches!(*it, "k" | "m" | "g" | "t")).unwrap_or(&unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|it| *it == unit);
    (number.parse::<u64>().ok().zip(power))
        .and_then(|(number, power)| number.checked_mul(1 << (10 * power)))
        .ok_or("give a whole number of bytes, or of K, M, G or T, such as 500M")
}

pub fn duration(text: &str) -> Option<SignedDuration> {
    text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

/// The first and the last second of what was named.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Period {
    pub first: Timestamp,
    pub last: Timestamp,
}

pub fn period(text: &str) -> Result<Period, &'static str> {
    period_from(&ZonedDateTime::now(), text.trim()).ok_or(
        "give a time ago (90s, 2h, 3d), a date (2026-03-01), a local time (09:30, '2026-03-01 09:30') \
         or one that `log` shows (2026-03-01T09:30:00Z)",
    )
}

fn period_from(now: &ZonedDateTime, text: &str) -> Option<Period> {
    let local = |time: DateTime| now.time_zone().to_timestamp(time).ok();
    let has_time = text.contains(':');
    if let Some(date) = text.parse::<Date>().ok().filter(|_| !has_time && text.len() <= 10) {
        return Some(Period {
            first: local(date.at(0, 0, 0, 0))?,
            last: local(date.at(23, 59, 59, 0))?,
        });
    }
    let time = match has_time {
        true => (text.parse().ok())
            .or_else(|| local(text.parse().ok()?))
            .or_else(|| local(now.date().to_datetime(text.parse::<Time>().ok()?)))?,
        false => now.timestamp().checked_sub(duration(text)?.abs()).ok()?,
    };
    Some(Period { first: time, last: time })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_a_whole_number_with_a_binary_unit() {
        let good = ["0", "12", "1kB", "500M", "2GiB"].map(|text| bytes(text).ok());
        assert_eq!(good, [0, 12, 1024, 500 << 20, 2 << 30].map(Some));
        let bad = ["", "G", "-1", "1.5G", "1X", "1ib", "99999999999T"].map(|text| bytes(text).ok());
        assert_eq!(bad, [None; 7]);
    }

    #[test]
    fn a_moment_is_a_time_ago_or_is_local_unless_it_has_a_zone() {
        let now = "2026-03-02T12:00:00+02:00[+02:00]".parse().unwrap();
        let period = |text| period_from(&now, text).map(|it| format!("{} {}", it.first, it.last));
        for text in ["2h", "2 hours ago", "10:00", "2026-03-02 10:00", "2026-03-02T08:00:00Z"] {
            assert_eq!(
                period(text).unwrap(),
                "2026-03-02T08:00:00Z 2026-03-02T08:00:00Z",
                "{text}"
            );
        }
        assert_eq!(period("2026-03-01").unwrap(), "2026-02-28T22:00:00Z 2026-03-01T21:59:59Z");
        assert_eq!(["", "12", "soon", "2026-13-01", "25:00"].map(period), [const { None }; 5]);
    }
}
