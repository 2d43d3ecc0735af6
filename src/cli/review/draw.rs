//! The screen: the list, the chosen change, and the keys.

use std::time::Instant;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Modifier;
use ratatui::text::Line as Row;
use ratatui::widgets::{Block, Borders, Paragraph};

use super::app::{Action, App, Mode};
use super::list::command;
use super::rows::{cut, look, wrap};
use crate::cli::output::{Line, Style};
use crate::cli::render::{count, subject, trigger_style, when_briefly};

/// On a narrower screen the list is above the change, and not beside it.
const WIDE: u16 = 110;
const LEAST: (u16, u16) = (40, 12);
const KEYS: &str = "a approve  r reject  A always  s skip  v whole run  space more  ? help  q quit";
const READING_KEYS: &str = "space more  f all lines  Esc back to the queue";

pub fn screen(frame: &mut Frame, app: &mut App, now: Instant) {
    let area = frame.area();
    if area.width < LEAST.0 || area.height < LEAST.1 {
        app.hide();
        let text = Line::from(format_args!(
            "the window must be {} by {} or more; q quits",
            LEAST.0, LEAST.1
        ));
        return frame.render_widget(Paragraph::new(wrap(&text, area.width.into(), false)), area);
    }
    let notice = notice(app).map(|it| wrap(&it, area.width.into(), app.colour)).unwrap_or_default();
    let rows = notice.len().clamp(1, usize::from(area.height) / 3) as u16;
    let [title, body, status, keys] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(rows),
        Constraint::Length(1),
    ])
    .areas(area);
    let (layout, sides) = match area.width >= WIDE {
        true => (
            Layout::horizontal([Constraint::Length((area.width / 3).min(50)), Constraint::Fill(1)]),
            Borders::LEFT,
        ),
        false => {
            let wanted = (2 * app.list.counts().0).clamp(1, usize::from(area.height) / 4) as u16;
            (Layout::vertical([Constraint::Length(wanted), Constraint::Fill(1)]), Borders::NONE)
        }
    };
    let [list_area, page_area] = layout.areas(body);
    let line = |text: Line| cut(&text, area.width.into(), app.colour);
    frame.render_widget(line(heading(app)), title);
    frame.render_widget(Paragraph::new(notice), status);
    let offered = if matches!(app.mode, Mode::Run | Mode::Draft(_)) { READING_KEYS } else { KEYS };
    frame.render_widget(line(Line::styled(Style::Dim, offered)), keys);
    frame.render_widget(Paragraph::new(list(app, list_area)), list_area);

    let mut block = Block::new()
        .borders(sides | Borders::TOP | Borders::BOTTOM)
        .border_style(look(Style::Dim, app.colour));
    let inner = block.inner(page_area);
    app.page.fit(inner.width.into(), inner.height.into(), app.colour);
    let marker = |n: usize, place: &str| {
        Row::styled(
            format!(" {} {place} ", count(n, "more line")),
            look(Style::Yellow, app.colour).remove_modifier(Modifier::DIM),
        )
        .right_aligned()
    };
    if app.page.top > 0 {
        block = block.title_top(marker(app.page.top, "above"));
    }
    if app.page.below() > 0 {
        block = block.title_bottom(marker(app.page.below(), "below"));
    }
    frame.render_widget(Paragraph::new(app.page.visible()).block(block), page_area);
    app.drawn.get_or_insert(now);
}

fn heading(app: &App) -> Line {
    let (matching, all) = app.list.counts();
    let line = Line::default().column(Style::Bold, "holdfs review", 0);
    if let Mode::Draft(at) = app.mode {
        return line.plain(format_args!("draft {} of {}; d goes on", at + 1, app.drafts.len()));
    }
    let line = match (all, app.list.search.as_str()) {
        _ if app.mode == Mode::Run => line.plain("all that the run changed; v goes back"),
        (0, _) => line.plain("nothing is held; new changes appear here"),
        (_, "") => line.plain(format_args!("change {} of {all}", app.list.at + 1)),
        (_, search) => line.plain(format_args!("{matching} of {all} match `{search}`")),
    };
    match app.drafts.len() {
        0 => line,
        drafts => line.and(Style::Cyan, format_args!("  (d shows {})", count(drafts, "draft"))),
    }
}

fn notice(app: &App) -> Option<Line> {
    let chosen = app.list.chosen();
    if let (Mode::Confirm(action), Some(change)) = (app.mode, chosen) {
        let rival =
            if change.alternatives.is_empty() { "" } else { ", and reject its alternatives" };
        let question = match action {
            Action::Approve => format!("approve {}{rival}", change.id),
            Action::Always => format!("approve {} and save this{rival}", change.id),
            Action::Reject => format!("reject {}", change.id),
            Action::Rebase => "let the held edits win where they conflict with the host's".into(),
        };
        let unread = action == Action::Approve && app.page.below() > 0;
        let line = Line::styled(Style::Bold, format_args!("{question}? [y/N] "));
        return Some(
            line.and(Style::Yellow, if unread { "there is more of it below" } else { "" }),
        );
    }
    match (&app.message, app.mode) {
        (_, Mode::Run | Mode::Draft(_)) => None,
        (_, Mode::Search) => Some(Line::from(format_args!("/{}", app.list.search))),
        (Some((style, text)), _) => Some(Line::styled(*style, text)),
        _ if app.is_altered => Some(Line::styled(
            Style::Red,
            "this is not what was here a moment ago: read it, then press Enter",
        )),
        _ if chosen.is_some_and(|it| it.conflict()) => Some(Line::styled(
            Style::Red,
            "in conflict: r keeps the host's version, c lets the held edits win",
        )),
        _ if chosen.is_some_and(|it| !it.alternatives.is_empty()) => {
            Some(Line::styled(Style::Yellow, "another version of this is held: o shows it"))
        }
        _ => None,
    }
}

/// Only the rows around the chosen change are made, however long the queue is.
fn list(app: &App, area: Rect) -> Vec<Row<'static>> {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    if let Mode::Draft(shown) = app.mode {
        let row = |(at, name)| match at == shown {
            true => Line::styled(Style::Bold, format_args!("> {name}")),
            false => Line::from(format_args!("  {name}")),
        };
        let drafts = app.drafts.iter().enumerate().skip((shown + 1).saturating_sub(height));
        return drafts.map(|draft| cut(&row(draft), width, app.colour)).collect();
    }
    let (mut rows, mut group, mut chosen) = (Vec::new(), None, 0);
    for at in app.list.at.saturating_sub(height)..app.list.at + height {
        let Some(change) = app.list.get(at) else { break };
        let trigger = change.rule.trigger;
        if group.replace(trigger) != Some(trigger) {
            let title = Line::styled(trigger_style(trigger), when_briefly(trigger));
            rows.push(cut(&title, width, app.colour));
        }
        let flag = if change.conflict() { "! " } else { "" };
        let line = match at == app.list.at {
            true => {
                chosen = rows.len();
                Line::styled(Style::Bold, "> ")
                    .and(Style::Red, flag)
                    .and(Style::Bold, subject(change))
            }
            false => Line::from("  ").and(Style::Red, flag).plain(subject(change)),
        };
        let line = line.and(Style::Dim, format_args!("  written by {}", command(change)));
        rows.push(cut(&line, width, app.colour));
    }
    let top = chosen.saturating_sub(height / 2).min(rows.len().saturating_sub(height));
    rows.split_off(top)
}
