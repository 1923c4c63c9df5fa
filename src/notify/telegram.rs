//! Telegram's Bot API. Without a `parse_mode` it reads no markup, so nothing is escaped.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use ureq::http::StatusCode;

use super::web::{Answer, Endpoint};
use super::{Failure, Parcel, Sent, Taken};
use crate::model::notice::split::Limit;

pub const LIMIT: Limit = Limit { most: 4096, cost: char::len_utf16 };

/// A link, in which Telegram sees no mention. It takes less for a link than Telegram does, since
/// to take more would let a mention through.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    let (labels, octet) =
        (r"(?:[a-z0-9](?:[a-z0-9-]{0,60}[a-z0-9])?\.)+", r"(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])");
    let host =
        format!(r"https?://(?:{labels}[a-z]{{2,24}}|(?:{octet}\.){{3}}{octet})|{labels}(?:com|org|net)");
    let path = r"[/?#](?:[A-Za-z0-9_.~%/?#=&+:,;@*$!-]|[\p{L}\p{N}])*";
    Regex::new(&format!(r#"(?:^|[\s(\[<"'`])(?:{host})(?::[1-9][0-9]{{0,3}})?{path}"#)).expect("it is valid")
});

pub fn send(endpoint: &Endpoint, parcel: &Parcel) -> Sent {
    let answer = send_message(endpoint, &parcel.recipient, &parcel.message.body)?;
    // A group that has become a supergroup has a new id.
    let Some(chat) = answer.json["parameters"]["migrate_to_chat_id"].as_i64() else {
        return answer.verdict(blames_message);
    };
    let topic = parcel.recipient.find('/').map_or("", |start| &parcel.recipient[start..]);
    let recipient = format!("{chat}{topic}");
    let taken = send_message(endpoint, &recipient, &parcel.message.body)?.verdict(blames_message)?;
    Ok(Taken { answer: format!("{}; this chat is now {chat}", taken.answer), moved_to: Some(recipient) })
}

/// It has no codes for its errors, only words.
fn blames_message(answer: &Answer) -> bool {
    let explanation = answer.explanation.to_ascii_lowercase();
    ["too long", "too_long", "text is empty", "non-empty", "entit", "utf-8"]
        .iter()
        .any(|words| explanation.contains(words))
}

fn send_message(endpoint: &Endpoint, recipient: &str, text: &str) -> Result<Answer, Failure> {
    let token = endpoint.token.as_deref().unwrap_or_default();
    let url = format!("{}/bot{token}/sendMessage", endpoint.url.trim_end_matches('/'));
    let (chat, topic) = recipient.split_once('/').unwrap_or((recipient, ""));
    let chat = chat.parse::<i64>().map_or(Value::from(chat), Value::from);
    // For a preview, Telegram would fetch any link that a task's output holds.
    let mut request = json!({"chat_id": chat, "text": text, "link_preview_options": {"is_disabled": true}});
    if let Ok(topic) = topic.parse::<i32>() {
        request["message_thread_id"] = topic.into();
    }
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
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    // Few messages have an `@`, and the pattern takes memory.
    if !text.contains('@') {
        return Vec::new();
    }
    let links: Vec<_> = LINK.find_iter(text).map(|link| link.range()).collect();
    let mut entities = Vec::new();
    for (at, _) in text.match_indices('@') {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let name = after.find(|c| !is_of_name(c)).unwrap_or(after.len());
        if name > 0 && !before.ends_with(is_of_name) && !links.iter().any(|link| link.contains(&at)) {
            entities
                .push(json!({"type": "code", "offset": before.encode_utf16().count(), "length": name + 1}));
        }
    }
    entities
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

    #[test]
    fn a_link_stays_whole_and_hides_no_mention_beside_it() {
        for (text, mentions) in [
            ("https://www.npmjs.com/package/@types/node", 0),
            ("see (medium.com/@name), http://10.0.0.1:8080/?to=@name", 0),
            ("https://a.test/größe/@name", 0),
            ("(https://a.test/x)@name https://a.test/ @name", 2),
            ("http://localhost/@name lib/a.js/@name https://@name http://999.1.1.1/@name", 4),
        ] {
            assert_eq!(super::mentions_as_code(text).len(), mentions, "{text}");
        }
    }
}
