//! Discord's webhooks, which always read Markdown.

use serde_json::json;

use super::Sent;
use super::web::{Answer, Endpoint};
use crate::model::notice::message::Message;
use crate::model::notice::split::Limit;

const MARKUP: &str = "\\*_~`|[<";
/// Headings, quotes and lists.
const MARKUP_AT_LINE_START: &str = "#>-";
const SUPPRESS_EMBEDS: u32 = 1 << 2;

pub const LIMIT: Limit = Limit {
    most: 2000,
    cost: |c| c.len_utf16() + usize::from(MARKUP.contains(c) || MARKUP_AT_LINE_START.contains(c)),
};

pub fn send(endpoint: &Endpoint, thread: Option<u64>, message: &Message) -> Sent {
    let url = address(&endpoint.url, thread);
    // Discord asks for this form, and may block any other.
    let agent = ("User-Agent", format!("DiscordBot (bgctl, {})", crate::VERSION));
    let request = json!({"content": escape(&message.body), "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
    endpoint.post(&url, Some(agent), &request)?.verdict(blames_message)
}

fn address(url: &str, thread: Option<u64>) -> String {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let is_replaced = |pair: &str| thread.is_some() && pair.starts_with("thread_id=");
    let mut pairs: Vec<_> =
        query.split('&').filter(|pair| !pair.is_empty() && !is_replaced(pair)).map(String::from).collect();
    pairs.extend(thread.map(|thread| format!("thread_id={thread}")));
    // Without `wait`, a message that was not saved gives no error.
    pairs.push("wait=true".into());
    // Without a version, a wait is given in milliseconds.
    format!("{}?{}", path.replacen("/api/webhooks/", "/api/v10/webhooks/", 1), pairs.join("&"))
}

/// Empty, blocked by moderation or for a link, or not valid as content.
fn blames_message(answer: &Answer) -> bool {
    matches!(answer.json["code"].as_u64(), Some(50006 | 200_000 | 240_000))
        || !answer.json["errors"]["content"].is_null()
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let (mut starts_line, mut is_in_link) = (true, false);
    for (index, c) in text.char_indices() {
        // A link is shown as it is written, so a backslash would break it.
        is_in_link |= ["http://", "https://"].iter().any(|scheme| text[index..].starts_with(scheme));
        is_in_link &= !c.is_whitespace() && (!MARKUP.contains(c) || matches!(c, '_' | '~'));
        if !is_in_link && MARKUP.contains(c) || starts_line && MARKUP_AT_LINE_START.contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
        starts_line = c == '\n' || starts_line && c.is_whitespace();
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn markdown_is_disarmed_and_links_stay_whole() {
        assert_eq!(
            super::escape("# a-b *c* <@1>\n > [x](https://h.test/a_b) d_e"),
            "\\# a-b \\*c\\* \\<@1>\n \\> \\[x](https://h.test/a_b) d\\_e"
        );
    }
}
