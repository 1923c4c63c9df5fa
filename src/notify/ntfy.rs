//! ntfy, through its JSON form, since a header could not carry every title.

use serde_json::json;

use super::web::{Answer, Endpoint};
use super::{Failure, Sent};
use crate::config::channels::ntfy_address;
use crate::model::notice::message::Message;
use crate::model::notice::split::Limit;

/// From 4,096 bytes on, a message becomes an attachment. Escapes count too, since the whole
/// request may be only twice that.
pub const LIMIT: Limit =
    Limit { most: 4000, cost: |c| c.len_utf8() + usize::from(matches!(c, '"' | '\\' | '\n' | '\t')) };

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
