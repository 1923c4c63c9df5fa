//! A run's peak of anonymous and shared memory, from which later runs' reservations are learnt. The
//! kernel's own peaks count page cache, and no event tells of growth, so this takes samples.

use std::io;
use std::time::{Duration, Instant};

use crate::model::claim::Claim;
use crate::model::resources::peaks::SMALLEST;
use crate::protocol::keeper::Assignment;
use crate::sys::memory::{self, Footprint};
use crate::sys::process;

/// A shorter run costs no sample.
const SHORTEST_WAIT: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT_AT_REST: Duration = Duration::from_secs(10);
/// Without CPU time for this long, a run is at rest.
const REST: Duration = Duration::from_millis(200);
/// A wait is at least this many times as long as the sample before it took.
const THRIFT: u32 = 50;

pub struct Sampler {
    /// It is in a sweep or a limited group. Any other is sampled only until it first rests, so that
    /// a sleeping task's keeper sleeps too.
    has_slot: bool,
    started_at: Instant,
    due: Option<Instant>,
    cpu_ticks: u64,
    busy_at: Instant,
    highest: Footprint,
}

impl Sampler {
    pub fn new(assignment: &Assignment) -> Self {
        let now = Instant::now();
        Self {
            has_slot: assignment.slot.is_some(),
            started_at: now,
            due: Some(now + SHORTEST_WAIT),
            cpu_ticks: 0,
            busy_at: now,
            highest: Footprint::default(),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    pub fn sample_if_due(&mut self, claim: &mut Claim, command: Option<i32>) -> io::Result<()> {
        let now = Instant::now();
        if self.due.is_none_or(|due| now < due) {
            return Ok(());
        }
        let processes = process::below(claim.keeper_pid, command)?;
        let cpu_ticks = processes.iter().map(|process| process.cpu_ticks).sum();
        if cpu_ticks != self.cpu_ticks {
            (self.cpu_ticks, self.busy_at) = (cpu_ticks, now);
        }
        let Footprint { held, mapped } = memory::footprint(&processes, self.highest.held.max(SMALLEST))?;
        self.highest =
            Footprint { held: self.highest.held.max(held), mapped: self.highest.mapped.max(mapped) };
        // Each change of the claim wakes the daemon.
        if self.highest.held >= SMALLEST.max(claim.peak + claim.peak / 8) {
            claim.peak = self.highest.held;
        }

        let rested = now - self.busy_at;
        let wait_at_rest = if self.has_slot { (rested / 4).min(LONGEST_WAIT_AT_REST) } else { rested };
        let wait = ((now - self.started_at) / 8)
            .clamp(SHORTEST_WAIT, LONGEST_WAIT)
            .max(wait_at_rest)
            .max(now.elapsed() * THRIFT);
        self.due = (self.has_slot || rested < REST).then(|| Instant::now() + wait);
        Ok(())
    }

    /// `largest_process` is the kernel's peak of one process. It misses no burst between two samples,
    /// but counts mapped files, so it is believed only of a run that was seen to map little.
    pub fn finish(&mut self, claim: &mut Claim, largest_process: u64) {
        let Footprint { held, mapped } = self.highest;
        let burst = if mapped <= largest_process / 8 { largest_process - mapped } else { 0 };
        (claim.peak, self.due) = (held.max(burst), None);
    }
}
