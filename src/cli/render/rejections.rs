//! What a person has rejected, as the agent is told of it.

use super::words::rows;
use crate::cli::output::{Line, Out, Style};
use crate::holding::Rejection;

/// `run` is the number of the jail that asks.
pub fn rejections(out: &mut Out, rejections: &[Rejection], run: u64) {
    if rejections.is_empty() {
        return;
    }
    out.blank();
    out.line(Line::styled(Style::Bold, "rejected by a person, the latest last"));
    for Rejection { seq, time, paths, path_count, reason } in rejections {
        let more = path_count.saturating_sub(paths.len());
        let more = (more > 0).then(|| format!("and {more} more"));
        for row in rows(paths.iter().map(ToString::to_string).chain(more)) {
            out.line(Line::from("  ").and(Style::Bold, row));
        }
        let when = if *seq > run { "in this run" } else { "before this run" };
        let line = Line::from("    ").and(Style::Dim, format_args!("{when}, at {time:.0}: "));
        out.line(line.plain(reason.as_deref().unwrap_or("no reason was given")));
    }
}
