//! What a driver is, and what it works with.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::backend::manager::Scope;
use crate::client::Client;
use crate::config::Settings;
use crate::config::paths::Paths;
use crate::error::{Context, Result};
use crate::model::TaskId;
use crate::model::bytes::Bytes;
use crate::model::options::Options;
use crate::model::outcome::Outcome;
use crate::model::report::Report;
use crate::model::spec::{Job, Submission};
use crate::protocol::report;
use crate::protocol::requests::Reported;
use crate::sys::files;

const ROOM_FOR_ANSWER: usize = 32 << 10;

pub trait Driver {
    /// Refuses, when the task is made, what it could not do. The daemon calls it on a thread of its own.
    fn check(&self, _: &Job, _: &Submission, _: &Settings) -> Result<()> {
        Ok(())
    }

    /// Follows the real thing. `None` only together with [`Report::resume_at`].
    fn drive(&self, drive: &mut Drive) -> Result<Option<Outcome>>;
}

/// What a driver reads on its standard input.
#[derive(Debug, Serialize, Deserialize)]
pub struct Brief {
    pub paths: Paths,
    pub task: TaskId,
    pub created_at: jiff::Timestamp,
    pub attempt: u32,
    pub job: Job,
    pub options: Options,
    /// The last settings that could be read.
    pub settings: String,
    /// A stop that was asked for before this run, with its grace.
    pub stop: Option<Duration>,
    /// The length of the log before this run.
    pub log_start: u64,
    /// What `--env` set for another host. The driver's own environment is without it.
    #[serde(default)]
    pub env: Vec<(Bytes, Bytes)>,
    /// The manager that keepers run under, if any.
    #[serde(default)]
    pub scope: Option<Scope>,
}

/// What a driver works with.
pub struct Drive {
    pub brief: Brief,
    pub settings: Settings,
    /// As an earlier run of this attempt left it, less its outcome; otherwise blank.
    pub report: Report,
}

impl Drive {
    pub fn from_stdin() -> Result<Self> {
        let brief: Brief =
            serde_json::from_reader(io::stdin().lock()).context("bgctld drive is started by the daemon")?;
        let settings = Settings::parse(brief.settings.clone()).context("cannot read the settings")?;
        let earlier = report::read(&brief.paths.state, brief.task)
            .context("cannot read the last report")?
            .filter(|report| report.attempt == brief.attempt);
        let report =
            Report { attempt: brief.attempt, outcome: None, resume_at: None, ..earlier.unwrap_or_default() };
        let drive = Self { brief, settings, report };
        // A full disk is no reason not to run, but an earlier run's outcome must not pass for this one's.
        if drive.brief.options.location.is_here() && drive.save().is_err() {
            let _ = std::fs::remove_file(drive.report_path());
        }
        Ok(drive)
    }

    /// Saves the last report, and returns the driver's exit status.
    pub fn finish(mut self, outcome: Option<Outcome>) -> Result<u8> {
        let status = outcome.as_ref().map_or(0, Outcome::wait_status);
        self.report = Report { outcome, waiting_for: None, unreachable: None, ..self.report };
        let saved = self.save().or_else(|error| self.save_in_place().map_err(|_| error));
        // Without a report the exit status still tells of an end, but not of a pause.
        if self.report.outcome.is_none() {
            saved?;
        }
        Ok(status)
    }

    fn report_path(&self) -> PathBuf {
        self.brief.paths.state.join(report::path(self.brief.task))
    }

    /// Puts the report on disk, whole and synced. Until the last, it sets room aside for that one.
    pub fn save(&self) -> Result<()> {
        let path = self.report_path();
        let mut json = serde_json::to_vec(&self.report).context("cannot write the report")?;
        if self.report.outcome.is_none() && matches!(self.brief.job, Job::Prompt(_)) {
            json.resize(json.len().max(ROOM_FOR_ANSWER), b' ');
        }
        files::replace(&path, &json, 0o600).context(format_args!("cannot write {}", path.display()))
    }

    /// For a full disk. If it does not fit, what is left reads as no report.
    fn save_in_place(&self) -> io::Result<()> {
        let (mut file, json) =
            (File::options().write(true).open(self.report_path())?, serde_json::to_vec(&self.report)?);
        file.write_all(&json)?;
        file.set_len(json.len() as u64)?;
        file.sync_data()
    }

    /// Saves the report, and tells the daemon to look at it.
    pub fn publish(&self) -> Result<()> {
        self.save()?;
        let mut client = Client::new(self.brief.paths.clone(), Default::default());
        if client.connect_if_running().unwrap_or(false) {
            let _ = client.call(Reported(self.brief.task));
        }
        Ok(())
    }
}
