//! The logs of several tasks, merged. However many are followed, that takes one inotify watch and
//! three connections.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::Part;
use super::labels::{Labelled, Labels, Writer};
use super::reader::{Reader, Stage};
use crate::cli::output;
use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::model::TaskId;
use crate::model::view::TaskView;
use crate::protocol::log;
use crate::protocol::requests::{Events, Find, Selection};

enum News {
    Grew(BTreeSet<TaskId>),
    /// The kernel had no room to say which.
    AnyGrew,
    Changed(BTreeSet<TaskId>),
}

struct Merge<'a, W> {
    client: &'a mut Client,
    part: &'a Part,
    out: &'a mut W,
    labels: Labels,
    followed: BTreeMap<TaskId, (Reader<'a>, Labelled)>,
    begun: BTreeSet<TaskId>,
    unreadable: usize,
}

pub fn print(
    client: &mut Client,
    selection: &Selection,
    tasks: Vec<TaskView>,
    part: &Part,
    out: &mut impl Write,
) -> Result<()> {
    let news = part.follow.then(|| subscribe(client, &tasks)).transpose()?;
    let (labels, (followed, begun)) = (Labels::new(&tasks), Default::default());
    let mut merge = Merge { client, part, out, labels, followed, begun, unreadable: 0 };
    tasks.into_iter().try_for_each(|task| merge.begin(task))?;
    if let Some(news) = news {
        merge.follow(selection, &news)?;
    }
    merge.out.flush()?;
    match merge.unreadable {
        0 => Ok(()),
        count => Err(Error::failed(format!("{count} of the {} logs are not shown", merge.begun.len()))),
    }
}

impl<W: Write> Merge<'_, W> {
    fn begin(&mut self, task: TaskView) -> Result<()> {
        let (id, labelled) = (task.id, Labelled::new(self.labels.of(&task)));
        let stage = if self.part.follow && !task.state.is_end() { Stage::Growing } else { Stage::Last };
        self.begun.insert(id);
        match Reader::new(self.client, task, self.part) {
            Ok(reader) => _ = self.followed.insert(id, (reader, labelled)),
            Err(error) => {
                self.unreadable += 1;
                output::say(&error.message);
            }
        }
        self.advance(id, stage)
    }

    fn advance(&mut self, id: TaskId, stage: Stage) -> Result<()> {
        let Some((reader, labelled)) = self.followed.get_mut(&id) else { return Ok(()) };
        reader.advance(self.client, stage, &mut Writer(labelled, self.out))?;
        if stage == Stage::Last {
            labelled.finish_line(self.out)?;
            self.followed.remove(&id);
        }
        Ok(())
    }

    /// A whole group is followed until it is empty, so also its later tasks.
    fn follow(&mut self, selection: &Selection, news: &Receiver<Result<News>>) -> Result<()> {
        let is_whole = selection.tasks.is_empty() && selection.states.is_empty();
        let group = selection.group.as_deref().filter(|_| is_whole);
        // Some may have ended before the subscription.
        self.update(self.followed.keys().copied().collect(), group)?;
        loop {
            if self.followed.is_empty() && group.is_some() {
                let ids = self.client.call(Find(selection.clone()))?;
                self.update(ids, group)?;
            }
            if self.followed.is_empty() {
                return Ok(());
            }
            self.out.flush()?;
            let grown = match news.recv().context("cannot follow the logs")?? {
                News::Grew(ids) => ids,
                News::AnyGrew => self.followed.keys().copied().collect(),
                News::Changed(ids) => {
                    self.update(ids.into_iter().collect(), group)?;
                    continue;
                }
            };
            grown.into_iter().try_for_each(|id| self.advance(id, Stage::Growing))?;
        }
    }

    /// Finishes those that have ended or been cleared, and begins those that are new in `group`.
    fn update(&mut self, mut ids: Vec<TaskId>, group: Option<&str>) -> Result<()> {
        ids.retain(|id| self.followed.contains_key(id) || (group.is_some() && !self.begun.contains(id)));
        let mut over: BTreeSet<_> = ids.iter().copied().collect();
        for task in self.client.tasks(&ids)? {
            if !task.state.is_end() {
                over.remove(&task.id);
            }
            if !self.begun.contains(&task.id) && Some(&*task.group) == group && task.members.is_none() {
                self.begin(task)?;
            }
        }
        over.into_iter().try_for_each(|id| self.advance(id, Stage::Last))
    }
}

fn subscribe(client: &mut Client, tasks: &[TaskView]) -> Result<Receiver<Result<News>>> {
    let watch = || {
        let watcher = inotify::init(CreateFlags::CLOEXEC)?;
        inotify::add_watch(&watcher, client.paths.state.join(log::FOLDER), WatchFlags::MODIFY)?;
        io::Result::Ok(watcher)
    };
    let watcher = watch().context("cannot watch the logs; raise fs.inotify.max_user_instances")?;
    // With no buffer, news for a slow reader gathers in the kernel and in the database.
    let (sender, news) = mpsc::sync_channel(0);
    let to_main = sender.clone();
    thread::spawn(move || while to_main.send(next_writes(&watcher)).is_ok() {});

    // Members make no events.
    let members = tasks.iter().filter(|task| task.sweep.is_some() && !task.state.is_end());
    let (members, mut waiter, to_main) =
        (Vec::from_iter(members.map(|task| task.id)), client.another(), sender.clone());
    thread::spawn(move || {
        members
            .into_iter()
            .try_for_each(|id| to_main.send(waiter.await_end(id).map(|()| News::Changed([id].into()))))
    });

    let newest = client.call(Events { since: None, wait: false })?;
    let (mut since, mut client) = (newest.last().map_or(0, |event| event.seq), client.another());
    let mut next_events = move || {
        let events = client.call(Events { since: Some(since), wait: true })?;
        since = events.last().map_or(since, |event| event.seq);
        Ok(News::Changed(events.iter().map(|event| event.task).collect()))
    };
    thread::spawn(move || while sender.send(next_events()).is_ok() {});
    Ok(news)
}

fn next_writes(watcher: &OwnedFd) -> Result<News> {
    let mut buffer = [MaybeUninit::uninit(); 64 << 10];
    let (mut reader, mut ids) = (inotify::Reader::new(watcher, &mut buffer), BTreeSet::new());
    loop {
        let event = match reader.next() {
            Err(Errno::INTR) => continue,
            event => event.context("cannot watch the logs")?,
        };
        if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
            return Ok(News::AnyGrew);
        }
        let name = event.file_name().and_then(|name| name.to_str().ok());
        ids.extend(name.and_then(|name| name.strip_suffix(".log")?.parse().ok()).map(TaskId));
        if reader.is_buffer_empty() {
            return Ok(News::Grew(ids));
        }
    }
}
