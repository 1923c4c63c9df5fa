//! Telegram's Bot API. Without a `parse_mode` it reads no markup, so nothing is escaped.

use serde_json::{Value, json};
use ureq::http::StatusCode;

use super::web::{Answer, Endpoint};
use super::{Failure, Parcel, Sent, Taken};
use crate::model::notice::split::Limit;

pub const LIMIT: Limit = Limit { most: 4096, cost: char::len_utf16 };

pub fn send(endpoint: &Endpoint, parcel: &Parcel) -> Sent {
    let answer = send_message(endpoint, &parcel.recipient, &parcel.message.body)?;
    // A group that has become a supergroup has a new id.
    let Some(chat) = answer.json["parameters"]["migrate_to_chat_id"].as_i64() else {
        return answer.verdict(blames_message);
    };
    let taken = send_message(endpoint, &chat.to_string(), &parcel.message.body)?.verdict(blames_message)?;
    Ok(Taken {
        answer: format!("{}; this chat is now {chat}", taken.answer),
        moved_to: Some(chat.to_string()),
    })
}

/// It has no codes for its errors, only words.
fn blames_message(answer: &Answer) -> bool {
    let explanation = answer.explanation.to_ascii_lowercase();
    ["too long", "too_long", "text is empty", "non-empty", "entit", "utf-8"]
        .iter()
        .any(|words| explanation.contains(words))
}

fn send_message(endpoint: &Endpoint, chat: &str, text: &str) -> Result<Answer, Failure> {
    let token = endpoint.token.as_deref().unwrap_or_default();
    let url = format!("{}/bot{token}/sendMessage", endpoint.url.trim_end_matches('/'));
    let chat = chat.parse::<i64>().map_or(Value::from(chat), Value::from);
    // For a preview, Telegram would fetch any link that a task's output holds.
    let mut request = json!({"chat_id": chat, "text": text, "link_preview_options": {"is_disabled": true}});
    if let entities @ [_, ..] = &mentions_as_code(text)[..] {
        request["entities"] = entities.into();
    }
    let mut answer = endpoint.post(&url, None, &request)?;
    if answer.status.is_success() && answer.json["ok"] == false {
        let code = answer.json["error_code"]
            .as_u64()
            .and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
        answer.status = code.unwrap_or(StatusCode::BAD_REQUEST);
    }
    Ok(answer)
}

/// Even in plain text Telegram would alert whoever `@name` is, but not within code.
fn mentions_as_code(text: &str) -> Vec<Value> {
    let units: Vec<u16> = text.encode_utf16().collect();
    let is_of_name = |unit: &&u16| u8::try_from(**unit).is_ok_and(|c| c.is_ascii_alphanumeric() || c == b'_');
    let signs = (0..units.len())
        .filter(|&at| units[at] == u16::from(b'@') && units[..at].last().filter(is_of_name).is_none());
    let mentions = signs
        .map(|at| (at, units[at + 1..].iter().take_while(is_of_name).count()))
        .filter(|(_, name)| *name > 0);
    mentions.map(|(at, name)| json!({"type": "code", "offset": at, "length": name + 1})).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mention_is_code_and_an_address_is_not() {
        let entities = super::mentions_as_code("😀 @ops_1, a@b.test @ (@x)");
        let spans: Vec<_> =
            entities.iter().map(|entity| format!("{} {}", entity["offset"], entity["length"])).collect();
        assert_eq!(spans, ["3 6", "23 2"]);
    }
}
