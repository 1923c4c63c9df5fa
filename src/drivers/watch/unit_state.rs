//! What systemd has said of a unit, and what that means for the task that watches it.

use std::collections::HashMap;

use jiff::Timestamp;
use zbus::{OwnedVariant, Variant};

use crate::model::outcome::{Outcome, Phase, Reason};

pub type Properties = HashMap<String, OwnedVariant>;

/// The latest value of each property.
#[derive(Default)]
pub struct UnitState {
    properties: Properties,
    /// It was told to stop while its main process lived.
    was_stopped: bool,
}

impl UnitState {
    pub fn of(properties: Properties) -> Self {
        Self { properties, was_stopped: false }
    }

    pub fn update(&mut self, news: Self) {
        if news.is_blank() {
            return;
        }
        self.properties.extend(news.properties);
        match self.text("ActiveState") {
            "deactivating" => self.was_stopped |= self.has_job() && self.number("ExecMainCode") == Some(0),
            "activating" | "active" => self.was_stopped = false,
            _ => {}
        }
    }

    /// A unit that has been collected reads as one that never ran, with success for its result.
    fn is_blank(&self) -> bool {
        let start = self.number("InactiveExitTimestamp").or(self.number("ExecMainStartTimestamp"));
        start == Some(0) && matches!(self.text("Result"), "" | "success")
    }

    /// A job means that it is about to start, or to start again.
    pub fn is_down(&self) -> bool {
        matches!(self.text("ActiveState"), "inactive" | "failed") && !self.has_job()
    }

    /// It counts as active, though its main process has ended.
    pub fn remains_after_exit(&self) -> bool {
        self.text("SubState") == "exited" && !self.has_job()
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        self.time("InactiveExitTimestamp")
    }

    /// What journald tags its output with.
    pub fn identifier(&self) -> Option<String> {
        let program = || {
            let Variant::Array(commands) = self.get("ExecStart")? else { return None };
            let Variant::Structure(command) = commands.first()? else { return None };
            <&str>::try_from(command.fields().first()?).ok()?.rsplit('/').next()
        };
        Some(self.text("SyslogIdentifier"))
            .filter(|given| !given.is_empty())
            .or_else(program)
            .map(String::from)
    }

    /// For a unit that is over.
    pub fn outcome(&self, unit: &str, asked_at: Timestamp) -> Outcome {
        let status = self.number("ExecMainStatus").unwrap_or(0) as i32;
        let own = match self.number("ExecMainCode").map(|code| code as i32) {
            Some(libc::CLD_EXITED) => Outcome::exited(status),
            Some(libc::CLD_KILLED | libc::CLD_DUMPED) => Outcome::killed(status),
            _ => Outcome::new(Phase::Completed, Reason::Exit),
        };
        let ended = |state, reason| Outcome { state, reason, ..own.clone() };
        let has_failed = self.text("ActiveState") == "failed";
        let has_ended_since = self.is_down() && self.time("InactiveEnterTimestamp") >= Some(asked_at);
        match self.text("Result") {
            _ if !(has_failed || has_ended_since || self.remains_after_exit()) => {
                Outcome::new(Phase::Interrupted, Reason::Lost)
                    .because(format!("{unit} is not running, and systemd has no record of how it ended"))
            }
            "oom-kill" => ended(Phase::Failed, Reason::Oom).because(format!("{unit} ran out of memory")),
            _ if self.was_stopped => {
                ended(Phase::Interrupted, Reason::External).because(format!("{unit} was stopped"))
            }
            "timeout" | "watchdog" => ended(Phase::TimedOut, Reason::Timeout),
            _ if has_failed && own.state == Phase::Failed => own,
            result if has_failed => ended(Phase::Failed, Reason::Exit)
                .because(format!("{unit} failed with the result '{result}'")),
            // To systemd, death by SIGTERM, SIGINT, SIGHUP or SIGPIPE is a success.
            _ if own.signal.is_some() => ended(Phase::Interrupted, Reason::External),
            _ => ended(Phase::Completed, Reason::Exit),
        }
    }

    fn has_job(&self) -> bool {
        matches!(self.get("Job"), Some(Variant::Structure(job)) if job.fields().first() != Some(&Variant::U32(0)))
    }

    fn get(&self, name: &str) -> Option<&Variant<'_>> {
        self.properties.get(name).map(|value| &**value)
    }

    fn text(&self, name: &str) -> &str {
        self.get(name).and_then(|value| value.try_into().ok()).unwrap_or_default()
    }

    fn number(&self, name: &str) -> Option<i64> {
        match *self.get(name)? {
            Variant::I32(number) => Some(number.into()),
            Variant::U64(number) => number.try_into().ok(),
            _ => None,
        }
    }

    fn time(&self, name: &str) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.number(name).filter(|&micros| micros > 0)?).ok()
    }
}
