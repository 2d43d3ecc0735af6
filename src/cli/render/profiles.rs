//! What the profiles grant.

use super::words::rows;
use crate::bytes::show;
use crate::cli::output::{Line, Out, Style, width};
use crate::error::Result;
use crate::profile::{Entry, Item, Profiles, ProjectProfile};

/// The banner's line that names the profiles.
pub fn in_banner(out: &mut Out, profiles: &Profiles) {
    let used = profiles.in_force.iter().filter(|profile| !profile.entries.is_empty());
    super::run::field(out, "profile", used.map(|profile| profile.source));
}

/// The profiles as `status` lists them.
pub fn profiles(out: &mut Out, profiles: &Profiles) {
    for profile in profiles.in_force.iter().filter(|profile| !profile.entries.is_empty()) {
        out.blank();
        let title = Line::default().column(Style::Bold, format_args!("from {}", profile.source), 0);
        out.line(title.and(Style::Dim, "for every run"));
        for row in rows(profile.entries.iter().map(|entry| entry.item.to_string())) {
            out.line(Line::from("  ").plain(row));
        }
    }
}

/// The text, or how it differs from the accepted one, and then what holdfs makes of it. The second
/// part leaves no room for a comment that reads like something else.
pub fn offered_profile(
    out: &mut Out,
    offered: &ProjectProfile,
    meaning: impl Fn(&Item) -> Result<String>,
) -> Result<()> {
    out.line(Line::styled(Style::Bold, show(&offered.asked().file)));
    let before = offered.replaced();
    super::lines::diff(out, before.unwrap_or_default(), offered.bytes().unwrap_or_default());
    out.blank();

    let (now, accepted) = (&offered.asked().entries, offered.replaced_entries()?);
    let has = |entries: &[Entry], item| entries.iter().any(|entry| entry.item == item);
    let title = if now.is_empty() { "It grants nothing." } else { "Every run here gets:" };
    out.line(Line::styled(Style::Bold, title));
    let column = now.iter().map(|entry| width(&entry.item)).filter(|&it| it <= 36).max();
    for Entry { item, place } in now {
        let is_new = before.is_some() && !has(&accepted, item.clone());
        let (style, mark) = if is_new { (Style::Green, "+ ") } else { (Style::Plain, "  ") };
        let line = Line::styled(style, mark).column(style, item, column.unwrap_or_default());
        out.line(line.and(Style::Dim, meaning(item).map_err(|error| error.at(place))?));
    }
    for Entry { item, .. } in accepted.iter().filter(|entry| !has(now, entry.item.clone())) {
        let line = Line::styled(Style::Red, "- ");
        out.line(
            line.column(Style::Red, item, column.unwrap_or_default()).and(Style::Dim, "no longer"),
        );
    }
    Ok(())
}
