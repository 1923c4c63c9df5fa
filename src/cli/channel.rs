//! `bgctl channel`.

use clap::ValueEnum;
use jiff::Timestamp;

use super::output;
use super::table::{Cell, Table};
use crate::client::{Client, caller};
use crate::config::channels::Kind;
use crate::error::{Error, Result};
use crate::model::amounts::relative;
use crate::model::listing::style_of;
use crate::model::name_of;
use crate::model::notice::{ChannelHealth, ChannelView, Trial};
use crate::model::outcome::Phase;
use crate::protocol::requests::{ListChannels, TestChannel};

#[derive(clap::Args)]
#[command(after_help = after_help())]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the channels, and how sends to them have gone
    List,
    /// Send a real message, and show what each recipient answered
    Test { name: String },
}

fn after_help() -> String {
    let others = Kind::value_variants().iter().filter(|&&kind| kind != Kind::Telegram);
    let others = others.map(name_of).collect::<Vec<_>>().join(", ");
    format!(
        "Examples:
  bgctl channel list
  bgctl channel test telegram:all

A channel is a table in ~/.config/bgctl/config.toml:
  [channels.\"telegram:all\"]
  type = \"telegram\"     # also: {others}
  token_file = \"~/.config/bgctl/telegram-token\"
  chats = [1001, 1002]"
    )
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    match args.action.unwrap_or(Action::List) {
        Action::List => list(&client.call(ListChannels)?, json),
        Action::Test { name } => {
            let request = TestChannel { channel: name, environment: caller::environment() };
            report(&client.call(request)?, json)
        }
    }
}

fn list(channels: &[ChannelView], json: bool) -> Result<()> {
    if json {
        return output::print_json(&channels);
    }
    let mut table = Table::new(&["CHANNEL", "TYPE", "CHATS", "HEALTH", "PENDING", "LAST SENT", "ERROR"]);
    for channel in channels {
        let like = match channel.health {
            ChannelHealth::Untried => Phase::Queued,
            ChannelHealth::Ok => Phase::Completed,
            ChannelHealth::Failing => Phase::Failed,
        };
        table.add([
            Cell::new(&channel.name),
            Cell::new(&channel.kind),
            Cell::new(channel.recipients.join(", ")),
            Cell::styled(name_of(&channel.health), style_of(like)),
            Cell::optional(Some(channel.pending).filter(|&count| count > 0)),
            Cell::optional(channel.delivered_at.map(|time| relative(time, Timestamp::now()))),
            Cell::optional(channel.error.as_ref()),
        ]);
    }
    table.print_uncut()
}

fn report(trials: &[Trial], json: bool) -> Result<()> {
    let mut table = Table::new(&["CHANNEL", "CHAT", "RESULT", "ANSWER"]);
    for trial in trials {
        let (result, like) =
            if trial.delivered { ("delivered", Phase::Completed) } else { ("failed", Phase::Failed) };
        table.add([
            Cell::new(&trial.channel),
            Cell::optional(trial.recipient.as_ref()),
            Cell::styled(result, style_of(like)),
            Cell::new(&trial.answer),
        ]);
    }
    if json { output::print_json(&trials) } else { table.print_uncut() }?;
    match trials.iter().find(|trial| !trial.delivered) {
        Some(trial) => {
            Err(Error::failed(format!("{} did not take the test: {}", trial.channel, trial.answer)))
        }
        None => Ok(()),
    }
}
