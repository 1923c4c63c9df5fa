//! What the dashboard shows, and the feeds that keep that current.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::mpsc::Sender;
use std::time::Instant;

use super::Message;
use super::board::{Board, Scope};
use super::feed::{Action, Feed, Feeds};
use super::log_pane::LogPane;
use super::meter::Meter;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::model::TaskId;
use crate::model::pattern::Pattern;
use crate::model::view::TaskView;
use crate::protocol::lines::search::search;
use crate::protocol::log::LogReader;

/// The rows of a long list that are fetched start and end at multiples of this.
const PAGE: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Tasks,
    Groups,
    Schedules,
    Hud,
}

impl Tab {
    pub const ALL: [Self; 4] = [Self::Tasks, Self::Groups, Self::Schedules, Self::Hud];
}

/// Why the terminal is given back.
pub enum Exit {
    Quit,
    Suspend,
    Attach(TaskId),
}

/// What takes the next key before anything else does.
pub enum Prompt {
    Help,
    /// A whole command, scrolled to the row `top`.
    Command {
        title: String,
        text: String,
        top: usize,
    },
    Search(String),
    Confirm {
        question: String,
        action: Action,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub row: usize,
    /// The first row in sight.
    top: usize,
    /// As last drawn.
    pub height: usize,
}

impl Cursor {
    pub fn in_sight(&mut self, rows: usize) -> Range<usize> {
        self.row = self.row.min(rows.saturating_sub(1));
        self.top =
            self.top.min(rows.saturating_sub(self.height)).max((self.row + 1).saturating_sub(self.height));
        self.top = self.top.min(self.row);
        self.top..rows.min(self.top + self.height)
    }

    /// Stays on the same thing when the list changes.
    fn carry<T, K: PartialEq>(&mut self, old: &[T], new: &[T], key: impl Fn(&T) -> K) {
        let same = old.get(self.row).and_then(|old| new.iter().position(|new| key(new) == key(old)));
        self.row = same.unwrap_or(self.row.min(new.len().saturating_sub(1)));
    }
}

pub struct App {
    pub feeds: Feeds,
    pub board: Board,
    pub tasks: HashMap<TaskId, TaskView>,
    pub tab: Tab,
    cursors: [Cursor; Tab::ALL.len()],
    /// Until a key is pressed the cursor keeps to the first row, where what runs is.
    pub has_picked: bool,
    /// The task whose log fills the screen.
    pub zoomed: Option<TaskId>,
    pub pane: LogPane,
    pub pattern: Option<Pattern>,
    pub meter: Meter,
    pub prompt: Option<Prompt>,
    /// Shown until the next key.
    pub said: Option<Result<String>>,
    board_feed: (Scope, Feed),
    page_feed: Option<(Vec<TaskId>, Feed)>,
    log_feed: Option<(TaskId, Feed)>,
    search_feed: Option<Feed>,
}

impl App {
    pub fn new(client: Client, sender: Sender<Message>, board: Board) -> Self {
        let feeds = Feeds { client, sender };
        Self {
            board_feed: (board.scope.clone(), feeds.board(board.scope.clone())),
            feeds,
            tasks: by_id(board.tasks.clone()),
            board,
            tab: Tab::Tasks,
            cursors: Default::default(),
            has_picked: false,
            zoomed: None,
            pane: LogPane::default(),
            pattern: None,
            meter: Meter::default(),
            prompt: None,
            said: None,
            page_feed: None,
            log_feed: None,
            search_feed: None,
        }
    }

    pub fn cursor(&mut self) -> &mut Cursor {
        &mut self.cursors[self.tab as usize]
    }

    pub fn row(&self) -> usize {
        self.cursors[self.tab as usize].row
    }

    pub fn rows(&self) -> usize {
        match self.tab {
            Tab::Tasks => self.board.ids.len(),
            Tab::Groups => self.board.groups.len(),
            Tab::Schedules => self.board.schedules.len(),
            Tab::Hud => self.board.hud.len(),
        }
    }

    pub fn task(&self) -> Option<&TaskView> {
        let selected = || self.board.ids.get(self.row()).copied().filter(|_| self.tab == Tab::Tasks);
        self.tasks.get(&self.zoomed.or_else(selected)?)
    }

    pub fn log(&self) -> Option<LogReader> {
        self.feeds.client.open_log(self.task()?).ok()?
    }

    /// The one that was last asked for. The board follows.
    pub fn scope(&self) -> &Scope {
        &self.board_feed.0
    }

    pub fn list(&mut self, scope: Scope) {
        (self.tab, self.zoomed, self.has_picked) = (Tab::Tasks, None, false);
        self.board_feed = (scope.clone(), self.feeds.board(scope));
    }

    pub fn hear(&mut self, message: Message) {
        match message {
            Message::Board(board) if board.scope == *self.scope() => self.replace_board(*board),
            Message::ScopeGone(error) => {
                self.board_feed = (Scope::Overview, self.feeds.board(Scope::Overview));
                self.said = Some(Err(error));
            }
            Message::Page { asked, tasks } => {
                let tasks = by_id(tasks);
                if let Some(id) = self.zoomed.take_if(|id| asked.contains(id) && !tasks.contains_key(id)) {
                    self.said.get_or_insert(Err(Error::failed(format!("task {id} has been cleared"))));
                }
                self.tasks.extend(tasks);
            }
            Message::Found(task, line) if self.task().is_some_and(|shown| shown.id == task) => {
                self.said = match line.zip(self.log()) {
                    Some((line, log)) => {
                        self.pane.show_found(&log, line).err().map(|error| Err(error.into()))
                    }
                    None => Some(Err(Error::failed("no more lines match"))),
                }
            }
            Message::Said(said) => self.said = Some(said),
            _ => {}
        }
    }

    fn replace_board(&mut self, mut new: Board) {
        let ([tasks, groups, schedules, hud], old) = (&mut self.cursors, &self.board);
        if new.scope != old.scope || !self.has_picked {
            tasks.row = 0;
        } else {
            tasks.carry(&old.ids, &new.ids, |id| *id);
        }
        groups.carry(&old.groups, &new.groups, |group| group.name.clone());
        schedules.carry(&old.schedules, &new.schedules, |schedule| schedule.name.clone());
        if hud.row > 0 {
            hud.carry(&old.hud, &new.hud, |entry| entry.seq);
        }
        self.tasks.extend(by_id(std::mem::take(&mut new.tasks)));
        self.board = new;
    }

    /// Starts the feeds for what is now in sight, ends the others, and takes a sample if one is due.
    pub fn refresh(&mut self) {
        let (ids, cursor) = (&self.board.ids, self.cursors[Tab::Tasks as usize]);
        let near = match self.board.scope {
            Scope::Overview => &ids[..],
            _ => {
                let end = ids.len().min((cursor.row + cursor.height + 1).next_multiple_of(PAGE));
                &ids[(cursor.row.saturating_sub(cursor.height) / PAGE * PAGE).min(end)..end]
            }
        };
        let kept: HashSet<_> = near.iter().chain(&self.zoomed).collect();
        self.tasks.retain(|id, _| kept.contains(id));
        // A zoomed task may have left the list.
        let page = near.iter().filter(|_| self.board.scope != Scope::Overview).chain(&self.zoomed);
        let page: Vec<_> = page.copied().collect();
        if self.page_feed.as_ref().is_none_or(|(fed, _)| *fed != page) {
            self.page_feed = (!page.is_empty()).then(|| (page.clone(), self.feeds.page(page)));
        }
        if self.log_feed.as_ref().map(|(id, _)| *id) != self.task().map(|task| task.id) {
            self.log_feed = self.task().map(|task| (task.id, self.feeds.log(task.clone())));
            (self.pane, self.search_feed) =
                (LogPane { height: self.pane.height, ..LogPane::default() }, None);
        }
        if self.next_sample().is_some_and(|due| due <= Instant::now()) {
            self.meter.sample(self.tasks.values());
        }
    }

    pub fn next_sample(&self) -> Option<Instant> {
        let runs = |task: &TaskView| {
            task.keeper_pid.is_some()
                || task.members.as_ref().is_some_and(|members| members.counts.running > 0)
        };
        let shows_processes =
            self.tab == Tab::Tasks && self.tasks.values().chain(&self.board.sweep).any(runs);
        shows_processes.then(|| self.meter.due())
    }

    /// From the last line found, or else from the bottom of the pane.
    pub fn search(&mut self, backwards: bool) {
        let (Some(task), Some(pattern)) = (self.task().map(|task| task.id), self.pattern.clone()) else {
            return;
        };
        let Some(log) = self.log() else { return };
        let bottom = self.pane.bottom.map(|bottom| bottom + u64::from(backwards));
        let from = self.pane.found.or(bottom).unwrap_or(u64::MAX);
        self.said = Some(Ok("searching…".into()));
        self.search_feed = Some(self.feeds.start(move |_, outlet| {
            let range = if backwards { 0..from } else { from..u64::MAX };
            let found = search(&log, &pattern, range, backwards, || outlet.is_wanted());
            outlet.send(
                found
                    .map_or_else(|error| Message::Said(Err(error.into())), |line| Message::Found(task, line)),
            );
        }));
    }
}

fn by_id(tasks: Vec<TaskView>) -> HashMap<TaskId, TaskView> {
    tasks.into_iter().map(|task| (task.id, task)).collect()
}
