//! Telling a model's answer from the reasoning that it writes before it, where nothing else has.

/// How models and their front ends mark it.
const MARKS: [(&str, &str); 9] = [
    ("<think>", THINK_END),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
    ("Thinking...\n", OLLAMA_END),
];
const THINK_END: &str = "</think>";
const OLLAMA_END: &str = "...done thinking.";
const FENCE: &str = "```";

/// `None` if the text ends within the reasoning.
pub fn answer(text: &str) -> Option<&str> {
    let mut rest = after_unopened(text).map_or(text, str::trim_start);
    while let Some((inside, end)) =
        MARKS.iter().find_map(|(start, end)| Some((rest.trim_start().strip_prefix(start)?, *end)))
    {
        if is_sentence(inside, end) {
            break;
        }
        rest = match unquoted(inside, end).next() {
            Some(at) => inside[at + end.len()..].trim_start(),
            // Any program may say that it is thinking.
            None if end == OLLAMA_END => break,
            None => return None,
        };
    }
    Some(rest)
}

/// What follows the last end of reasoning, wherever that stands: the part that is surely not reasoning.
pub fn after_all(text: &str) -> &str {
    let ends = MARKS.iter().filter_map(|(_, end)| Some(unquoted(text, end).last()? + end.len()));
    &text[ends.max().unwrap_or(0)..]
}

/// Some chat templates write the opening tag themselves, so the model's text has only the closing one.
fn after_unopened(text: &str) -> Option<&str> {
    // Within a sentence, a word has a space before it.
    let at = unquoted(text, THINK_END).find(|&at| !text[..at].ends_with(' '))?;
    let (before, after) = (&text[..at], &text[at + THINK_END.len()..]);
    let is_in_code = before.matches(FENCE).count() % 2 == 1 && after.matches(FENCE).count() % 2 == 1;
    let is_opened = unquoted(before, "<think>").next().is_some() || before.contains("<think ");
    (!is_in_code && !is_opened).then_some(after)
}

/// The text opens with the tag as its subject: "<think> is a tag", or "<think> and </think> are tags".
fn is_sentence(inside: &str, end: &str) -> bool {
    match inside.split_once(end) {
        Some((between, _)) => matches!(between, " and " | " or "),
        None => inside.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_lowercase)),
    }
}

/// Where `mark` stands, but for between quotation marks or backticks.
fn unquoted<'a>(text: &'a str, mark: &'a str) -> impl Iterator<Item = usize> + 'a {
    text.match_indices(mark).map(|(at, _)| at).filter(move |&at| {
        let (before, after) = (&text[..at], &text[at + mark.len()..]);
        ![('`', '`'), ('"', '"'), ('\'', '\''), ('“', '”')]
            .iter()
            .any(|&(opening, closing)| before.ends_with(opening) && after.starts_with(closing))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_is_cut_in_each_of_its_forms() {
        for text in [
            "<think>\nHm.\n</think>\n\nYes",
            "\n<think> hm </think> Yes",
            "<think></think><think>Hm.</think>Yes",
            "<think>I must end with `</think>`.</think>Yes",
            "Hm.\n</think>\n\nYes",
            "Hm, a `<think>` tag and a stray ```.</think>Yes",
            "[THINK]Hm.[/THINK]Yes",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes",
            "Thinking...\nHm.\n...done thinking.\n\nYes",
        ] {
            assert_eq!(answer(text), Some("Yes"), "{text}");
        }
        for text in ["<think>\nHm, so", "<think>hm", "<think>a</think>\n<think>Hm, `</think>`"] {
            assert_eq!(answer(text), None, "{text}");
        }
    }

    #[test]
    fn an_answer_that_quotes_the_tags_stays_whole() {
        for text in [
            "  indented",
            "Models open with <think> and then reason.",
            "Strip <think>this</think> from it.",
            "It ends at </think>, or at `</think>`.",
            "So:\n```\nHm.\n</think>\n```\nDone.",
            "So:\n<think>\nHm.\n</think>\nDone.",
            "<notes><think about='it'>Hm.</think></notes>",
            "<think> is a tag.",
            "<think> and </think> are tags.",
            "Thinking...\nYes",
        ] {
            assert_eq!(answer(text), Some(text));
            assert_eq!(answer(&format!("<think>Hm.</think>\n{text}")), Some(text.trim_start()));
        }
    }
}
