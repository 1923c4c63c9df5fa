//! `bgctl events`.

use std::io::Write;

use jiff::tz::TimeZone;

use super::output;
use crate::client::Client;
use crate::error::Result;
use crate::protocol::requests::{Events, PAGE};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bgctl events -f
  bgctl events --since 1200 --json")]
pub struct Args {
    /// Only those after this number [default: all, or with -f the last 100]
    #[arg(long, value_name = "SEQ")]
    since: Option<u64>,
    /// Go on printing them as they happen
    #[arg(short, long)]
    follow: bool,
}

pub fn run(Args { since, follow }: Args, json: bool) -> Result<()> {
    let (mut client, mut out, zone) = (Client::from_env()?, output::stdout(), (!json).then(TimeZone::system));
    let mut since = since.or((!follow).then_some(0));
    loop {
        let events = client.call(Events { since, wait: follow })?;
        for event in &events {
            match zone.clone().map(|zone| event.time.to_zoned_datetime(zone)) {
                Some(time) => writeln!(
                    out,
                    "{:<6} {}  task {:<5} {}",
                    event.seq,
                    time.strftime("%Y-%m-%d %H:%M:%S"),
                    event.task,
                    event.kind
                )?,
                None => output::write_json(&mut out, event)?,
            }
            since = Some(event.seq);
        }
        out.flush()?;
        if !follow && events.len() < PAGE {
            return Ok(());
        }
    }
}
