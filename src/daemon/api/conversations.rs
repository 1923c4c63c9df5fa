//! Which conversations are under way, and who inherits the inboxes of those that have ended.

use super::caller::Caller;
use crate::daemon::engine::Transaction;
use crate::daemon::lookup;
use crate::daemon::trouble::retry;
use crate::error::Result;
use crate::model::Inbox;
use crate::model::change::Change;
use crate::model::conversation::{Conversation, Join, Joined, process_inbox};
use crate::model::outcome::Phase;
use crate::model::wake::Wake;
use crate::protocol::requests::{CurrentConversation, EndConversation, Listen};
use crate::store::tasks::Filter;
use crate::sys::alarm::Exit;
use crate::sys::process::{Identity, Process};

const BRIEFED_TASKS: usize = 8;
/// Of the tasks that have ended. Older ones stay behind, or each new conversation would move them all.
const INHERITED_ENDS: usize = 1000;

pub async fn join(caller: &Caller, join: Join) -> Result<Joined> {
    let holder = caller.holder().await?;
    let joined = caller.transact(|tx| {
        let (conversation, has_inherited) = open(tx, &join)?;
        let inbox = join.inbox.clone().unwrap_or(conversation.inbox);
        let filter = Filter { inbox: Some(&inbox), states: &Phase::UNFINISHED, ..Filter::default() };
        let has_unfinished = !tx.store().find_some(filter, 1)?.is_empty();
        let to_tell =
            if join.wants_briefing || has_inherited { tx.store().find(filter)? } else { Vec::new() };
        let (told, untold) = to_tell.split_at(to_tell.len().min(BRIEFED_TASKS));
        let briefing = lookup::views(tx, told)?;
        let wakes = holder.take_wakes(tx, &inbox, join.most_wakes)?;
        Ok(Joined { inbox, wakes, has_unfinished, briefing, more_unfinished: untold.len() })
    });
    joined.await
}

pub async fn current(
    caller: &Caller,
    CurrentConversation { agent, host }: CurrentConversation,
) -> Result<Option<Inbox>> {
    let open = caller.transact(|tx| of_host(tx, &agent, Some(host))).await?;
    Ok(open.into_iter().find(|open| !open.is_guess).map(|open| open.inbox))
}

pub async fn listen(caller: &Caller, Listen { conversation, inbox, most }: Listen) -> Result<Vec<Wake>> {
    let holder = caller.holder().await?;
    let known = caller.transact(|tx| {
        tx.store().offer_listener(&conversation, &caller.key)?;
        tx.store().conversation(&conversation, &caller.parts.boot)
    });
    let host = known.await?.and_then(|known| known.host);
    let Some(exit) = retry("watch an agent", async || host.map_or(Ok(None), Exit::of)).await? else {
        return Ok(Vec::new());
    };
    let changes =
        [Change::Conversation(conversation.clone()), Change::Inbox(inbox.clone()), Change::FreedWakes];
    let take = |tx: &mut Transaction| {
        if !tx.store().is_listener(&conversation, &caller.key)? || !lives(host)? {
            return Ok(Some(Vec::new()));
        }
        let wakes = holder.take_wakes(tx, &inbox, most)?;
        Ok((!wakes.is_empty()).then_some(wakes))
    };
    tokio::select! {
        biased;
        taken = caller.until(changes, take) => taken,
        ended = exit.wait() => Ok(ended.map(|()| Vec::new())?),
    }
}

pub async fn end(caller: &Caller, EndConversation(inbox): EndConversation) -> Result<()> {
    let boot = &caller.parts.boot;
    let ended = caller.transact(|tx| match tx.store().conversation(&inbox, boot)? {
        Some(known) => tx.store().save_conversation(&Conversation { host: None, ..known }, boot),
        None => Ok(()),
    });
    ended.await
}

/// Notes that it is under way, and says whether it has inherited from another.
fn open(tx: &mut Transaction, join: &Join) -> Result<(Conversation, bool)> {
    let boot = tx.host().boot.clone();
    let mut conversation = behind_guess(tx, &join.conversation)?;
    let known = tx.store().conversation(&conversation.inbox, &boot)?;
    let mut ended = Vec::new();
    match &known {
        Some(known) => conversation.folder = known.folder.clone(),
        None => {
            if join.inherits {
                ended = only_ended(tx.store().conversations_beside(&conversation, &boot)?)?;
            }
            for spent in only_ended(tx.store().spent_conversations(&boot)?)? {
                tx.store().remove_conversation(&spent)?;
            }
        }
    }
    for inbox in &ended {
        hand_over(tx, inbox, &conversation.inbox)?;
    }
    if known.as_ref() != Some(&conversation) {
        tx.store().save_conversation(&conversation, &boot)?;
    }
    if join.claims_guesses {
        claim_guesses(tx, &conversation)?;
    }
    Ok((conversation, !ended.is_empty()))
}

/// What the same process's hooks have said beats a guess.
fn behind_guess(tx: &Transaction, said: &Conversation) -> Result<Conversation> {
    let mut open = if said.is_guess { of_host(tx, &said.agent, said.host)? } else { Vec::new() };
    open.retain(|open| !open.is_guess);
    Ok(open.iter().find(|open| open.inbox == said.inbox).or(open.first()).unwrap_or(said).clone())
}

fn claim_guesses(tx: &mut Transaction, Conversation { agent, host, inbox, .. }: &Conversation) -> Result<()> {
    for guess in of_host(tx, agent, *host)?.iter().filter(|open| open.is_guess) {
        hand_over(tx, &guess.inbox, inbox)?;
    }
    // A command in the agent's shell guesses too, and does not join.
    let guess = process_inbox(agent, *host);
    if !tx.store().find_some(Filter { inbox: Some(&guess), ..Filter::default() }, 1)?.is_empty() {
        hand_over(tx, &guess, inbox)?;
    }
    Ok(())
}

fn hand_over(tx: &mut Transaction, from: &Inbox, to: &Inbox) -> Result<()> {
    let in_states = |states| Filter { inbox: Some(from), states, ..Filter::default() };
    let unfinished = tx.store().find(in_states(&Phase::UNFINISHED))?;
    for task in unfinished.into_iter().chain(tx.store().find_newest(in_states(&Phase::ENDS), INHERITED_ENDS)?)
    {
        tx.move_to_inbox(task, to)?;
    }
    tx.store().move_wakes(from, to)?;
    tx.store().remove_conversation(from)
}

/// Newest first.
fn of_host(tx: &Transaction, agent: &str, host: Option<Identity>) -> Result<Vec<Conversation>> {
    let Some(host) = host else { return Ok(Vec::new()) };
    let mut found = tx.store().conversations_of_pid(agent, host.pid, &tx.host().boot)?;
    found.retain(|conversation| conversation.host == Some(host));
    Ok(found)
}

fn only_ended(conversations: Vec<Conversation>) -> Result<Vec<Inbox>> {
    let mut ended = Vec::new();
    for conversation in conversations {
        if !lives(conversation.host)? {
            ended.push(conversation.inbox);
        }
    }
    Ok(ended)
}

/// A killed agent that its parent has not reaped yet has ended all the same.
fn lives(host: Option<Identity>) -> Result<bool> {
    let Some(host) = host else { return Ok(false) };
    Ok(Process::read(host.pid)?.is_some_and(|process| process.identity == host && !process.is_dead))
}
