//! Whether tasks outlive the user's logout, which is up to logind.

use std::path::Path;

use zbus::OwnedVariant;

use super::manager::{SYSTEM_BUS, connect};

const LOGIND: Option<&str> = Some("org.freedesktop.login1");
const PATH: &str = "/org/freedesktop/login1";
const MANAGER: &str = "org.freedesktop.login1.Manager";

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
    let arguments = (nix::unistd::geteuid().as_raw(), true, false);
    connect(SYSTEM_BUS.as_ref())
        .await?
        .call_method(LOGIND, PATH, Some(MANAGER), "SetUserLinger", &arguments)
        .await
        .map(drop)
}

/// Even what was started with `nohup` is killed at logout.
pub async fn kills_at_logout() -> zbus::Result<bool> {
    let (bus, properties) = (connect(SYSTEM_BUS.as_ref()).await?, Some("org.freedesktop.DBus.Properties"));
    let reply = bus.call_method(LOGIND, PATH, properties, "Get", &(MANAGER, "KillUserProcesses")).await?;
    reply.body().deserialize::<OwnedVariant>()?.try_into()
}
