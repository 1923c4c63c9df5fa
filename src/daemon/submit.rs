//! Taking new tasks. Everything is checked before anything is stored: all are taken, or none.

use jiff::Timestamp;

use super::{Core, journal, notifier, schedules};
use crate::error::{Error, Kind, Result};
use crate::model::bytes::Bytes;
use crate::model::machine::Event;
use crate::model::pattern::Pattern;
use crate::model::spec::{Job, Options, Stdin, Submission};
use crate::model::task::{Life, Phase};
use crate::model::{Inbox, TaskId, TaskRef, text};
use crate::protocol::requests::LARGEST_BATCH;
use crate::{drivers, programs};

/// The kernel's limit on one argument or variable.
const LONGEST_WORD: usize = (128 << 10) - 1;
/// The kernel's limit on all of them, under the usual stack limit.
const LARGEST_ARGV: usize = 2 << 20;
const LARGEST_PROMPT: usize = 8 << 20;
const MOST_DEPENDENCIES: usize = 1_000_000;
const SMALLEST_LOG_MAX: u64 = 1 << 10;
const SMALLEST_MEMORY: u64 = 4 << 20;

impl Core {
    pub fn submit(&mut self, mut submission: Submission, own_inbox: &Inbox) -> Result<Vec<TaskId>> {
        self.check(&mut submission, own_inbox)?;
        self.admit(submission)
    }

    /// Refuses a bad submission, and fills in what it leaves to the settings.
    pub fn check(&mut self, submission: &mut Submission, own_inbox: &Inbox) -> Result<()> {
        self.check_as(submission, own_inbox, false)
    }

    /// `will_wait` is for a task whose dependencies are yet to be made.
    pub fn check_as(
        &mut self,
        submission: &mut Submission,
        own_inbox: &Inbox,
        will_wait: bool,
    ) -> Result<()> {
        let settings = self.settings.current()?;
        if self.store.disk_is_full() {
            return Err(Error::failed(format!(
                "the disk of {} is full; make room, with bgctl clear for one",
                self.paths.state.display()
            )));
        }
        if submission.jobs.len() > LARGEST_BATCH {
            return Err(Error::usage(format!("a batch may have at most {LARGEST_BATCH} lines; split it")));
        }
        if submission.jobs.len() * submission.options.after.len() > MOST_DEPENDENCIES {
            return Err(Error::usage(
                "tasks times dependencies is past the limit of 1,000,000; let them wait for one task that waits for the rest",
            ));
        }
        let options = &mut submission.options;
        check_options(options)?;
        if let Some(Job::Program(_) | Job::Line(_)) = submission.jobs.first() {
            options.gentle |= settings.commands.gentle;
            options.group = options.group.take().or(settings
                .commands
                .group
                .clone()
                .filter(|_| options.location.is_here()));
        }
        for dependency in &mut options.after {
            dependency.task = TaskRef::Id(self.resolve(&dependency.task, own_inbox)?);
        }
        if let Some(slots) = self
            .group(options.group())?
            .rules
            .slots
            .filter(|&slots| options.weight() > slots && options.location.host().is_none())
        {
            return Err(Error::failed(format!(
                "a weight of {} does not fit the {slots} slots of group '{}'",
                options.weight(),
                options.group()
            )));
        }
        if options.location.is_here() {
            self.backends.check(options.location.backend(), &options.limits)?;
        }
        if let Some(job) = submission.jobs.first() {
            notifier::check(&settings, job, &mut options.post)?;
        }
        // An earlier task may be about to make the folder, or to build the program.
        let options = &submission.options;
        if options.location.host().is_none()
            && !will_wait
            && !self.awaits_others(options)
            && !options.cwd.as_path().is_dir()
        {
            return Err(Error::failed(format!(
                "there is no folder '{}'; create it, or give another with --cwd",
                options.cwd.lossy()
            )));
        }
        let starts_now = !will_wait && self.could_start_now(options, Timestamp::now());
        for job in &submission.jobs {
            check_size(job, submission)?;
            if drivers::needs_driver(job, options) {
                if options.stdin != Stdin::Null {
                    return Err(Error::usage("--stdin and --tty are for commands on this machine"));
                }
                drivers::check(job, submission, &settings)?;
            } else if let Job::Program(argv) = job {
                check_program(argv, submission, starts_now)?;
            }
        }
        Ok(())
    }

    /// Stores a submission that has passed [`Self::check`].
    pub fn admit(&mut self, Submission { jobs, options, environment }: Submission) -> Result<Vec<TaskId>> {
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let now = Timestamp::now();
        let life = Life::new(not_before(&options, now));
        let has_to_wait = !self.could_start_now(&options, now) && jobs.len() == 1;
        let mut failed_dependency = None;
        for dependency in options.after.iter().filter(|dependency| !dependency.any_end) {
            if let TaskRef::Id(other) = dependency.task
                && Phase::UNSUCCESSFUL.contains(&self.task(other)?.life.phase())
            {
                failed_dependency = Some(other);
            }
        }
        let tasks = self.store.add_tasks(jobs, options, &environment, &life, now)?;

        for task in &tasks {
            self.reschedule(task, now);
            match failed_dependency {
                Some(other) => self.apply(task.id, Event::DependencyFailed(other))?,
                None if has_to_wait => self.announce(task, "queued")?,
                None => {}
            }
        }
        schedules::on_new_work(self);
        Ok(tasks.iter().map(|task| task.id).collect())
    }

    fn awaits_others(&self, options: &Options) -> bool {
        options
            .after
            .iter()
            .any(|dependency| matches!(dependency.task, TaskRef::Id(other) if self.queue.contains(other)))
    }

    fn could_start_now(&self, options: &Options, now: Timestamp) -> bool {
        !self.awaits_others(options)
            && not_before(options, now).is_none()
            && self.queue.has_room(options.group(), options.weight())
    }
}

fn not_before(options: &Options, now: Timestamp) -> Option<Timestamp> {
    options.delay.and_then(|delay| now.checked_add(delay).ok()).max(options.at).filter(|&time| time > now)
}

fn check_options(options: &Options) -> Result<()> {
    let limits = options.limits;
    let fault = if options.log_max.is_some_and(|most| most < SMALLEST_LOG_MAX) {
        "--log-max must be at least 1K"
    } else if limits.memory.is_some_and(|bytes| bytes < SMALLEST_MEMORY) {
        "--memory must be at least 4M; give a unit, as in 512M or 2G"
    } else if limits.cpus.is_some_and(|cpus| !(0.01..=1e6).contains(&cpus)) {
        "--cpus must be at least 0.01"
    } else if limits.max_procs == Some(0) || options.weight == Some(0) {
        "--max-procs and --weight must be at least 1"
    } else if options.journal && !journal::is_available() {
        "--journal needs journald, which does not run here"
    } else if options.name.as_deref().is_some_and(|name| !matches!(name.parse(), Ok(TaskRef::Name(_)))) {
        "a name must not be empty, a number or pid:N, which would read as another task"
    } else {
        let pattern = options.output.as_ref().and_then(|rule| rule.pattern.as_deref());
        return pattern.map_or(Ok(()), |pattern| Pattern::parse(pattern).map(drop).map_err(Error::usage));
    };
    Err(Error::usage(fault))
}

fn check_size(job: &Job, submission: &Submission) -> Result<()> {
    let words = match job {
        Job::Program(argv) => &argv[..],
        Job::Line(line) => std::slice::from_ref(line),
        Job::Prompt(prompt)
            if prompt.text.len() + prompt.context.as_ref().map_or(0, String::len) > LARGEST_PROMPT =>
        {
            return Err(Error::usage(
                "the prompt is larger than the limit of 8 MiB; name a file in it instead",
            ));
        }
        Job::Prompt(_) | Job::Watch(_) => return Ok(()),
    };
    let variables = submission.environment.env.iter().map(|(name, value)| name.0.len() + 1 + value.0.len());
    let lengths = || words.iter().map(|word| word.0.len()).chain(variables.clone());
    let fault = if words.first().is_none_or(|first| first.0.trim_ascii().is_empty()) {
        "the command is empty"
    } else if words.iter().any(|word| word.0.contains(&0)) {
        "the command holds a NUL byte, which no program can be given"
    } else if lengths().any(|length| length > LONGEST_WORD) {
        "an argument, shell line or variable is longer than the kernel's limit of 128 KiB; put it in a file"
    } else if lengths().map(|length| length + 1 + size_of::<usize>()).sum::<usize>() > LARGEST_ARGV {
        "the arguments and the environment are larger than the limit of 2 MiB; put them in a file"
    } else {
        return Ok(());
    };
    Err(Error::usage(fault))
}

fn check_program(argv: &[Bytes], submission: &Submission, starts_now: bool) -> Result<()> {
    let (program, cwd) = (&argv[0], submission.options.cwd.as_path());
    let is_shell_line = program.0.iter().any(|byte| b" |&;<>$=".contains(byte))
        && !program.0.starts_with(b"/")
        && !program.0.starts_with(b"./");
    if !(starts_now || is_shell_line)
        || programs::find(program.as_os_str(), &submission.environment, cwd).is_some()
    {
        return Ok(());
    }
    let name = text::first_chars(&program.lossy(), 200).into_owned();
    let message = if cwd.join(program.as_path()).is_file() && program.0.contains(&b'/') {
        format!("'{name}' is not executable; chmod +x it, or name its interpreter first")
    } else if program.0.iter().any(|byte| b" |&;<>$=".contains(byte)) {
        format!("there is no program '{name}'; to run a shell line, use bgctl run -c")
    } else {
        format!(
            "there is no program '{name}'; check its spelling and PATH, or use -c for a shell's own commands"
        )
    };
    Err(Error::new(Kind::NoProgram, message))
}
