//! `bgctl status`.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::output;
use super::table::{Cell, Table};
use crate::client::Client;
use crate::error::Result;
use crate::model::amounts::{relative, short_duration, short_size};
use crate::model::listing::style_of;
use crate::model::view::{PromptView, TaskView};
use crate::model::{TaskRef, name_of, text};
use crate::protocol::requests::Status;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bgctl status 12
  bgctl status web --json")]
pub struct Args {
    task: TaskRef,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let task: TaskView = Client::from_env()?.call(Status(args.task))?;
    if json {
        return output::print_json(&task);
    }
    let mut table = Table::default();
    table.add([Cell::styled("Task", output::DIM), Cell::styled(task.id, output::BOLD)]);
    table.add([Cell::styled("State", output::DIM), Cell::styled(task.state_summary(), style_of(task.state))]);
    for (label, value) in facts(&task).into_iter().chain(task.prompt.iter().flat_map(prompt_facts)) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            table.add([Cell::styled(label, output::DIM), Cell::new(value)]);
        }
    }
    table.print_uncut()?;
    match task.prompt.and_then(|prompt| prompt.answer.result) {
        Some(result) => output::print(&format!("\n{}\n", text::plain(result.trim_end().as_bytes()))),
        None => Ok(()),
    }
}

type Fact = (&'static str, Option<String>);

fn facts(task: &TaskView) -> Vec<Fact> {
    let (now, zone) = (Timestamp::now(), TimeZone::system());
    let time = |at: Timestamp| {
        format!(
            "{} ({})",
            at.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M:%S"),
            relative(at, now)
        )
    };
    let place = [task.host.clone(), Some(name_of(&task.backend)), task.remote_id.clone(), task.unit.clone()];
    let mut queueing = task.group.clone();
    queueing.extend(task.slot.map(|slot| format!(", slot {slot}")));
    queueing.extend((task.priority != 0).then(|| format!(", priority {}", task.priority)));
    queueing.extend((task.weight != 1).then(|| format!(", weight {}", task.weight)));
    let mut facts = vec![
        ("Because", task.detail.clone()),
        ("Waiting for", task.waiting_for.clone()),
        ("Name", task.name.clone()),
        (
            if task.prompt.is_some() { "Prompt" } else { "Command" },
            Some(text::first_chars(&task.command, 2000).into_owned()),
        ),
        ("Folder", Some(task.cwd.clone())),
        ("Schedule", task.schedule.clone()),
        (
            "Members",
            task.members
                .as_ref()
                .map(|members| format!("{}: {}", members.counts.total, members.counts.summary())),
        ),
        ("Time left", task.members.as_ref().and_then(|members| members.time_left(now))),
        ("Slow", task.members.as_ref().and_then(|members| members.straggler(now)).map(|(_, words)| words)),
        ("At once", task.members.as_ref().and_then(|members| members.jobs).map(|jobs| jobs.to_string())),
        ("Sweep", task.sweep.map(|id| id.to_string())),
        ("Rerun of", task.rerun_of.map(|id| id.to_string())),
        ("Rerun as", task.rerun_as.map(|id| id.to_string())),
        ("Group", Some(queueing)),
        ("GPUs", Some(task.gpus.join(", "))),
        ("Reserved", task.reserved.map(short_size)),
        ("Attempt", (task.attempt > 1).then(|| task.attempt.to_string())),
        ("Created", Some(time(task.created_at))),
        ("Started", task.started_at.map(time)),
        ("Last output", task.last_output_at.map(time)),
        ("Ended", task.ended_at.map(time)),
        ("Time", task.run_time(now).map(short_duration)),
        (
            "CPU time",
            task.cpu_seconds.map(|seconds| short_duration(std::time::Duration::from_secs_f64(seconds))),
        ),
        ("Peak memory", task.memory_peak.map(short_size)),
        ("Pid", task.pid.filter(|_| !task.state.is_end()).map(|pid| pid.to_string())),
        (
            "Leftovers",
            (task.leftovers > 0).then(|| format!("{}; bgctl stop {} ends them", task.leftovers, task.id)),
        ),
        ("Backend", Some(place.into_iter().flatten().collect::<Vec<_>>().join(", "))),
        ("Log", task.members.is_none().then(|| task.log.clone())),
        (
            "Dropped",
            (task.log_dropped > 0).then(|| format!("{} of its output", short_size(task.log_dropped))),
        ),
        ("Inbox", Some(task.inbox.to_string())),
        ("Posts to", Some(task.post_to.join(", "))),
    ];
    facts.extend(task.params.iter().map(|(name, value)| ("Parameter", Some(format!("{name}={value}")))));
    for failure in task.members.iter().flat_map(|members| &members.failures) {
        facts.extend([("Failure", Some(failure.headline())), ("", Some(failure.examples()))]);
    }
    facts.extend(task.notifications.iter().map(|delivery| {
        let recipient =
            delivery.recipient.as_ref().map(|recipient| format!(" ({recipient})")).unwrap_or_default();
        let error = delivery.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        ("Notification", Some(format!("{}{recipient} {}{error}", delivery.channel, delivery.state)))
    }));
    facts
}

fn prompt_facts(prompt: &PromptView) -> Vec<Fact> {
    let answer = &prompt.answer;
    let choice = |asked: &Option<String>, used: &Option<String>| {
        let asked = asked.as_ref().map_or("not given".into(), |asked| format!("asked for {asked}"));
        Some(used.as_ref().map_or(asked.clone(), |used| format!("{used} ({asked})")))
    };
    let mut facts = vec![
        ("Runner", choice(&prompt.runner, &answer.runner_used)),
        ("Model", choice(&prompt.model, &answer.model_used)),
        ("Effort", choice(&prompt.effort, &answer.effort_used)),
        (
            "Tokens",
            answer
                .input_tokens
                .zip(answer.output_tokens)
                .map(|(input, output)| format!("{input} in, {output} out")),
        ),
        ("Cost", answer.cost_usd.map(|dollars| format!("${dollars:.4}"))),
    ];
    facts.extend(answer.denials.iter().map(|denial| ("Denied", Some(denial.clone()))));
    facts
}
