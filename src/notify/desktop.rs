//! org.freedesktop.Notifications, on the session bus of the task's environment.

use std::collections::HashMap;

use zbus::connection::Builder;

use super::{Failure, Sent, Taken, escape_markup, markup_cost};
use crate::model::environment::Environment;
use crate::model::notice::message::Message;
use crate::model::notice::split::Limit;

const SERVICE: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
const SERVER_CHOOSES_TIMEOUT: i32 = -1;

/// The specification has none, but servers cut long bodies.
pub const LIMIT: Limit = Limit { most: 1200, cost: markup_cost };

pub async fn send(environment: &Environment, message: &Message) -> Sent {
    match notify(&bus_address(environment), message).await {
        Ok(id) => Ok(Taken::saying(format!("shown as notification {id}"))),
        Err(zbus::Error::FDO(error)) if matches!(*error, zbus::fdo::Error::ServiceUnknown(_)) => {
            Err(Failure::passing("no notification server runs on the session bus"))
        }
        Err(error @ (zbus::Error::MethodError(..) | zbus::Error::FDO(_))) => Err(Failure::passing(error)),
        // Its own message would quote the variable.
        Err(_) => Err(Failure::passing("cannot reach the session bus; check DBUS_SESSION_BUS_ADDRESS")),
    }
}

fn bus_address(environment: &Environment) -> String {
    let variable = |name| {
        environment.var(name).map(|value| value.lossy().into_owned()).filter(|value| !value.is_empty())
    };
    variable("DBUS_SESSION_BUS_ADDRESS").unwrap_or_else(|| {
        let own = || format!("/run/user/{}", rustix::process::geteuid().as_raw());
        format!("unix:path={}/bus", variable("XDG_RUNTIME_DIR").unwrap_or_else(own))
    })
}

async fn notify(address: &str, message: &Message) -> zbus::Result<u32> {
    let bus = Builder::address(address).build().await?;
    let reply = bus.call_method(Some(SERVICE), PATH, Some(SERVICE), "GetCapabilities", &()).await?;
    let has_markup = reply.body().deserialize::<Vec<String>>()?.iter().any(|name| name == "body-markup");
    let body = match &message.body {
        body if *body == message.title => String::new(),
        body if has_markup => escape_markup(body),
        body => body.clone(),
    };
    let (replaces, icon, actions, hints) =
        (0u32, "", Vec::<&str>::new(), HashMap::<&str, zbus::Variant>::new());
    let arguments = ("bgctl", replaces, icon, &message.title, body, actions, hints, SERVER_CHOOSES_TIMEOUT);
    bus.call_method(Some(SERVICE), PATH, Some(SERVICE), "Notify", &arguments).await?.body().deserialize()
}
