//! Which conversations are under way, and who inherits the inboxes of those that have ended.

use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::connection::{Caller, Reply, reply};
use super::{Core, Daemon, Topic, alarm, wakes};
use crate::error::Result;
use crate::model::Inbox;
use crate::model::conversation::{Conversation, Join, Joined, process_inbox};
use crate::model::task::Phase;
use crate::model::wake::Wake;
use crate::protocol::requests::{CurrentConversation, EndConversation, Listen};
use crate::protocol::wire::ConversationCall as Request;
use crate::store::tasks::Filter;
use crate::sys::process::Identity;

const BRIEFED_TASKS: usize = 8;
const LISTENERS: Topic = Topic::Named("a conversation's listener has changed");

pub async fn serve(daemon: &Daemon, caller: &Caller, request: Request) -> Result<Reply> {
    match request {
        Request::Join(join) => {
            let mut joined = daemon.with(|core| core.join(&join))?;
            joined.wakes = wakes::take(daemon, caller, joined.inbox.clone(), false, join.most_wakes).await?;
            Ok(reply(joined))
        }
        Request::Current(CurrentConversation { agent, host }) => daemon.with(|core| {
            let open = core.open_conversations(&agent, Some(host))?;
            Ok(reply(open.into_iter().find(|open| !open.is_guess).map(|open| open.inbox)))
        }),
        Request::Listen(Listen { conversation, inbox, most }) => {
            listen(daemon, caller, &conversation, inbox, most).await.map(reply)
        }
        Request::End(EndConversation(inbox)) => daemon
            .with(|core| match core.store.conversation(&inbox, &core.boot)? {
                Some(known) => core.save_conversation(&Conversation { host: None, ..known }),
                None => Ok(()),
            })
            .map(reply),
    }
}

async fn listen(
    daemon: &Daemon,
    caller: &Caller,
    conversation: &Inbox,
    inbox: Inbox,
    most: usize,
) -> Result<Vec<Wake>> {
    let known = daemon.with(|core| {
        core.store.offer_listener(conversation, &caller.key)?;
        core.touch(&LISTENERS);
        core.store.conversation(conversation, &core.boot)
    })?;
    let Some(host) = known.as_ref().and_then(living_host) else { return Ok(Vec::new()) };
    let is_dismissed =
        |core: &mut Core| Ok((!core.store.is_listener(conversation, &caller.key)?).then_some(()));
    tokio::select! {
        biased;
        _ = alarm::readable(host) => Ok(Vec::new()),
        dismissed = daemon.until(LISTENERS, is_dismissed) => dismissed.map(|()| Vec::new()),
        taken = wakes::take(daemon, caller, inbox, true, most) => taken,
    }
}

/// A killed agent that its parent has not reaped yet has ended all the same.
fn living_host(conversation: &Conversation) -> Option<OwnedFd> {
    let has_exited =
        |pidfd: &OwnedFd| poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&Timespec::default()));
    conversation.host?.open().filter(|pidfd| has_exited(pidfd) != Ok(1))
}

impl Core {
    fn join(&mut self, join: &Join) -> Result<Joined> {
        let conversation = self.behind_guess(&join.conversation)?;
        let known = self.store.conversation(&conversation.inbox, &self.boot)?;
        let mut has_inherited = false;
        if known.is_none() && join.inherits {
            for other in self.store.conversations_beside(&conversation, &self.boot)? {
                if living_host(&other).is_none() {
                    self.hand_over(&other.inbox, &conversation.inbox)?;
                    has_inherited = true;
                }
            }
        }
        let folder = known.as_ref().map_or(conversation.folder, |known| known.folder.clone());
        let conversation = Conversation { folder, ..conversation };
        if known.as_ref() != Some(&conversation) {
            self.save_conversation(&conversation)?;
        }
        if join.claims_guesses {
            self.claim_guesses(&conversation)?;
        }
        let inbox = join.inbox.clone().unwrap_or(conversation.inbox);
        let filter = Filter { inbox: Some(&inbox), states: &Phase::UNFINISHED, ..Filter::default() };
        let has_unfinished = !self.store.find_some(filter, 1)?.is_empty();
        let to_tell =
            if join.wants_briefing || has_inherited { self.store.find(filter)? } else { Vec::new() };
        let (told, untold) = to_tell.split_at(to_tell.len().min(BRIEFED_TASKS));
        let briefing = self.views(told)?;
        Ok(Joined { inbox, wakes: Vec::new(), has_unfinished, briefing, more_unfinished: untold.len() })
    }

    /// What the same process's hooks have said beats a guess.
    fn behind_guess(&self, said: &Conversation) -> Result<Conversation> {
        let mut open =
            if said.is_guess { self.open_conversations(&said.agent, said.host)? } else { Vec::new() };
        open.retain(|open| !open.is_guess);
        Ok(open.iter().find(|open| open.inbox == said.inbox).or(open.first()).unwrap_or(said).clone())
    }

    fn claim_guesses(&mut self, conversation: &Conversation) -> Result<()> {
        let Conversation { agent, host, inbox, .. } = conversation;
        for guess in self.open_conversations(agent, *host)?.iter().filter(|open| open.is_guess) {
            self.hand_over(&guess.inbox, inbox)?;
        }
        // A command in the agent's shell guesses too, and does not join.
        let guess = process_inbox(agent, *host);
        if !self.store.find_some(Filter { inbox: Some(&guess), ..Filter::default() }, 1)?.is_empty() {
            self.hand_over(&guess, inbox)?;
        }
        Ok(())
    }

    fn open_conversations(&self, agent: &str, host: Option<Identity>) -> Result<Vec<Conversation>> {
        let Some(host) = host else { return Ok(Vec::new()) };
        let mut found = self.store.conversations_of_pid(agent, host.pid, &self.boot)?;
        found.retain(|conversation| conversation.host == Some(host));
        Ok(found)
    }

    fn save_conversation(&mut self, conversation: &Conversation) -> Result<()> {
        self.touch(&LISTENERS);
        self.store.save_conversation(conversation, &self.boot)
    }

    fn hand_over(&mut self, from: &Inbox, to: &Inbox) -> Result<()> {
        self.move_inbox(from, to)?;
        self.store.remove_conversation(from)
    }
}
