//! Notifications that are still to be sent, and what came of the others.

use jiff::Timestamp;
use rusqlite::Row;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Store, number, to_json};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::environment::Environment;
use crate::model::notice::Delivery;
use crate::model::notice::message::Message;

/// A queue of rows that go out in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub channel: String,
    /// `None` for the messages that are yet to be split by recipient and part.
    pub recipient: Option<String>,
}

/// Whose a row is.
#[derive(Clone, Copy)]
pub struct Origin {
    pub task: TaskId,
    environment: Option<i64>,
}

pub struct Pending<T> {
    pub id: u64,
    pub origin: Origin,
    pub key: String,
    /// `None` if it cannot be read.
    pub content: Option<T>,
}

/// How sends to one recipient have gone.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub delivered_at: Option<Timestamp>,
    /// Of the last send.
    pub error: Option<String>,
    /// The service has asked for a rest until then.
    pub not_before: Option<Timestamp>,
    pub moved_to: Option<String>,
    /// While it needs mending: all of the channel's recipients at the last send, to tell which replaces it.
    pub held_among: Vec<String>,
}

impl Store {
    pub fn origin(&self, task: TaskId) -> Result<Origin> {
        let environment =
            self.row("SELECT surroundings FROM tasks WHERE id = ?", [task], |row| row.get(0))?;
        Ok(Origin { task, environment })
    }

    pub fn environment_of(&self, origin: Origin) -> Result<Environment> {
        let sql = "SELECT body FROM surroundings WHERE id = ?";
        Ok(self
            .value(format_args!("the environment of task {}", origin.task), sql, [origin.environment])?
            .unwrap_or_default())
    }

    /// Without a lane it is a draft. Returns the row's id.
    pub fn add_pending(
        &self,
        lane: Option<&Lane>,
        origin: Origin,
        key: &str,
        content: &impl Serialize,
    ) -> Result<u64> {
        let (channel, recipient) =
            (lane.map(|lane| &lane.channel), lane.and_then(|lane| lane.recipient.as_ref()));
        self.insert(Change::Anything,
            "INSERT INTO outbox (task, channel, recipient, key, surroundings, content) VALUES (?, ?, ?, ?, ?, ?)",
            (origin.task, channel, recipient, key, origin.environment, to_json(content)),
        )
    }

    pub fn rewrite_pending(&self, id: u64, content: &impl Serialize) -> Result<()> {
        self.write(
            Change::Anything,
            "UPDATE outbox SET content = ? WHERE id = ?",
            (to_json(content), id as i64),
        )
        .map(drop)
    }

    pub fn remove_pending(&self, id: u64) -> Result<()> {
        self.write(Change::Anything, "DELETE FROM outbox WHERE id = ?", [id as i64]).map(drop)
    }

    /// The rows keep their places in the order of all.
    pub fn move_pending(&self, from: &Lane, to: &Lane) -> Result<()> {
        let sql = "UPDATE outbox SET channel = ?, recipient = ? WHERE channel = ? AND recipient IS ?";
        self.write(Change::Anything, sql, (&to.channel, &to.recipient, &from.channel, &from.recipient))
            .map(drop)
    }

    pub fn drafts(&self) -> Result<Vec<u64>> {
        self.rows("SELECT id FROM outbox WHERE channel IS NULL ORDER BY id", [], |row| number(row, 0))
    }

    pub fn draft<T: DeserializeOwned>(&self, id: u64) -> Result<Option<Pending<T>>> {
        let sql = "SELECT task, surroundings, id, key, content FROM outbox WHERE id = ?";
        self.row(sql, [id as i64], |row| self.read_pending(row))
    }

    pub fn has_pending(&self) -> Result<bool> {
        Ok(self.row("SELECT 1 FROM outbox", [], |_| Ok(()))?.is_some())
    }

    pub fn lanes(&self) -> Result<Vec<Lane>> {
        self.rows("SELECT DISTINCT channel, recipient FROM outbox WHERE channel IS NOT NULL", [], |row| {
            Ok(Lane { channel: row.get(0)?, recipient: row.get(1)? })
        })
    }

    pub fn first_in(&self, lane: &Lane) -> Result<Option<Pending<Message>>> {
        let sql = "SELECT task, surroundings, id, key, content FROM outbox
                   WHERE channel = ? AND recipient IS ? ORDER BY id LIMIT 1";
        self.row(sql, (&lane.channel, &lane.recipient), |row| self.read_pending(row))
    }

    pub fn last_origin_in(&self, lane: &Lane) -> Result<Option<Origin>> {
        let sql = "SELECT task, surroundings FROM outbox WHERE channel = ? AND recipient IS ? ORDER BY id DESC LIMIT 1";
        self.row(sql, (&lane.channel, &lane.recipient), read_origin)
    }

    pub fn pending_count(&self, channel: &str) -> Result<u64> {
        Ok(self
            .row("SELECT count(*) FROM outbox WHERE channel = ?", [channel], |row| number(row, 0))?
            .unwrap_or(0))
    }

    /// The refusal of one part stands for the whole message.
    pub fn add_receipt(&self, task: TaskId, key: &str, delivery: &Delivery) -> Result<()> {
        let sql = "INSERT INTO receipts SELECT id, ?, ?, ?, ?, ? FROM tasks WHERE id = ?
                   ON CONFLICT DO UPDATE SET state = excluded.state, error = excluded.error WHERE error IS NULL";
        let Delivery { channel, recipient, state, error } = delivery;
        self.write(
            Change::Anything,
            sql,
            (key, recipient.as_deref().unwrap_or(""), channel, state, error, task),
        )
        .map(drop)
    }

    /// One for each message and recipient, oldest first.
    pub fn deliveries(&self, task: TaskId) -> Result<Vec<Delivery>> {
        let sql = "SELECT channel, nullif(recipient, ''), state, error, key FROM receipts WHERE task = ?1 AND (error NOT NULL
                       OR NOT EXISTS (SELECT 1 FROM outbox WHERE task = ?1 AND key = receipts.key AND recipient = receipts.recipient))
                   UNION
                   SELECT coalesce(channel, 'a sentinel''s channel'), nullif(recipient, ''), 'pending', iif(json_valid(standing), standing ->> 'error', NULL), key
                   FROM outbox LEFT JOIN recipients USING (channel, recipient) WHERE task = ?1
                   ORDER BY 5, 2";
        self.rows(sql, [task], |row| {
            Ok(Delivery {
                channel: row.get(0)?,
                recipient: row.get(1)?,
                state: row.get(2)?,
                error: row.get(3)?,
            })
        })
    }

    pub fn standing(&self, channel: &str, recipient: &str) -> Result<Standing> {
        let sql = "SELECT standing FROM recipients WHERE channel = ? AND recipient = ?";
        Ok(self
            .value(format_args!("how channel {channel} stands"), sql, (channel, recipient))?
            .unwrap_or_default())
    }

    pub fn save_standing(&self, channel: &str, recipient: &str, standing: &Standing) -> Result<()> {
        self.write(
            Change::Anything,
            "REPLACE INTO recipients VALUES (?, ?, ?)",
            (channel, recipient, to_json(standing)),
        )
        .map(drop)
    }

    fn read_pending<T: DeserializeOwned>(&self, row: &Row) -> rusqlite::Result<Pending<T>> {
        let origin = read_origin(row)?;
        let content = self.json(row, 4, format_args!("a notification of task {}", origin.task));
        Ok(Pending { origin, id: number(row, 2)?, key: row.get(3)?, content })
    }
}

fn read_origin(row: &Row) -> rusqlite::Result<Origin> {
    Ok(Origin { task: row.get(0)?, environment: row.get(1)? })
}
