//! From the command line to a sweep whose every member could run. Nothing here needs the daemon.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use super::source::{self, Lines};
use super::{Args, remarks};
use crate::cli::{input, output, submit};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::options::TaskOptions;
use crate::model::spec::{Job, Submission};
use crate::model::sweep::check;
use crate::model::sweep::rows::Rows;
use crate::model::sweep::{Axis, LINE, Sweep, param, placeholder};
use crate::model::{Inbox, text};

pub struct Draft {
    pub(super) sweep: Sweep,
    /// Of its table, which has no key yet.
    pub(super) rows: Rows,
    /// With no job yet.
    pub(super) submission: Submission,
}

impl Draft {
    pub fn new(args: Args, inbox: &Inbox) -> Result<Self> {
        let Args { command, params, from, null, jobs, max_fails, dry_run: _, mut options } = args;
        let mut readers = Vec::new();
        readers.extend(command.reads_input().then_some("--prompt -"));
        readers.extend(from.iter().filter(|path| *path == "-").map(|_| "--from -"));
        readers.extend(options.input.iter().filter(|path| *path == "-").map(|_| "--input -"));
        check_one_reader(&readers)?;

        let axes = params.iter().map(axis).collect::<Result<_>>()?;
        let template = command.into_job()?;
        let mut sweep =
            Sweep { template, axes, jobs, max_fails, remainder: None, cwd: None, env: Vec::new() };
        let table = from.as_deref().map(source::table).transpose()?;
        // Rows come first, so that each is done with all of its parameters before the next.
        sweep.axes.splice(..0, table.as_ref().map(table_axis));
        let variables = take_templates(&mut sweep, &mut options);

        let rows = match (table, wanted_lines(&mut sweep, &variables)) {
            (Some(_), Some(Lines::Commands)) => {
                return Err(Error::usage("--from needs a command: a program, -c LINE or --prompt TEXT"));
            }
            (Some(table), Some(_)) => {
                return Err(Error::usage(format!(
                    "{{}} is a line of input, and the sweep has a table; write {{{}}} for that column, or {{{{}}}} for the braces themselves",
                    table.names[0]
                )));
            }
            (_, None) if null => {
                return Err(Error::usage("-0 is for values on standard input; write {} where they go"));
            }
            (table, None) => table.unwrap_or_default(),
            (None, Some(kind)) => {
                check_one_reader(&[&readers[..], &["the sweep's lines"]].concat())?;
                add_lines(&mut sweep, &variables, if null { Lines::Exact } else { kind })?
            }
        };
        if let Some(template) = &sweep.template {
            input::check(template, &options)?;
        }
        let submission = submit::submission(Vec::new(), options, inbox)?;
        check::members(&sweep, &rows, &submission.environment)?;
        output::remark(remarks::on_braces(&sweep, &variables));
        output::remark(remarks::on_blanks(&sweep, &rows, &variables).filter(|_| !null));
        Ok(Self { sweep, rows, submission })
    }

    /// Gives the daemon its table, and returns what is to be submitted.
    pub fn store(self, client: &mut Client) -> Result<Submission> {
        let Self { mut sweep, rows, submission } = self;
        if let Some(Axis::Table { key, .. }) = sweep.axes.first_mut() {
            *key = client.upload((0..rows.count()).map(|row| rows.row(row)))?;
        }
        Ok(Submission { jobs: vec![Job::Sweep(Box::new(sweep))], ..submission })
    }
}

fn check_one_reader(readers: &[&str]) -> Result<()> {
    match readers {
        [one, other, ..] => Err(Error::usage(format!("standard input cannot serve both {one} and {other}"))),
        [] | [_] => Ok(()),
    }
}

fn axis(typed: &OsString) -> Result<Axis> {
    param::parse(typed.as_bytes()).map_err(|fault| {
        Error::usage(format!("--param {}: {fault}", text::first_chars(&typed.to_string_lossy(), 60)))
    })
}

fn table_axis(rows: &Rows) -> Axis {
    Axis::Table { names: rows.names.clone(), key: String::new(), rows: rows.count() }
}

/// All that a placeholder may name, whether or not lines have been read.
fn possible_names(sweep: &Sweep) -> Vec<&str> {
    [sweep.names(), vec![LINE]].concat()
}

/// Notes which of `--cwd` and `--env` have placeholders. Returns the variables of `--env`.
fn take_templates(sweep: &mut Sweep, options: &mut TaskOptions) -> Environment {
    let names = possible_names(sweep);
    let is_template = |text: &[u8]| !placeholder::find(text, &names).is_empty();
    // One that has no `=` is refused with the other options.
    let variable = |typed: &OsString| {
        let (name, value) = typed.as_bytes().split_at(memchr::memchr(b'=', typed.as_bytes())?);
        Some((Bytes(name.into()), Bytes(value[1..].into())))
    };
    let variables =
        Environment { env: options.env.iter().filter_map(variable).collect(), ..Environment::default() };
    let env =
        variables.distinct_env().filter(|(_, value)| is_template(&value.0)).map(|(name, _)| name.clone());
    let env = env.collect();
    let cwd = options.cwd.take_if(|cwd| is_template(cwd.as_os_str().as_bytes()));
    (sweep.cwd, sweep.env) = (cwd.map(Bytes::from), env);
    variables
}

/// What the sweep needs of standard input. A command with no placeholder is given one, at its end.
fn wanted_lines(sweep: &mut Sweep, variables: &Environment) -> Option<Lines> {
    let used = check::used_names(sweep, variables, &possible_names(sweep));
    let has_lines = sweep.names().contains(&LINE);
    let Some(template) = &mut sweep.template else { return Some(Lines::Commands) };
    if !sweep.axes.is_empty() {
        return (used.contains(LINE) && !has_lines).then_some(Lines::Values);
    }
    match template {
        _ if !used.is_empty() => {}
        Job::Program(argv) => argv.push("{}".into()),
        // An empty line stays so, and is refused.
        Job::Line(line) if line.0.trim_ascii().is_empty() => {}
        Job::Line(line) => line.0 = [line.0.trim_ascii_end(), b" {}"].concat(),
        Job::Prompt(prompt) => prompt.text += "\n\n{}",
        Job::Watch(_) | Job::Sweep(_) => {}
    }
    Some(Lines::Values)
}

fn add_lines(sweep: &mut Sweep, variables: &Environment, kind: Lines) -> Result<Rows> {
    let has_params = !sweep.axes.is_empty();
    sweep.axes.insert(0, Axis::Table { names: vec![LINE.to_owned()], key: String::new(), rows: 1 });
    check::parameters(sweep, variables)?;
    let rows = source::lines(kind)?;
    sweep.axes[0] = table_axis(&rows);
    let fault = match sweep.template {
        _ if rows.count() > 0 => return Ok(rows),
        None => "standard input has no commands; give them there, or name one program for all members",
        Some(_) if has_params => "standard input has no lines for {}; write {{}} for the braces themselves",
        Some(_) => {
            "standard input has no lines, so the sweep would be empty; give values there, or with --param or --from"
        }
    };
    Err(Error::usage(fault))
}
