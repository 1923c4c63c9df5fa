//! Whether tasks outlive the user's logout, which is up to logind.

use std::path::Path;

use super::manager::{SYSTEM_BUS, connect, uncached};

#[zbus::proxy(
    interface = "org.freedesktop.login1.Manager",
    default_service = "org.freedesktop.login1",
    default_path = "/org/freedesktop/login1"
)]
trait Logind {
    fn set_user_linger(&self, uid: u32, lingers: bool, interactive: bool) -> zbus::Result<()>;
    #[zbus(property)]
    fn kill_user_processes(&self) -> zbus::Result<bool>;
    #[zbus(property)]
    fn kill_only_users(&self) -> zbus::Result<Vec<String>>;
    #[zbus(property)]
    fn kill_exclude_users(&self) -> zbus::Result<Vec<String>>;
}

pub fn user_name() -> String {
    let uid = nix::unistd::geteuid();
    nix::unistd::User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name)
}

/// The user manager runs from boot to shutdown, whoever is logged in.
pub fn lingers(user: &str) -> bool {
    Path::new("/var/lib/systemd/linger").join(user).exists()
}

/// It is refused where there is no polkit.
pub async fn enable_lingering() -> zbus::Result<()> {
    logind().await?.set_user_linger(nix::unistd::geteuid().as_raw(), true, false).await
}

/// Even what was started with `nohup` is killed at logout.
pub async fn kills_at_logout() -> zbus::Result<bool> {
    let (logind, user) = (logind().await?, user_name());
    let (excluded, only) = (logind.kill_exclude_users().await?, logind.kill_only_users().await?);
    if excluded.contains(&user) || (excluded.is_empty() && user == "root") {
        return Ok(false);
    }
    if only.is_empty() { logind.kill_user_processes().await } else { Ok(only.contains(&user)) }
}

/// What this process ends with.
#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    Login,
    UserManager,
    Machine,
}

impl Lifetime {
    pub fn of_process() -> Self {
        // A kernel without cgroups has no logind.
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        if groups.contains("/user@") {
            Self::UserManager
        } else if groups.contains("/session-") {
            Self::Login
        } else {
            Self::Machine
        }
    }

    /// Without logind, nothing kills at a logout.
    pub async fn is_cut_short_by_logind(self) -> bool {
        self == Self::Login && kills_at_logout().await.unwrap_or(false)
    }
}

async fn logind() -> zbus::Result<LogindProxy<'static>> {
    uncached(&connect(SYSTEM_BUS.as_ref()).await?).build().await
}
