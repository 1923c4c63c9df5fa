//! Seeded property tests of the scheduler, the state machine and the formats.

#[path = "../fuzz/parsers.rs"]
mod parsers;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use bgctl::model::bytes::Bytes;
use bgctl::model::claim::{Claim, Exit, Record};
use bgctl::model::machine::{self, Consequence, Event};
use bgctl::model::options::{Dependency, Options};
use bgctl::model::outcome::Phase;
use bgctl::model::pattern::Pattern;
use bgctl::model::queue::{GroupRules, Queue};
use bgctl::model::spec::Job;
use bgctl::model::task::{Life, Place, State, Task};
use bgctl::model::wake::{Wake, WakeKind};
use bgctl::model::{TaskId, TaskRef, amounts, text};
use bgctl::protocol::keeper::Order;
use bgctl::protocol::to_line;
use jiff::Timestamp;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const SLOTS: [Option<u32>; 3] = [None, Some(3), Some(4)];

#[derive(Clone, Debug)]
enum Action {
    Submit { group: usize, weight: u32, priority: i32, after: Vec<(Index, bool)>, delay: u64, retries: u32 },
    Exit(Index, i32),
    KeeperDies(Index),
    Stop(Index),
    Pause(Index, bool),
    PauseGroup(usize, bool),
    Crash,
    Tick,
}

fn action() -> impl Strategy<Value = Action> {
    let submit = (0..3usize, 1..4u32, -1..2i32, vec(any::<(Index, bool)>(), 0..3), 0..3u64, 0..2u32);
    prop_oneof![
        6 => submit.prop_map(|(group, weight, priority, after, delay, retries)| Action::Submit { group, weight, priority, after, delay, retries }),
        4 => (any::<Index>(), 0..2i32).prop_map(|(task, code)| Action::Exit(task, code)),
        1 => any::<Index>().prop_map(Action::KeeperDies),
        1 => any::<Index>().prop_map(Action::Stop),
        2 => any::<(Index, bool)>().prop_map(|(task, paused)| Action::Pause(task, paused)),
        1 => (0..3usize, any::<bool>()).prop_map(|(group, paused)| Action::PauseGroup(group, paused)),
        1 => Just(Action::Crash),
        2 => Just(Action::Tick),
    ]
}

/// The daemon's part, without I/O.
#[derive(Default)]
struct World {
    tasks: Vec<Task>,
    ends: Vec<u32>,
    paused_groups: [bool; 3],
    queue: Queue,
    now: Timestamp,
}

fn placed_in(slots: Vec<u32>) -> Event {
    Event::Placed(Place {
        seat: None,
        share: Default::default(),
        keeper: String::new(),
        unit: None,
        boot: None,
        slots,
    })
}

fn claim_of(task: u64, attempt: u32) -> Claim {
    let (boot, started_at) = (String::new(), SystemTime::UNIX_EPOCH);
    Claim {
        version: 1,
        task,
        run: attempt,
        slot: None,
        boot,
        keeper_pid: 1,
        started_at,
        log_start: 0,
        pipe: None,
        command: None,
        paused: false,
        has_stalled: false,
        peak: 0,
        survivors: vec![],
    }
}

fn record_of(task: u64, attempt: u32, exit: Exit, ended_at: SystemTime) -> Record {
    Record {
        task,
        run: attempt,
        ended_at,
        exit,
        cause: None,
        usage: Default::default(),
        log_end: 0,
        dropped: 0,
        has_leftovers: false,
    }
}

impl World {
    fn apply(&mut self, index: usize, event: Event) {
        let task = &mut self.tasks[index];
        let consequences = machine::step(&mut task.life, &task.options, event, self.now);
        self.ends[index] += u32::from(consequences.contains(&Consequence::Ended));
        self.queue.update(task, self.now);
        if let Some((doomed, dependency)) = self.queue.next_doomed() {
            self.apply(doomed.0 as usize, Event::DependencyFailed(dependency));
        }
    }

    fn exit(&mut self, index: usize, code: i32) {
        let record = record_of(index as u64, 0, Exit::Code(code), self.now.try_into().unwrap());
        self.apply(index, Event::Recorded { record, rebooted: false, report: None });
    }

    fn recover(&mut self) {
        self.queue = Queue::default();
        for (group, (slots, paused)) in SLOTS.into_iter().zip(self.paused_groups).enumerate() {
            self.queue.set_group(&group.to_string(), GroupRules { slots, paused });
        }
        self.tasks.iter().for_each(|task| self.queue.update(task, self.now));
    }

    fn dependencies<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = (Phase, bool)> {
        task.options.after.iter().map(|dependency| match dependency.task {
            TaskRef::Id(id) => (self.tasks[id.0 as usize].life.phase(), dependency.any_end),
            _ => unreachable!(),
        })
    }

    fn act(&mut self, action: Action) {
        let count = self.tasks.len();
        match action {
            Action::Submit { group, weight, priority, after, delay, retries } => {
                let dependency = |(other, any_end): &(Index, bool)| Dependency {
                    task: TaskRef::Id(TaskId(other.index(count) as u64)),
                    any_end: *any_end,
                };
                let after = after.iter().filter(|_| count > 0).map(dependency).collect();
                let at = Some(self.now + Duration::from_secs(delay));
                let options = Rc::new(Options {
                    group: Some(group.to_string()),
                    weight: Some(weight),
                    priority,
                    after,
                    retries,
                    at,
                    ..Options::default()
                });
                let task = Task {
                    id: TaskId(count as u64),
                    job: Job::Line("true".into()),
                    options,
                    created_at: self.now,
                    life: Life::new(at),
                    damage: None,
                };
                let is_doomed = self
                    .dependencies(&task)
                    .any(|(phase, any_end)| !any_end && Phase::UNSUCCESSFUL.contains(&phase));
                self.queue.update(&task, self.now);
                self.tasks.push(task);
                self.ends.push(0);
                if is_doomed {
                    self.queue.doom(TaskId(count as u64), TaskId(0));
                    self.apply(count, Event::Resume);
                }
            }
            Action::PauseGroup(group, paused) => {
                self.paused_groups[group] = paused;
                self.queue.set_group(&group.to_string(), GroupRules { slots: SLOTS[group], paused });
            }
            Action::Crash => {
                let next = self.queue.next();
                self.recover();
                assert_eq!(self.queue.next(), next);
            }
            Action::Tick => self.now += Duration::from_secs(1),
            _ if count == 0 => {}
            Action::Exit(task, code) => self.exit(task.index(count), code),
            Action::KeeperDies(task) => {
                self.apply(task.index(count), Event::Abandoned { rebooted: false, report: None })
            }
            Action::Stop(task) => self.apply(task.index(count), Event::Stop { grace: Duration::ZERO }),
            Action::Pause(task, paused) => {
                self.apply(task.index(count), if paused { Event::Pause } else { Event::Resume })
            }
        }
        self.start_what_may_start();
    }

    fn start_what_may_start(&mut self) {
        self.queue.advance(self.now);
        while let Some((id, slots)) = self.queue.next() {
            let task = &self.tasks[id.0 as usize];
            let group: usize = task.options.group().parse().unwrap();
            assert!(!self.paused_groups[group] && !task.life.paused && task.options.at <= Some(self.now));
            assert!(
                self.dependencies(task)
                    .all(|(phase, any_end)| phase == Phase::Completed || (any_end && phase.is_end()))
            );
            assert_eq!(slots.len() as u32, SLOTS[group].map_or(0, |_| task.options.weight()));
            let peers = || self.tasks.iter().filter(|other| other.options.group == task.options.group);
            let taken: BTreeSet<_> =
                peers().filter_map(|other| other.life.place()).flat_map(|place| &place.slots).collect();
            assert!(slots.iter().all(|slot| !taken.contains(slot) && Some(*slot) < SLOTS[group]));
            let could_start = |other: &&Task| {
                let is_due =
                    matches!(other.life.state, State::Queued { not_before } if not_before <= Some(self.now));
                is_due && !other.life.paused && self.dependencies(other).all(|(phase, _)| phase.is_end())
            };
            let first = peers().filter(could_start).min_by_key(|other| (-other.options.priority, other.id));
            assert_eq!(first.map(|first| first.id), Some(id), "nothing overtakes");
            self.apply(id.0 as usize, placed_in(slots));
            self.apply(id.0 as usize, Event::Claimed(claim_of(id.0, 0)));
        }
    }
}

#[test]
fn a_slot_that_was_passed_on_stays_taken_when_its_first_holder_ends() {
    let mut world = World { paused_groups: [true; 3], ..World::default() };
    world.recover();
    (0..3).for_each(|_| {
        world.act(Action::Submit { group: 1, weight: 1, priority: 0, after: vec![], delay: 0, retries: 0 })
    });
    for task in [0, 1] {
        world.apply(task, placed_in(vec![0]));
        world.apply(task, Event::Claimed(claim_of(task as u64, 0)));
    }
    world.exit(0, 0);
    world.act(Action::PauseGroup(1, false));
    assert_eq!(world.tasks[2].life.place().unwrap().slots, [1]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn slots_order_and_dependencies_hold_and_every_task_ends_once(actions in vec(action(), 0..120)) {
        let mut world = World::default();
        world.recover();
        actions.into_iter().for_each(|action| world.act(action));
        (0..3).for_each(|group| world.act(Action::PauseGroup(group, false)));
        let tasks = 0..world.tasks.len();
        tasks.clone().for_each(|task| world.apply(task, Event::Resume));
        for _ in 0..3 * tasks.len() + 5 {
            world.act(Action::Tick);
            tasks.clone().for_each(|task| world.exit(task, 0));
        }
        prop_assert!(world.ends.iter().all(|&ends| ends == 1));
        prop_assert_eq!(world.queue.unfinished(), 0);
    }

    #[test]
    fn any_bytes_cross_the_wire_as_one_line(bytes in vec(any::<u8>(), 0..40), words in ".*") {
        for sent in [Bytes(bytes), Bytes::from(words)] {
            let line = to_line(&Order::Input { key: String::new(), bytes: sent.clone(), close: false });
            prop_assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
            let is_intact = matches!(serde_json::from_slice(&line), Ok(Order::Input { bytes, .. }) if bytes == sent);
            prop_assert!(is_intact);
        }
    }

    #[test]
    fn each_parser_holds_for_its_seeds_with_a_little_damage(edits in vec(any::<(Index, u8)>(), 0..4), cut: Option<Index>) {
        for (name, check) in parsers::ALL {
            for seed in std::fs::read_dir(format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
                let mut input = std::fs::read(seed.unwrap().path()).unwrap();
                let length = input.len();
                edits.iter().for_each(|(at, byte)| input[at.index(length)] = *byte);
                check(&input[..cut.map_or(length, |at| at.index(length))]);
            }
        }
    }

    #[test]
    fn searching_many_lines_is_searching_each(source in r"[abB ]{1,3}|/(\^|a|b|\\s|\[\^a\]|\.|\$|b\*|\\b|\\A){1,4}/i?", output in "(a|b|B| |\n|\r|é|\x1b\\[1m){0,40}") {
        let Ok(pattern) = Pattern::parse(&source) else { return Ok(()) };
        let matches_alone = |line: &&str| pattern.lines(line.as_bytes()).count() > 0;
        let expected: Vec<_> = output.split_inclusive('\n').filter(matches_alone).map(str::as_bytes).collect();
        prop_assert_eq!(pattern.lines(output.as_bytes()).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn any_pattern_and_output_give_a_short_plain_excerpt(source in ".{0,8}|/.{0,8}/", output in vec(any::<u8>(), 0..200)) {
        let Ok(pattern) = Pattern::parse(&source) else { return Ok(()) };
        let excerpt = pattern.excerpt(&output, 20);
        prop_assert!(excerpt.chars().count() <= 20 && !excerpt.contains('\x1b'));
    }

    #[test]
    fn a_wake_is_small_and_quotes_all_of_its_output(name in ".{0,300}", output in "(.|\n){0,40}", repeats in 1..200usize) {
        let options = Rc::new(Options { name: Some(name), ..Options::default() });
        let task = Task { id: TaskId(1), job: Job::Line("true".into()), options, created_at: Timestamp::UNIX_EPOCH, life: Life::new(None), damage: None };
        let wake = Wake::new(WakeKind::Output, &task, text::plain(output.repeat(repeats).as_bytes()), "/log".into());
        prop_assert!(wake.text.len() < 4000 && wake.text.lines().skip(3).all(|line| line.starts_with("> ")));
    }

    #[test]
    fn amounts_read_back_as_they_are_shown(seconds in 0..3600u64, junk in ".{0,12}") {
        let duration = Duration::from_secs(seconds);
        prop_assert_eq!(amounts::parse_duration(&amounts::short_duration(duration)), Ok(duration));
        prop_assert!(amounts::parse_duration(&junk).and(amounts::parse_size(&junk)).err().is_none_or(|error| error.contains(junk.trim())));
    }
}
