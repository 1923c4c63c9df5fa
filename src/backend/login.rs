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
    logind().await?.kill_user_processes().await
}

async fn logind() -> zbus::Result<LogindProxy<'static>> {
    uncached(&connect(SYSTEM_BUS.as_ref()).await?).build().await
}
