//! What already runs by itself.

use std::sync::Arc;

use super::words::{trigger_style, when};
use crate::cli::output::{Line, Out, Style};
use crate::path::RelPath;
use crate::policy::RuleInfo;
use crate::references::{Extent, References, Target, Unfollowed};

/// Of the files that one tool loads, the rest are counted.
const MOST_TRUSTED: usize = 3;

pub fn scan(
    out: &mut Out,
    found: &References,
    trusted: &[(Arc<RuleInfo>, RelPath)],
    named: &[&Target],
) {
    if found.commands.is_empty() {
        out.line(Line::from("holdfs finds no command that runs by itself here"));
    }
    for (nth, same) in found.commands.chunk_by(|a, b| a.rule.trigger == b.rule.trigger).enumerate()
    {
        if nth > 0 {
            out.blank();
        }
        out.line(Line::styled(trigger_style(same[0].rule.trigger), when(same[0].rule.trigger)));
        for by_tool in same.chunk_by(|a, b| a.rule.tool == b.rule.tool) {
            out.line(Line::from("  ").and(Style::Bold, &by_tool[0].rule.tool));
            for one in by_tool {
                out.line(Line::from("    ").plain(&one.at));
                if one.command != one.at.file {
                    one.command
                        .lines()
                        .for_each(|it| out.line(Line::from("      ").and(Style::Cyan, it)));
                }
            }
        }
    }
    if !trusted.is_empty() {
        out.blank();
        out.line(Line::styled(Style::Bold, "also loaded or run by a tool (--json has them all)"));
    }
    for same in trusted.chunk_by(|a, b| (a.0.trigger, &a.0.tool) == (b.0.trigger, &b.0.tool)) {
        let mut paths: Vec<_> = same.iter().take(MOST_TRUSTED).map(|it| it.1.to_string()).collect();
        paths.extend(
            (same.len() > MOST_TRUSTED).then(|| format!("{} more", same.len() - MOST_TRUSTED)),
        );
        let RuleInfo { trigger, tool, .. } = &*same[0].0;
        let line = Line::from("  ").column(trigger_style(*trigger), trigger.name(), 7);
        out.line(line.column(Style::Bold, tool, 28).plain(paths.join(", ")));
    }
    if !named.is_empty() {
        out.blank();
        out.line(Line::styled(Style::Bold, "gated because an approved file names it"));
    }
    for Target { path, extent, names, chain, .. } in named {
        let what = match extent {
            Extent::File => path.to_string(),
            Extent::Tree => format!("{path}, with all in it"),
            Extent::Programs => format!("{path}/*"),
            Extent::PythonPath => format!("{path}/, for names of Python's own modules"),
            Extent::NewModules => format!("{path}/, for new modules"),
            Extent::Matching | Extent::MadeFrom if path.is_root() => names.shown().join(" "),
            Extent::Matching | Extent::MadeFrom => format!("{path}/{}", names.shown().join(" ")),
        };
        let by = chain.last().map(ToString::to_string).unwrap_or_default();
        out.line(Line::from("  ").column(Style::Plain, what, 36).and(Style::Dim, by));
    }
    if !found.unfollowed.is_empty() {
        out.blank();
        out.line(Line::styled(Style::Bold, "not followed"));
    }
    for Unfollowed { file, why } in &found.unfollowed {
        out.line(Line::from(format_args!("  {file}: {why}")));
    }
}
