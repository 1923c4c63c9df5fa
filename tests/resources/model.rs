//! A seeded property test of the queue and the sharing of GPUs and memory together, without I/O.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bgctl::model::TaskId;
use bgctl::model::machine::{self, Event};
use bgctl::model::options::Options;
use bgctl::model::queue::{GroupRules, Queue};
use bgctl::model::resources::gpus::Card;
use bgctl::model::resources::line::{Need, Turn};
use bgctl::model::resources::{Memory, Resources, Tenure, Verdict};
use bgctl::model::spec::Job;
use bgctl::model::task::{Life, Place, Share, State, Task};
use jiff::Timestamp;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const GPUS: usize = 3;
const MEMORY: u64 = 100;
const SLOTS: [Option<u32>; 3] = [None, Some(1), Some(3)];
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

#[derive(Clone, Debug)]
enum Action {
    /// The queue cannot see a learnt reservation in the task's options.
    Submit {
        group: usize,
        need: Need,
        is_learnt: bool,
    },
    End {
        task: Index,
        has_leftovers: bool,
    },
    EndLeftovers,
    /// Another's process starts or stops computing on this GPU.
    Stranger(usize),
    Crash,
}

fn action() -> impl Strategy<Value = Action> {
    let need = (prop_oneof![Just(0), 1..=GPUS as u32], prop_oneof![Just(0), 1..MEMORY + 20]);
    prop_oneof![
        6 => (0..3usize, need, any::<bool>()).prop_map(|(group, (gpus, memory), is_learnt)| Action::Submit { group, need: Need { gpus, memory }, is_learnt }),
        5 => (any::<Index>(), 0..5).prop_map(|(task, chance)| Action::End { task, has_leftovers: chance == 0 }),
        1 => Just(Action::EndLeftovers),
        1 => (0..GPUS).prop_map(Action::Stranger),
        1 => Just(Action::Crash),
    ]
}

/// The daemon's part. Readings are so slow that one is stale by the time that the next has come.
struct World {
    tasks: Vec<(Task, Need)>,
    leftovers: Vec<(TaskId, Share)>,
    strangers: [bool; GPUS],
    queue: Queue,
    resources: Resources,
    now: Instant,
}

impl World {
    fn new() -> Self {
        let (tasks, leftovers, strangers, queue, resources) = Default::default();
        let mut world = Self { tasks, leftovers, strangers, queue, resources, now: Instant::now() };
        world.act(Action::Crash);
        world
    }

    fn running(&self) -> impl Iterator<Item = (TaskId, &Share)> {
        self.tasks.iter().filter_map(|(task, _)| Some((task.id, &task.life.place()?.share)))
    }

    /// Those that are queued, and that their group has a slot for.
    fn waiting(&self) -> impl Iterator<Item = &(Task, Need)> {
        self.tasks.iter().filter(|(task, _)| {
            let group = self.queue.group(task.options.group()).unwrap();
            matches!(task.life.state, State::Queued { .. })
                && group.rules.slots.is_none_or(|slots| group.running < slots as usize)
        })
    }

    fn apply(&mut self, id: TaskId, event: Event) {
        let (task, _) = &mut self.tasks[id.0 as usize];
        machine::step(&mut task.life, &task.options, event, NOW);
        self.queue.update(task, NOW);
    }

    fn end(&mut self, id: TaskId) {
        self.apply(id, Event::Abandoned { rebooted: false, report: None });
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Submit { group, need, is_learnt } => {
                let reserve = (!is_learnt || SLOTS[group].is_none()).then_some(need.memory);
                let options = Options {
                    group: Some(group.to_string()),
                    gpus: need.gpus,
                    reserve,
                    ..Options::default()
                };
                let task = Task {
                    id: TaskId(self.tasks.len() as u64),
                    job: Job::Line("true".into()),
                    options: Rc::new(options),
                    created_at: NOW,
                    life: Life::new(None),
                    damage: None,
                };
                self.queue.update(&task, NOW);
                self.tasks.push((task, need));
            }
            Action::End { task, has_leftovers } => {
                let running: Vec<_> = self.running().map(|(id, share)| (id, share.clone())).collect();
                if !running.is_empty() {
                    self.end(task.get(&running).0);
                    self.leftovers.extend(has_leftovers.then(|| task.get(&running).clone()));
                }
            }
            Action::EndLeftovers => self.leftovers.clear(),
            Action::Stranger(gpu) => self.strangers[gpu] ^= true,
            Action::Crash => {
                let (mut queue, mut resources) = (Queue::default(), Resources::default());
                for (group, slots) in SLOTS.into_iter().enumerate() {
                    queue.set_group(&group.to_string(), GroupRules { slots, paused: false });
                }
                self.tasks.iter().for_each(|(task, _)| queue.update(task, NOW));
                for (task, share) in
                    self.running().chain(self.leftovers.iter().map(|(id, share)| (*id, share)))
                {
                    resources.hold(task, share.clone(), None);
                }
                (self.queue, self.resources) = (queue, resources);
            }
        }
        self.now += Duration::from_secs(10);
        self.settle();
        // The last start may have filled the group of a task that had asked for a reading.
        self.settle();
        self.check();
    }

    fn settle(&mut self) {
        for _ in 0..4 * self.tasks.len() + 4 {
            self.dispatch();
            let wants_cards = self.resources.cards.begin_if_due(self.now);
            let wants_memory = self.resources.memory.begin_if_due(self.now);
            if !wants_cards && !wants_memory {
                return;
            }
            self.now += Duration::from_millis(300);
            if wants_cards {
                let card = |gpu: usize| Card {
                    index: gpu.to_string(),
                    uuid: format!("GPU-{gpu}"),
                    process: self.strangers[gpu].then(|| "1".into()),
                };
                self.resources.cards.take_in(Ok((0..GPUS).map(card).collect()), self.now);
            }
            if wants_memory {
                // Each has used half of its reservation.
                let used = self.running().map(|(task, share)| (task, share.memory / 2));
                let mut memory = Memory { available: MEMORY, used: used.collect() };
                memory.available = MEMORY.saturating_sub(memory.used.values().sum());
                self.resources.memory.take_in(memory, self.now);
            }
        }
        panic!("it takes readings for ever");
    }

    fn dispatch(&mut self) {
        self.queue.lift_bars();
        self.resources.begin_round(|task| match self.leftovers.iter().any(|(other, _)| *other == task) {
            _ if self.queue.is_placed(task) => Tenure::Run,
            true => Tenure::Leftovers,
            false => Tenure::Over,
        });
        while let Some((id, slots)) = self.queue.next() {
            let need = self.tasks[id.0 as usize].1;
            match self.resources.decide(Turn::new(id, 0), need, self.queue.bars(), None, self.now) {
                Verdict::Wait(bars) => self.queue.turn_away(id, need.lane(), bars),
                Verdict::Refuse(cause) => panic!("{cause}"),
                Verdict::Start(share) => {
                    self.check_start(id, need, &share);
                    self.resources.hold(id, share.clone(), None);
                    self.apply(
                        id,
                        Event::Placed(Place {
                            keeper: String::new(),
                            unit: None,
                            slots,
                            seat: None,
                            share,
                            boot: None,
                        }),
                    );
                }
            }
        }
    }

    fn check_start(&self, id: TaskId, need: Need, share: &Share) {
        assert_eq!((share.gpus.len(), share.memory), (need.gpus as usize, need.memory));
        assert!(share.gpus.iter().all(|gpu| !self.strangers[gpu.parse::<usize>().unwrap()]));
        let reserved: u64 = self.running().map(|(_, share)| share.memory).sum();
        assert!(need.memory == 0 || reserved == 0 || reserved + need.memory <= MEMORY);

        let is_disturbed = self.strangers.contains(&true) || !self.leftovers.is_empty();
        for (older, its) in self.waiting().filter(|(task, _)| task.id < id) {
            assert!(
                need.memory == 0 || its.memory == 0 || its.gpus > 0,
                "{id} took the memory of {}",
                older.id
            );
            assert!(
                need.gpus == 0 || its.gpus == 0 || its.memory > 0 || is_disturbed,
                "{id} took the GPUs of {}",
                older.id
            );
        }
    }

    fn check(&self) {
        let shares =
            self.running().map(|(_, share)| share).chain(self.leftovers.iter().map(|(_, share)| share));
        let held: Vec<_> = shares.flat_map(|share| &share.gpus).collect();
        assert_eq!(held.len(), held.iter().collect::<BTreeSet<_>>().len(), "a GPU is given out twice");
        assert!(self.waiting().all(|(_, need)| *need != Need::default()), "one that needs nothing waits");
        if self.waiting().next().is_none() {
            assert_eq!((self.resources.cards.due(), self.resources.memory.due()), (None, None));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_is_given_twice_nobody_is_overtaken_and_every_task_runs(actions in vec(action(), 0..100)) {
        let mut world = World::new();
        actions.into_iter().for_each(|action| world.act(action));
        world.strangers = [false; GPUS];
        world.act(Action::EndLeftovers);
        while let Some(id) = { world.running().next().map(|(id, _)| id) } {
            world.end(id);
            world.act(Action::EndLeftovers);
        }
        prop_assert_eq!(world.queue.unfinished(), 0);
    }
}
