//! Starting the daemon: in a unit of its own where there is a manager, else as a plain process.

use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify;

use super::instance::Instance;
use super::journal::DAEMON_LOG;
use crate::backend::login::Lifetime;
use crate::backend::manager::{Manager, Scope, error_name, service};
use crate::backend::{Failure, needs};
use crate::config::paths::{self, Paths};
use crate::error::{Context, Error, Result};
use crate::protocol::wire::PING;
use crate::protocol::{claim, log};

/// The exit status on which systemd starts the daemon again, unless it was stopping it.
pub const RESTART_STATUS: i32 = 75;
const MANAGER_PATIENCE: Duration = Duration::from_secs(5);
const START_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn launch(paths: Paths) -> Result<()> {
    prepare_folder(&paths.state).context(format_args!("cannot use {}", paths.state.display()))?;
    let scope = match env::var("BGCTL_BACKEND").as_deref() {
        Ok("process") => Err("BGCTL_BACKEND=process was set when the daemon started".into()),
        Err(_) | Ok("" | "auto") => Scope::find(),
        Ok(other) => {
            return Err(Error::usage(format!("BGCTL_BACKEND is '{other}'; it may be auto or process")));
        }
    };
    start(Instance::new(paths, scope)).await
}

/// Starts the daemon of the current folder, as it was last started.
pub async fn relaunch() -> Result<()> {
    let instance = Instance::read()?;
    // Its manager has gone with the login, and the daemon with it.
    if matches!(&instance.scope, Ok(Scope::User { bus }) if !bus.exists()) {
        return Ok(());
    }
    start(instance).await
}

fn prepare_folder(state: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(state)?;
    env::set_current_dir(state)?;
    let folder = fs::metadata(".")?;
    if folder.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user; set HOME or BGCTL_HOME"));
    }
    if folder.mode() & 0o1000 != 0 {
        return Err(io::Error::other("it is shared with other users; give bgctl a folder of its own"));
    }
    if folder.mode() & 0o077 != 0 {
        fs::set_permissions(".", fs::Permissions::from_mode(0o700))?;
    }
    Ok(())
}

pub fn make_subfolders() -> io::Result<()> {
    [claim::FOLDER, log::FOLDER].into_iter().try_for_each(fs::create_dir_all)
}

async fn start(mut instance: Instance) -> Result<()> {
    make_subfolders()?;
    let one_at_a_time = File::open(claim::FOLDER)?;
    // Some network file systems cannot lock a folder. The daemon's own lock still keeps it single.
    let _ = one_at_a_time.lock();
    let changes =
        inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK).and_then(|changes| {
            inotify::add_watch(&changes, ".", inotify::WatchFlags::MOVED_TO).map(|_| changes)
        });
    if answers() {
        return Ok(());
    }
    let program = paths::program("bgctld")?;
    if let Ok(scope) = instance.scope.clone() {
        instance.save().context("cannot write to the state folder")?;
        if let Some(reason) = try_unit(&Manager::new(scope), &program, &instance.paths()).await? {
            instance.scope = Err(reason);
        }
    }
    if instance.scope.is_err() {
        instance.save().context("cannot write to the state folder")?;
        needs::check().context("cannot start the daemon")?;
        let must_leave = Lifetime::of_process().is_cut_short_by_logind().await;
        // One that stays in the login tells each caller so.
        if !(must_leave && leave_login(&program, &instance.paths())) {
            start_process(&program).context("cannot start the daemon")?;
        }
    }
    let deadline = Instant::now() + START_TIMEOUT;
    while !is_listening() {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            return Err(Error::failed(format!(
                "the daemon did not start; see the journal, or {DAEMON_LOG} in the state folder"
            )));
        };
        match &changes {
            Ok(changes) => {
                let _ = poll(&mut [PollFd::new(changes, PollFlags::IN)], left.try_into().ok().as_ref());
                let _ = rustix::io::read(changes, &mut [0; 4096]);
            }
            // Editors use up a user's inotify instances.
            Err(_) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
    Ok(())
}

/// A daemon that is being killed may close its links before its socket, so only an answer counts.
pub fn answers() -> bool {
    crate::client::connect(Path::new(".")).is_ok_and(|mut socket| {
        socket.write_all(PING).is_ok() && socket.read(&mut [0]).is_ok_and(|length| length > 0)
    })
}

fn is_listening() -> bool {
    crate::client::connect(Path::new(".")).is_ok()
}

/// Returns why the daemon is to do without a manager, if it is. At a shutdown no daemon is started
/// at all, or it would feed the queue to the shutdown.
async fn try_unit(manager: &Manager, program: &Path, paths: &Paths) -> Result<Option<String>> {
    let deadline = Instant::now() + MANAGER_PATIENCE;
    loop {
        match start_unit(manager, program, paths).await {
            Ok(()) => return Ok(None),
            Err(Failure::Away(_)) if manager.is_stopping().await => {
                return Err(Error::failed(
                    "systemd is shutting down; tasks are kept, and go on after the next start",
                ));
            }
            // No event says that a manager has finished its re-exec.
            Err(Failure::Away(_)) if Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            Err(failure) => return Ok(Some(Error::from(failure).message)),
        }
    }
}

async fn start_unit(manager: &Manager, program: &Path, paths: &Paths) -> Result<(), Failure> {
    let properties = || -> Result<_, Failure> {
        let mut properties = service("bgctl daemon", program, "serve", &paths.state)?;
        // Keepers of the process backend share this unit, and must outlive the daemon.
        properties.extend([
            ("KillMode", "process".into()),
            ("Type", "exec".into()),
            ("OOMPolicy", "continue".into()),
            ("TasksMax", u64::MAX.into()),
        ]);
        let statuses_and_signals = (vec![RESTART_STATUS], Vec::<i32>::new());
        properties.extend([
            ("Restart", "on-abnormal".into()),
            ("RestartForceExitStatus", statuses_and_signals.into()),
        ]);
        Ok(properties)
    };
    let name = format!("bgctld-{}", paths.tag());
    // The last daemon's unit stays while it is ending, or holds keepers. And one that is killed at
    // once reads as one that could not be executed.
    let own = format!("{name}-{}", std::process::id());
    for unit in [format!("{name}.service"), format!("{own}.service"), format!("{own}-2.service")] {
        match manager.start_and_await(&unit, properties()?).await {
            Ok(result) if result.as_deref() == Some("failed") => {}
            Ok(_) => return Ok(()),
            Err(error) if error_name(&error).as_deref() == Some("UnitExists") => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(Failure::Refused(format!(
        "the {} cannot execute {} (SELinux forbids that in a home folder)",
        manager.scope,
        program.display()
    )))
}

/// Has the user manager run a daemon that is to use no units. Unlike bgctl, systemd-run reaches a manager
/// that has no bus. Returns whether that worked.
fn leave_login(program: &Path, paths: &Paths) -> bool {
    let mut run = Command::new("systemd-run");
    run.args(["--user", "--collect", "--same-dir", "--description=bgctl daemon", "--service-type=exec"]);
    run.arg(format!("--unit=bgctld-{}-{}", paths.tag(), std::process::id()));
    run.args(["-pKillMode=process", "-pTasksMax=infinity", "-pRestart=on-abnormal"]);
    run.arg(format!("-pRestartForceExitStatus={RESTART_STATUS}")).arg(program).arg("serve");
    // A keeper that starts the daemon again has no environment.
    run.env("XDG_RUNTIME_DIR", format!("/run/user/{}", rustix::process::geteuid().as_raw()));
    run.stdin(Stdio::null()).output().is_ok_and(|output| output.status.success())
}

fn start_process(program: &Path) -> io::Result<()> {
    let log = File::options().append(true).create(true).open(DAEMON_LOG).map_or(Stdio::null(), Stdio::from);
    let mut daemon = Command::new(program);
    daemon
        .arg("serve")
        .env_clear()
        .env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    daemon.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().map(drop)
}
