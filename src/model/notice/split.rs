//! Cutting a text into parts that a service takes.

use unicode_segmentation::UnicodeSegmentation;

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
        let Some((end, next)) = overflow else { return text.len() };
        let after =
            |separator| text[..end].rfind(separator).map(|index| index + 1).filter(|&cut| cut > end / 2);
        let between_letters = || {
            // No further, since one letter may have accents without end.
            let mut starts = text[..end + next.len_utf8()].grapheme_indices(true).map(|(index, _)| index);
            starts.next_back().filter(|&cut| cut > end / 2)
        };
        after('\n').or_else(|| after(' ')).or_else(between_letters).unwrap_or(end)
    }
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
