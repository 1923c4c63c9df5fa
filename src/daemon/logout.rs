//! Keeping tasks alive past a logout, which ends the user manager unless the user lingers.

use std::rc::{Rc, Weak};

use super::connection::Caller;
use super::{Core, Daemon, Topic};
use crate::backend::login;
use crate::backend::manager::Scope;
use crate::error::Result;
use crate::model::TaskId;
use crate::model::view::Check;
use crate::protocol::requests::Submitted;

#[derive(Default)]
pub struct State {
    user: std::cell::OnceCell<String>,
    /// What logind said, once lingering has been tried and refused.
    kills_at_logout: Option<bool>,
    anchor: Weak<()>,
}

impl Core {
    /// The user's name, if their manager ends at logout.
    pub fn user_without_lingering(&self) -> Option<String> {
        let is_users = self.backends.manager.as_ref().is_ok_and(|manager| manager.scope != Scope::System);
        is_users
            .then(|| self.logout.user.get_or_init(login::user_name))
            .filter(|user| !login::lingers(user))
            .cloned()
    }
}

/// Makes tasks, once however often the request is repeated, and sees to it that they survive a logout.
pub async fn making_tasks(
    daemon: &Daemon,
    caller: &Caller,
    make: impl FnOnce(&mut Core) -> Result<Vec<TaskId>>,
) -> Result<Submitted> {
    let ids = daemon.with(|core| core.once(caller, make))?;
    let notice = try_lingering(daemon).await?;
    daemon.with(|core| {
        let user = core.user_without_lingering();
        let is_doomed = core.logout.kills_at_logout == Some(true);
        let warning = user.as_ref().filter(|_| is_doomed).map(|user| {
            format!("tasks will end when you log out; to keep them, run: sudo loginctl enable-linger {user}")
        });
        Ok(Submitted {
            ids,
            notice: notice.or(warning),
            wants_anchor: user.is_some() && !is_doomed && core.logout.anchor.strong_count() == 0,
        })
    })
}

/// Returns a notice if it turned lingering on. It does so once only, since a user may turn it off again.
pub async fn try_lingering(daemon: &Daemon) -> Result<Option<String>> {
    let untried = daemon
        .with(|core| Ok(core.user_without_lingering().filter(|_| core.logout.kills_at_logout.is_none())))?;
    let Some(user) = untried else { return Ok(None) };
    if daemon.with(|core| core.store.raise_flag("tried lingering"))?
        && login::enable_lingering().await.is_ok()
    {
        return Ok(Some(format!(
            "turned on lingering, so that tasks outlive your login; to undo it: loginctl disable-linger {user}"
        )));
    }
    let kills = login::kills_at_logout().await.unwrap_or(false);
    daemon.with(|core| {
        core.logout.kills_at_logout = Some(kills);
        Ok(None)
    })
}

pub async fn anchor(daemon: &Daemon) -> Result<()> {
    let held = Rc::new(());
    let is_first = daemon.with(|core| {
        let is_first = core.logout.anchor.strong_count() == 0;
        if is_first {
            core.logout.anchor = Rc::downgrade(&held);
        }
        Ok(is_first)
    })?;
    daemon.until(Topic::Anything, |core| Ok((!is_first || !core.has_pending_work()).then_some(()))).await
}

pub async fn check(daemon: &Daemon) -> Result<Check> {
    let user = daemon.with(|core| Ok(core.user_without_lingering()))?;
    let Some(fix) = user.map(|user| format!("sudo loginctl enable-linger {user}")) else {
        return Ok(Check::ok("logout", "tasks outlive your login"));
    };
    Ok(match login::kills_at_logout().await {
        Ok(true) => Check::note("logout", "tasks end when you log out", fix),
        _ => Check::note(
            "logout",
            "tasks outlive your login, but after a reboot nothing starts until you log in",
            fix,
        ),
    })
}
