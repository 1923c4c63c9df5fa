//! `bgctl hud`.

use std::io::Write;

use anstyle::Style;
use jiff::tz::TimeZone;

use super::output;
use crate::client::Client;
use crate::error::Result;
use crate::model::notice::HudEntry;
use crate::model::text;
use crate::protocol::requests::Hud;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bgctl hud -f
  bgctl hud --type analysis --json")]
pub struct Args {
    /// Only entries of this type
    #[arg(long = "type", value_name = "TYPE")]
    entry_type: Option<String>,
    /// Only those after this number [default: all, or with -f the last 100]
    #[arg(long, value_name = "SEQ")]
    since: Option<u64>,
    /// Go on printing them as they are posted
    #[arg(short, long)]
    follow: bool,
}

pub fn run(Args { entry_type, since, follow }: Args, json: bool) -> Result<()> {
    let (mut client, mut out, zone) = (Client::from_env()?, output::stdout(), TimeZone::system());
    let styles = if output::has_colour() { (output::DIM, output::BOLD) } else { Default::default() };
    let mut since = since.or((!follow).then_some(0));
    loop {
        let request = Hud { since, entry_type: entry_type.clone(), wait: follow };
        let entries = client.call(request)?;
        for entry in &entries {
            if json { output::write_json(&mut out, entry) } else { write(&mut out, entry, &zone, styles) }?;
        }
        out.flush()?;
        let Some(last) = entries.last() else { return Ok(()) };
        since = Some(last.seq);
    }
}

/// The body is indented, so that it cannot pass for another entry.
fn write(out: &mut impl Write, entry: &HudEntry, zone: &TimeZone, (dim, bold): (Style, Style)) -> Result<()> {
    let time = entry.time.to_zoned_datetime(zone.clone());
    let (time, entry_type) = (time.strftime("%Y-%m-%d %H:%M:%S"), text::one_line(&entry.entry_type));
    writeln!(out, "{dim}{time}  {entry_type:<15}{dim:#}  {bold}{}{bold:#}", entry.title)?;
    Ok(entry.body.lines().try_for_each(|line| writeln!(out, "    {line}"))?)
}
