//! `[bgctl:post_to=…]` and `[bgctl:hud_entry_type=…]`: a task's own say in how it is posted.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::{HUD, NONE};
use crate::model::spec::{Job, Kind};
use crate::model::task::Task;
use crate::model::text;

/// Longer than any valid value.
const LONGEST_VALUE: usize = 300;

static SENTINEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)\[(?:friday|bgctl): *(?:(post_to)|hud_entry_type) *=([^\[\]\n]*)\]")
        .expect("it is valid")
});

/// The first of each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sentinels {
    pub post_to: Option<String>,
    pub entry_type: Option<String>,
}

impl Sentinels {
    /// Takes in the next lines.
    pub fn read(&mut self, lines: &[u8]) {
        for found in SENTINEL.captures_iter(lines) {
            let setting = if found.get(1).is_some() { &mut self.post_to } else { &mut self.entry_type };
            setting.get_or_insert_with(|| {
                text::first_chars(text::plain(&found[2]).trim(), LONGEST_VALUE).into()
            });
        }
    }
}

pub fn are_read(task: &Task) -> bool {
    task.options.post.sentinels.unwrap_or(task.job.kind() == Kind::Prompt)
}

/// Quoted text must not widen the audience beyond what the task's owner wrote.
pub fn may_pick(task: &Task, channel: &str) -> bool {
    let post = &task.options.post;
    let is_harmless =
        post.to.iter().map(String::as_str).chain([HUD, NONE]).any(|own| own.eq_ignore_ascii_case(channel));
    let is_named = || match &task.job {
        Job::Prompt(prompt) => prompt.context.iter().chain([&prompt.text]).any(|text| names(text, channel)),
        Job::Program(_) | Job::Line(_) | Job::Watch(_) | Job::Sweep(_) => false,
    };
    is_harmless || post.sentinels == Some(true) || is_named()
}

/// As a whole name: `telegram:ops2` names neither `telegram:ops` nor `ops2`. One without a colon inside
/// could be any word of the text, so it counts only after `post_to=`.
fn names(text: &str, channel: &str) -> bool {
    fn goes_on(mut neighbours: impl Iterator<Item = char>) -> bool {
        let is_letter = |c: char| c.is_ascii_alphanumeric() || c == '_';
        match neighbours.next() {
            Some(':' | '-' | '.' | '/' | '@') => neighbours.next().is_some_and(is_letter),
            next => next.is_some_and(is_letter),
        }
    }
    let text = text.to_ascii_lowercase();
    let is_distinct = channel.trim_matches(':').contains(':');
    let is_assigned = |before: &str| {
        before
            .trim_end_matches(' ')
            .strip_suffix('=')
            .is_some_and(|key| key.trim_end_matches(' ').ends_with("post_to"))
    };
    text.match_indices(&channel.to_ascii_lowercase()).any(|(start, name)| {
        !name.is_empty()
            && (is_distinct || is_assigned(&text[..start]))
            && !goes_on(text[..start].chars().rev())
            && !goes_on(text[start + name.len()..].chars())
    })
}

/// The text without its sentinels, and without the lines that held nothing else.
pub fn cut(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let Some(first) = SENTINEL.find(line.as_bytes()) else {
            kept += line;
            continue;
        };
        let rest = SENTINEL.replace_all(line.as_bytes(), b"");
        match String::from_utf8_lossy(&rest) {
            rest if rest.trim().is_empty() => {}
            rest if first.start() == 0 => kept += rest.trim_start(),
            rest => kept += &rest,
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &[u8]) -> Sentinels {
        let mut found = Sentinels::default();
        found.read(text);
        found
    }

    #[test]
    fn the_first_of_each_counts_in_any_spelling() {
        let text = "[FRIDAY:Post_To= none ] a\n[bgctl:hud_entry_type=mail]\r\nb[bgctl:post_to=hud]\n[other:post_to=x]";
        assert_eq!(
            read(text.as_bytes()),
            Sentinels { post_to: Some("none".into()), entry_type: Some("mail".into()) }
        );
        assert_eq!(cut(text), "a\nb\n[other:post_to=x]");
    }

    #[test]
    fn only_a_whole_name_names_a_channel() {
        for text in [
            "tell Telegram:Ops.",
            "[bgctl:post_to=telegram:ops]",
            "'telegram:ops': if urgent",
            "给telegram:ops发",
        ] {
            assert!(names(text, "telegram:ops"), "{text}");
        }
        for text in ["telegram:ops2", "telegram:ops-night", "my-telegram:ops", "telegram"] {
            assert!(!names(text, "telegram:ops"), "{text}");
        }
        assert!(!names("it stops, says ops@corp.test on telegram:ops", "ops"));
    }

    #[test]
    fn a_word_names_a_channel_only_in_a_sentinel() {
        assert!(!names("Tell the team, the on-call and 团队", "team"));
        assert!(
            !names("Tell the on-call", "on-call")
                && !names("Note: 团队", "团队")
                && !names("Note: x", "note:")
        );
        assert!(names("If urgent, say [bgctl:Post_To = Team]", "team"));
        assert!(!names("[bgctl:post_to=teams] team", "team"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_input_is_read(noise in any::<Vec<u8>>(), text in "(\\[bgctl:post_to=|\\]|\n|\\PC){0,30}", name in "\\PC{0,3}") {
            read(&[b"[bgctl:post_to=", &*noise, b"]"].concat());
            names(&text, &name);
            prop_assert!(cut(&text).len() <= text.len());
        }

        #[test]
        fn a_sentinel_is_found_and_cut_wherever_it_stands(before in "[^\\[]{0,20}x", after in "[^\\[]{0,20}", value in "[a-z:]{1,9}") {
            let text = format!("{before}[bgctl:post_to= {value}]{after}");
            prop_assert_eq!(read(text.as_bytes()).post_to, Some(value));
            prop_assert_eq!(cut(&text), before + &after);
        }
    }
}
