//! `holdfs review`: the queue on a full screen. This file has the terminal and the daemon.

mod app;
mod draw;
mod list;
mod rows;
#[cfg(test)]
mod tests;

use std::io::{self, IsTerminal};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::termios::{self, QueueSelector};

use super::output::{self, Line, Out, Style};
use super::render::Detail;
use super::{Exit, always, show};
use crate::daemon::{self, Proposal, Request, Status};
use crate::error::{Doing, Error, Result};
use crate::holding::Change;
use crate::project::Project;
use app::{App, Desk};

/// The least time between two looks at the queue.
const REFRESH: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(50);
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

    fn propose(&self, id: &str) -> Result<Vec<Line>> {
        let proposal: Proposal = daemon::call(self, &Request::ProposeRules(vec![id.into()]))?;
        Ok(always::describe(&proposal))
    }

    fn decide(&self, request: Request) -> Result<()> {
        let results: Vec<Result<Change>> = daemon::call(self, &request)?;
        results.into_iter().try_for_each(|it| it.map(drop))
    }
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
    let ended = interact(&mut app, &mut terminal, &watch(project.clone()));
    let _ = terminal.show_cursor();
    ratatui::try_restore().and(ended).doing("use the terminal")?;
    output::note(app.tally());
    Ok(Exit::Done)
}

/// Each queue comes with the time at which it was asked for.
fn watch(project: Project) -> Receiver<(Instant, Result<Vec<Change>>)> {
    let (sender, queues) = bounded(0);
    thread::spawn(move || {
        loop {
            let asked = Instant::now();
            let queue = project.queue();
            // The views wait while the daemon answers, so a long queue is asked for less often.
            let pause = REFRESH.max(asked.elapsed() * 4);
            if sender.send((asked, queue)).is_err() {
                return;
            }
            thread::sleep(pause);
        }
    });
    queues
}

fn interact(
    app: &mut App,
    terminal: &mut DefaultTerminal,
    queues: &Receiver<(Instant, Result<Vec<Change>>)>,
) -> io::Result<()> {
    while !app.is_done {
        terminal.draw(|frame| draw::screen(frame, app, Instant::now()))?;
        loop {
            if event::poll(TICK)? {
                if let Event::Key(key) = event::read()? {
                    app.press(key, Instant::now());
                }
                break;
            }
            if let Ok((asked, queue)) = queues.try_recv() {
                app.refresh(asked, queue);
                break;
            }
        }
    }
    Ok(())
}

/// Asks, at the end of a run that a person is watching.
pub fn offer(project: &Project) -> Result<()> {
    let stdin = io::stdin();
    let is_in_front = termios::tcgetpgrp(&stdin).is_ok_and(|it| it == rustix::process::getpgrp());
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
