//! What each key does.

use std::time::{Duration, Instant};

use ratatui::crossterm::event::KeyCode::{
    BackTab, Backspace, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Up,
};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::app::{App, Exit, Prompt, Tab};
use super::board::{Members, Scope};
use super::feed::Action;
use crate::client::caller;
use crate::error::Error;
use crate::model::TaskRef;
use crate::model::outcome::Phase;
use crate::model::pattern::Pattern;
use crate::model::spec::DEFAULT_GRACE;
use crate::protocol::requests::{
    ChangeGroup, Clear, FireSchedule, Pause, PauseSchedule, Rerun, RuleChange, Selection, SendInput, Set,
    Setting, Stop, Submitted,
};
use crate::protocol::wire::Request;

const SIDEWAYS: u16 = 20;
const PROBE_PATIENCE: Duration = Duration::from_secs(1);

pub const HELP: [(&str, &str); 17] = [
    ("1 2 3 4, Tab", "tasks, groups, schedules, the HUD"),
    ("↑ ↓, j k", "move; also PgUp, PgDn, g and G"),
    ("← →, h l", "scroll the log sideways"),
    ("Enter", "a task's whole log; a sweep's, group's or schedule's tasks"),
    ("i", "the whole command of the task or the schedule"),
    ("Esc", "back"),
    ("f", "list queued (in a sweep: running), not completed or all"),
    ("/", "search the log backwards: text, or /regex/flags"),
    ("n N", "the match before, the match after"),
    ("s", "stop the task, or the group's tasks"),
    ("p", "pause or resume the task, the group or the schedule"),
    ("r", "rerun the task or the group's failures; fire the schedule"),
    ("a", "attach to the task; Ctrl-\\ comes back"),
    ("c", "clear the task and its log"),
    ("+ -", "the task's priority, or the group's slots"),
    ("Ctrl-Z", "suspend"),
    ("q", "quit"),
];

/// The keys that the last line has room for.
pub fn hints(app: &App) -> &'static str {
    match app.tab {
        _ if app.zoomed.is_some() => "Esc back|/ find|n older|N newer|G follow|s stop|a attach|? help",
        Tab::Tasks if app.task().is_some_and(|task| task.members.is_some()) => {
            "Enter members|i command|s stop|p pause|r rerun|f filter|? help|q quit"
        }
        Tab::Tasks if matches!(app.scope(), Scope::Sweep(..)) => {
            "Esc back|Enter log|i command|/ find|s stop|p pause|f filter|? help"
        }
        Tab::Tasks => "Enter log|i command|/ find|s stop|p pause|r rerun|f filter|? help|q quit",
        Tab::Groups => "Enter tasks|p pause|+- slots|r rerun failed|s stop|? help|q quit",
        Tab::Schedules => "Enter tasks|i command|p pause|r run now|? help|q quit",
        Tab::Hud => "Enter log|? help|q quit",
    }
}

pub fn press(app: &mut App, key: KeyEvent) -> Option<Exit> {
    (app.said, app.has_picked) = (None, true);
    match (key.code, key.modifiers - KeyModifiers::SHIFT, app.prompt.take()) {
        (Char('c'), KeyModifiers::CONTROL, None) => return Some(Exit::Quit),
        (Char('z'), KeyModifiers::CONTROL, _) => return Some(Exit::Suspend),
        (code, KeyModifiers::NONE, Some(prompt)) => answer(app, prompt, code),
        (code, KeyModifiers::NONE, None) => return command(app, code),
        _ => {}
    }
    None
}

fn answer(app: &mut App, prompt: Prompt, key: KeyCode) {
    match (prompt, key) {
        (Prompt::Confirm { action, .. }, Char('y' | 'Y')) => app.feeds.act(action),
        (Prompt::Command { title, text, top }, key) => {
            let page = app.cursor().height.max(1);
            let top = match key {
                Up | Char('k') => top.saturating_sub(1),
                Down | Char('j') => top.saturating_add(1),
                PageUp | Char('b') => top.saturating_sub(page),
                PageDown | Char(' ') => top.saturating_add(page),
                Home | Char('g') => 0,
                End | Char('G') => usize::MAX,
                _ => return,
            };
            app.prompt = Some(Prompt::Command { title, text, top });
        }
        (Prompt::Search(text), Enter) if text.is_empty() => app.pattern = None,
        (Prompt::Search(text), Enter) => match Pattern::parse(&text) {
            Ok(pattern) => {
                (app.pattern, app.pane.found) = (Some(pattern), None);
                app.search(true);
            }
            Err(cause) => app.said = Some(Err(Error::usage(cause))),
        },
        (Prompt::Search(mut text), key) if key != Esc => {
            text.extend(key.as_char());
            if key == Backspace {
                text.pop();
            }
            app.prompt = Some(Prompt::Search(text));
        }
        _ => {}
    }
}

fn command(app: &mut App, key: KeyCode) -> Option<Exit> {
    let page = if app.zoomed.is_some() { app.pane.height.into() } else { app.cursor().height as i64 };
    match key {
        Char(digit @ '1'..='4') => (app.tab, app.zoomed) = (Tab::ALL[digit as usize - '1' as usize], None),
        KeyCode::Tab | BackTab => {
            let step = if key == BackTab { Tab::ALL.len() - 1 } else { 1 };
            (app.tab, app.zoomed) = (Tab::ALL[(app.tab as usize + step) % Tab::ALL.len()], None);
        }
        Esc | Char('q') if app.zoomed.is_some() => {
            (app.zoomed, app.pane.bottom, app.pane.found) = (None, None, None)
        }
        Esc => app.list(Scope::Overview),
        Char('q') => return Some(Exit::Quit),
        Char('?') => app.prompt = Some(Prompt::Help),
        Char('f') => app.list(app.scope().next()),
        Up | Char('k') => go(app, -1),
        Down | Char('j') => go(app, 1),
        PageUp | Char('b') => go(app, -page),
        PageDown | Char(' ') => go(app, page),
        Home | Char('g') => go(app, i64::MIN),
        End | Char('G') => go(app, i64::MAX),
        Left | Char('h') => app.pane.column = app.pane.column.saturating_sub(SIDEWAYS),
        Right | Char('l') => app.pane.column = app.pane.column.saturating_add(SIDEWAYS),
        _ if app.task().is_some() => return on_task(app, key),
        _ if app.tab == Tab::Groups => on_group(app, key),
        _ if app.tab == Tab::Schedules => on_schedule(app, key),
        Enter if app.tab == Tab::Hud => app.zoomed = Some(app.board.hud.get(app.row())?.task),
        _ => {}
    }
    None
}

fn go(app: &mut App, rows: i64) {
    if app.zoomed.is_none() {
        let last = app.rows().saturating_sub(1);
        app.cursor().row = app.row().saturating_add_signed(rows as isize).min(last);
    } else if let Some(log) = app.log() {
        app.pane.found = None;
        app.said = app.pane.scroll(&log, rows).err().map(|error| Err(error.into()));
    }
}

fn on_task(app: &mut App, key: KeyCode) -> Option<Exit> {
    let task = app.task()?.clone();
    let (id, this) = (task.id, TaskRef::Id(task.id));
    let only = Selection::of(vec![this.clone()]);
    match key {
        Enter if task.members.is_some() => app.list(Scope::Sweep(id, Members::All)),
        Enter => app.zoomed = Some(id),
        Char('i') => {
            let command = task.prompt.map_or(task.command, |prompt| prompt.prompt);
            app.prompt =
                Some(Prompt::Command { title: format!("Task {id}, in {}", task.cwd), text: command, top: 0 })
        }
        Char('/') => (app.zoomed, app.prompt) = (Some(id), Some(Prompt::Search(String::new()))),
        Char(key @ ('n' | 'N')) => {
            app.zoomed = Some(id);
            app.search(key == 'n');
        }
        Char('s') => confirm(app, format!("Stop task {id}?"), stop(only, format!("stopped task {id}"))),
        Char('c') => confirm(
            app,
            format!("Clear task {id} and its log?"),
            call(Clear(only), format!("cleared task {id}")),
        ),
        Char('p') => {
            let paused = task.state != Phase::Paused;
            ask(app, Pause { tasks: only, paused }, format!("{} task {id}", verb(paused)));
        }
        Char('r') => confirm(app, format!("Run task {id} again?"), make_tasks(Rerun(only), "")),
        Char(key @ ('+' | '=' | '-')) => {
            let priority = task.priority.saturating_add(if key == '-' { -1 } else { 1 });
            // The next press may come before the daemon's word.
            app.tasks.get_mut(&id)?.priority = priority;
            ask(
                app,
                Set { tasks: only, setting: Setting { priority: Some(priority), ..Default::default() } },
                format!("task {id} has priority {priority}"),
            );
        }
        Char('a') => {
            // Sending nothing tells whether it takes input, while a refusal can still be shown here.
            let probe = SendInput { task: this, bytes: Default::default(), close: false };
            match app.feeds.client.call_before(probe, Some(Instant::now() + PROBE_PATIENCE)) {
                Ok(_) => return Some(Exit::Attach(id)),
                Err(refusal) => app.said = Some(Err(refusal)),
            }
        }
        _ => {}
    }
    None
}

fn on_group(app: &mut App, key: KeyCode) {
    let row = app.row();
    let Some(group) = app.board.groups.get_mut(row) else { return };
    let name = group.name.clone();
    let all = Selection { group: Some(name.clone()), ..Selection::default() };
    let change = |change| ChangeGroup { name: name.clone(), change };
    match (key, group.slots) {
        (Enter, _) => app.list(Scope::Group(name)),
        (Char('p'), _) => {
            let paused = !group.paused;
            ask(app, change(RuleChange::Paused(paused)), format!("{} group {name}", verb(paused)));
        }
        (Char(key @ ('+' | '=' | '-')), Some(slots)) => {
            let slots = if key == '-' { slots - 1 } else { slots + 1 }.max(1);
            group.slots = Some(slots);
            ask(app, change(RuleChange::Slots(Some(slots))), format!("slots of group {name}: {slots}"));
        }
        (Char('+' | '=' | '-'), None) => {
            app.said = Some(Err(Error::failed("this group has no limit; give it one with bgctl group set")))
        }
        (Char('s'), _) => confirm(
            app,
            format!("Stop every task of group {name}?"),
            stop(all, format!("stopped group {name}")),
        ),
        (Char('r'), _) => {
            let request = Rerun(Selection { states: Phase::UNSUCCESSFUL.into(), ..all });
            confirm(
                app,
                format!("Run again what did not complete in group {name}?"),
                make_tasks(request, "nothing to rerun"),
            );
        }
        _ => {}
    }
}

fn on_schedule(app: &mut App, key: KeyCode) {
    let Some(selected) = app.board.schedules.get(app.row()) else { return };
    let (name, paused) = (selected.name.clone(), !selected.paused);
    match key {
        Enter => app.list(Scope::Schedule(name)),
        Char('i') => {
            let text = selected.command.clone();
            app.prompt = Some(Prompt::Command { title: format!("Schedule {name}"), text, top: 0 })
        }
        Char('p') => {
            let done = format!("{} schedule {name}", verb(paused));
            ask(app, PauseSchedule { name, paused }, done);
        }
        Char('r') => {
            let question = format!("Run schedule {name} now?");
            let request = FireSchedule(name);
            confirm(app, question, make_tasks(request, "skipped, since its last run has not ended"));
        }
        _ => {}
    }
}

fn verb(paused: bool) -> &'static str {
    if paused { "paused" } else { "resumed" }
}

/// The question names its subject, since the list may move before it is answered.
fn confirm(app: &mut App, question: String, action: Action) {
    app.prompt = Some(Prompt::Confirm { question, action });
}

fn ask(app: &App, request: impl Request + Send + 'static, done: String) {
    app.feeds.act(call(request, done));
}

fn call(request: impl Request + Send + 'static, done: String) -> Action {
    Box::new(move |client| client.call(request).map(|_| done))
}

fn stop(tasks: Selection, done: String) -> Action {
    let request = Stop { tasks, grace: DEFAULT_GRACE, shows_ends: false };
    Box::new(move |client| Ok(client.call(request)?.notice.unwrap_or(done)))
}

fn make_tasks(request: impl Request<Reply = Submitted> + Send + 'static, if_none: &'static str) -> Action {
    Box::new(move |client| {
        let submitted = client.call(request)?;
        caller::anchor_login(&submitted);
        Ok(submitted.notice.unwrap_or_else(|| match submitted.ids[..] {
            [] => if_none.into(),
            [id] => format!("made task {id}"),
            [first, .., last] => format!("made tasks {first} to {last}"),
        }))
    })
}
