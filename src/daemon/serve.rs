//! The daemon's life: starting its parts, joining them, and its end.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{fs, process};

use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;

use super::api::caller::Parts;
use super::descriptors::Budget;
use super::engine::{Effect, Ending, Engine, Home, Host};
use super::instance::Instance;
use super::launch::{self, RESTART_STATUS};
use super::links::{self, Links, Survey};
use super::logout::Logout;
use super::notifier::Notifier;
use super::schedules::Timers;
use super::trouble::{self, retry};
use super::{clearing, connection, folder, gauges, inboxes, inheritance, journal};
use crate::backend::manager::{Manager, own_unit};
use crate::backend::{Backends, Failure};
use crate::config::paths;
use crate::error::{Context, Error, Kind, Result, twice};
use crate::protocol::zygote;
use crate::store::Store;
use crate::sys::alarm::Alarm;
use crate::sys::crash;
use crate::sys::process::boot_id;
use crate::sys::world::{self, World};

/// A start may fail for a reason that passes.
const START_TRIES: u32 = 3;
const START_RETRY: Duration = Duration::from_millis(50);
/// A daemon that keeps failing starts afresh no more often than this.
const RESTART_INTERVAL: Duration = Duration::from_secs(1);

struct Daemon {
    parts: Rc<Parts>,
    links: Rc<Links>,
    /// It ends when the engine does.
    commits: JoinHandle<Ending>,
}

pub async fn serve() -> Result<()> {
    let (instance, began) = (Instance::read()?, Instant::now());
    let Some(_lock) = folder::lock().await? else { return Ok(()) };
    inheritance::shed();
    let (budget, program) = (Budget::of_process(), paths::program("bgctld")?);
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = retry("listen in the state folder", async || folder::listen()).await?;
    journal::start(instance.paths().tag());
    let mut daemon = match start_with_retries(&instance, &budget).await {
        Ok(daemon) => daemon,
        Err(error) => {
            connection::refuse_one(&listener, &error).await;
            return Err(error);
        }
    };
    tracing::info!("bgctld {} serves {}", crate::VERSION, instance.paths().state.display());

    let engine = daemon.parts.engine.clone();
    let watch_for_the_end = async {
        engine.end(tokio::select! {
            _ = terminate.recv() => Ending::Terminated,
            ending = accept_clients(&listener, &budget, &daemon.parts, &daemon.links, &program) => ending,
            name = folder::await_deletion() => Ending::Failure(Error::failed(format!("{name} has been deleted"))),
        });
        std::future::pending().await
    };
    let ending = tokio::select! {
        ending = &mut daemon.commits => ending.context("the engine has failed")?,
        never = watch_for_the_end => never,
    };
    drop(listener);
    crash::point("daemon-before-stop");
    if let Ending::Failure(error) = &ending {
        tracing::error!("{error}; starting afresh");
        sleep(folder::QUIET.max(RESTART_INTERVAL.saturating_sub(began.elapsed()))).await;
    }
    // Without its folder no client can reach this daemon, and nothing that it writes is kept.
    let ending = if folder::is_deleted() { Ending::Stop } else { ending };
    finish(&daemon, &instance, &ending).await;
    match ending {
        Ending::Stop => Ok(()),
        Ending::Terminated => process::exit(RESTART_STATUS),
        Ending::Upgrade | Ending::Failure(_) => {
            trouble::report(format!(
                "cannot execute bgctld: {}",
                process::Command::new(program).arg("serve").exec()
            ));
            process::exit(RESTART_STATUS)
        }
    }
}

async fn start_with_retries(instance: &Instance, budget: &Budget) -> Result<Daemon> {
    for _ in 1..START_TRIES {
        match start(instance, budget).await {
            Ok(daemon) => return Ok(daemon),
            Err(error) => tracing::warn!("{error}; trying again"),
        }
        sleep(START_RETRY).await;
    }
    start(instance, budget).await
}

async fn start(instance: &Instance, budget: &Budget) -> Result<Daemon> {
    let (paths, boot) = (instance.paths(), boot_id()?);
    launch::make_subfolders()?;
    let store = Store::open(&paths.state)?;
    let backends = Rc::new(choose_backends(instance).await?);
    let scope = backends.manager.as_ref().ok().map(|manager| manager.scope.clone());
    let (logout, alarms) = (Logout::new(scope.as_ref()), (Alarm::new()?, Alarm::new()?));
    let (state, program) = (paths.state.display().to_string(), paths::program("bgctld")?);
    let is_sandboxed = own_unit().is_none() && world::is_sandboxed(process::id() as i32);
    let home = Home { world: World::own().context("cannot read /proc")?, is_sandboxed };
    let host =
        Host { paths, boot: boot.clone(), scope, program, most_keepers: budget.keepers, home: home.clone() };

    let mut survey = Survey::take().context("cannot find the keepers")?;
    let (engine, keepers) =
        Engine::recover(store, host, &survey.files).map_err(|error| match error.kind {
            Kind::Store => {
                Error::failed(format!("{error}; it may be damaged, and was left as it is in {state}"))
            }
            _ => error,
        })?;
    survey.search_for(&keepers).context("cannot find the keepers")?;

    // From here on, an error ends the engine.
    let links = Rc::new(Links::new(engine.clone(), backends.clone()));
    let notifier = Rc::new(Notifier::new(engine.clone()));
    links.adopt(keepers, survey).await;
    let commits = spawn_local(run_engine(engine.clone(), alarms.0, links.clone(), notifier.clone()));
    if let Err(error) = inboxes::adopt_holders(&engine, &boot).await {
        engine.end(Ending::Failure(error));
    }
    engine.spawn(clearing::expire_forever(engine.clone(), alarms.1));
    let timers = Timers::start(&engine, &backends);
    Ok(Daemon {
        parts: Rc::new(Parts { engine, backends, notifier, timers, logout, boot, home }),
        links,
        commits,
    })
}

/// Each effect goes to the part that performs it.
async fn run_engine(engine: Rc<Engine>, alarm: Alarm, links: Rc<Links>, notifier: Rc<Notifier>) -> Ending {
    let perform = |effect| match effect {
        Effect::Launch { keeper, profile } => links.launch(keeper, profile),
        Effect::Order { keeper, order } => links.order(&keeper, order),
        Effect::Dismiss(keeper) => links.dismiss(&keeper),
        // The next daemon finds it, and tries again.
        Effect::DismissZygote(id) => twice(|| zygote::dismiss(id))
            .unwrap_or_else(|error| trouble::report(format!("cannot dismiss {id}: {error}"))),
        Effect::Forget(keeper) => links.forget(&keeper),
        Effect::Journal(task, text) => journal::note(task, text),
        Effect::Send(lane) => notifier.send(lane),
        Effect::Judge(draft) => notifier.judge(draft),
        Effect::ReadGpus(path) => engine.spawn(gauges::read_gpus(engine.clone(), path)),
        Effect::ReadMemory { keepers, plenty } => {
            engine.spawn(gauges::read_memory(engine.clone(), keepers, plenty))
        }
    };
    engine.run(alarm, perform).await
}

async fn choose_backends(instance: &Instance) -> Result<Backends> {
    let manager = instance.scope.clone().map(|scope| Rc::new(Manager::new(scope)));
    let mut backends = Backends { keeper: paths::program("bgctl-keeper")?, paths: instance.paths(), manager };
    let mut probed = links::probe(&backends).await;
    // One keeper's bad luck must not decide for the daemon's whole life.
    if matches!(probed, Err(Failure::Refused(_))) {
        probed = links::probe(&backends).await;
    }
    match probed {
        Ok(()) => {}
        // A manager that has just started this daemon is only briefly away.
        Err(Failure::Away(_)) if own_unit().is_some() => {}
        Err(failure) => backends.manager = Err(Error::from(failure).message),
    }
    Ok(backends)
}

/// Until the daemon's program is replaced.
async fn accept_clients(
    listener: &UnixListener,
    budget: &Budget,
    parts: &Rc<Parts>,
    links: &Rc<Links>,
    program: &Path,
) -> Ending {
    let identity =
        |program: &Path| fs::metadata(program).ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec()));
    let running = identity(Path::new("/proc/self/exe"));
    loop {
        let accept = async || {
            Ok((budget.take_seat().await?, retry("accept a client", async || listener.accept().await).await?))
        };
        match accept().await {
            _ if identity(program).is_some_and(|installed| Some(installed) != running) => {
                return Ending::Upgrade;
            }
            Ok((seat, (socket, _))) => {
                drop(spawn_local(connection::serve(parts.clone(), links.clone(), socket, seat)))
            }
            Err(error) => return Ending::Failure(error),
        }
    }
}

/// The next daemon recovers from whatever fails here.
async fn finish(daemon: &Daemon, instance: &Instance, ending: &Ending) {
    let mut has_work = false;
    if !folder::is_deleted() {
        has_work = daemon.parts.engine.close().inspect_err(|error| trouble::report(error)).unwrap_or(true);
    }
    match ending {
        Ending::Stop => {
            daemon.links.say_farewell().await;
            if !has_work {
                daemon.parts.timers.disable_boot_service().await;
            }
        }
        Ending::Failure(_) => instance.restore().unwrap_or_else(trouble::report),
        Ending::Terminated | Ending::Upgrade => {}
    }
    // Lets the last replies and orders be written.
    tokio::task::yield_now().await;
    journal::flush();
}
