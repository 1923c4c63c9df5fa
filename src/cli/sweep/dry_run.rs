//! `sweep --dry-run`: each member's command, worked out as the daemon would.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};

use serde_json::json;

use super::draft::Draft;
use crate::cli::output;
use crate::error::{Error, Result};
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::spec::Job;
use crate::model::sweep::template;
use crate::model::text;

/// A folder and variables are shown only where they differ between members.
pub fn print(Draft { sweep, rows, submission }: &Draft, json: bool) -> Result<()> {
    let (mut out, is_terminal) = (output::stdout(), io::stdout().is_terminal());
    let variables = submission.environment.distinct_env().filter(|(name, _)| sweep.env.contains(name));
    let variables = Environment { env: variables.cloned().collect(), ..Environment::default() };
    for row in 0..sweep.rows() as u32 {
        let params = sweep.params(row, |row| Ok::<_, Error>(rows.row(row)))?;
        let command = template::job(sweep.template.as_ref(), &params).describe();
        let cwd = sweep.cwd.is_some().then(|| template::folder(sweep, &submission.options.cwd, &params));
        let mut variables = variables.clone();
        template::environment(sweep, &mut variables, &params);
        if json {
            let params: BTreeMap<_, _> =
                params.values.iter().map(|(name, value)| (name, value.lossy())).collect();
            let env: BTreeMap<_, _> =
                variables.env.iter().map(|(name, value)| (name.lossy(), value.lossy())).collect();
            let cwd = cwd.as_ref().unwrap_or(&submission.options.cwd).lossy();
            output::write_json(
                &mut out,
                &json!({ "command": command, "cwd": cwd, "env": env, "params": params }),
            )?;
            continue;
        }
        let quoted = |word: Bytes| Job::Program(vec![word]).describe();
        let mut line = cwd.map(|cwd| format!("cd {} && ", quoted(cwd))).unwrap_or_default();
        for (name, value) in variables.env {
            line += &format!("export {}={} && ", name.lossy(), quoted(value));
        }
        line += &command;
        writeln!(out, "{}", if is_terminal { text::one_line(&line) } else { line.as_str().into() })?;
    }
    Ok(out.flush()?)
}
