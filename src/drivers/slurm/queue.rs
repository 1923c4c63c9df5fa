//! One `squeue` for all tasks. Whichever driver finds the last answer too old asks again, and leaves
//! the new one in the state folder for the others.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::tools;
use super::verdict::Standing;
use crate::drivers::away::Away;

/// These choose the cluster.
const CLUSTER_VARIABLES: [&str; 4] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SBATCH_CLUSTERS"];

const FORMAT: &str = "--format=%A|%T|%r|%F_%K|%j|%o";

/// Before each cluster's jobs, unless headers are turned off.
const CLUSTER_HEADER: &str = "CLUSTER: ";

pub struct Queue {
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    /// A job that was submitted before this, and is not listed, has been forgotten.
    pub asked_at: SystemTime,
    /// What `squeue` printed, or why it failed.
    pub listing: Result<String, String>,
}

#[derive(Debug, PartialEq)]
pub struct Row {
    pub job: u64,
    /// Of an element of a job array: the array's number, and its index there.
    pub element: Option<(u64, u32)>,
    /// Only if clusters were chosen.
    pub cluster: Option<String>,
    pub standing: Standing,
    /// Slurm's own words for it: `pending: Resources`.
    pub words: String,
}

impl Queue {
    pub fn of_cluster(state: &Path) -> Self {
        // A driver from before an upgrade may still ask in another format.
        let cluster = format!("{FORMAT}{:?}", CLUSTER_VARIABLES.map(std::env::var_os));
        Self { path: state.join(format!("squeue-{:016x}", XxHash3_64::oneshot(cluster.as_bytes()))) }
    }

    /// One that was asked for after `since`. If there is none, and the last one came at least `gap`
    /// ago, this asks.
    pub fn newer_than<H: Serialize + DeserializeOwned>(
        &self,
        since: SystemTime,
        gap: Duration,
        away: &mut Away<H>,
    ) -> io::Result<Option<Snapshot>> {
        let came_at = || fs::metadata(&self.path).and_then(|file| file.modified()).ok();
        // One from the future is from before the clock was set back.
        let age = || came_at().and_then(|time| time.elapsed().ok());
        if age().is_some() && came_at() > Some(since) {
            let snapshot = serde_json::from_slice::<Snapshot>(&fs::read(&self.path)?).ok();
            if let Some(snapshot) = snapshot.filter(|snapshot| snapshot.asked_at > since) {
                return Ok(Some(snapshot));
            }
        }
        let is_due = || age().is_none_or(|age| age >= gap);
        if !is_due() {
            return Ok(None);
        }
        let one_at_a_time = File::create(self.path.with_extension("lock"))?;
        if one_at_a_time.try_lock().is_err() || !is_due() {
            return Ok(None);
        }
        // Stamped first, so that a disk without room for the answer does not lift the limit.
        File::options().append(true).create(true).open(&self.path)?.set_modified(SystemTime::now())?;
        let snapshot = ask(away);
        let _ = self.share(&snapshot);
        Ok(Some(snapshot))
    }

    fn share(&self, snapshot: &Snapshot) -> io::Result<()> {
        let draft = self.path.with_extension("new");
        fs::write(&draft, serde_json::to_vec(snapshot)?)?;
        // By this machine's clock, which a file server's may differ from.
        File::options().append(true).open(&draft)?.set_modified(SystemTime::now())?;
        fs::rename(draft, &self.path)
    }
}

fn ask<H: Serialize + DeserializeOwned>(away: &mut Away<H>) -> Snapshot {
    let asked_at = SystemTime::now();
    let mut squeue = tools::command("squeue");
    squeue.args(["--federation", "--all", "--states=all", "--array", FORMAT]);
    squeue.arg(format!("--user={}", rustix::process::getuid().as_raw()));
    let matters = |line: &&str| line.contains(super::PREFIX) || line.starts_with(CLUSTER_HEADER);
    let ours = |listing: String| listing.split_inclusive('\n').filter(matters).collect();
    Snapshot { asked_at, listing: tools::run(squeue, away).map(ours).map_err(|failure| failure.cause) }
}

/// The jobs whose name or script has `name` in it. A number alone could be another job's by now.
pub fn rows(listing: &str, name: &str) -> Vec<Row> {
    let row = |line: &str, cluster: Option<&str>| {
        let mut fields = line.split('|').map(str::trim);
        let (job, state, reason) = (fields.next()?.parse().ok()?, fields.next()?, fields.next()?);
        let words = match reason {
            "" | "None" => state.to_lowercase(),
            _ => format!("{}: {reason}", state.to_lowercase()),
        };
        let element = fields
            .next()?
            .split_once('_')
            .and_then(|(array, index)| array.parse().ok().zip(index.parse().ok()));
        Some(Row { job, element, cluster: cluster.map(String::from), standing: Standing::of(state), words })
    };
    let (mut rows, mut cluster) = (Vec::new(), None);
    for line in listing.lines() {
        cluster = line.strip_prefix(CLUSTER_HEADER).or(cluster);
        if line.contains(name) {
            rows.extend(row(line, cluster));
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_job_is_found_among_any_lines(before: String, after: String, job: u64, own_name in "\\PC*") {
            let listing = format!("{before}\n{job}|PENDING|Resources|{job}_N/A|{own_name}|/s/bgctl-1-k3x9/job.sh\n{after}");
            let found = Row { job, element: None, cluster: None, standing: Standing::Waiting, words: "pending: Resources".into() };
            prop_assert_eq!(rows(&listing, "bgctl-1-k3x9"), [found]);
        }
    }
}
