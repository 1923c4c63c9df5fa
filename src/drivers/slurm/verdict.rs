//! How a job ended, from three witnesses of which any may be missing: Slurm's state for it, the
//! messages that Slurm left in its output, and the record that its script wrote.

use crate::model::outcome::{Outcome, Phase, Reason};

/// What `job.sh` wrote.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub outcome: Outcome,
    /// The job as a whole got SIGTERM, so even a clean exit was not the command's own idea.
    pub was_signalled: bool,
}

impl Record {
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let unstarted = |cause| Outcome::new(Phase::Failed, Reason::Spawn).because(cause);
        let outcome = match (words.next()?, words.next().and_then(|status| status.parse::<u8>().ok())) {
            ("exit", Some(status)) => Outcome::exited(status.into()),
            ("signal", Some(status @ 129..)) => Outcome::killed((status - 128).into()),
            ("no-folder", _) => unstarted("the node lacks its folder; give a shared one with --cwd"),
            ("no-program", _) => unstarted("the node has no such program; check its spelling and PATH"),
            _ => return None,
        };
        Some(Self { outcome, was_signalled: words.next().is_some() })
    }
}

/// Why Slurm ended a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    TimeLimit,
    OutOfMemory,
    NodeFailure,
    Preemption,
    Cancellation,
}

/// A state that `squeue` names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Waiting,
    Active,
    /// Another cluster of a federation has taken it. That stays its state here after its end.
    Revoked,
    Completed,
    Failed,
    Ended(Cause),
}

impl Standing {
    pub fn of(state: &str) -> Self {
        match state {
            "COMPLETED" => Self::Completed,
            "FAILED" => Self::Failed,
            "TIMEOUT" | "DEADLINE" => Self::Ended(Cause::TimeLimit),
            "OUT_OF_MEMORY" => Self::Ended(Cause::OutOfMemory),
            "NODE_FAIL" | "BOOT_FAIL" => Self::Ended(Cause::NodeFailure),
            "PREEMPTED" => Self::Ended(Cause::Preemption),
            "CANCELLED" => Self::Ended(Cause::Cancellation),
            "REVOKED" => Self::Revoked,
            "PENDING" | "CONFIGURING" | "SUSPENDED" | "REQUEUED" | "REQUEUE_FED" | "REQUEUE_HOLD"
            | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => Self::Waiting,
            _ => Self::Active,
        }
    }

    pub fn is_end(self) -> bool {
        !matches!(self, Self::Waiting | Self::Active | Self::Revoked)
    }
}

/// What slurmstepd writes to a job's output as it ends the job, most telling first.
pub fn cause_in(notes: &str) -> Option<Cause> {
    const SIGNS: [(&str, Cause); 8] = [
        ("DUE TO TIME LIMIT", Cause::TimeLimit),
        ("DUE TO PREEMPTION", Cause::Preemption),
        ("DUE TO NODE FAILURE", Cause::NodeFailure),
        ("exceeded memory limit", Cause::OutOfMemory),
        ("Exceeded job memory limit", Cause::OutOfMemory),
        (" CANCELLED AT ", Cause::Cancellation),
        ("oom_kill event", Cause::OutOfMemory),
        ("oom-kill event", Cause::OutOfMemory),
    ];
    SIGNS.iter().find(|(sign, _)| notes.contains(sign)).map(|(_, cause)| *cause)
}

/// `standing` is `None` if Slurm has forgotten the job.
pub fn outcome(
    standing: Option<Standing>,
    notes: &str,
    record: Option<Record>,
    has_started: bool,
) -> Outcome {
    let cause = match (standing, cause_in(notes)) {
        (Some(Standing::Completed), _) => None,
        // Without cgroups, Slurm enforces a memory limit by cancelling the job.
        (Some(Standing::Ended(Cause::Cancellation)), Some(noted)) => Some(noted),
        (Some(Standing::Ended(cause)), _) => Some(cause),
        (_, noted) => noted,
    };
    let own = record.map(|record| record.outcome);
    let (state, reason, detail) = match cause {
        None => match (&own, standing) {
            (Some(own), _) => return own.clone(),
            (None, Some(Standing::Completed)) => return Outcome::exited(0),
            (None, Some(_)) if !has_started => (
                Phase::Failed,
                Reason::Spawn,
                "the job did not start on its node; set [slurm] folder to one that the nodes share",
            ),
            (None, _) if has_started => {
                (Phase::Interrupted, Reason::Lost, "the job ended, and left no record")
            }
            (None, _) => {
                (Phase::Interrupted, Reason::Lost, "Slurm has forgotten the job, which never started")
            }
        },
        Some(Cause::TimeLimit) => (Phase::TimedOut, Reason::Timeout, "it reached its time limit in Slurm"),
        Some(Cause::OutOfMemory) => (Phase::Failed, Reason::Oom, "out of memory; ask for more with --memory"),
        Some(Cause::NodeFailure) => (Phase::Interrupted, Reason::Lost, "its node failed"),
        Some(Cause::Preemption) => (Phase::Interrupted, Reason::External, "Slurm pre-empted it"),
        Some(Cause::Cancellation) => (Phase::Interrupted, Reason::External, "it was cancelled in Slurm"),
    };
    Outcome { state, reason, ..own.unwrap_or(Outcome::new(state, reason)) }.because(detail)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn summary(state: Option<&str>, notes: &str, record: &str) -> String {
        outcome(state.map(Standing::of), notes, Record::parse(record), true).summary()
    }

    #[test]
    fn slurms_state_outranks_the_commands_status() {
        for (state, expected) in [
            ("COMPLETED", "completed"),
            ("TIMEOUT", "timed_out"),
            ("OUT_OF_MEMORY", "failed (oom)"),
            ("NODE_FAIL", "interrupted (lost)"),
            ("PREEMPTED", "interrupted (external)"),
            ("CANCELLED", "interrupted (external)"),
        ] {
            assert_eq!(summary(Some(state), "", "exit 0 signalled"), expected);
            assert_eq!(summary(Some(state), "", ""), expected);
        }
    }

    #[test]
    fn a_forgotten_job_is_judged_by_what_it_left() {
        let ended =
            |why| format!("slurmstepd: error: *** JOB 4 ON n1 CANCELLED AT 2027-01-02T10:00:00 {why}***");
        assert_eq!(summary(None, "", "exit 3"), "failed (exit 3)");
        assert_eq!(summary(None, "", ""), "interrupted (lost)");
        assert_eq!(summary(None, &ended(""), "exit 0 signalled"), "interrupted (external)");
        assert_eq!(summary(None, &ended("DUE TO TIME LIMIT "), "signal 143 signalled"), "timed_out");
        let starved = "slurmstepd: error: Detected 1 oom_kill event in StepId=4.batch.";
        assert_eq!(summary(None, starved, "signal 137"), "failed (oom)");
    }

    #[test]
    fn a_job_that_could_not_claim_its_folder_points_at_the_setting() {
        let ended = outcome(Some(Standing::Failed), "", None, false);
        assert!(ended.reason == Reason::Spawn && ended.detail.unwrap().contains("[slurm] folder"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_a_clean_exit_completes(record in "(exit|signal|\\PC{0,8}) (-?[0-9]{1,4}|\\PC{0,8})", notes: String) {
            let ended = outcome(None, &notes, Record::parse(&record), true);
            let status = record.strip_prefix("exit ").and_then(|rest| rest.split_whitespace().next()?.parse().ok());
            prop_assert!(ended.state.is_end());
            prop_assert_eq!(ended.state == Phase::Completed, status == Some(0u8));
        }
    }
}
