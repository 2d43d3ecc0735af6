//! The screens, and the keys, against a queue in memory.

use std::cell::RefCell;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use insta::assert_snapshot;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::Color;

use super::app::SEEN;
use super::*;
use crate::cli::render;
use crate::daemon::queue_watch::Watcher;
use crate::holding::{Edit, Note, Queue};
use crate::journal::Process;
use crate::path::RelPath;
use crate::policy::{Builtin, RuleInfo};
use crate::version::{Shape, Side, Version};

/// Every file has the same content.
struct Fake {
    content: String,
    queue: RefCell<Vec<Change>>,
    decided: RefCell<Vec<String>>,
    drafts: Vec<String>,
}

impl Desk for Fake {
    fn queue(&self) -> Result<Vec<Change>> {
        Ok(self.queue.borrow().clone())
    }

    fn describe(&self, change: &Change, detail: Detail) -> Vec<Line> {
        let read = |_: &Edit, _| Ok((None, Some(self.content.clone().into())));
        output::collect(|out| render::change(out, change, &[&change.edits[0]], detail, &read))
    }

    fn describe_run(&self, change: Option<&Change>, _: Detail) -> Vec<Line> {
        vec![Line::from(format_args!("the run of {:?}", change.map(|change| &change.id)))]
    }

    fn drafts(&self) -> Vec<String> {
        self.drafts.clone()
    }

    fn describe_draft(&self, name: &str, _: Detail) -> Vec<Line> {
        vec![Line::from(format_args!("the diff of {name}"))]
    }

    fn propose(&self, id: &str) -> Result<Vec<Line>> {
        Ok(vec![Line::from(format_args!("a rule for {id}"))])
    }

    fn decide(&self, request: Request) -> Result<()> {
        let text = format!("{request:?}");
        self.queue.borrow_mut().retain(|it| !text.contains(&it.id));
        self.decided.borrow_mut().push(text);
        Ok(())
    }
}

fn change(id: usize, path: &str, rule: Builtin, exe: &str) -> Change {
    let (path, rule) = (RelPath::new(path).unwrap(), RuleInfo::builtin(rule));
    let process = Some(Arc::new(Process { pid: 7, uid: 0, exe: exe.into(), ..Process::default() }));
    let edit = Edit {
        process,
        ..Edit::new(Side::Agent, &path, None, Some(Version::of(Shape::FILE, b"")), rule.clone())
    };
    let fields = serde_json::json!({"id": format!("{id:012}"), "rule": rule, "edits": [edit], "alternatives": []});
    serde_json::from_value(fields).unwrap()
}

fn desk(content: &str) -> Fake {
    let queue = vec![
        change(1, ".holdfs.ron", Builtin::OwnRules, "/bin/bash"),
        change(2, ".one", Builtin::DotFile, "/bin/bash"),
        change(3, ".two", Builtin::DotFile, "/bin/node"),
        change(4, ".three", Builtin::DotFile, "/bin/bash"),
    ];
    Fake {
        content: content.into(),
        queue: queue.into(),
        decided: RefCell::default(),
        drafts: Vec::new(),
    }
}

struct Rig<'a> {
    app: App<'a>,
    terminal: Terminal<TestBackend>,
    now: Instant,
}

impl<'a> Rig<'a> {
    fn new(desk: &'a Fake, (width, height): (u16, u16), colour: bool) -> Self {
        let now = Instant::now();
        let app = App::new(desk, desk.queue().unwrap(), colour, now);
        Self { app, terminal: Terminal::new(TestBackend::new(width, height)).unwrap(), now }
    }

    fn screen(&mut self) -> String {
        // Unlike a terminal, the backend keeps what a wide character was drawn over.
        self.terminal.clear().unwrap();
        self.terminal.draw(|frame| draw::screen(frame, &mut self.app, self.now)).unwrap();
        self.terminal.backend().to_string()
    }

    /// `~` is a pause.
    fn keys(&mut self, keys: &str) -> String {
        for key in keys.chars() {
            self.screen();
            match key {
                '~' => self.now += SEEN,
                '\n' => self.app.press(KeyCode::Enter.into(), self.now),
                key => self.app.press(KeyCode::Char(key).into(), self.now),
            }
        }
        self.screen()
    }
}

const SMALL: (u16, u16) = (80, 24);

#[test]
fn the_screens() {
    let desk = desk("echo marker\n");
    assert_snapshot!("wide", Rig::new(&desk, (120, 16), true).keys("j"));
    assert_snapshot!("question", Rig::new(&desk, SMALL, true).keys("~a"));
    assert_snapshot!("help", Rig::new(&desk, SMALL, true).keys("?"));
    assert_snapshot!("search", Rig::new(&desk, SMALL, true).keys("/NODE"));
    desk.queue.borrow_mut().clear();
    assert_snapshot!("empty", Rig::new(&desk, (80, 12), true).keys("~ay"));
}

#[test]
fn nothing_hides_in_a_line_and_colour_can_be_off() {
    let content = format!(
        "a\x1b[8m\u{202e}b\n{}end\nx{}; run\n{}",
        "界".repeat(50),
        " ".repeat(300),
        "more\n".repeat(9)
    );
    let desk = desk(&content);
    let mut rig = Rig::new(&desk, SMALL, false);
    assert_snapshot!(rig.keys("JJJJJJJ"));
    assert!(rig.terminal.backend().buffer().content.iter().all(|cell| cell.fg == Color::Reset));
}

#[test]
fn only_a_and_then_y_approves_and_only_what_has_been_seen() {
    let desk = desk("text\n");
    let mut rig = Rig::new(&desk, SMALL, true);
    rig.keys("ay~y\n a\nana");
    assert_eq!(*desk.decided.borrow(), [""; 0]);
    // The second pair was typed before the next change was on the screen.
    rig.keys("yay");
    assert_eq!(*desk.decided.borrow(), [r#"Approve(Whole(["000000000001"]))"#]);
}

#[test]
fn the_change_comes_back_in_place_of_the_help_after_the_window_was_too_small() {
    let desk = desk("text\n");
    let mut rig = Rig::new(&desk, SMALL, true);
    let change = rig.screen();
    rig.keys("?");
    rig.terminal.backend_mut().resize(10, 5);
    rig.screen();
    rig.terminal.backend_mut().resize(SMALL.0, SMALL.1);
    assert_eq!(rig.screen(), change);
}

#[test]
fn a_change_that_is_altered_on_the_screen_must_be_acknowledged() {
    let desk = desk("text\n");
    let mut rig = Rig::new(&desk, SMALL, true);
    rig.keys("~a");
    desk.queue.borrow_mut()[0].id = "000000000009".into();
    rig.app.refresh(Instant::now(), desk.queue());
    assert!(rig.keys("y\nay~ay").contains("not what was here"));
    assert!(desk.decided.borrow().is_empty());
    rig.keys("\nay");
    assert_eq!(*desk.decided.borrow(), [r#"Approve(Whole(["000000000009"]))"#]);
}

#[test]
fn nothing_is_approved_while_a_whole_run_is_on_the_page() {
    let desk = desk("text\n");
    let mut rig = Rig::new(&desk, SMALL, true);
    assert!(rig.keys("j~v").contains(r#"the run of Some("000000000002")"#));
    // The first key goes back, and the change is then new to the eye.
    assert!(!rig.keys("~aay").contains("the run of"));
    assert!(desk.decided.borrow().is_empty());
}

#[test]
fn choosing_an_alternative_rejects_the_other() {
    let desk = desk("text\n");
    desk.queue.borrow_mut()[0].alternatives = vec!["000000000003".into()];
    desk.queue.borrow_mut()[2].alternatives = vec!["000000000001".into()];
    Rig::new(&desk, SMALL, true).keys("o~ay");
    assert_eq!(
        *desk.decided.borrow(),
        [r#"Approve(Whole(["000000000003"]))"#, r#"Reject(Whole(["000000000001"]))"#]
    );
}

#[test]
fn ten_thousand_changes_can_be_walked_and_searched() {
    let desk = desk("text\n");
    let first = desk.queue.borrow()[1].clone();
    let numbered = |n| {
        let mut one = Change { id: format!("{n:012}"), ..first.clone() };
        one.edits[0].path = RelPath::new(format!(".f{n}")).unwrap();
        one
    };
    *desk.queue.borrow_mut() = (0..10_000).map(numbered).collect();
    let mut rig = Rig::new(&desk, SMALL, true);
    assert!(rig.keys("G").contains("> .f9999"));
    assert!(rig.keys("/f512\n").contains("11 of 10000 match"));
}

/// More requests in a row than this is polling.
const POLLING: usize = 10;

/// How many requests the watcher makes before it would sleep, if each is answered with `queue`.
fn requests(watcher: &mut Watcher, queue: Option<&Queue>) -> usize {
    let mut count = 0;
    while count < POLLING && watcher.take_due() {
        watcher.follow(queue);
        count += 1;
    }
    count
}

fn put(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[test]
fn the_queue_is_asked_for_only_after_a_change_that_can_alter_it() {
    let temp = tempfile::tempdir().unwrap();
    let (root, state) = (temp.path().join("project"), temp.path().join("states/one"));
    for file in ["a/old", "other/old", ".git/refs/heads/topic/old", ".git/objects/old"] {
        put(&root.join(file), "");
    }
    let queue = Queue {
        held: vec![change(1, "a/b/.one", Builtin::DotFile, "/bin/bash")],
        notes: vec![Note { repository: RelPath::new(".git").unwrap(), text: String::new() }],
        ..Queue::default()
    };
    let mut watcher = Watcher::new(Project::new(root.clone(), state.clone()));
    assert_eq!(requests(&mut watcher, Some(&queue)), 2);
    let mut requests_after = |file: &Path| {
        put(file, "new");
        requests(&mut watcher, Some(&queue))
    };
    for file in [
        "journal/1.jsonl",
        "journal/1.jsonl",
        "holding/index.jsonl",
        "holding/objects/1",
        "holding/objects/1",
        "control.sock",
    ] {
        assert_eq!(requests_after(&state.join(file)), 2, "{file}");
    }
    for file in ["a/b/.one", "a/b/.one", ".git/HEAD", ".git/refs/heads/topic/new"] {
        assert_eq!(requests_after(&root.join(file)), 2, "{file}");
    }
    for file in [
        root.join("other/new"),
        root.join(".git/objects/new"),
        state.join("daemon.log"),
        state.join("holding/index.jsonl"),
    ] {
        assert_eq!(requests_after(&file), 0, "{file:?}");
    }
}

#[test]
fn it_polls_while_requests_fail_or_there_are_too_many_directories_to_watch() {
    let temp = tempfile::tempdir().unwrap();
    let project = Project::new(temp.path().join("project"), temp.path().join("state"));
    let in_own_directory = |number| {
        fs::create_dir_all(project.root.join(format!("{number}"))).unwrap();
        change(number, &format!("{number}/.one"), Builtin::DotFile, "/bin/bash")
    };
    let wide = Queue { held: (0..1001).map(in_own_directory).collect(), ..Queue::default() };
    let mut watcher = Watcher::new(project);
    for answer in [None, Some(&wide)] {
        assert_eq!(requests(&mut watcher, answer), POLLING);
        assert!(requests(&mut watcher, Some(&Queue::default())) < POLLING);
        put(&temp.path().join("state/rules.ron"), "");
    }
}

#[test]
fn drafts_are_shown_in_turn_and_no_key_decides_anything_there() {
    let desk = Fake { drafts: vec!["login".into(), "search".into()], ..desk("echo marker\n") };
    let mut rig = Rig::new(&desk, (120, 16), false);
    assert!(rig.keys("~").contains("d shows 2 drafts"));
    let screen = rig.keys("d");
    assert!(screen.contains("the diff of login") && !screen.contains("a approve"), "{screen}");
    let screen = rig.keys("d");
    assert!(screen.contains("> search") && screen.contains("the diff of search"), "{screen}");
    assert!(rig.keys("~ay").contains("change 1 of 4"));
    assert!(desk.decided.borrow().is_empty());
}
