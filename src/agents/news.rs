//! Fetching what a conversation has to be told, and acknowledging it once it has been.

use std::path::Path;

use super::render;
use crate::client::{Client, inbox};
use crate::error::Result;
use crate::model::Inbox;
use crate::model::conversation::{Conversation, Join, Joined};
use crate::model::wake::{Wake, WakeId};
use crate::protocol::requests::{Ack, Release};
use crate::sys::process::Identity;

pub const MOST_WAKES: usize = 25;
/// Agents put a longer reply of a hook in a file, and show the model only its start.
const LONGEST_NEWS: usize = 8000;

/// Text for the agent. Dropping the client without [`Self::acknowledge`] leaves its wakes unread.
#[derive(Default)]
pub struct News {
    pub text: String,
    pub wakes: Vec<WakeId>,
}

/// A plain join: it asks for nothing.
pub fn joining(agent: &str, own: Inbox, host: Option<Identity>, folder: &Path) -> Result<Join> {
    let is_in_task = inbox::is_in_task();
    let named = if is_in_task { None } else { inbox::named()? };
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned()).into();
    Ok(Join {
        conversation: Conversation { inbox: own, agent: agent.to_owned(), folder, host, is_guess: false },
        inherits: !is_in_task && named.is_none(),
        inbox: named,
        claims_guesses: false,
        wants_briefing: false,
        most_wakes: 0,
    })
}

/// The client speaks for the conversation from then on.
pub fn join(client: &mut Client, join: Join) -> Result<Joined> {
    let joined = client.call(join)?;
    client.inbox = joined.inbox.clone();
    Ok(joined)
}

impl News {
    pub fn add(&mut self, paragraph: &str) {
        self.text += if self.text.is_empty() { "" } else { "\n\n" };
        self.text += paragraph;
    }

    pub fn add_briefing(&mut self, joined: &Joined) {
        if !joined.briefing.is_empty() {
            let rows = render::rows(&joined.briefing, joined.more_unfinished);
            self.add(&format!("[bgctl] These background tasks are yours, and have not ended:\n{rows}"));
        }
    }

    /// Adds as many as fit, and gives the rest back.
    pub fn add_wakes(&mut self, client: &mut Client, wakes: &[Wake]) -> Result<()> {
        let fits = |text: &str, wake: &Wake| text.len() + wake.text.len() <= LONGEST_NEWS;
        let mut rest = wakes;
        while let [wake, later @ ..] = rest
            && (fits(&self.text, wake) || rest.len() == wakes.len())
        {
            self.add(&wake.text);
            self.wakes.push(wake.id);
            rest = later;
        }
        if !rest.is_empty() {
            client.call(Release(rest.iter().map(|wake| wake.id).collect()))?;
            self.add("[bgctl] More is waiting, and comes with the next tool call.");
        }
        Ok(())
    }

    pub fn acknowledge(self, client: &mut Client) -> Result<()> {
        if self.wakes.is_empty() { Ok(()) } else { client.call(Ack(self.wakes)) }
    }
}
