//! Agents' conversations.

use rusqlite::Row;

use super::{Store, json, to_json};
use crate::error::Result;
use crate::model::Inbox;
use crate::model::conversation::Conversation;

impl Store {
    pub fn conversation(&self, inbox: &Inbox, boot: &str) -> Result<Option<Conversation>> {
        self.row("SELECT body, boot = ? FROM conversations WHERE inbox = ?", [boot, &inbox.0], read)
    }

    /// Newest first.
    pub fn conversations_of_pid(&self, agent: &str, pid: i32, boot: &str) -> Result<Vec<Conversation>> {
        let sql = "SELECT body, boot = ? FROM conversations INDEXED BY conversations_by_host
                   WHERE host_pid = ? AND agent = ? ORDER BY rowid DESC";
        self.rows(sql, (boot, pid, agent), read)
    }

    /// Those of the same agent and folder.
    pub fn conversations_beside(&self, one: &Conversation, boot: &str) -> Result<Vec<Conversation>> {
        let sql = "SELECT body, boot = ? FROM conversations WHERE agent = ? AND folder = ? AND inbox != ?";
        self.rows(sql, (boot, &one.agent, &one.folder.0, &one.inbox.0), read)
    }

    /// It has no listener afterwards.
    pub fn save_conversation(&self, conversation: &Conversation, boot: &str) -> Result<()> {
        let Conversation { inbox, agent, folder, host, .. } = conversation;
        self.execute(
            "REPLACE INTO conversations (inbox, agent, folder, host_pid, boot, body) VALUES (?, ?, ?, ?, ?, ?)",
            (&inbox.0, agent, &folder.0, host.map(|host| host.pid), boot, to_json(conversation)),
        )
        .map(drop)
    }

    pub fn remove_conversation(&self, inbox: &Inbox) -> Result<()> {
        self.execute("DELETE FROM conversations WHERE inbox = ?", [&inbox.0]).map(drop)
    }

    /// Keys start with their time, so an earlier listener that asks a new daemon again stays dismissed.
    pub fn offer_listener(&self, inbox: &Inbox, key: &str) -> Result<()> {
        self.execute("UPDATE conversations SET listener = max(listener, ?) WHERE inbox = ?", [key, &inbox.0])
            .map(drop)
    }

    pub fn is_listener(&self, inbox: &Inbox, key: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM conversations WHERE inbox = ? AND listener = ?";
        Ok(self.row(sql, [&inbox.0, key], |_| Ok(()))?.is_some())
    }
}

/// A process of an earlier boot is no host.
fn read(row: &Row) -> rusqlite::Result<Conversation> {
    let (conversation, is_of_this_boot): (Conversation, bool) = (json(row, 0)?, row.get(1)?);
    Ok(Conversation { host: conversation.host.filter(|_| is_of_this_boot), ..conversation })
}
