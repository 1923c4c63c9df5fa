//! What a keeper is told to run.

use super::transaction::Transaction;
use crate::drivers::Brief;
use crate::error::{Context, Result};
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::keeper::Profile;
use crate::model::options::{Limits, Options, Stdin};
use crate::model::spec::Job;
use crate::model::sweep::template;
use crate::model::task::{Place, Task};
use crate::protocol::keeper::Assignment;
use crate::protocol::log::LogReader;

pub fn new(
    state: &Transaction,
    task: &Task,
    place: &Place,
    profile: Profile,
    mut environment: Environment,
) -> Result<Assignment> {
    let options = &task.options;
    let travelling = environment.take(options.location.host().map_or(&[], |_| &options.env_names));
    if let Some(member) = &options.member {
        template::environment(&state.store.plan(member.sweep)?.sweep, &mut environment, &member.params);
    }
    add_variables(&mut environment, task, place);
    let stdin = environment.input.take().map_or_else(|| options.stdin.clone(), Stdin::Given);
    let (argv, line, stdin) = match &task.job {
        Job::Program(argv) if options.location.is_here() => (argv.clone(), None, stdin),
        Job::Line(line) if options.location.is_here() => (Vec::new(), Some(line.clone()), stdin),
        _ => {
            let program = match (&options.foreign, profile) {
                (Some(foreign), Profile::Zygote(..)) => foreign.program.clone(),
                _ => state.host.program.clone().into(),
            };
            let driver = vec![program, "drive".into()];
            (driver, None, brief(state, task, travelling, stdin)?)
        }
    };
    let assignment = Assignment {
        task: task.id.0,
        run: task.life.run_number(),
        argv,
        line,
        cwd: options.cwd.clone(),
        environment,
        stdin,
        timeout: task.timeout_of_run(),
        idle_timeout: options.idle_timeout,
        notify_idle: options.notify_idle,
        gentle: options.gentle,
        log_max: options.log_max,
        may_have_no_log: options.member.is_some(),
        limits: options.limits,
        own_unit: place.unit.is_some(),
        slot: place.slot(),
    };
    if options.location.is_here() {
        return Ok(assignment);
    }
    // These are the other machine's to enforce.
    Ok(Assignment {
        cwd: "/".into(),
        timeout: None,
        idle_timeout: None,
        gentle: false,
        limits: Limits::default(),
        ..assignment
    })
}

/// One that describes this task alone also belongs in the client's `NOT_INHERITED`.
fn add_variables(environment: &mut Environment, task: &Task, place: &Place) {
    environment.set("BGCTL_TASK_ID", task.id.to_string());
    if let Some(slot) = place.slot() {
        environment.set("BGCTL_SLOT", slot.to_string());
    }
    if place.slots.len() > 1 {
        environment.set("BGCTL_SLOTS", place.slots.iter().map(u32::to_string).collect::<Vec<_>>().join(","));
    }
    if !place.share.gpus.is_empty() {
        environment.set("CUDA_VISIBLE_DEVICES", place.share.gpus.join(","));
        // nvidia-smi counts in this order. CUDA would put the fastest first.
        environment.set("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    }
    if environment.var("PYTHONUNBUFFERED").is_none() {
        environment.set("PYTHONUNBUFFERED", "1");
    }
}

fn brief(state: &Transaction, task: &Task, env: Vec<(Bytes, Bytes)>, stdin: Stdin) -> Result<Stdin> {
    let brief = Brief {
        paths: state.host.paths.clone(),
        task: task.id,
        created_at: task.created_at,
        attempt: task.life.attempt,
        job: task.job.clone(),
        options: Options { stdin, ..(*task.options).clone() },
        settings: state.settings.last_good().source.clone(),
        stop: task.life.stop,
        log_start: LogReader::length_of(task).context("cannot read its log")?,
        env,
        scope: state.host.scope.clone(),
    };
    Ok(Stdin::Given(Bytes(serde_json::to_vec(&brief).context("cannot brief its driver")?)))
}
