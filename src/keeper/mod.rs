//! `bgctl-keeper`, the supervisor of one task at a time. It is why the daemon may die: it owns the
//! command's output, its timeout and its exit record.
//!
//! It runs in the state folder, with its link to the daemon as standard input.

mod control;
mod input;
mod link;
mod log_writer;
mod meter;
mod output;
mod sampler;
mod spawn;
mod station;
mod supervisor;
mod timers;
mod zygote;

use std::io;
use std::os::unix::process::CommandExt;

use station::{Station, daemon_launcher};
use supervisor::Afterwards;

pub fn main() -> u8 {
    let Some(name) = std::env::args().nth(1).filter(|name| !name.starts_with('-')) else {
        eprintln!("bgctl-keeper is started by bgctld; see bgctl(1)");
        return 2;
    };
    let is_zygote = name.starts_with(crate::protocol::zygote::PREFIX);
    match if is_zygote { zygote::start(&name) } else { Station::open(name).and_then(serve) } {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("bgctl-keeper: {error}");
            1
        }
    }
}

fn serve(mut station: Station) -> io::Result<()> {
    while let Some(assignment) = station.next_assignment() {
        let afterwards = supervisor::run(&mut station, *assignment)?;
        station.runs += 1;
        if afterwards == Afterwards::Leave {
            break;
        }
    }
    station.link.receive();
    while station.link.next_order().is_some() {}
    if station.runs > 0 && station.should_revive_daemon() {
        rustix::process::set_child_subreaper(None)?;
        return Err(daemon_launcher().exec());
    }
    Ok(())
}
