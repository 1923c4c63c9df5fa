//! CPU and memory of running tasks, sampled from `/proc`.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use rustix::param::{clock_ticks_per_second, page_size};

use crate::model::TaskId;
use crate::model::view::TaskView;
use crate::sys::process;

const PERIOD: Duration = Duration::from_secs(1);
const SAMPLES_KEPT: usize = 200;

#[derive(Default)]
pub struct Meter {
    histories: HashMap<TaskId, History>,
    sampled_at: Option<Instant>,
}

/// Newest first.
#[derive(Default)]
pub struct History {
    /// Of one CPU.
    pub percent: VecDeque<u64>,
    /// Resident bytes, summed over its processes.
    pub memory: VecDeque<u64>,
    ticks: Option<(Instant, u64)>,
}

impl Meter {
    pub fn due(&self) -> Instant {
        self.sampled_at.map_or_else(Instant::now, |last| last + PERIOD)
    }

    pub fn of(&self, task: &TaskView) -> Option<&History> {
        self.histories.get(&task.id).filter(|_| task.keeper_pid.is_some())
    }

    /// Forgets any task that is not among these.
    pub fn sample<'a>(&mut self, tasks: impl Iterator<Item = &'a TaskView>) {
        let now = Instant::now();
        let mut earlier = std::mem::take(&mut self.histories);
        // Of work on another machine, only its driver is here.
        for task in tasks.filter(|task| task.host.is_none() && task.remote_id.is_none()) {
            let Some(keeper) = task.keeper_pid else { continue };
            // The next sample makes up for one that fails.
            let Ok(processes) = process::below(keeper, task.pid) else { continue };
            let usages = processes.into_iter().map(|process| (process.cpu_ticks, process.resident_pages));
            let (ticks, pages) = usages.fold((0, 0), |sum, (ticks, pages)| (sum.0 + ticks, sum.1 + pages));
            let mut history = earlier.remove(&task.id).unwrap_or_default();
            if let Some((then, before)) = history.ticks.replace((now, ticks)) {
                let seconds = ticks.saturating_sub(before) as f64 / clock_ticks_per_second() as f64;
                history.percent.push_front((100.0 * seconds / (now - then).as_secs_f64()).round() as u64);
            }
            history.memory.push_front(pages * page_size() as u64);
            history.percent.truncate(SAMPLES_KEPT);
            history.memory.truncate(SAMPLES_KEPT);
            self.histories.insert(task.id, history);
        }
        self.sampled_at = Some(now);
    }
}
