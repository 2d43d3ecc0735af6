//! `holdfs review`: the queue on a full screen. This file has the terminal and the daemon.

mod app;
mod draw;
mod list;
mod rows;
#[cfg(test)]
mod tests;
mod watch;

use std::io::{self, IsTerminal};
use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, bounded, select};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::termios::{self, QueueSelector};

use super::commands::draft;
use super::output::{self, Line, Out, Style};
use super::render::Detail;
use super::run_name::RunName;
use super::work::{self, Form, Wish};
use super::{Exit, always, show};
use crate::daemon::{self, Proposal, Request, Status};
use crate::error::{Doing, Error, Result};
use crate::holding::Change;
use crate::journal::Reader;
use crate::project::Project;
use app::{App, Desk};

/// How long `run` waits for an answer, so that a script on a terminal goes on.
const OFFER: Timespec = Timespec { tv_sec: 15, tv_nsec: 0 };

impl Desk for Project {
    fn queue(&self) -> Result<Vec<Change>> {
        Ok(daemon::call::<Status>(self, &Request::Status)?.queue.held)
    }

    fn describe(&self, change: &Change, detail: Detail) -> Vec<Line> {
        output::collect(|out| {
            let edits: Vec<_> = change.edits.iter().collect();
            show::change(out, self, change, &edits, detail)
        })
    }

    fn describe_run(&self, change: Option<&Change>, detail: Detail) -> Vec<Line> {
        output::collect(|out| {
            let run = change
                .and_then(|change| run_of(self, change))
                .map_or(RunName::Last, RunName::Number);
            let wish = Wish { form: Form::Screen, detail, paths: &[], unsearched: false };
            work::show_run(out, self, run.number(self)?, &wish)
        })
    }

    fn drafts(&self) -> Vec<String> {
        let open = draft::open_drafts(self).unwrap_or_default();
        open.into_iter().map(|draft| draft.name).collect()
    }

    fn describe_draft(&self, name: &str, detail: Detail) -> Vec<Line> {
        output::collect(|out| draft::describe(out, self, name, detail))
    }

    fn propose(&self, id: &str) -> Result<Vec<Line>> {
        let proposal: Proposal = daemon::call(self, &Request::ProposeRules(vec![id.into()]))?;
        Ok(always::describe(&proposal))
    }

    fn decide(&self, request: Request) -> Result<()> {
        let results: Vec<Result<Change>> = daemon::call(self, &request)?;
        results.into_iter().try_for_each(|result| result.map(drop))
    }
}

/// The run of the change's latest writer, by that process's record.
fn run_of(project: &Project, change: &Change) -> Option<u64> {
    let writer = change.edits.iter().filter_map(|edit| edit.process.as_ref()?.id).max()?;
    let record = Reader::at(&project.journal_dir(), writer).ok()?.next_record(drop).ok()??;
    record.event.jail.or(record.event.run)
}

fn is_on_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub fn run(project: &Project) -> Result<Exit> {
    if !is_on_terminal() {
        return Err(Error::new("`review` needs a terminal")
            .hint("use `holdfs status`, `diff`, `approve` and `reject` instead"));
    }
    let mut app = App::new(project, project.queue()?, output::has_colour(), Instant::now());
    let mut terminal = ratatui::try_init().doing("set up the terminal")?;
    let ended = interact(&mut app, &mut terminal, &watch::start(project.clone()));
    let _ = terminal.show_cursor();
    ratatui::try_restore().and(ended).doing("use the terminal")?;
    output::note(app.tally());
    Ok(Exit::Done)
}

/// Draws the screen, and sleeps until a key, a new window size or a new queue comes.
fn interact(
    app: &mut App,
    terminal: &mut DefaultTerminal,
    answers: &Receiver<watch::Answer>,
) -> io::Result<()> {
    // Each event is read only when it is asked for, so what is typed after `q` is left to the shell.
    let ((ask_for_event, asked), (send_event, events)) = (bounded(1), bounded(1));
    thread::spawn(move || asked.iter().try_for_each(|()| send_event.send(event::read()).ok()));
    let mut is_reading = false;
    while !app.is_done {
        terminal.draw(|frame| draw::screen(frame, app, Instant::now()))?;
        if !is_reading {
            ask_for_event.send(()).map_err(io::Error::other)?;
            is_reading = true;
        }
        select! {
            recv(events) -> event => {
                is_reading = false;
                if let Event::Key(key) = event.map_err(io::Error::other)?? {
                    app.press(key, Instant::now());
                }
            }
            recv(answers) -> answer => {
                let (asked, queue) = answer.map_err(io::Error::other)?;
                app.refresh(asked, queue);
            }
        }
    }
    Ok(())
}

/// Asks, at the end of a run that a person is watching.
pub fn offer(project: &Project) -> Result<()> {
    let stdin = io::stdin();
    let is_in_front =
        termios::tcgetpgrp(&stdin).is_ok_and(|group| group == rustix::process::getpgrp());
    if !is_on_terminal() || !io::stderr().is_terminal() || !is_in_front {
        return Ok(());
    }
    // The agent can have the terminal answer a query, and that is no answer to this.
    termios::tcflush(&stdin, QueueSelector::IFlush).doing("use the terminal")?;
    Out::stderr().prompt(Line::styled(Style::Bold, "review them now? [y/N] "));
    let ready = rustix::event::poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&OFFER));
    if ready != Ok(1) {
        output::note("");
    } else if super::decide::ask().doing("read the answer")? {
        run(project)?;
    }
    Ok(())
}
