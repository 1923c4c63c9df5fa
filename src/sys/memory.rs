//! How much memory processes have, and how much more there is for them.

use std::{fs, io};

use super::cgroup::Cgroup;
use super::process::{Process, unless_gone};

/// In bytes.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    /// Anonymous and shared memory, which the kernel cannot drop.
    pub held: u64,
    /// The most page cache that any one process has mapped.
    pub mapped: u64,
}

/// What new work could take without swapping: on the machine, or under the limit of a container or a slice.
pub fn available() -> io::Result<u64> {
    let machine = field(&fs::read_to_string("/proc/meminfo")?, "MemAvailable:")
        .ok_or_else(|| io::Error::other("/proc/meminfo has no MemAvailable"))?;
    let allowed = Cgroup::own()?.map(|cgroup| cgroup.memory_left()).transpose()?.flatten();
    Ok(allowed.map_or(machine, |allowed| allowed.min(machine)))
}

/// A page that several of them share counts once. Finding those walks their page tables, so it is left
/// out if the sum is within `enough` even without.
pub fn footprint(processes: &[Process], enough: u64) -> io::Result<Footprint> {
    let (mut each, mut mapped) = (Vec::new(), 0);
    for process in processes {
        let status = read(process, "status")?;
        each.push(sum(&status, ["RssAnon:", "RssShmem:"]).unwrap_or(0));
        mapped = mapped.max(field(&status, "RssFile:").unwrap_or(0));
    }
    let resident: u64 = each.iter().sum();
    // Small companions, such as the shell that started it, cannot make the sum far off.
    let is_mostly_one = each.iter().any(|&one| one >= resident - resident / 16);
    if resident > enough && !is_mostly_one {
        for (process, held) in processes.iter().zip(&mut each) {
            // That of a setuid program cannot be read.
            *held = sum(&read(process, "smaps_rollup")?, ["Pss_Anon:", "Pss_Shmem:"]).unwrap_or(*held);
        }
    }
    Ok(Footprint { held: each.iter().sum(), mapped })
}

fn read(process: &Process, file: &str) -> io::Result<String> {
    let content = unless_gone(fs::read(format!("/proc/{}/{file}", process.identity.pid)))?;
    Ok(String::from_utf8_lossy(&content.unwrap_or_default()).into_owned())
}

fn sum(text: &str, labels: [&str; 2]) -> Option<u64> {
    labels.iter().map(|label| field(text, label)).sum()
}

/// From a line such as `RssAnon:    120 kB`.
fn field(text: &str, label: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(value.strip_suffix("kB")?.trim().parse::<u64>().ok()? << 10)
}
