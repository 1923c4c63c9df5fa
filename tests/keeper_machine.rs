//! Seeded property tests of a keeper's machine and the pool, against a simulated keeper that may be
//! killed, lose its file or its daemon, or be rebooted at any step.

use std::time::{Duration, SystemTime};

use bgctl::model::TaskId;
use bgctl::model::claim::{Claim, Exit, Record, Status};
use bgctl::model::keeper::{
    Action, Chore, Event, Fault, Keeper, Origin, Presence, Profile, Reuse, RunId, State,
};
use bgctl::model::machine::{self, Consequence};
use bgctl::model::options::{Limits, Options};
use bgctl::model::outcome::{Phase, Reason};
use bgctl::model::pool::Pool;
use bgctl::model::task::{self, Life, Place};
use bgctl::sys::process::Identity;
use jiff::Timestamp;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const TASK: TaskId = TaskId(7);
const NAME: &str = "keeper";

#[derive(Clone, Copy, Debug)]
enum Step {
    /// The keeper takes its next step.
    Work,
    /// The daemon reads its file.
    Read,
    Kill,
    DeleteFile,
    NewDaemon,
    /// With whether the file's last writes had reached the disk.
    Reboot(bool),
}

/// What the keeper has really done.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Progress {
    Assigned,
    Claimed,
    Started,
    Identified,
    Recorded,
    Ready,
}

struct World {
    pool: Pool,
    life: Life,
    progress: Progress,
    is_alive: bool,
    has_leftovers: bool,
    /// Some process of the task lives.
    has_processes: bool,
    file: Status,
    has_rebooted: bool,
    ends: usize,
    is_forgotten: bool,
}

fn claim(task: TaskId, command: Option<Identity>) -> Claim {
    Claim {
        version: 2,
        task: task.0,
        run: 1,
        slot: None,
        boot: String::new(),
        keeper_pid: 1,
        started_at: SystemTime::UNIX_EPOCH,
        log_start: 0,
        pipe: None,
        command,
        paused: false,
        has_stalled: false,
        peak: 0,
        survivors: Vec::new(),
    }
}

fn ended(task: TaskId, after: Duration, has_leftovers: bool) -> Status {
    let record = Record {
        task: task.0,
        run: 1,
        ended_at: SystemTime::UNIX_EPOCH + after,
        exit: Exit::Code(3),
        cause: None,
        usage: Default::default(),
        log_end: 0,
        dropped: 0,
        has_leftovers,
    };
    Status {
        is_intact: true,
        claim: Some(claim(task, Some(Identity { pid: 2, start_ticks: 1 }))),
        record: Some(record),
    }
}

fn ready() -> Event {
    Event::Seen(Presence::Ready, Box::default())
}

impl World {
    /// The task is placed with a keeper whose file may still speak of an earlier one.
    fn new(is_reused: bool, has_leftovers: bool) -> Self {
        let (mut pool, mut life) = (Pool::new(10), Life::new(None));
        pool.insert(NAME.into(), Keeper::launched(Profile::Process, None));
        pool.step(NAME, &ready());
        pool.step(NAME, &Event::Assign(RunId { task: TASK, number: 1 }, None));
        life.state = task::State::Starting(Place {
            keeper: NAME.into(),
            unit: None,
            slots: Vec::new(),
            seat: None,
            share: Default::default(),
            boot: None,
        });
        let file = if is_reused {
            ended(TaskId(6), Duration::ZERO, false)
        } else {
            Status { is_intact: true, ..Status::default() }
        };
        Self {
            pool,
            life,
            progress: Progress::Assigned,
            is_alive: true,
            has_leftovers,
            has_processes: false,
            file,
            has_rebooted: false,
            ends: 0,
            is_forgotten: false,
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Work if self.is_alive => self.work(),
            Step::Work => {}
            Step::Read => self.read(),
            Step::Kill => self.is_alive = false,
            Step::DeleteFile => self.file = Status::default(),
            Step::NewDaemon => self.recover(),
            Step::Reboot(was_synced) => {
                (self.is_alive, self.has_processes, self.has_rebooted) = (false, false, true);
                if !was_synced {
                    self.file = Status { is_intact: true, ..Status::default() };
                }
                self.recover();
            }
        }
    }

    fn work(&mut self) {
        let last = ended(TASK, Duration::ZERO, self.has_leftovers);
        self.progress = match self.progress {
            Progress::Assigned => {
                self.file = Status { is_intact: true, claim: Some(claim(TASK, None)), record: None };
                Progress::Claimed
            }
            Progress::Claimed => {
                self.has_processes = true;
                Progress::Started
            }
            Progress::Started => {
                self.file = Status { record: None, ..last };
                Progress::Identified
            }
            Progress::Identified => {
                (self.file, self.has_processes) = (last, self.has_leftovers);
                Progress::Recorded
            }
            Progress::Recorded | Progress::Ready => {
                self.has_processes = false;
                Progress::Ready
            }
        };
    }

    fn recover(&mut self) {
        let origin = if self.has_rebooted { Origin::EarlierBoot } else { Origin::Adopted };
        let keeper = match self.life.state {
            _ if self.is_forgotten => return,
            task::State::Starting(_) => Keeper::placed(origin, RunId { task: TASK, number: 1 }, false),
            task::State::Running(_) => Keeper::placed(origin, RunId { task: TASK, number: 1 }, true),
            _ => Keeper::unplaced(origin, &self.file),
        };
        self.pool = Pool::new(10);
        self.pool.insert(NAME.into(), keeper);
    }

    fn read(&mut self) {
        let presence = match (self.is_alive, self.progress) {
            (false, _) => Presence::Gone(Fault::Passing(String::new())),
            (true, Progress::Ready) => Presence::Ready,
            (true, _) => Presence::Busy,
        };
        let seen = Event::Seen(presence, self.file.clone().into());
        while self.feed(&seen) {
            self.feed(&Event::Settled(None));
        }
    }

    /// Returns whether there is a run to settle.
    fn feed(&mut self, event: &Event) -> bool {
        let mut must_settle = false;
        for action in self.pool.step(NAME, event) {
            match action {
                Action::Apply(task, event) => {
                    assert_eq!(task, TASK);
                    let consequences =
                        machine::step(&mut self.life, &Options::default(), event, Timestamp::UNIX_EPOCH);
                    self.ends += usize::from(consequences.contains(&Consequence::Ended));
                }
                Action::Do(Chore::Settle { orphaned, .. }) => {
                    assert!(
                        orphaned.is_none() || !self.has_rebooted,
                        "a pid of an earlier boot is signalled"
                    );
                    assert!(
                        orphaned.is_none() || !self.is_alive || !self.has_processes,
                        "a kept task is killed"
                    );
                    self.has_processes &= orphaned.is_none();
                    must_settle = true;
                }
                Action::Acknowledge => {
                    assert_eq!(self.ends, 1, "a record is given up before its end is stored")
                }
                Action::Forget => {
                    assert!(!self.is_alive && self.life.place().is_none());
                    self.is_forgotten = true;
                }
                Action::Do(Chore::Follow(_)) | Action::Unpark(_) | Action::HoldUp(_) | Action::Dismiss => {}
            }
        }
        must_settle
    }
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => Just(Step::Work),
        6 => Just(Step::Read),
        1 => Just(Step::Kill),
        1 => Just(Step::DeleteFile),
        2 => Just(Step::NewDaemon),
        1 => any::<bool>().prop_map(Step::Reboot),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_run_ends_once_or_is_queued_again_unstarted(steps in vec(step(), 0..16), is_reused: bool, has_leftovers: bool) {
        let mut world = World::new(is_reused, has_leftovers);
        let is_file_kept = !steps.iter().any(|step| matches!(step, Step::DeleteFile | Step::Reboot(false)));
        for step in steps.into_iter().chain([Step::Kill, Step::Read]) {
            world.take(step);
            let is_over = !world.is_alive || world.progress >= Progress::Recorded;
            prop_assert!(world.life.place().is_some() || is_over, "a task that runs has lost its place");
            prop_assert!(!is_file_kept || !world.has_processes || world.pool.has(TASK), "nothing could stop its processes");
        }
        prop_assert!(world.is_forgotten && world.pool.names().count() == 0 && !world.pool.has(TASK));
        prop_assert!(!is_file_kept || !world.has_processes);
        match world.life.end() {
            None => prop_assert!(world.progress == Progress::Assigned && world.life.phase() == Phase::Queued && world.life.place().is_none()),
            Some((_, outcome)) if outcome.state == Phase::Interrupted => {
                prop_assert!(!is_file_kept || world.progress < Progress::Recorded, "a true status is lost");
                prop_assert!(outcome.reason == Reason::Lost || world.has_rebooted);
            }
            Some((_, outcome)) => prop_assert!(outcome.exit_code == Some(3) && world.progress >= Progress::Recorded),
        }
        prop_assert_eq!(world.ends, usize::from(world.life.end().is_some()));
    }

    #[test]
    fn a_unit_is_used_again_only_within_a_batch_of_brief_clean_tasks_without_limits(
        batch in proptest::option::of(1..3u64),
        has_limit: bool,
        millis in 0..2000u64,
        has_leftovers: bool,
    ) {
        let limits = Limits { max_procs: has_limit.then_some(9), ..Limits::default() };
        let (profile, batch, mut pool) = (Profile::Unit { gentle: false, limits }, batch.map(TaskId), Pool::new(10));
        pool.insert(NAME.into(), Keeper::launched(profile, None));
        let end = Event::Seen(Presence::Busy, ended(TASK, Duration::from_millis(millis), has_leftovers).into());
        for event in [ready(), Event::Assign(RunId { task: TASK, number: 1 }, batch), end, Event::Settled(None), ready()] {
            pool.step(NAME, &event);
        }
        let may_stay = batch.is_some() && !has_limit && millis < 1000 && !has_leftovers;
        let keeper = pool.get(NAME).unwrap();
        prop_assert_eq!((keeper.state == State::Dismissed, keeper.reuse == Reuse::Never), (!may_stay, !may_stay));
        prop_assert_eq!(pool.idle_for(profile, batch).is_some(), may_stay);
        prop_assert_eq!((pool.idle_for(profile, None), pool.idle_for(profile, Some(TaskId(3)))), (None, None));
        prop_assert_eq!((pool.surplus(true).len(), pool.surplus(false).len()), (0, usize::from(may_stay)));
    }
}
