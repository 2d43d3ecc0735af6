//! `approve --always`: showing the rules, and asking.

use super::Exit;
use super::decide::{self, Args};
use super::output::{self, Line, Out, Style};
use super::progress;
use super::render::{self, count};
use super::select::Chosen;
use crate::bytes::show;
use crate::daemon::{Proposal, Proposed, Request};
use crate::error::Result;
use crate::project::Project;

/// `wanted`: how many changes were named, of which some may have been skipped.
pub fn approve(
    project: &Project,
    args: &Args,
    changes: &[Chosen],
    wanted: usize,
    out: &mut Out,
) -> Result<Exit> {
    let ids = changes.iter().map(|chosen| chosen.change.id.clone()).collect();
    let proposal: Proposal = progress::call(project, &Request::ProposeRules(ids))?;
    args.show(project, changes, out)?;
    describe(&proposal).into_iter().for_each(|line| out.line(line));
    let (what, rules) = (count(changes.len(), "change"), count(proposal.rules.len(), "rule"));
    args.ask(&format!("approve {what} and save {rules}"), "add --yes", out)?;

    let landed = decide::send(project, Request::ApproveAlways, "approved", changes, out)?;
    let saved = proposal.rules.iter().filter(|it| landed.iter().any(|one| one.id == it.change));
    for Proposed { rule, .. } in saved {
        out.line(Line::from(format_args!("saved the rule {} for {}", rule.id(), rule.path)));
    }
    out.flush();
    if !landed.is_empty() {
        output::note(format_args!(
            "to remove a rule, delete its line from {} and run `holdfs reload`",
            show(&proposal.file)
        ));
    }
    Ok(Exit::refused_if(landed.len() < wanted))
}

/// What a person must see before the rules are saved.
pub fn describe(Proposal { file, rules }: &Proposal) -> Vec<Line> {
    let mut lines = vec![Line::from(format_args!("To be added to {}:", show(file)))];
    lines.extend(rules.iter().map(|it| Line::styled(Style::Bold, format_args!("  {}", it.rule))));
    for Proposed { rule, held_by, .. } in rules {
        let path = &rule.path;
        let warning = format!("Later edits to {path}, and its removal, will land unasked.");
        lines.push(Line::styled(Style::Yellow, warning));
        let (tool, when) = (&held_by.tool, render::when(held_by.trigger));
        lines.push(Line::from(format_args!("  {}", held_by.reason)));
        lines.push(Line::from(format_args!("  tool {tool}, trigger {when}")));
    }
    lines
}
