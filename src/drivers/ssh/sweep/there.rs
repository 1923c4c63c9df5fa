//! The other host's part: waiting until a sweep's members differ from what the driver knows.

use std::time::{Duration, Instant};

use super::{GATHERING, digest};
use crate::client::Client;
use crate::drivers::mirror::{member_of, read_members};
use crate::drivers::ssh::protocol::{Changes, Known, KnownMember, MemberChange, News};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::claim::Usage;
use crate::model::report::Report;
use crate::model::task::{Life, Run, State};
use crate::protocol::log::{self, Layout, LogReader};
use crate::protocol::requests::{MemberEntry, Members, Revision};

/// The output in one answer, which its members share equally.
const OUTPUT: u64 = 1 << 20;
const SMALLEST_SHARE: u64 = 1 << 10;
/// No one event tells of the output of any member.
const LOG_LOOK: Duration = Duration::from_millis(500);

pub struct Watch<'a> {
    pub client: &'a mut Client,
    pub sweep: TaskId,
    pub log_max: Option<u64>,
    pub known: &'a Known,
}

impl Watch<'_> {
    /// `None` once it is time to look again, from the sweep on. `revision` is from before `news`.
    pub fn changes(&mut self, news: News, revision: u64, output: &mut Vec<u8>) -> Result<Option<Changes>> {
        let ids: Vec<_> = self.known.open.iter().map(|known| member_of(self.sweep, known.position)).collect();
        let Members { reached, page, .. } = read_members(self.client, self.sweep, &ids)?;
        let has_news = news.outcome.is_some()
            || news.waiting_for != self.known.waiting_for
            || reached > self.known.loaded;
        let mut changes = Changes { sweep: news, reached, members: Vec::new(), is_behind: false };
        loop {
            self.compare(&page, &mut changes, output)?;
            if has_news || !changes.members.is_empty() {
                return Ok(Some(changes));
            }
            let deadline = (!page.is_empty()).then(|| Instant::now() + LOG_LOOK);
            if self.client.call_before(Revision { seen: Some(revision) }, deadline)?.is_some() {
                std::thread::sleep(GATHERING);
                return Ok(None);
            }
        }
    }

    fn compare(&self, members: &[MemberEntry], changes: &mut Changes, output: &mut Vec<u8>) -> Result<()> {
        let mut differing = Vec::new();
        for (known, member) in self.known.open.iter().zip(members) {
            let (life, end) = (mirrored(member), self.log(member.id)?.map_or(Ok(0), |log| log.end())?);
            if end > known.offset || digest(&life) != known.digest {
                differing.push((known, member.id, life, end));
            }
        }
        let printing = differing.iter().filter(|(known, .., end)| *end > known.offset).count();
        let share = (OUTPUT / printing.max(1) as u64).max(SMALLEST_SHARE);
        for (&KnownMember { position, offset, .. }, id, life, end) in differing {
            let mut buffer = vec![0; end.saturating_sub(offset).min(share) as usize];
            let piece = self.log(id)?.map(|log| log.read(offset, &mut buffer)).transpose()?;
            let (start, length) = piece.map_or((offset, 0), |piece| (piece.start, piece.length));
            output.extend(&buffer[..length]);
            let is_early = start + (length as u64) < end && life.end().is_some();
            changes.is_behind |= is_early;
            changes.members.push(MemberChange { position, life: (!is_early).then_some(life), start, length });
        }
        Ok(())
    }

    fn log(&self, id: TaskId) -> std::io::Result<Option<LogReader>> {
        LogReader::open(&self.client.paths.state.join(log::path(id.0)), Layout::new(id.0, self.log_max))
    }
}

/// Without this host's keepers and processes, whose numbers would mean others there.
fn mirrored(MemberEntry { id, life, .. }: &MemberEntry) -> Life {
    let state = match &life.state {
        State::Starting(_) => State::Queued { not_before: None },
        State::Running(_) => State::Open,
        other => other.clone(),
    };
    let together = |all: Usage, more: Usage| Usage {
        cpu_micros: all.cpu_micros + more.cpu_micros,
        memory_peak: all.memory_peak.max(more.memory_peak),
    };
    let report = Report {
        remote_id: Some(id.to_string()),
        usage: life.runs.iter().filter_map(|run| run.usage).reduce(together),
        answer: life.report.as_ref().map(|report| report.answer.clone()).unwrap_or_default(),
        ..Report::default()
    };
    let runs = life.runs.iter().map(|run| Run { pid: None, keeper_pid: 0, unit: None, ..run.clone() });
    Life { state, runs: runs.collect(), report: Some(report.into()), ..life.clone() }
}
