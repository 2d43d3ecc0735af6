//! What the keys do. A decision always names the id that is on the screen, takes two keys, and is
//! refused while that change is new to the eye.

use std::time::{Duration, Instant};

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::list::List;
use super::rows::Page;
use crate::cli::output::{Line, Style};
use crate::cli::render::{Detail, count, subject};
use crate::daemon::{Decision, Request};
use crate::error::{Error, Result};
use crate::holding::Change;

/// How long a change must have been on the screen before a key can approve it.
pub const SEEN: Duration = Duration::from_millis(500);

pub trait Desk {
    fn queue(&self) -> Result<Vec<Change>>;
    fn describe(&self, change: &Change, detail: Detail) -> Vec<Line>;
    /// All that a run changed: the one that wrote `change`, or else the last.
    fn describe_run(&self, change: Option<&Change>, detail: Detail) -> Vec<Line>;
    /// The names of the open drafts.
    fn drafts(&self) -> Vec<String>;
    fn describe_draft(&self, name: &str, detail: Detail) -> Vec<Line>;
    /// The rules that approving always would save.
    fn propose(&self, id: &str) -> Result<Vec<Line>>;
    fn decide(&self, request: Request) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Approve,
    Always,
    Reject,
    Rebase,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Browse,
    Search,
    Help,
    /// The page has a whole run, on which nothing can be decided.
    Run,
    /// The same, with the draft at this place among [`App::drafts`].
    Draft(usize),
    Confirm(Action),
}

fn help() -> Vec<Line> {
    let keys = [
        ("j k, arrows", "the next or the previous change; g and G the first and last"),
        ("s", "skip: leave it held and go on"),
        ("space b, J K", "scroll the change by a page or by a line"),
        ("a, then y", "approve"),
        ("A, then y", "approve, and save the rule that it shows"),
        ("r, then y", "reject; the content stays recoverable"),
        ("c, then y", "in a conflict: let the held edits win, then read"),
        ("o", "go to another version of this; approving one rejects the others"),
        ("v, d", "see all that its run changed; see each draft in turn"),
        ("/", "search paths, rules, tools and programs; Esc ends the search"),
        ("f, t", "show all of a large change; show binary files as text"),
        ("Enter", "go on after the change has been altered"),
        ("q", "quit; what is not decided stays held"),
    ];
    keys.iter()
        .map(|(key, what)| Line::default().column(Style::Bold, key, 12).plain(what))
        .collect()
}

pub struct App<'a> {
    desk: &'a dyn Desk,
    pub list: List,
    pub drafts: Vec<String>,
    pub mode: Mode,
    pub page: Page,
    /// The id of the change on the page, and whether it was in conflict.
    shown: Option<(String, bool)>,
    /// When the page was first drawn.
    pub drawn: Option<Instant>,
    /// The page has changed with no key pressed, and that is not yet acknowledged.
    pub is_altered: bool,
    pub message: Option<(Style, String)>,
    pub colour: bool,
    pub is_done: bool,
    detail: Detail,
    /// A queue that was asked for before this is out of date.
    decided: Instant,
    approved: usize,
    rejected: usize,
}

impl<'a> App<'a> {
    pub fn new(desk: &'a dyn Desk, queue: Vec<Change>, colour: bool, now: Instant) -> Self {
        let mut app = Self {
            desk,
            list: List::default(),
            drafts: desk.drafts(),
            mode: Mode::Browse,
            page: Page::default(),
            shown: None,
            drawn: None,
            is_altered: false,
            message: None,
            colour,
            is_done: false,
            detail: Detail::default(),
            decided: now,
            approved: 0,
            rejected: 0,
        };
        app.list.replace(queue);
        app.turn_page();
        app
    }

    pub fn tally(&self) -> String {
        let left = count(self.list.counts().1, "change");
        format!("approved {}, rejected {}; {left} still held", self.approved, self.rejected)
    }

    fn load(&mut self) {
        let lines = self.list.chosen().map(|it| self.desk.describe(it, self.detail));
        (self.page, self.drawn) = (Page::new(lines.unwrap_or_default()), None);
    }

    /// The window is too small. What cannot be shown has not been seen.
    pub fn hide(&mut self) {
        if let Mode::Help | Mode::Run | Mode::Draft(_) | Mode::Confirm(Action::Always) = self.mode {
            self.load();
        }
        (self.drawn, self.mode) = (None, Mode::Browse);
    }

    /// Shows the chosen change. Returns whether that is another one.
    fn turn_page(&mut self) -> bool {
        let chosen = self.list.chosen().map(|it| (it.id.clone(), it.conflict()));
        let is_other = chosen != self.shown;
        if is_other {
            (self.shown, self.is_altered) = (chosen, false);
            self.load();
        }
        is_other
    }

    pub fn refresh(&mut self, asked: Instant, queue: Result<Vec<Change>>) {
        let had_page = self.shown.is_some();
        if !matches!(self.mode, Mode::Draft(_)) {
            self.drafts = self.desk.drafts();
        }
        match queue {
            _ if asked < self.decided => return,
            Ok(queue) => self.list.replace(queue),
            Err(error) => return self.fail(error),
        }
        if self.turn_page() {
            self.is_altered = had_page && self.shown.is_some();
            if let Mode::Confirm(_) | Mode::Run | Mode::Draft(_) = self.mode {
                self.mode = Mode::Browse;
            }
        }
    }

    fn fail(&mut self, Error { message, hint }: Error) {
        let hint = hint.map(|it| format!("; {it}")).unwrap_or_default();
        self.message = Some((Style::Red, message + &hint));
    }

    fn say(&mut self, text: &str) {
        self.message = Some((Style::Yellow, text.into()));
    }

    pub fn press(&mut self, key: KeyEvent, now: Instant) {
        self.message = None;
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            self.is_done = key.code == KeyCode::Char('c');
            return;
        }
        if self.mode != Mode::Search && self.scroll(key.code) {
            return;
        }
        match (std::mem::replace(&mut self.mode, Mode::Browse), key.code) {
            (Mode::Run, KeyCode::Char('f' | 't')) => {
                self.browse(key.code, now);
                self.show_run();
            }
            (Mode::Draft(at), KeyCode::Char('f' | 't')) => {
                self.browse(key.code, now);
                self.show_draft(at);
            }
            (Mode::Draft(at), KeyCode::Char('d')) if at + 1 < self.drafts.len() => {
                self.show_draft(at + 1)
            }
            (Mode::Confirm(action), KeyCode::Char('y')) => self.act(action, now),
            (Mode::Confirm(Action::Always) | Mode::Help | Mode::Run | Mode::Draft(_), _) => {
                self.load()
            }
            (Mode::Confirm(_), _) | (Mode::Search, KeyCode::Enter) => {}
            (Mode::Search, code) => self.search(code),
            (Mode::Browse, code) => self.browse(code, now),
        }
        if !matches!(self.mode, Mode::Help | Mode::Run | Mode::Draft(_)) {
            self.turn_page();
        }
    }

    fn scroll(&mut self, code: KeyCode) -> bool {
        let page = self.page.height.saturating_sub(1).max(1) as isize;
        self.page.scroll(match code {
            KeyCode::Char(' ') | KeyCode::PageDown => page,
            KeyCode::Char('b') | KeyCode::PageUp => -page,
            KeyCode::Char('J') => 1,
            KeyCode::Char('K') => -1,
            _ => return false,
        });
        true
    }

    fn search(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(c) => self.list.search.push(c),
            KeyCode::Backspace => drop(self.list.search.pop()),
            KeyCode::Esc => self.list.search.clear(),
            _ => {}
        }
        self.mode = if code == KeyCode::Esc { Mode::Browse } else { Mode::Search };
        self.list.filter();
    }

    fn browse(&mut self, code: KeyCode, now: Instant) {
        let is_seen = self.drawn.is_some_and(|drawn| now.saturating_duration_since(drawn) >= SEEN);
        match code {
            KeyCode::Char('q') => self.is_done = true,
            KeyCode::Char('j' | 's') | KeyCode::Down => self.list.step(1),
            KeyCode::Char('k') | KeyCode::Up => self.list.step(-1),
            KeyCode::Char('g') | KeyCode::Home => self.list.step(isize::MIN),
            KeyCode::Char('G') | KeyCode::End => self.list.step(isize::MAX),
            KeyCode::Char('/') => self.mode = Mode::Search,
            KeyCode::Esc => self.search(code),
            KeyCode::Char('?') => (self.mode, self.page) = (Mode::Help, Page::new(help())),
            KeyCode::Char('v') => self.show_run(),
            KeyCode::Char('d') => {
                self.drafts = self.desk.drafts();
                self.show_draft(0);
            }
            KeyCode::Enter => self.is_altered &= !is_seen,
            KeyCode::Char(key @ ('f' | 't')) => {
                *if key == 'f' { &mut self.detail.full } else { &mut self.detail.text } ^= true;
                self.load();
            }
            KeyCode::Char('o') => {
                let others =
                    self.list.chosen().map(|it| it.alternatives.clone()).unwrap_or_default();
                // In the order of their ids, so that the key goes round all of them.
                let after =
                    |id: &&String| self.list.chosen().is_some_and(|chosen| **id > chosen.id);
                let next = others.iter().find(after).or(others.first());
                if !self.list.choose(|change| Some(&change.id) == next) {
                    self.say("no other version of this is held");
                }
            }
            KeyCode::Char('a' | 'A' | 'r' | 'c') if self.is_altered || self.shown.is_none() => {}
            KeyCode::Char('a' | 'A') if !is_seen => {
                self.say("this has only just come up: read it, then press the key again")
            }
            KeyCode::Char('a') => self.ask(Action::Approve),
            KeyCode::Char('A') => self.ask(Action::Always),
            KeyCode::Char('r') => self.ask(Action::Reject),
            KeyCode::Char('c') => self.ask(Action::Rebase),
            _ => {}
        }
    }

    fn show_run(&mut self) {
        let lines = self.desk.describe_run(self.list.chosen(), self.detail);
        (self.mode, self.page) = (Mode::Run, Page::new(lines));
    }

    fn show_draft(&mut self, at: usize) {
        let Some(name) = self.drafts.get(at) else { return self.say("there is no draft") };
        let lines = self.desk.describe_draft(name, self.detail);
        (self.mode, self.page) = (Mode::Draft(at), Page::new(lines));
    }

    fn ask(&mut self, action: Action) {
        let Some((id, conflict)) = self.shown.clone() else { return };
        match (action, conflict) {
            (Action::Approve | Action::Always, true) => {
                return self.say(
                    "the host has changed it since: r keeps the host's version, c lets the held edits win",
                );
            }
            (Action::Rebase, false) => return self.say("it is not in conflict"),
            (Action::Always, _) => match self.desk.propose(&id) {
                Ok(lines) => self.page = Page::new(lines),
                Err(error) => return self.fail(error),
            },
            _ => {}
        }
        self.mode = Mode::Confirm(action);
    }

    fn act(&mut self, action: Action, now: Instant) {
        let Some(change) = self.list.chosen() else { return };
        let (ids, others, name) =
            (vec![change.id.clone()], change.alternatives.clone(), subject(change));
        let (request, done) = match action {
            Action::Approve => (Request::Approve(Decision::Whole(ids)), "approved"),
            Action::Always => (Request::ApproveAlways(ids), "approved, and saved a rule for"),
            Action::Reject => (Request::Reject(Decision::Whole(ids)), "rejected"),
            Action::Rebase => (Request::Rebase(ids), "read it again before you approve"),
        };
        let lands = matches!(action, Action::Approve | Action::Always);
        let decided = self.desk.decide(request).and_then(|()| {
            self.approved += usize::from(lands);
            self.rejected += usize::from(action == Action::Reject);
            self.message = Some((Style::Green, format!("{done} {name}")));
            if lands && !others.is_empty() {
                self.desk.decide(Request::Reject(Decision::Whole(others)))
            } else {
                Ok(())
            }
        });
        self.decided = now.max(Instant::now());
        let is_refused = decided.is_err();
        let queue = self.desk.queue().map(|queue| self.list.replace(queue));
        if let Err(error) = decided.and(queue) {
            self.fail(error);
        }
        match self.turn_page() {
            true => self.is_altered = is_refused && self.shown.is_some(),
            false => self.load(),
        }
    }
}
