//! This machine's copy of a sweep that runs elsewhere: its members' logs, and their rows in the daemon.
//! All that a driver knows of a member is there, so a new driver reads it back and goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::driver::Brief;
use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::model::TaskId;
use crate::model::options::Options;
use crate::model::sweep::tally::Counts;
use crate::model::task::{Life, State};
use crate::protocol::log::{self, Layout, LogReader};
use crate::protocol::requests::{GetMembers, MemberEntry, Members, MirrorMembers, PAGE};
use crate::sys::crash;
use crate::sys::files::{self, unless_missing};

/// Of a log's end, when it is cut. It passes through memory.
const LONGEST_KEPT: u64 = 16 << 20;

pub struct Mirror {
    /// Those among the first [`Self::loaded`] whose end is not stored.
    pub open: BTreeMap<TaskId, MemberEntry>,
    pub loaded: u32,
    /// As they are stored.
    pub counts: Counts,
    sweep: TaskId,
    log_max: Option<u64>,
    client: Client,
    /// Their lives or their logs have changed since the daemon last heard.
    changed: BTreeSet<TaskId>,
}

/// Refuses what a copy cannot give.
pub fn check(options: &Options) -> Result<()> {
    if options.is_sweep && options.journal {
        return Err(Error::usage(
            "the members of a sweep that runs elsewhere are not copied to journald; leave out --journal",
        ));
    }
    Ok(())
}

/// The member at this position, from 0.
pub fn member_of(sweep: TaskId, position: u32) -> TaskId {
    TaskId(sweep.0 + 1 + u64::from(position))
}

pub fn position_in(sweep: TaskId, member: TaskId) -> u32 {
    (member.0 - sweep.0 - 1) as u32
}

/// All of `ids`, in as many requests as that takes.
pub fn read_members(client: &mut Client, sweep: TaskId, ids: &[TaskId]) -> Result<Members> {
    let mut page = Vec::new();
    loop {
        let ids_left = ids[page.len()..].iter().take(PAGE).copied().collect();
        let more = client.call(GetMembers { sweep, ids: ids_left })?;
        page.extend(more.page);
        if page.len() == ids.len() {
            return Ok(Members { page, ..more });
        }
    }
}

impl Mirror {
    /// It has read nothing yet, not even the counts.
    pub fn new(brief: &Brief) -> Self {
        Self {
            open: BTreeMap::new(),
            loaded: 0,
            counts: Counts::default(),
            sweep: brief.task,
            log_max: brief.options.log_max,
            client: Client::new(brief.paths.clone(), Default::default()),
            changed: BTreeSet::new(),
        }
    }

    /// No member after the first so many has been reported. It reads the counts too.
    pub fn reached(&mut self) -> Result<u32> {
        let Members { counts, reached, .. } = read_members(&mut self.client, self.sweep, &[])?;
        self.counts = counts;
        Ok(reached)
    }

    /// The next members from `position` on, ended or not. None past the last.
    pub fn page(&mut self, position: u32, most: u32) -> Result<Vec<MemberEntry>> {
        if self.counts.total == 0 {
            self.reached()?;
        }
        let positions = (position..self.counts.total).take(PAGE.min(most as usize));
        let ids = positions.map(|position| member_of(self.sweep, position)).collect();
        Ok(self.client.call(GetMembers { sweep: self.sweep, ids })?.page)
    }

    /// Reads on until `wanted` more are open, or `reach` members have been loaded.
    pub fn load(&mut self, wanted: usize, reach: u32) -> Result<()> {
        let enough = self.open.len().saturating_add(wanted);
        while self.counts.total == 0
            || (self.open.len() < enough && self.loaded < reach.min(self.counts.total))
        {
            let page = self.page(self.loaded, reach - self.loaded)?;
            self.loaded += page.len() as u32;
            let unfinished = page.into_iter().filter(|member| member.life.end().is_none());
            self.open.extend(unfinished.map(|member| (member.id, member)));
        }
        Ok(())
    }

    /// For an open member. One that runs is [`State::Open`], since it has no keeper here.
    pub fn set(&mut self, id: TaskId, life: Life) {
        if let Some(member) = self.open.get_mut(&id).filter(|member| member.life != life) {
            member.life = life;
            self.changed.insert(id);
        }
    }

    /// Stores what has changed, each end after its log. Returns whether there was anything.
    pub fn commit(&mut self) -> Result<bool> {
        let changed: Vec<_> = self.changed.iter().copied().collect();
        for page in changed.chunks(PAGE) {
            let lives: Vec<_> = page.iter().map(|id| (*id, self.open[id].life.clone())).collect();
            for (id, _) in lives.iter().filter(|(_, life)| life.state != State::Open) {
                self.sync_log(*id).context(format_args!("cannot write the log of task {id}"))?;
            }
            crash::point("driver-before-mirror");
            self.counts = self.client.call(MirrorMembers { sweep: self.sweep, lives })?;
            crash::point("driver-after-mirror");
            for id in page {
                self.changed.remove(id);
                if self.open[id].life.end().is_some() {
                    self.open.remove(id);
                }
            }
        }
        Ok(!changed.is_empty())
    }

    /// How much of a member's output has been copied.
    pub fn log_end(&self, id: TaskId) -> Result<u64> {
        let end = self.log(id).and_then(|log| log.map_or(Ok(0), |log| log.end()));
        end.context(format_args!("cannot read the log of task {id}"))
    }

    /// Adds an open member's output. It starts at the log's end, or later if some before it is gone.
    pub fn append(&mut self, id: TaskId, start: u64, output: &[u8]) -> Result<()> {
        let is_after_gap = start > self.log_end(id)?;
        if output.is_empty() && !is_after_gap {
            return Ok(());
        }
        self.changed.insert(id);
        let write = || {
            let file = files::open_or_create(&self.path(id))?;
            if is_after_gap {
                self.cut(id, &file, start, output)?;
            } else {
                file.write_all_at(output, file.metadata()?.len())?;
            }
            self.keep_to_limit(id, &file)
        };
        write().context(format_args!("cannot write the log of task {id}"))
    }

    fn keep_to_limit(&self, id: TaskId, file: &File) -> io::Result<()> {
        let (layout, length) = (self.layout(id), file.metadata()?.len());
        let on_a_full_disk =
            files::disk_is_nearly_full(file).then(|| layout.tail_position() + 2 * layout.head);
        let Some(most) = self.log_max.into_iter().chain(on_a_full_disk).min().filter(|&most| length > most)
        else {
            return Ok(());
        };
        let mut tail = vec![0; ((most - layout.tail_position()) / 2).min(LONGEST_KEPT) as usize];
        let position = length - tail.len() as u64;
        file.read_exact_at(&mut tail, position)?;
        self.cut(id, file, layout.offset(position, layout.dropped(file)?), &tail)
    }

    /// Leaves the head, and a tail that starts at `start`. After any crash the offsets are still true.
    fn cut(&self, id: TaskId, file: &File, start: u64, tail: &[u8]) -> io::Result<()> {
        let layout = self.layout(id);
        file.set_len(layout.head)?;
        let marker = layout.marker(start.saturating_sub(layout.head));
        file.write_all_at(&[marker.as_bytes(), tail].concat(), layout.head)
    }

    fn sync_log(&self, id: TaskId) -> io::Result<()> {
        unless_missing(File::open(self.path(id)))?.map_or(Ok(()), |log| log.sync_data())
    }

    fn log(&self, id: TaskId) -> io::Result<Option<LogReader>> {
        LogReader::open(&self.path(id), self.layout(id))
    }

    fn layout(&self, id: TaskId) -> Layout {
        Layout::new(id.0, self.log_max)
    }

    fn path(&self, id: TaskId) -> PathBuf {
        self.client.paths.state.join(log::path(id.0))
    }
}
