//! `bgctl doctor`.

use super::table::{Cell, Table};
use super::{agent, output};
use crate::client::Client;
use crate::error::Result;
use crate::model::listing::style_of;
use crate::model::name_of;
use crate::model::outcome::Phase;
use crate::model::view::{Check, Health};
use crate::protocol::requests::Doctor;

pub fn run(json: bool) -> Result<u8> {
    let mut client = Client::from_env()?;
    let mut checks = client.call(Doctor).unwrap_or_else(|error| {
        vec![Check { verdict: Health::Broken, ..Check::ok("daemon", error.message) }]
    });
    checks.extend(agent::checks(&client.paths));
    let status = checks.iter().any(|check| check.verdict == Health::Broken).into();
    if json {
        return output::print_json(&checks).map(|()| status);
    }
    let mut table = Table::default();
    for check in checks {
        let style = style_of(match check.verdict {
            Health::Ok => Phase::Completed,
            Health::Note => Phase::Paused,
            Health::Broken => Phase::Failed,
        });
        table.add([
            Cell::styled(name_of(&check.verdict), style),
            Cell::new(check.name),
            Cell::new(check.finding),
        ]);
        if let Some(fix) = check.fix {
            table.add([Cell::default(), Cell::default(), Cell::styled(format!("→ {fix}"), output::DIM)]);
        }
    }
    table.print_uncut().map(|()| status)
}
