//! An instance's lasting units: a timer for each schedule, the service that those start, and the
//! service that starts the daemon at boot. systemd finds a new file by itself, so only a change or
//! a removal needs a reload, which is slow.

mod file;
mod text;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::OnceCell;

use crate::backend::manager::{Manager, Scope, SystemdProxy, error_name, uncached};
use crate::config::paths::Paths;
use crate::error::{Context, Error, Result};
use crate::model::schedule::timing::Timing;
use crate::sys::crash;
use file::UnitFile;

const MOST_RETRIES: u32 = 100;
const RETRY_AFTER: Duration = Duration::from_millis(10);

#[zbus::proxy(interface = "org.freedesktop.systemd1.Unit", default_service = "org.freedesktop.systemd1")]
trait Unit {
    #[zbus(property)]
    fn sub_state(&self) -> zbus::Result<String>;
}

#[zbus::proxy(interface = "org.freedesktop.systemd1.Timer", default_service = "org.freedesktop.systemd1")]
trait Timer {
    #[zbus(property, name = "NextElapseUSecRealtime")]
    fn next_elapse(&self) -> zbus::Result<u64>;
}

pub struct Units {
    manager: Rc<Manager>,
    state: PathBuf,
    tag: String,
    folder: OnceCell<PathBuf>,
}

/// How the timers stand, for `doctor`.
pub struct Survey {
    /// The names of the schedules that have a timer file.
    pub present: Vec<String>,
    active: HashSet<String>,
}

impl Units {
    pub fn new(manager: Rc<Manager>, paths: &Paths) -> Self {
        // Root has a user manager in some logins and not in others, but must find its units again.
        let manager = match rustix::process::geteuid().is_root() && manager.scope != Scope::System {
            true => Rc::new(Manager::new(Scope::System)),
            false => manager,
        };
        Self { manager, state: paths.state.clone(), tag: paths.tag(), folder: OnceCell::new() }
    }

    pub fn need_lingering(&self) -> bool {
        self.manager.scope != Scope::System
    }

    /// Makes a schedule's timer afresh, or with no timing removes it. It may be cut short and repeated.
    pub async fn set_timer(&self, name: &str, timing: Option<&Timing>) -> Result<()> {
        let timer = self.timer(name).await?;
        self.take_down(&timer).await?;
        let Some(timing) = timing else { return Ok(()) };
        self.install(&self.template().await?, text::template(&self.state)?).await?;
        self.install(&timer, text::timer(name, timing)).await?;
        self.forget_last_run(&timer).await;
        self.call(async |systemd| systemd.start_unit(&timer.name, "replace").await)
            .await
            .context("systemd did not start the timer")?;
        Ok(())
    }

    /// For when no timer is left.
    pub async fn remove_template(&self) -> Result<()> {
        self.template().await?.remove()
    }

    pub async fn enable_boot_service(&self) -> Result<()> {
        self.install(&self.boot_service().await?, text::boot_service(&self.state)?).await
    }

    pub async fn disable_boot_service(&self) -> Result<()> {
        self.boot_service().await?.remove()
    }

    pub async fn remove_all(&self) -> Result<()> {
        for name in self.survey().await?.present {
            self.set_timer(&name, None).await?;
        }
        self.remove_template().await?;
        self.disable_boot_service().await
    }

    /// The programs may have been installed somewhere else since the template was written.
    pub async fn refresh_template(&self) -> Result<()> {
        self.install(&self.template().await?, text::template(&self.state)?).await
    }

    /// `None` if the timer is not running, or has no more times.
    pub async fn next_elapse(&self, name: &str) -> Option<Timestamp> {
        let path = self.manager.proxy().await.ok()?.get_unit(&timer_name(&self.tag, name)).await.ok()?;
        let bus = self.manager.connection().await.ok()?;
        let unit: UnitProxy = uncached(&bus).path(&path).build().await.ok()?;
        let timer: TimerProxy = uncached(&bus).path(&path).build().await.ok()?;
        // It has no next time for the moment in which its tick is delivered.
        for _ in 0..MOST_RETRIES {
            let state = unit.sub_state().await.ok()?;
            match i64::try_from(timer.next_elapse().await.ok()?) {
                Ok(micros @ 1..) => return Timestamp::from_microsecond(micros).ok(),
                _ if state == "running" || state == "waiting" => tokio::time::sleep(RETRY_AFTER).await,
                _ => break,
            }
        }
        None
    }

    pub async fn survey(&self) -> Result<Survey> {
        let pattern = timer_name(&self.tag, "*");
        let listing =
            async { self.manager.proxy().await?.list_units_by_patterns(&["active"], &[&pattern]).await };
        let listed = listing.await.context("systemd does not list the timers")?;
        let (before, after) = pattern.split_once('*').expect("the pattern has one");
        let files = std::fs::read_dir(self.folder().await?).into_iter().flatten().flatten();
        let name_of = |file: &str| Some(file.strip_prefix(before)?.strip_suffix(after)?.to_owned());
        Ok(Survey {
            present: files.filter_map(|file| name_of(file.file_name().to_str()?)).collect(),
            active: listed.into_iter().filter_map(|(unit, ..)| name_of(&unit)).collect(),
        })
    }

    /// What differs from how [`Self::set_timer`] left it.
    pub async fn drift(&self, name: &str, timing: &Timing, survey: &Survey) -> Result<Option<String>> {
        let (timer, template) = (self.timer(name).await?, text::template(&self.state)?);
        let stopped = || (!survey.active.contains(name)).then(|| format!("{} is stopped", timer.name));
        let of_template = self.template().await?.drift(&template);
        Ok(timer.drift(&text::timer(name, timing)).or(of_template).or_else(stopped))
    }

    /// The folder that `systemctl edit` has made for this timer, if any.
    pub async fn overrides(&self, name: &str) -> Result<Option<PathBuf>> {
        Ok(Some(self.timer(name).await?.path().with_extension("timer.d")).filter(|folder| folder.exists()))
    }

    async fn take_down(&self, timer: &UnitFile) -> Result<()> {
        let find = async |systemd: SystemdProxy| systemd.get_unit(&timer.name).await;
        match self.call(find).await {
            Err(error) if error_name(&error).as_deref() == Some("NoSuchUnit") => {}
            _ => drop(self.call(async |systemd| systemd.stop_unit(&timer.name, "replace").await).await),
        }
        let is_loaded = self.call(find).await.is_ok();
        if is_loaded || timer.path().is_symlink() || timer.path().exists() {
            self.forget_last_run(timer).await;
            timer.remove()?;
            self.reload().await?;
        }
        Ok(())
    }

    /// Or a new timer of this name would catch up on the old one's runs.
    async fn forget_last_run(&self, timer: &UnitFile) {
        // It is busy until the job that stops it has run, which is the manager's next step.
        for _ in 0..MOST_RETRIES {
            match self.call(async |systemd| systemd.clean_unit(&timer.name, &["state"]).await).await {
                Err(error) if error_name(&error).as_deref() == Some("UnitBusy") => {}
                _ => return,
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    async fn install(&self, file: &UnitFile, text: String) -> Result<()> {
        let file = file.clone();
        let writing = tokio::task::spawn_blocking(move || file.write(&text));
        let has_replaced = writing.await.context("cannot write a unit")??;
        if has_replaced { self.reload().await } else { Ok(()) }
    }

    async fn reload(&self) -> Result<()> {
        self.call(async |systemd| systemd.reload().await).await.context("systemd did not reload")
    }

    /// One of the steps between which a crash must leave the timers in order.
    async fn call<T>(
        &self,
        step: impl AsyncFnOnce(SystemdProxy<'static>) -> zbus::Result<T>,
    ) -> zbus::Result<T> {
        crash::point("daemon-before-timer-call");
        let outcome = step(self.manager.proxy().await?).await;
        crash::point("daemon-after-timer-call");
        outcome
    }

    async fn timer(&self, name: &str) -> Result<UnitFile> {
        Ok(UnitFile::new(self.folder().await?, timer_name(&self.tag, name), Some("timers.target")))
    }

    async fn template(&self) -> Result<UnitFile> {
        Ok(UnitFile::new(self.folder().await?, format!("bgctl-schedule-{}@.service", self.tag), None))
    }

    async fn boot_service(&self) -> Result<UnitFile> {
        Ok(UnitFile::new(
            self.folder().await?,
            format!("bgctl-boot-{}.service", self.tag),
            Some("default.target"),
        ))
    }

    /// The manager is asked, since its HOME and XDG_CONFIG_HOME need not be the caller's.
    async fn folder(&self) -> Result<&Path> {
        let ask = async || {
            let searched = async { self.manager.proxy().await?.unit_path().await };
            let searched = searched.await.context("systemd does not answer")?;
            // The first such folder is the neighbour of the one for lasting units.
            let lasting = searched.iter().find_map(|folder| folder.strip_suffix(".control"));
            lasting.map(PathBuf::from).ok_or_else(|| Error::failed("systemd has no folder for lasting units"))
        };
        Ok(self.folder.get_or_try_init(ask).await?)
    }
}

pub fn timer_name(tag: &str, schedule: &str) -> String {
    format!("bgctl-schedule-{tag}@{schedule}.timer")
}
