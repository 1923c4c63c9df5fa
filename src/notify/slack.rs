//! Slack's incoming webhooks. Mentions and links are written `<…>`, so escaping disarms them.

use std::time::Duration;

use serde_json::json;

use super::web::{Answer, Endpoint};
use super::{Sent, escape_markup, markup_cost};
use crate::model::notice::message::Message;
use crate::model::notice::split::Limit;

/// Slack breaks a longer text up wherever it likes.
pub const LIMIT: Limit = Limit { most: 4000, cost: markup_cost };
/// Of a faster burst it may accept messages and yet not show them.
pub const SPACING: Duration = Duration::from_secs(1);

pub fn send(endpoint: &Endpoint, message: &Message) -> Sent {
    let text = escape_markup(&message.body);
    let request = json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false});
    endpoint.post(&endpoint.url, None, &request)?.verdict(blames_message)
}

fn blames_message(answer: &Answer) -> bool {
    matches!(answer.explanation.trim(), "invalid_payload" | "no_text")
}
