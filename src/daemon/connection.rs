//! One client's connection: reading its requests, and writing their replies.

use std::rc::Rc;
use std::time::Duration;

use serde::de::IgnoredAny;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::Instant;

use super::api::caller::{Caller, Parts};
use super::engine::Ending;
use super::links::{Links, Socket};
use super::{api, descriptors, inheritance, trouble};
use crate::error::{Error, Kind, Result};
use crate::protocol::keeper::GREETING;
use crate::protocol::wire::{Call, Envelope, LARGEST_REQUEST, PING};
use crate::protocol::{SOCKET, to_line};
use crate::sys::{crash, world};

/// Another client may win the race to start the next daemon, but not for ever.
const MOST_HAND_OVERS: u32 = 5;
/// After this many daemons have failed over a request, its client is told why.
const MOST_FAILURES: u32 = 3;
/// How long a client may wait for a change, or sit idle, while others wait to be let in.
const CROWDED_PATIENCE: Duration = Duration::from_millis(50);

pub async fn serve(parts: Rc<Parts>, links: Rc<Links>, socket: UnixStream, seat: descriptors::Seat) {
    let is_owner = |peer: &tokio::net::unix::UCred| peer.uid() == rustix::process::geteuid().as_raw();
    let Some(peer) = socket.peer_cred().ok().filter(is_owner) else { return };
    let (mut caller, mut socket) = (Caller::new(parts, peer.pid()), BufReader::new(socket));
    while let Some(line) = read_line(&mut socket).await {
        if let Some(name) = line.strip_prefix(GREETING.as_bytes()) {
            return links.connect(String::from_utf8_lossy(name).trim(), socket);
        }
        let reply = tokio::select! {
            biased;
            reply = answer(&mut caller, line, &seat) => reply,
            // A client sends nothing while it waits, so this is its hang-up.
            _ = socket.fill_buf() => None,
        };
        let Some(reply) = reply else { break };
        crash::point("daemon-before-reply");
        if socket.write_all(&reply).await.is_err() {
            break;
        }
        crash::point("daemon-after-reply");
        // Its next request connects again.
        if seat.is_spare() && caller.known_holder().is_none() && caller.zygote.get().is_none() {
            break;
        }
    }
    drop((socket, seat));
    if let Err(error) = release(&caller).await
        && !caller.parts.engine.is_ending()
    {
        trouble::report(error);
    }
}

/// What a client that has gone still holds.
async fn release(caller: &Caller) -> Result<()> {
    caller.release_zygote().await?;
    let Some(holder) = caller.known_holder() else { return Ok(()) };
    caller.transact(|tx| tx.store().free_wakes(holder.name())).await
}

/// After any error the client repeats its request, on a new connection.
async fn read_line(socket: &mut Socket) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    socket.take(LARGEST_REQUEST as u64).read_until(b'\n', &mut line).await.ok()?;
    if line == PING {
        return socket.write_all(PING).await.ok().and(None);
    }
    line.ends_with(b"\n").then_some(line)
}

/// Tells one client why the daemon cannot start. The next one tries afresh.
pub async fn refuse_one(listener: &UnixListener, error: &Error) {
    let refusal = async {
        while let Ok((socket, _)) = listener.accept().await {
            let mut socket = BufReader::new(socket);
            if read_line(&mut socket).await.is_some_and(|line| !line.starts_with(GREETING.as_bytes())) {
                let _ = std::fs::remove_file(SOCKET);
                return drop(socket.write_all(&failure(error)).await);
            }
        }
    };
    let _ = tokio::time::timeout(Duration::from_secs(5), refusal).await;
}

/// `None` if the client is to repeat its request to the next daemon.
async fn answer(caller: &mut Caller, line: Vec<u8>, seat: &descriptors::Seat) -> Option<Vec<u8>> {
    let engine = caller.parts.engine.clone();
    let envelope = serde_json::from_slice::<Envelope>(&line);
    if is_for_another_daemon(&envelope, &line, caller) {
        engine.end(Ending::Stop);
    }
    drop(line);
    // A daemon in a container cannot tell that it is one, but for a client from outside.
    if caller.is_outside()
        && envelope.as_ref().is_ok_and(|envelope| envelope.repeats < MOST_HAND_OVERS)
        && caller.transact(|tx| tx.has_pending_work()).await == Ok(false)
    {
        engine.end(Ending::Stop);
    }
    if engine.is_ending() {
        return None;
    }
    // serde's own message could quote an environment value.
    let Ok(Envelope { key, inbox, patience, repeats, origin, request, .. }) = envelope else {
        return Some(failure(&Error::failed("the daemon cannot read this request")));
    };
    let is_cut_short = seat.is_spare() && patience.is_none_or(|patience| patience > CROWDED_PATIENCE);
    let patience = if is_cut_short { Some(CROWDED_PATIENCE) } else { patience };
    (caller.key, caller.inbox, caller.deadline) =
        (key, inbox, patience.map(|patience| Instant::now() + patience));
    caller.origin = origin;
    // A broken file is told of by whatever needs it.
    let _ = engine.refresh_settings();
    crash::point("daemon-after-request");

    let mut outcome = api::route(caller, request).await;
    if !matches!(outcome, Err(Error { kind: Kind::NeedsZygote, .. })) && !engine.is_ending() {
        outcome = caller.release_zygote().await.and(outcome);
    }
    // What was kept for it and is not being shown belongs to the next reader.
    if let Some(holder) = caller.known_holder().filter(|_| !engine.is_ending()) {
        outcome = caller.transact(|tx| tx.store().free_unsent_wakes(holder.name())).await.and(outcome);
    }
    match outcome {
        Ok(reply) => Some(reply),
        Err(error) if error.kind == Kind::Timeout && is_cut_short => {
            Some(failure(&Error::new(Kind::Busy, "the daemon has too many clients")))
        }
        Err(error) if engine.is_ending() && (error.kind != Kind::Store || repeats < MOST_FAILURES) => None,
        Err(error) => Some(failure(&error)),
    }
}

/// The client is newer, or would start a daemon that can give its tasks more.
fn is_for_another_daemon(envelope: &serde_json::Result<Envelope>, line: &[u8], caller: &Caller) -> bool {
    let numbers =
        |version: &str| version.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>();
    let is_newer = |version: &str| numbers(version) > numbers(crate::VERSION);
    match envelope {
        Ok(Envelope { version, .. }) if is_newer(version) => true,
        Ok(Envelope { repeats: MOST_HAND_OVERS.., .. }) => false,
        Ok(_)
            if caller.parts.home.is_sandboxed
                && (caller.is_outside() || !caller.pid.is_some_and(world::is_sandboxed)) =>
        {
            true
        }
        Ok(Envelope { request: Call::Submit(submit), .. }) => {
            inheritance::falls_short(&submit.0.environment, caller.pid)
        }
        Ok(_) => false,
        Err(_) => serde_json::from_slice::<Envelope<IgnoredAny>>(line)
            .is_ok_and(|envelope| is_newer(&envelope.version)),
    }
}

fn failure(error: &Error) -> Vec<u8> {
    to_line(&Result::<(), _>::Err(error))
}
