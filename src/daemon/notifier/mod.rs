//! Emptying the outbox, which the engine fills, and trying channels out.

mod channels;
mod drafts;
mod edits;
mod lanes;

use std::rc::Rc;

use futures_util::future::try_join_all;
use jiff::Timestamp;

use super::engine::Engine;
use crate::client::fresh_key;
use crate::error::Result;
use crate::model::environment::Environment;
use crate::model::notice::message::Message;
use crate::model::notice::{HUD, Trial};
use crate::notify::{self, Courier, Parcel};
use crate::store::outbox::Lane;
pub use channels::{checks, choose_channels, deliveries, views};
use lanes::Lanes;

pub struct Notifier {
    engine: Rc<Engine>,
    lanes: Rc<Lanes>,
}

impl Notifier {
    pub fn new(engine: Rc<Engine>) -> Self {
        Self { engine, lanes: Rc::default() }
    }

    /// Has the lane worked on until it is empty.
    pub fn send(&self, lane: Lane) {
        self.lanes.open(&self.engine, lane);
    }

    pub fn judge(&self, draft: u64) {
        self.engine.spawn(drafts::finish(self.engine.clone(), draft));
    }

    /// Sends once to each recipient, past the outbox.
    pub async fn test(&self, name: &str, environment: Environment) -> Result<Vec<Trial>> {
        let (settings, paths) =
            self.engine.transact(|tx| Ok((tx.settings().current()?, tx.host().paths.clone()))).await?;
        let name = settings.channels.resolve(name)?;
        let message = Message::test(name, Timestamp::now());
        let trial = |recipient: &str, answer: Result<String, String>| Trial {
            channel: name.into(),
            recipient: Some(recipient.to_owned()).filter(|recipient| !recipient.is_empty()),
            delivered: answer.is_ok(),
            answer: answer.unwrap_or_else(|why| why),
        };
        if name == HUD {
            self.engine.transact(|tx| tx.store().add_hud_entry(&message)).await?;
        }
        let Some(channel) = settings.channels.get(name) else {
            return Ok(vec![trial(
                "",
                Ok(if name == HUD { "see bgctl hud" } else { "it reaches nobody" }.into()),
            )]);
        };
        let courier = Courier::new(name, channel.clone(), environment, paths);
        let message = notify::parts(channel, message).remove(0);
        let try_out = async |recipient: &String| {
            let sent = courier
                .send(Parcel { key: fresh_key(), recipient: recipient.clone(), message: message.clone() })
                .await;
            self.engine.transact(|tx| lanes::record(tx, &courier, recipient, &sent)).await?;
            if sent.is_ok() {
                self.lanes.try_again_now();
            }
            Ok(trial(recipient, sent.map(|taken| taken.answer).map_err(|failure| failure.why)))
        };
        try_join_all(channel.recipients().iter().map(try_out)).await
    }
}
