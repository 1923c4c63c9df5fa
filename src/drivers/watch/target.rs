//! Finding what is to be watched, as it stands when the watch is asked for.

use std::os::unix::fs::MetadataExt;
use std::path::{self, Path};
use std::process::{Command, Stdio};
use std::{fs, io};

use rustix::fs::statfs;

use super::journal;
use crate::backend::manager::Scope;
use crate::error::{Context, Error, Result};
use crate::model::spec::Target;
use crate::sys::process::{Identity, boot_id};

/// proc, sysfs and cgroup2.
const KERNEL_FILE_SYSTEMS: [u32; 3] = [0x9fa0, 0x6265_6572, 0x6367_7270];

pub fn process(pid: i32) -> Result<Target> {
    match Identity::of(pid)? {
        Some(process @ Identity { pid, start_ticks }) if process.open()?.is_some() => {
            Ok(Target::Process { pid, start_ticks, boot: boot_id()? })
        }
        _ => Err(Error::failed(format!("there is no process {pid}; it may have ended already"))),
    }
}

/// The file itself may be yet to come.
pub fn file(path: &Path) -> Result<Target> {
    let path = path::absolute(path).context("cannot tell where the file is; give its full path")?;
    let refused = |cause: &str| Error::failed(format!("cannot watch '{}': {cause}", path.display()));
    let (inode, length) = match fs::metadata(&path) {
        Ok(found) if found.is_dir() => return Err(refused("it is a folder; name a file in it")),
        Ok(found) if !found.is_file() => {
            return Err(refused("it is a pipe or a device; read it with bgctl run -- cat PATH"));
        }
        Ok(_) if statfs(&path).is_ok_and(|found| KERNEL_FILE_SYSTEMS.contains(&(found.f_type as u32))) => {
            return Err(refused("the kernel makes it up at each read; run a loop that prints it"));
        }
        Ok(found) => {
            fs::File::open(&path).map_err(|error| refused(&error.to_string()))?;
            (found.ino(), found.len())
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(refused(&error.to_string())),
        Err(_) if path.parent().is_some_and(Path::is_dir) => (0, 0),
        Err(_) => return Err(refused("its folder does not exist; check the path, or create the folder")),
    };
    Ok(Target::File { path: path.into(), inode, length })
}

/// Through `systemctl`, so that a name is completed and an alias resolved just as there.
pub fn unit(name: &str, system: bool) -> Result<Target> {
    let refused = |cause: &str| Error::failed(format!("cannot watch unit '{name}': {cause}"));
    if name.contains(['*', '?', '[']) {
        return Err(refused("that is a pattern; name one unit"));
    }
    let scope = scope(system).map_err(|cause| refused(&cause))?;
    let mut systemctl = Command::new("systemctl");
    if let Scope::User { bus } = &scope {
        systemctl.arg("--user").env_remove("DBUS_SESSION_BUS_ADDRESS");
        systemctl.envs(bus.parent().map(|folder| ("XDG_RUNTIME_DIR", folder)));
    }
    systemctl.args(["show", "--property=Id,LoadState,ActiveState,Job", "--", name]);
    let answer = systemctl.output().context("cannot run systemctl")?;
    if !answer.status.success() {
        return Err(refused(String::from_utf8_lossy(&answer.stderr).lines().last().unwrap_or_default()));
    }
    let shown = String::from_utf8_lossy(&answer.stdout);
    let property = |key| shown.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
    let system = scope == Scope::System;
    // systemd forgets how an inactive unit ended, so there is nothing true to report of one.
    match (property("ActiveState="), property("Job="), property("LoadState=")) {
        ("inactive", "", "not-found") if system => Err(refused("the system has no such unit; see systemctl")),
        ("inactive", "", "not-found") => Err(refused("you have no such unit; add --system for the system's")),
        ("inactive", "", _) => Err(refused("it is not running; start it first")),
        _ => Ok(Target::Unit { name: property("Id=").to_owned(), system }),
    }
}

pub(super) fn scope(system: bool) -> Result<Scope, String> {
    if system && Path::new("/run/systemd/system").exists() { Ok(Scope::System) } else { Scope::find() }
}

/// What the user should know about a watch that is made all the same.
pub fn shortcoming(target: &Target) -> Option<String> {
    match target {
        Target::Unit { system, .. } => {
            let probe = journal::journalctl(*system).arg("--lines=0").stderr(Stdio::null()).output();
            (!probe.is_ok_and(|probe| probe.status.success())).then(|| {
                "only the unit's end will be seen; to read its journal, join the group systemd-journal".into()
            })
        }
        Target::File { path, inode: 0, .. } => {
            Some(format!("there is no '{}' yet; it will be read once it appears", path.lossy()))
        }
        Target::File { .. } | Target::Process { .. } => None,
    }
}

/// For a rerun, which is to see new lines only.
pub fn renewed(target: Target) -> Result<Target> {
    match &target {
        Target::File { path, .. } => file(path.as_path()),
        Target::Unit { .. } | Target::Process { .. } => Ok(target),
    }
}
