//! Any server that takes JSON. The key lets it tell a repeat from a new message.

use serde_json::json;

use super::web::{Answer, Endpoint};
use super::{Courier, Parcel, Sent};
use crate::model::notice::HUD;

pub fn send(endpoint: &Endpoint, courier: &Courier, Parcel { key, message, .. }: &Parcel) -> Sent {
    let channel = courier.name.as_str();
    let mut entry = json!({
        "type": message.entry_type,
        "title": message.title,
        "body": message.body,
        "task": message.task,
        "time": message.time,
        "host": courier.channel.host(),
    });
    if channel != HUD {
        entry["text"] = message.text().into();
        entry["event"] = message.event.as_str().into();
        entry["channel"] = channel.into();
        entry["idempotency_key"] = key.as_str().into();
    }
    let headers = endpoint.authorization().into_iter().chain([("Idempotency-Key", key.clone())]);
    endpoint.post(&endpoint.url, headers, &entry)?.verdict(blames_message)
}

/// 409 is for a key that the server has seen.
fn blames_message(answer: &Answer) -> bool {
    matches!(answer.status.as_u16(), 400 | 409 | 422)
}
