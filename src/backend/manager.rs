//! A systemd manager over D-Bus. The connection is made again whenever the bus has restarted.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fmt, fs};

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use zbus::proxy::{Builder, CacheProperties, Defaults};
use zbus::{Connection, OwnedObjectPath, Proxy, Variant};

use super::Failure;
use super::outage::Outage;
use crate::sys::crash;

pub const SYSTEMD: &str = "org.freedesktop.systemd1";
const CALL_TIMEOUT: Duration = Duration::from_secs(25);
/// For what a manager that works does at once.
const BRIEF_TIMEOUT: Duration = Duration::from_secs(5);
/// A manager before 243 has no `OOMPolicy`, and goes on as `continue` asks. One before 240 has no `Type=exec`.
const DISPENSABLE: [&str; 2] = ["OOMPolicy", "Type"];
pub const SYSTEM_BUS: &str = "/run/dbus/system_bus_socket";

pub type Properties<'a> = Vec<(&'static str, Variant<'a>)>;

/// The first is its name.
type ListedUnit =
    (String, String, String, String, String, String, OwnedObjectPath, u32, String, OwnedObjectPath);

#[zbus::proxy(
    interface = "org.freedesktop.systemd1.Manager",
    default_service = "org.freedesktop.systemd1",
    default_path = "/org/freedesktop/systemd1"
)]
pub trait Systemd {
    fn start_transient_unit(
        &self,
        name: &str,
        mode: &str,
        properties: &[(&str, Variant<'_>)],
        auxiliary: &[(&str, Properties<'_>)],
    ) -> zbus::Result<OwnedObjectPath>;
    fn set_unit_properties(
        &self,
        name: &str,
        until_reboot: bool,
        properties: &[(&str, Variant<'_>)],
    ) -> zbus::Result<()>;
    fn start_unit(&self, name: &str, mode: &str) -> zbus::Result<OwnedObjectPath>;
    fn stop_unit(&self, name: &str, mode: &str) -> zbus::Result<OwnedObjectPath>;
    fn get_unit(&self, name: &str) -> zbus::Result<OwnedObjectPath>;
    fn load_unit(&self, name: &str) -> zbus::Result<OwnedObjectPath>;
    fn ref_unit(&self, name: &str) -> zbus::Result<()>;
    fn clean_unit(&self, name: &str, kinds: &[&str]) -> zbus::Result<()>;
    fn get_unit_processes(&self, name: &str) -> zbus::Result<Vec<(String, u32, String)>>;
    fn list_units_by_patterns(&self, states: &[&str], patterns: &[&str]) -> zbus::Result<Vec<ListedUnit>>;
    fn reload(&self) -> zbus::Result<()>;
    fn subscribe(&self) -> zbus::Result<()>;
    /// Sent to whoever asked for the job, with no subscription.
    #[zbus(signal)]
    fn job_removed(&self, id: u32, job: OwnedObjectPath, unit: String, result: String);
    #[zbus(property)]
    fn system_state(&self) -> zbus::Result<String>;
    #[zbus(property)]
    fn control_group(&self) -> zbus::Result<String>;
    #[zbus(property)]
    fn unit_path(&self) -> zbus::Result<Vec<String>>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scope {
    User { bus: PathBuf },
    System,
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if *self == Self::System { "system manager" } else { "user manager" })
    }
}

impl Scope {
    /// DBUS_SESSION_BUS_ADDRESS is passed over, since it may name a bus without systemd.
    pub fn find() -> Result<Self, String> {
        let uid = rustix::process::geteuid();
        let runtime_folders = [
            env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from),
            Some(format!("/run/user/{}", uid.as_raw()).into()),
        ];
        let is_own = |bus: &PathBuf| rustix::fs::stat(bus).is_ok_and(|socket| socket.st_uid == uid.as_raw());
        match runtime_folders.into_iter().flatten().map(|folder| folder.join("bus")).find(is_own) {
            _ if !Path::new("/run/systemd/system").exists() => {
                Err("systemd does not run this machine".into())
            }
            Some(bus) => Ok(Self::User { bus }),
            None if uid.is_root() => Ok(Self::System),
            None => {
                Err("there is no user manager (it needs a login through PAM, and dbus-user-session)".into())
            }
        }
    }
}

pub struct Manager {
    pub scope: Scope,
    pub outage: Outage,
    connection: tokio::sync::Mutex<Option<Connection>>,
    cgroup: RefCell<Option<String>>,
}

impl Manager {
    pub fn new(scope: Scope) -> Self {
        Self { scope, outage: Outage::default(), connection: None.into(), cgroup: None.into() }
    }

    pub async fn connection(&self) -> zbus::Result<Connection> {
        let mut cached = self.connection.lock().await;
        if let Some(open) = cached.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(open.clone());
        }
        let bus = match &self.scope {
            Scope::User { bus } => bus,
            Scope::System => Path::new(SYSTEM_BUS),
        };
        Ok(cached.insert(connect(bus).await?).clone())
    }

    pub async fn proxy(&self) -> zbus::Result<SystemdProxy<'static>> {
        uncached(&self.connection().await?).build().await
    }

    pub async fn start_transient(&self, unit: &str, properties: Properties<'_>) -> zbus::Result<()> {
        crash::point("daemon-before-start-unit");
        self.start_dispensing_with(&DISPENSABLE, unit, properties).await?;
        crash::point("daemon-after-start-unit");
        Ok(())
    }

    /// Leaves out those of `dispensable` that the manager refuses by name. Its version says too little.
    pub async fn start_dispensing_with(
        &self,
        dispensable: &[&str],
        unit: &str,
        mut properties: Properties<'_>,
    ) -> zbus::Result<()> {
        loop {
            let Err(error) = self.proxy().await?.start_transient_unit(unit, "fail", &properties, &[]).await
            else {
                return Ok(());
            };
            let said = error.to_string();
            let is_named = |name| said.split([' ', ',']).any(|word| word == name);
            match properties.iter().position(|(name, _)| dispensable.contains(name) && is_named(*name)) {
                Some(refused) => drop(properties.remove(refused)),
                None => return Err(error),
            }
        }
    }

    /// Also returns the result of its start job, such as `done` or `failed`, if that comes soon.
    pub async fn start_and_await(
        &self,
        unit: &str,
        properties: Properties<'_>,
    ) -> zbus::Result<Option<String>> {
        let mut removals = self.proxy().await?.receive_job_removed_with_args(&[(2, unit)]).await?;
        self.start_transient(unit, properties).await?;
        match tokio::time::timeout(BRIEF_TIMEOUT, removals.next()).await {
            Ok(Some(removal)) => Ok(Some(removal.args()?.result)),
            Ok(None) | Err(_) => Ok(None),
        }
    }

    /// The error says why it cannot be reached.
    pub async fn state(&self) -> Result<String, String> {
        let asking = async { self.proxy().await?.system_state().await };
        match tokio::time::timeout(BRIEF_TIMEOUT, asking).await {
            Ok(answer) => answer.map_err(|error| format!("systemd does not answer: {error}")),
            Err(_) => Err(format!("systemd has not answered in {} s", BRIEF_TIMEOUT.as_secs())),
        }
    }

    /// This manager, or the system's, which may have taken this one's bus away already.
    pub async fn is_stopping(&self) -> bool {
        let is_stopping = |state: String| state == "stopping";
        self.state().await.is_ok_and(is_stopping)
            || Self::new(Scope::System).state().await.is_ok_and(is_stopping)
    }

    pub async fn learn_cgroup(&self) -> zbus::Result<()> {
        *self.cgroup.borrow_mut() = Some(self.proxy().await?.control_group().await?);
        Ok(())
    }

    /// From the kernel, since the manager also lists controllers that are absent.
    pub fn controllers(&self) -> Vec<String> {
        let listed =
            self.cgroup.borrow().as_ref().and_then(|cgroup| {
                fs::read_to_string(format!("/sys/fs/cgroup{cgroup}/cgroup.controllers")).ok()
            });
        listed.unwrap_or_default().split_whitespace().map(String::from).collect()
    }
}

pub async fn connect(bus: &Path) -> zbus::Result<Connection> {
    let socket = std::os::unix::net::UnixStream::connect(bus)?;
    let connecting = zbus::connection::Builder::unix_stream(socket).method_timeout(CALL_TIMEOUT).build();
    tokio::time::timeout(CALL_TIMEOUT, connecting).await.map_err(std::io::Error::from)?
}

/// A cache would subscribe to changes, and those would wake an idle daemon.
pub fn uncached<'a, P: From<Proxy<'a>> + Defaults>(bus: &Connection) -> Builder<'a, P> {
    Builder::new(bus).cache_properties(CacheProperties::No)
}

/// The last part of a D-Bus error's name, such as `UnitExists`.
pub fn error_name(error: &zbus::Error) -> Option<String> {
    let name = match error {
        zbus::Error::MethodError(name, ..) => name.to_string(),
        zbus::Error::FDO(standard) => zbus::DBusError::name(&**standard).to_string(),
        _ => return None,
    };
    name.rsplit('.').next().map(String::from)
}

/// The caller's connection to the bus, or the manager's, has ended over the call.
pub fn is_hang_up(error: &zbus::Error) -> bool {
    match error {
        zbus::Error::InputOutput(error) => {
            matches!(
                error.kind(),
                ErrorKind::BrokenPipe | ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof
            )
        }
        _ => matches!(error_name(error).as_deref(), Some("NoReply" | "Disconnected")),
    }
}

impl From<zbus::Error> for Failure {
    fn from(error: zbus::Error) -> Self {
        const PASSING: [&str; 10] = [
            "TransactionIsDestructive",
            "ShuttingDown",
            "NoReply",
            "Disconnected",
            "ServiceUnknown",
            "NameHasNoOwner",
            "TimedOut",
            "LimitsExceeded",
            "ChildExited",
            "NoMemory",
        ];
        match error_name(&error).as_deref() {
            Some(name) if !PASSING.contains(&name) => {
                Self::Refused(format!("systemd refused the unit: {error}"))
            }
            _ => Self::Away(format!("systemd does not answer: {error}")),
        }
    }
}

/// A service that runs `program argument` in the state folder, and is forgotten when it ends.
pub fn service(
    description: &'static str,
    program: &Path,
    argument: &str,
    state: &Path,
) -> Result<Properties<'static>, Failure> {
    let text = |path: &Path| match path.to_str() {
        Some(text) if !text.contains(char::is_control) => Ok(text.to_owned()),
        _ => Err(Failure::Refused(format!("systemd cannot take the path {path:?}"))),
    };
    let program = text(program)?;
    let argv = vec![program.replace('$', "$$"), argument.to_owned()];
    Ok(vec![
        ("Description", description.into()),
        ("ExecStart", vec![(program, argv, false)].into()),
        ("WorkingDirectory", text(state)?.into()),
        ("CollectMode", "inactive-or-failed".into()),
    ])
}

/// The unit of this daemon, if it has one to itself.
pub fn own_unit() -> Option<&'static str> {
    static UNIT: LazyLock<Option<String>> = LazyLock::new(|| {
        let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let mut units = groups.lines().filter_map(|line| line.rsplit('/').next());
        units.find(|unit| unit.starts_with("bgctld") && unit.ends_with(".service")).map(String::from)
    });
    UNIT.as_deref()
}

#[cfg(test)]
mod tests {
    use zbus::fdo;

    use super::*;

    #[test]
    fn a_standard_error_is_a_refusal_unless_it_passes() {
        let failure = |error: fdo::Error| Failure::from(zbus::Error::from(error));
        assert!(matches!(failure(fdo::Error::AccessDenied(String::new())), Failure::Refused(_)));
        assert!(matches!(failure(fdo::Error::NoReply(String::new())), Failure::Away(_)));
    }
}
