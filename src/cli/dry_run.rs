//! `--dry-run` of `stop`, `rerun` and `clear`.

use super::{list, output};
use crate::client::Client;
use crate::error::Result;
use crate::protocol::requests::DryRun;

/// Lists the tasks that the command would act on.
pub fn run(client: &mut Client, request: DryRun, json: bool) -> Result<()> {
    let verb = match request {
        DryRun::Stop(_) => "stop",
        DryRun::Rerun(_) => "rerun",
        DryRun::Clear(_) => "clear",
    };
    let ids = client.call(request)?;
    list::print(client, &ids, json)?;
    output::say(&format!("this would {verb} {} task{}", ids.len(), if ids.len() == 1 { "" } else { "s" }));
    Ok(())
}
