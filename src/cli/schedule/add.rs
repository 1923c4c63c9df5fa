//! `bgctl schedule add`.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::report;
use crate::cli::run::Args as RunArgs;
use crate::cli::{output, prompt, submit, sweep};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::model::amounts::parse_duration;
use crate::model::options::TaskOptions;
use crate::model::schedule::timing::Timing;
use crate::model::schedule::{self, Overlap, ScheduleView};
use crate::protocol::requests::AddSchedule;
use crate::schedule::calendar;

#[derive(clap::Args)]
#[command(
    subcommand_value_name = "JOB",
    disable_help_subcommand = true,
    after_help = "Its tasks make no exit wake unless given --inbox, and are kept for 30 days unless given --keep.

Examples:
  bgctl schedule add sync --every 15m run -- rclone sync docs remote:docs
  bgctl schedule add report --calendar 'Mon..Fri 08:00' prompt 'Sum up the new commits'
  bgctl schedule add build --cron '0 * * * *' --overlap replace run --post-on failure -c make"
)]
pub struct Args {
    /// Letters, digits, dots, dashes and underscores
    #[arg(value_parser = schedule::name)]
    name: String,
    #[command(flatten)]
    when: When,
    /// What to do when a run is due and the last one has not ended
    #[arg(long, value_name = "POLICY", default_value = "skip")]
    overlap: Overlap,
    /// Replace any schedule of this name
    #[arg(long)]
    force: bool,
    #[command(subcommand)]
    job: Job,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct When {
    /// At this interval, counted from now: 90s, 5m, 1d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    every: Option<Duration>,
    /// At the times of a systemd calendar expression: daily, 'Mon..Fri 08:00'
    #[arg(long, value_name = "SPEC")]
    calendar: Option<String>,
    /// At the times of a cron expression: '30 2 * * mon-fri', @daily
    #[arg(long, value_name = "SPEC")]
    cron: Option<String>,
}

#[derive(clap::Subcommand)]
enum Job {
    /// A command, with the options of bgctl run
    Run(RunArgs),
    /// A prompt, with the options of bgctl prompt
    Prompt(prompt::Args),
    /// A sweep, with the options of bgctl sweep; its table or lines are read now
    Sweep(Box<sweep::Args>),
}

pub fn run(client: &mut Client, Args { name, when, overlap, force, job }: Args, json: bool) -> Result<()> {
    let timing = when.timing()?;
    let times = next_times(&timing)?;
    let single = |(jobs, mut options)| {
        drop_exit_wake(&mut options);
        submit::submission(jobs, options, &client.inbox)
    };
    let submission = Box::new(match job {
        Job::Run(args) => single(args.into_parts()?)?,
        Job::Prompt(args) => single(args.into_parts()?)?,
        Job::Sweep(mut args) => {
            drop_exit_wake(&mut args.options);
            let is_dry = args.dry_run;
            let draft = sweep::Draft::new(*args, &client.inbox)?;
            if is_dry {
                return sweep::dry_run::print(&draft, json);
            }
            draft.store(client)?
        }
    });
    let (view, notice) = send(client, AddSchedule { name, timing, overlap, submission, replaces: force })?;
    output::remark(notice);
    report::describe(view, times, json)
}

/// Unless an inbox is named, nobody would read it.
fn drop_exit_wake(options: &mut TaskOptions) {
    options.no_notify_exit |= options.inbox.is_none();
}

/// Refuses a timing that has none.
pub fn next_times(timing: &Timing) -> Result<Vec<Timestamp>> {
    let times = calendar::times_after(timing, Timestamp::now(), report::TIMES_SHOWN)?;
    if times.is_empty() {
        return Err(Error::usage(format!(
            "'{}' would never fire; name a day that is still to come",
            timing.describe()
        )));
    }
    Ok(times)
}

/// Gives the tasks what every schedule's have. Returns a notice too, if there is one.
pub fn send(client: &mut Client, mut addition: AddSchedule) -> Result<(ScheduleView, Option<String>)> {
    let options = &mut addition.submission.options;
    *options = options.for_schedule(&addition.name)?;
    client.call(addition)
}

impl When {
    fn timing(self) -> Result<Timing> {
        // Local time is the caller's. Without TZ, it goes on following the machine's setting.
        let is_chosen =
            std::env::var_os("TZ").is_some_and(|zone| !zone.as_encoded_bytes().ends_with(b"/etc/localtime"));
        let zone = (is_chosen && self.every.is_none()).then(TimeZone::system);
        let nameless =
            || Error::usage("TZ names no zone that a timer could follow; write it like Europe/Berlin");
        let zone = zone.as_ref().map(|zone| zone.iana_name().ok_or_else(nameless)).transpose()?;
        match (self.every, self.cron) {
            (Some(period), _) => Timing::every(period, Timestamp::now()),
            (_, Some(expression)) => Timing::cron(&expression, zone),
            _ => calendar::timing(&self.calendar.unwrap_or_default(), zone),
        }
    }
}
