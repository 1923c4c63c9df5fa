//! ntfy, through its JSON form, since a header could not carry every title.

use serde_json::json;

use super::web::{Answer, Endpoint};
use super::{Failure, Sent};
use crate::config::channels::ntfy_address;
use crate::model::notice::message::Message;
use crate::model::notice::split::Limit;

/// Phones are reached through a push message, which the server cuts to this many bytes of JSON. It holds
/// the text twice and the title three times.
const PUSH_BYTES: usize = 4000;
/// The most that it spends on its keys, the topic and a preview of the text.
const PUSH_OVERHEAD: usize = 1300;
const SHORTEST_PART: usize = 200;

pub fn parts(message: Message) -> Vec<Message> {
    let title: usize = message.title.chars().map(push_cost).sum();
    let most = (PUSH_BYTES - PUSH_OVERHEAD).saturating_sub(3 * title) / 2;
    message.parts(Limit { most: most.max(SHORTEST_PART), cost: push_cost }, true)
}

/// As Go writes JSON.
fn push_cost(c: char) -> usize {
    match c {
        '<' | '>' | '&' => r"\u003c".len(),
        '"' | '\\' | '\n' | '\t' => 2,
        _ => c.len_utf8(),
    }
}

pub fn send(endpoint: &Endpoint, topic: Option<&str>, message: &Message) -> Sent {
    let (root, topic) = ntfy_address(&endpoint.url, topic)
        .map_err(|fault| Failure::passing(format!("the channel {fault}")))?;
    let mut request = json!({"topic": topic, "message": message.body});
    if message.body != message.title {
        request["title"] = message.title.as_str().into();
    }
    endpoint.post(&format!("{root}/"), endpoint.authorization(), &request)?.verdict(blames_message)
}

/// Not UTF-8, or so long for this server that it would be an attachment.
fn blames_message(answer: &Answer) -> bool {
    matches!(answer.json["code"].as_u64(), Some(40011 | 40014))
}
