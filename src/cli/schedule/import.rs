//! `bgctl schedule import`: a crontab's jobs, run as cron would run them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Serialize;
use twox_hash::XxHash3_64;

use super::add;
use crate::cli::output;
use crate::cli::table::{Cell, Table};
use crate::client::{Client, caller};
use crate::error::{Context, Error, Result};
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::options::{Options, PostOn, Posting, Stdin};
use crate::model::schedule::Overlap;
use crate::model::schedule::crontab::{self, Entry, Line};
use crate::model::schedule::timing::Timing;
use crate::model::spec::{Job, Submission};
use crate::programs;
use crate::protocol::requests::AddSchedule;

const LARGEST_CRONTAB: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(after_help = "The crontab is left as it is: remove the imported lines, or cron runs them too.

Examples:
  bgctl schedule import --dry-run
  bgctl schedule import --post-to telegram:ops old-crontab.txt")]
pub struct Args {
    /// A user's crontab, or - for standard input [default: what crontab -l prints]
    file: Option<PathBuf>,
    /// Where people hear of failures; may be repeated
    #[arg(long, value_name = "CHANNEL")]
    post_to: Vec<String>,
    /// Show what would be made, and make nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
}

#[derive(Serialize)]
struct Imported {
    line: usize,
    name: String,
    when: String,
    command: String,
}

struct Importer<'a> {
    client: &'a mut Client,
    args: &'a Args,
    /// Cron's own variables, and the crontab's so far.
    environment: Environment,
    names: HashSet<String>,
    notice: Option<String>,
}

pub fn run(client: &mut Client, args: Args, json: bool) -> Result<()> {
    let lines = crontab::parse(&read(args.file.as_deref())?)
        .map_err(|fault| Error::usage(format!("cannot read the crontab: {fault}")))?;
    let environment = cron_environment(&client.paths.home);
    let mut importer = Importer { client, args: &args, environment, names: HashSet::new(), notice: None };
    let (mut imported, mut left_out) = (Vec::new(), 0);
    for (number, line) in lines {
        match line.map_err(Error::usage).and_then(|line| importer.take(number, line)) {
            Ok(made) => imported.extend(made),
            Err(error) => {
                output::say(&format!("line {number} was left out: {error}"));
                left_out += 1;
            }
        }
    }
    print(&imported, json)?;
    importer.notice.as_deref().into_iter().for_each(output::say);
    if !imported.is_empty() && !args.dry_run {
        output::say("cron runs these jobs too until you remove their lines, with crontab -e");
    }
    match left_out {
        0 if imported.is_empty() => Err(Error::failed("the crontab has no jobs")),
        0 => Ok(()),
        _ => Err(Error::failed(format!("{left_out} of the crontab's lines could not be taken"))),
    }
}

impl Importer<'_> {
    fn take(&mut self, number: usize, line: Line) -> Result<Option<Imported>> {
        let entry = match line {
            Line::Job(entry) => entry,
            Line::Variable(name, value) => {
                if name.0 == b"MAILTO" && !value.0.is_empty() {
                    output::say(&format!(
                        "line {number}: bgctl sends no mail; it logs output and posts failures"
                    ));
                }
                self.environment.env.push((name, value));
                return Ok(None);
            }
        };
        let timing = Timing::cron(&entry.when, self.zone()?.as_deref())?;
        add::next_times(&timing)?;
        let (name, submission) = (self.name_for(&entry), Box::new(self.submission(&entry)?));
        let command = entry.command.lossy().into_owned();
        let imported = Imported { line: number, name: name.clone(), when: timing.describe(), command };
        if !self.args.dry_run {
            let addition =
                AddSchedule { name, timing, overlap: Overlap::default(), submission, replaces: true };
            self.notice = add::send(self.client, addition)?.1.or(self.notice.take());
        }
        Ok(Some(imported))
    }

    fn zone(&self) -> Result<Option<String>> {
        let Some(name) = self.environment.var("CRON_TZ").filter(|name| !name.0.is_empty()) else {
            return Ok(None);
        };
        let zone = jiff::tz::db().get(&name.lossy()).ok().and_then(|zone| zone.iana_name().map(String::from));
        zone.map(Some).ok_or_else(|| Error::usage("CRON_TZ names no zone; write it like Europe/Berlin"))
    }

    /// The same at each import, so that a second one replaces and does not double.
    fn name_for(&mut self, entry: &Entry) -> String {
        let command = entry.command.lossy();
        let last_step = command.split(['|', '>', '#']).next().and_then(|steps| steps.rsplit("&&").next());
        let word = last_step.and_then(|step| step.split_whitespace().find(|word| !word.contains('=')));
        let program = word.and_then(|word| Path::new(word).file_stem()?.to_str()).unwrap_or_default();
        let stem = crate::model::schedule::name(program)
            .ok()
            .filter(|stem| stem.len() <= 40)
            .unwrap_or("cron".into());
        let input = entry.input.as_ref().map_or(&[][..], |input| &input.0);
        let identity = [entry.when.as_bytes(), &entry.command.0, input].join(&0);
        let mut names =
            (0..).map(|twin| format!("{stem}-{:06x}", XxHash3_64::oneshot_with_seed(twin, &identity) >> 40));
        names.find(|name| self.names.insert(name.clone())).expect("there are more names than lines")
    }

    fn submission(&self, entry: &Entry) -> Result<Submission> {
        let variable = |name| self.environment.var(name).cloned().unwrap_or_default();
        let (command, cwd) = (entry.command.lossy(), variable("HOME"));
        let Some(first_word) = command.split_whitespace().next() else {
            return Err(Error::usage("it has no command"));
        };
        let users = fs::read_to_string("/etc/passwd").unwrap_or_default();
        if users.lines().any(|user| user.split(':').next() == Some(first_word))
            && programs::find(first_word.as_ref(), &self.environment, cwd.as_path()).is_none()
        {
            return Err(Error::usage(format!(
                "'{first_word}' is a user, as in a system crontab; remove that column, and import as that user"
            )));
        }
        let to = self.args.post_to.clone();
        let options = Options {
            cwd,
            no_exit_wake: true,
            post: Posting { given: !to.is_empty(), to, on: PostOn::Failure, ..Posting::default() },
            stdin: entry.input.clone().map_or(Stdin::Null, Stdin::Given),
            ..Options::default()
        };
        let job = Job::Program(vec![variable("SHELL"), "-c".into(), entry.command.clone()]);
        Ok(Submission { jobs: vec![job], options, environment: self.environment.clone() })
    }
}

/// The jobs were written for cron's few variables, not for those of the caller's shell.
fn cron_environment(home: &Path) -> Environment {
    let mut environment = Environment { umask: 0o022, ..caller::environment() };
    environment.env.retain(|(name, _)| matches!(&name.0[..], b"LOGNAME" | b"USER" | b"LANG"));
    environment.set("HOME", Bytes::from(home.to_owned()));
    environment.set("SHELL", "/bin/sh");
    environment.set("PATH", "/usr/bin:/bin");
    environment
}

fn read(file: Option<&Path>) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = match file {
        Some(file) if file == Path::new("-") => Box::new(io::stdin()),
        Some(file) => Box::new(File::open(file).context(format_args!("cannot read {}", file.display()))?),
        None => {
            let listing = Command::new("crontab").arg("-l").output();
            let listing =
                listing.context("name a file, or - for standard input, since crontab -l does not run")?;
            if !listing.status.success() {
                let cause = String::from_utf8_lossy(&listing.stderr);
                return Err(Error::failed(format!("crontab -l failed: {}", cause.trim())));
            }
            Box::new(io::Cursor::new(listing.stdout))
        }
    };
    let mut text = Vec::new();
    source.take(LARGEST_CRONTAB + 1).read_to_end(&mut text).context("cannot read the crontab")?;
    if text.len() as u64 > LARGEST_CRONTAB {
        return Err(Error::usage("the crontab is larger than the limit of 1 MiB; split it"));
    }
    Ok(text)
}

fn print(imported: &[Imported], json: bool) -> Result<()> {
    if json {
        return output::print_json(&imported);
    } else if imported.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(&["LINE", "NAME", "WHEN", "COMMAND"]);
    for Imported { line, name, when, command } in imported {
        table.add([Cell::new(line), Cell::new(name), Cell::new(when), Cell::new(command)]);
    }
    table.print()
}
