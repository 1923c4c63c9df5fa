//! Keeping tasks alive past a logout, which ends the user manager unless the user lingers.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use super::engine::Engine;
use crate::backend::login::{self, Lifetime};
use crate::backend::manager::{Scope, own_unit};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::view::Check;
use crate::protocol::requests::Submitted;

const NO_WAY_OUT: &str =
    "logind kills what a login leaves behind, and the user manager did not take the daemon";
const FIND_A_WAY_OUT: &str = "once systemd-run --user true works, run bgctl daemon stop";

pub struct Logout {
    lifetime: Lifetime,
    /// `None` unless tasks run under this user's own manager.
    user: Option<String>,
    /// What logind said, once lingering has been tried and refused.
    kills_at_logout: Cell<Option<bool>>,
    anchor: RefCell<Weak<()>>,
}

impl Logout {
    pub fn new(scope: Option<&Scope>) -> Self {
        let lifetime = Lifetime::of_process();
        // Plain keepers share the daemon's unit.
        let has_user_unit = lifetime == Lifetime::UserManager && own_unit().is_some();
        let user = (has_user_unit || matches!(scope, Some(Scope::User { .. }))).then(login::user_name);
        Self { lifetime, user, kills_at_logout: None.into(), anchor: RefCell::default() }
    }

    /// The command that turns lingering on, if the user's manager ends at logout.
    pub fn remedy(&self) -> Option<String> {
        self.user
            .as_ref()
            .filter(|user| !login::lingers(user))
            .map(|user| format!("sudo loginctl enable-linger {user}"))
    }

    /// Sees to it that new tasks survive a logout.
    pub async fn protect(&self, engine: &Engine, ids: Vec<TaskId>) -> Result<Submitted> {
        if self.ends_with_login().await {
            let notice = format!("tasks will end when you log out: {NO_WAY_OUT}; {FIND_A_WAY_OUT}");
            return Ok(Submitted { ids, notice: Some(notice), wants_anchor: false });
        }
        let Some(remedy) = self.remedy() else { return Ok(Submitted { ids, ..Submitted::default() }) };
        if let Some(notice) = self.try_lingering(engine).await? {
            return Ok(Submitted { ids, notice: Some(notice), wants_anchor: false });
        }
        Ok(match self.kills_at_logout.get() {
            Some(true) => {
                let notice = format!("tasks will end when you log out; to keep them, run: {remedy}");
                Submitted { ids, notice: Some(notice), wants_anchor: false }
            }
            _ => Submitted { ids, notice: None, wants_anchor: self.anchor.borrow().strong_count() == 0 },
        })
    }

    /// logind is asked once, since every submission comes by here.
    async fn ends_with_login(&self) -> bool {
        if self.lifetime != Lifetime::Login || self.user.is_some() {
            return false;
        }
        if self.kills_at_logout.get().is_none() {
            self.kills_at_logout.set(Some(self.lifetime.is_cut_short_by_logind().await));
        }
        self.kills_at_logout.get() == Some(true)
    }

    /// Returns a notice if it turned lingering on. It does so once only, since a user may turn it off again.
    pub async fn try_lingering(&self, engine: &Engine) -> Result<Option<String>> {
        let is_untried = self.remedy().is_some() && self.kills_at_logout.get().is_none();
        let Some(user) = self.user.as_ref().filter(|_| is_untried) else { return Ok(None) };
        if engine.transact(|tx| tx.store().raise_flag("tried lingering")).await?
            && login::enable_lingering().await.is_ok()
        {
            return Ok(Some(format!(
                "turned on lingering, so that tasks outlive your login; to undo it: loginctl disable-linger {user}"
            )));
        }
        // Without logind, nothing kills at a logout.
        self.kills_at_logout.set(Some(login::kills_at_logout().await.unwrap_or(false)));
        Ok(None)
    }

    /// The role of the one client that stays in the login, for as long as this is kept. `None` if it is taken.
    pub fn take_anchor(&self) -> Option<Rc<()>> {
        let (mut anchor, role) = (self.anchor.borrow_mut(), Rc::new(()));
        if anchor.strong_count() > 0 {
            return None;
        }
        *anchor = Rc::downgrade(&role);
        Some(role)
    }

    pub async fn check(&self) -> Check {
        if self.ends_with_login().await {
            return Check::note(
                "logout",
                format!("tasks end when you log out: {NO_WAY_OUT}"),
                FIND_A_WAY_OUT,
            );
        }
        let Some(fix) = self.remedy() else { return Check::ok("logout", "tasks outlive your login") };
        match login::kills_at_logout().await {
            Ok(true) => Check::note("logout", "tasks end when you log out", fix),
            _ => Check::note(
                "logout",
                "tasks outlive your login, but after a reboot nothing starts until you log in",
                fix,
            ),
        }
    }
}
