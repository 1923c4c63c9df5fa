//! What the unit files say. The services are those in `units/`, pointed at one instance.

use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};

use crate::config::paths;
use crate::error::{Error, Result};
use crate::model::schedule::timing::Timing;

const HEADING: &str = "# Written by bgctl, which also removes it.\n";

pub fn timer(name: &str, timing: &Timing) -> String {
    let times: String = timing.expressions().iter().map(|line| format!("OnCalendar={line}\n")).collect();
    format!(
        "{HEADING}[Unit]\nDescription=bgctl schedule {name}\nDocumentation=man:bgctl-schedule(1)\n\n\
         [Timer]\n{times}AccuracySec=1ms\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n"
    )
}

pub fn template(state: &Path) -> Result<String> {
    service(include_str!("../../../units/bgctl-schedule@.service"), state, "tick", " %i")
}

pub fn boot_service(state: &Path) -> Result<String> {
    service(include_str!("../../../units/bgctld.service"), state, "boot", "")
}

fn service(model: &str, state: &Path, verb: &str, rest: &str) -> Result<String> {
    // systemd allows no quote or backslash in a program's path.
    let program = setting(&paths::program("bgctld")?, &['"', '\'', '\\'])?;
    let folder = setting(state, &[])?.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "$$");
    let mut conditions = format!("ConditionFileIsExecutable={program}\n");
    // A folder whose disk is only away must not be taken for one that was removed.
    if let Some(disk) = state.ancestors().find(|folder| is_mount_point(folder) && folder.parent().is_some()) {
        conditions += &format!("ConditionPathIsMountPoint={}/\n", setting(disk, &[])?);
    }
    // Hosts that share a home folder share these files too, but each has its own state folder.
    if state.ends_with(format!("host-{}", paths::host_name())) {
        conditions += &format!("ConditionHost={}\n", paths::host_name());
    }
    let line = |line: &str| match line.split_once('=') {
        _ if line.starts_with('#') => String::new(),
        Some(("ConditionFileIsExecutable", _)) => conditions.clone(),
        Some(("ExecStart", _)) => format!("ExecStart=\"{program}\" {verb} \"{folder}\"{rest}\n"),
        _ => format!("{line}\n"),
    };
    Ok(HEADING.to_owned() + &model.lines().map(line).collect::<String>())
}

fn setting(path: &Path, forbidden: &[char]) -> Result<String> {
    match path.to_str() {
        Some(text) if !text.contains(char::is_control) && !text.contains(forbidden) => {
            Ok(text.replace('%', "%%"))
        }
        _ => Err(Error::failed(format!("a unit file cannot hold the path {path:?}; use a plainer one"))),
    }
}

fn is_mount_point(folder: &Path) -> bool {
    statx(CWD, folder, AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}
