//! Reading how much memory is available, and asking nvidia-smi for the GPUs, away from the daemon's thread.
//!
//! NVML would have to be loaded into the daemon, where a driver that hangs or crashes takes it along,
//! and would keep the old driver's library in use after an upgrade. A program can be timed out.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use tokio::process::Command;
use tokio::task::spawn_blocking;

use super::engine::Engine;
use super::trouble::{self, retry};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::resources::Memory;
use crate::model::resources::gpus::{self, Card};
use crate::model::text;
use crate::programs;
use crate::sys::{memory, process};

const NVIDIA_SMI: &str = "nvidia-smi";
/// Without persistence mode, it takes seconds to wake each GPU.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn read_gpus(engine: Rc<Engine>, path: Option<Bytes>) -> Result<()> {
    let cards = cards(path).await;
    engine.transact(|tx| tx.take_cards(cards)).await
}

pub async fn read_memory(engine: Rc<Engine>, keepers: Vec<(TaskId, i32)>, plenty: u64) -> Result<()> {
    let attempt = async || {
        let keepers = keepers.clone();
        spawn_blocking(move || measure(&keepers, plenty)).await?
    };
    let memory = retry("measure memory", attempt).await.inspect_err(|error| trouble::report(error));
    // With none available, tasks with reservations run one at a time.
    engine.transact(|tx| tx.take_memory(memory.unwrap_or_default())).await
}

fn measure(keepers: &[(TaskId, i32)], plenty: u64) -> io::Result<Memory> {
    let (available, mut used) = (memory::available()?, HashMap::new());
    if available >= plenty {
        return Ok(Memory { available, used });
    }
    for &(task, keeper) in keepers {
        used.insert(task, memory::footprint(&process::below(keeper, None)?, 0)?.held);
    }
    // What a task takes or frees in between must not count as both used and available.
    Ok(Memory { available: available.min(memory::available()?), used })
}

/// There are none without nvidia-smi. It is looked for on `path`, and then on the daemon's own.
pub async fn cards(path: Option<Bytes>) -> Result<Vec<Card>, String> {
    let list = async {
        let found = spawn_blocking(|| find(path)).await.map_err(|error| error.to_string())?;
        let Some(program) = found else { return Ok(Vec::new()) };
        let listing = query(&program, "--query-gpu=index,uuid").await?;
        Ok(gpus::cards(&listing, &query(&program, "--query-compute-apps=gpu_uuid,pid").await?))
    };
    let silence = || Err(format!("{NVIDIA_SMI} did not answer in {} seconds", PATIENCE.as_secs()));
    tokio::time::timeout(PATIENCE, list).await.unwrap_or_else(|_| silence())
}

fn find(path: Option<Bytes>) -> Option<PathBuf> {
    path.into_iter().chain(std::env::var_os("PATH").map(Bytes::from)).find_map(|path| {
        let mut environment = Environment::default();
        environment.set("PATH", path);
        programs::find(NVIDIA_SMI.as_ref(), &environment, Path::new("/"))
    })
}

async fn query(program: &Path, question: &str) -> Result<String, String> {
    let mut command = Command::new(program);
    command.args([question, "--format=csv,noheader"]).stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await.map_err(|error| format!("cannot run {NVIDIA_SMI}: {error}"))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        return Ok(printed.into_owned());
    }
    // It complains on either stream.
    let said = format!("{printed} {}", String::from_utf8_lossy(&output.stderr));
    Err(format!(
        "{NVIDIA_SMI} failed ({}): {}",
        output.status,
        text::first_chars(&text::one_line(said.trim()), 200)
    ))
}
