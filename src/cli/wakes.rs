//! `bgctl wakes` and `bgctl ack`.

use std::io::Write;
use std::time::{Duration, Instant};

use super::output;
use crate::client::Client;
use crate::error::{Error, Kind, Result};
use crate::model::Inbox;
use crate::model::amounts::parse_duration;
use crate::model::wake::{Wake, WakeId};
use crate::protocol::requests::{Ack, PAGE, TakeWakes};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bgctl wakes --wait
  bgctl wakes --inbox ci --peek --json")]
pub struct Args {
    /// Whose [default: $BGCTL_INBOX, the calling agent's, or "default"]
    #[arg(long)]
    inbox: Option<Inbox>,
    /// Block until there is one
    #[arg(long, short)]
    wait: bool,
    /// Give up waiting after this long, with status 75
    #[arg(long, short, value_name = "DURATION", value_parser = parse_duration, requires = "wait")]
    timeout: Option<Duration>,
    /// Leave acknowledging to bgctl ack
    #[arg(long)]
    peek: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bgctl ack 7 8")]
pub struct AckArgs {
    #[arg(value_name = "WAKE", required = true)]
    wakes: Vec<u64>,
}

pub fn run(Args { inbox, mut wait, timeout, peek }: Args, json: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    let inbox = inbox.unwrap_or_else(|| client.inbox.clone());
    let mut deadline = timeout.filter(|timeout| !timeout.is_zero()).map(|timeout| Instant::now() + timeout);
    let mut out = output::stdout();
    loop {
        let request = TakeWakes { inbox: inbox.clone(), wait: std::mem::take(&mut wait), most: PAGE };
        let wakes: Vec<Wake> = client
            .call_before(request, deadline.take())?
            .ok_or_else(|| Error::new(Kind::Timeout, "no wake before --timeout"))?;
        let mut written = Vec::new();
        let outcome = wakes.iter().try_for_each(|wake| {
            write_wake(&mut out, wake, json, peek)?;
            out.flush()?;
            written.push(wake.id);
            Ok(())
        });
        if !peek && !written.is_empty() {
            client.call(Ack(written))?;
        }
        if outcome.is_err() || wakes.len() < PAGE {
            return outcome;
        }
    }
}

fn write_wake(out: &mut impl Write, wake: &Wake, json: bool, with_id: bool) -> Result<()> {
    if json {
        return output::write_json(out, wake);
    }
    if with_id || wake.redelivered {
        writeln!(out, "Wake {}{}:", wake.id.0, if wake.redelivered { ", again" } else { "" })?;
    }
    Ok(writeln!(out, "{}", wake.text)?)
}

pub fn ack(AckArgs { wakes }: AckArgs) -> Result<()> {
    Client::from_env()?.call(Ack(wakes.into_iter().map(WakeId).collect()))
}
