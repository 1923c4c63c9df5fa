//! One job array of a sweep. Its folder holds that of each element, which is like any job's.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use crate::client::caller;
use crate::drivers::slurm::argv_of;
use crate::drivers::slurm::folder::{Folder, quote};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::sweep::template::{self, Template};
use crate::model::sweep::{Params, Sweep};
use crate::protocol::requests::MemberEntry;
use crate::sys::files::unless_missing;

/// Each element leaves its index here, so that one listing tells which are worth a look.
const ARRIVALS: &str = "arrived";

#[derive(Clone, Serialize, Deserialize)]
pub struct Array {
    pub folder: Bytes,
    /// Unknown until sbatch or squeue has said.
    pub job: Option<u64>,
    pub cluster: Option<String>,
    /// The members that it runs, in the order of their indexes.
    stretches: Vec<Stretch>,
    /// The most that Slurm may have been told to run at once.
    pub throttle: Option<u32>,
    /// The indexes that bgctl cancels for their timeout.
    pub late: BTreeSet<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Stretch {
    first: TaskId,
    length: u64,
    attempt: u32,
}

impl Array {
    pub fn new(folder: Bytes, members: &[&MemberEntry], throttle: Option<u32>) -> Self {
        let alike =
            members.chunk_by(|one, next| (one.id.0 + 1, one.life.attempt) == (next.id.0, next.life.attempt));
        let stretches = alike
            .map(|all| Stretch { first: all[0].id, length: all.len() as u64, attempt: all[0].life.attempt })
            .collect();
        Self { folder, job: None, cluster: None, stretches, throttle, late: BTreeSet::new() }
    }

    /// Each element's member and attempt.
    pub fn members(&self) -> impl Iterator<Item = (TaskId, u32)> {
        let each = |&Stretch { first, length, attempt }| {
            (first.0..first.0 + length).map(move |id| (TaskId(id), attempt))
        };
        self.stretches.iter().flat_map(each)
    }

    /// For `--array`.
    pub fn indexes(&self) -> String {
        let throttle = self.throttle.map(|most| format!("%{most}")).unwrap_or_default();
        format!("0-{}{throttle}", self.members().count() - 1)
    }

    pub fn folder(&self) -> Folder {
        Folder(self.folder.as_path().into())
    }

    pub fn create(&self, sweep: &Sweep, cwd: &Bytes, members: &[&MemberEntry]) -> Result<()> {
        let (folder, environment) = (self.folder(), caller::environment());
        for (index, MemberEntry { id, params, .. }) in members.iter().enumerate() {
            let cwd = template::folder(sweep, cwd, params);
            let argv = argv_of(&template::job(sweep.template.as_ref(), params), &cwd)?;
            let lines = format!("export BGCTL_TASK_ID={id}\n{}", variables(sweep, &environment, params));
            folder.inner(index).create_after(&lines, &cwd, &argv)?;
        }
        fs::create_dir(folder.0.join(ARRIVALS))?;
        let path = quote(folder.0.as_os_str().as_bytes());
        let script = format!(
            "#!/bin/bash -p\nunset BGCTL_SLOT BGCTL_SLOTS\n\
             : >{path}/{ARRIVALS}/\"$SLURM_ARRAY_TASK_ID\"\n. {path}/\"$SLURM_ARRAY_TASK_ID\"/job.sh\n"
        );
        Ok(fs::write(folder.script(), script)?)
    }

    pub fn arrivals(&self) -> io::Result<BTreeSet<u32>> {
        let mut indexes = BTreeSet::new();
        for entry in unless_missing(fs::read_dir(self.folder.as_path().join(ARRIVALS)))?.into_iter().flatten()
        {
            indexes.extend(entry?.file_name().to_string_lossy().parse::<u32>());
        }
        Ok(indexes)
    }
}

/// All at once, since an element that came late must not find its script without the claim that bars it.
pub fn remove(folder: &Bytes) -> io::Result<()> {
    let spent = folder.as_path().with_extension("spent");
    unless_missing(fs::rename(folder.as_path(), &spent))?;
    unless_missing(fs::remove_dir_all(spent)).map(drop)
}

/// Lines that put a member's values into the variables of `--env`. The rest of each may be secret, so it
/// is not written here: the job cuts it from the variable that it has inherited.
fn variables(sweep: &Sweep, environment: &Environment, params: &Params) -> String {
    let names: Vec<_> = params.values.iter().map(|(name, _)| &**name).collect();
    let mut assignments = Vec::new();
    for name in sweep.env.iter().map(Bytes::lossy).collect::<BTreeSet<_>>() {
        let Some(value) = environment.var(&name) else { continue };
        let (mut pieces, mut copied) = (String::new(), 0);
        for (found, _) in Template::text(&value.0, &names).slots {
            let length = found.span.start - copied;
            pieces += &format!("\"${{{name}:{copied}:{length}}}\"{}", quote(&found.meaning.text(params)));
            copied = found.span.end;
        }
        assignments.push(format!("{name}={pieces}\"${{{name}:{copied}}}\""));
    }
    if assignments.is_empty() {
        return String::new();
    }
    // Bash counts bytes only in the C locale.
    format!("bgctl_fill() {{ local LC_ALL=C; {}; }}\nbgctl_fill\n", assignments.join("; "))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::model::sweep::Axis;

    #[test]
    fn a_variable_gets_its_values_and_the_rest_of_it_stays_off_the_disk() {
        let axes = vec![Axis::List { name: "a".into(), values: Vec::new() }];
        let sweep = serde_json::json!({ "axes": axes, "env": ["KEY"] });
        let sweep: Sweep = serde_json::from_value(sweep).unwrap();
        let (mut environment, template) = (Environment::default(), "é secret*{a}/{#} {{}} $HOME");
        environment.set("KEY", template);
        let params = Params { number: 7, values: vec![("a".into(), Bytes(b"'$(id)\n\xff".into()))] };
        let lines = variables(&sweep, &environment, &params);
        assert!(!lines.contains("secret"));
        let mut bash = Command::new("bash");
        bash.args(["-c", &(lines + "printenv KEY LC_ALL")]).env("KEY", template).env("LC_ALL", "C.UTF-8");
        let expected = [&template::text(template.as_bytes(), &params).0, &b"\nC.UTF-8\n"[..]].concat();
        assert_eq!(bash.output().unwrap().stdout, expected);
    }
}
