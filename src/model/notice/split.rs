//! Cutting a text into parts that a service takes.

/// A service's limit on one message.
#[derive(Clone, Copy)]
pub struct Limit {
    pub most: usize,
    /// What a character counts for, once it is escaped.
    pub cost: fn(char) -> usize,
}

impl Limit {
    /// The parts make up the whole. Each ends after a line, or else a word, if that leaves it half full.
    pub fn split(self, mut rest: &str) -> impl Iterator<Item = &str> {
        std::iter::from_fn(move || {
            let part;
            (part, rest) = rest.split_at(self.first_part(rest));
            Some(part).filter(|part| !part.is_empty())
        })
    }

    fn first_part(self, text: &str) -> usize {
        let mut used = 0;
        let overflow = text.char_indices().find(|&(index, c)| {
            used += (self.cost)(c);
            used > self.most && index > 0
        });
        let Some((end, _)) = overflow else { return text.len() };
        let after =
            |separator| text[..end].rfind(separator).map(|index| index + 1).filter(|&cut| cut > end / 2);
        let between_letters = || {
            let starts = text[..end].char_indices().map(|(index, _)| index).chain([end]);
            starts.rev().take_while(|&cut| cut > end / 2).find(|&cut| !is_inside_a_letter(text, cut))
        };
        after('\n').or_else(|| after(' ')).or_else(between_letters).unwrap_or(end)
    }
}

/// Before an accent or a skin tone, beside a joiner, or between the halves of a flag.
fn is_inside_a_letter(text: &str, cut: usize) -> bool {
    let (before, after) = text.split_at(cut);
    let is_flag_half = |c: &char| ('\u{1f1e6}'..='\u{1f1ff}').contains(c);
    let is_attached = |c: char| {
        unicode_width::UnicodeWidthChar::width(c) == Some(0) || ('\u{1f3fb}'..='\u{1f3ff}').contains(&c)
    };
    after.starts_with(is_attached)
        || before.ends_with('\u{200d}')
        || before.chars().rev().take_while(is_flag_half).count() % 2 == 1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parts(text: &str, most: usize) -> Vec<&str> {
        Limit { most, cost: char::len_utf16 }.split(text).collect()
    }

    #[test]
    fn lines_words_and_letters_stay_whole() {
        assert_eq!(parts("one two\nthree four five", 12), ["one two\n", "three four ", "five"]);
        assert_eq!(parts("abce\u{301}", 4), ["abc", "e\u{301}"]);
        assert_eq!(parts("abcdefgh👩‍🔬", 11), ["abcdefgh", "👩‍🔬"]);
        assert_eq!(parts("🇩🇪🇫🇷", 6), ["🇩🇪", "🇫🇷"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn parts_fit_and_make_up_the_whole(text in "(\\PC|[ \n\u{301}\u{200d}😀]){0,200}", most in 2..40usize) {
            let parts = parts(&text, most);
            prop_assert!(parts.iter().all(|part| (1..=most).contains(&part.encode_utf16().count())));
            prop_assert_eq!(parts.concat(), text);
        }
    }
}
