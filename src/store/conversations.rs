//! Agents' conversations.

use rusqlite::Params;

use super::{Store, to_json};
use crate::error::Result;
use crate::model::Inbox;
use crate::model::change::Change;
use crate::model::conversation::Conversation;

/// An older one that is resumed counts as new.
const CONVERSATIONS_KEPT: u32 = 1000;

impl Store {
    pub fn conversation(&self, inbox: &Inbox, boot: &str) -> Result<Option<Conversation>> {
        Ok(self.conversations("WHERE inbox = ?", [boot, &inbox.0])?.pop())
    }

    /// Newest first.
    pub fn conversations_of_pid(&self, agent: &str, pid: i32, boot: &str) -> Result<Vec<Conversation>> {
        let clauses = "INDEXED BY conversations_by_host WHERE host_pid = ? AND agent = ? ORDER BY rowid DESC";
        self.conversations(clauses, (boot, pid, agent))
    }

    /// Those of the same agent and folder.
    pub fn conversations_beside(&self, one: &Conversation, boot: &str) -> Result<Vec<Conversation>> {
        let clauses = "WHERE agent = ? AND folder = ? AND inbox != ?";
        self.conversations(clauses, (boot, &one.agent, &one.folder.0, &one.inbox.0))
    }

    /// Some of those that are older than the newest thousand, and have no wake or unfinished task to pass on.
    pub fn spent_conversations(&self, boot: &str) -> Result<Vec<Conversation>> {
        let clauses = "AS old WHERE rowid <= (SELECT max(rowid) FROM conversations) - ?
            AND NOT EXISTS (SELECT 1 FROM wakes WHERE inbox = old.inbox)
            AND NOT EXISTS (SELECT 1 FROM tasks WHERE inbox = old.inbox AND state IN ('queued', 'running', 'paused'))
            LIMIT 100";
        self.conversations(clauses, (boot, CONVERSATIONS_KEPT))
    }

    /// It has no listener afterwards.
    pub fn save_conversation(&self, conversation: &Conversation, boot: &str) -> Result<()> {
        let Conversation { inbox, agent, folder, host, .. } = conversation;
        self.write(
            Change::Conversation(inbox.clone()),
            "REPLACE INTO conversations (inbox, agent, folder, host_pid, boot, body) VALUES (?, ?, ?, ?, ?, ?)",
            (&inbox.0, agent, &folder.0, host.map(|host| host.pid), boot, to_json(conversation)),
        )
        .map(drop)
    }

    pub fn remove_conversation(&self, inbox: &Inbox) -> Result<()> {
        self.write(Change::Bookkeeping, "DELETE FROM shared_buckets WHERE inbox = ?", [&inbox.0])?;
        let sql = "DELETE FROM conversations WHERE inbox = ?";
        self.write(Change::Conversation(inbox.clone()), sql, [&inbox.0]).map(drop)
    }

    /// Keys start with their time, so an earlier listener that asks a new daemon again stays dismissed.
    pub fn offer_listener(&self, inbox: &Inbox, key: &str) -> Result<()> {
        let sql = "UPDATE conversations SET listener = max(listener, ?) WHERE inbox = ?";
        self.write(Change::Conversation(inbox.clone()), sql, [key, &inbox.0]).map(drop)
    }

    pub fn is_listener(&self, inbox: &Inbox, key: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM conversations WHERE inbox = ? AND listener = ?";
        Ok(self.row(sql, [&inbox.0, key], |_| Ok(()))?.is_some())
    }

    /// The first parameter is this boot. A process of an earlier one is no host.
    fn conversations(&self, clauses: &str, parameters: impl Params) -> Result<Vec<Conversation>> {
        let read =
            self.rows(&format!("SELECT body, boot = ? FROM conversations {clauses}"), parameters, |row| {
                let is_of_this_boot: bool = row.get(1)?;
                let stored = self.json::<Conversation>(row, 0, "a conversation");
                Ok(stored
                    .map(|stored| Conversation { host: stored.host.filter(|_| is_of_this_boot), ..stored }))
            })?;
        Ok(read.into_iter().flatten().collect())
    }
}
