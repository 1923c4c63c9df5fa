//! Fitting the texts of a table's column so that those that differ still do.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

use super::text;

/// How much of the word in which texts part is shown, before that place and after it.
const AROUND: usize = 12;
/// A text may have been abridged before.
const BETWEEN_WORDS: [char; 3] = [' ', '/', '…'];

/// Each in at most `columns` columns. Where the end cannot go, what it shares with others gives way to `…`.
pub fn fit_apart<'a>(texts: &[&'a str], columns: usize) -> Vec<Cow<'a, str>> {
    let mut fitted: Vec<_> = texts.iter().map(|text| text::fit(text, columns)).collect();
    let mut cut: Vec<_> = (0..texts.len()).filter(|&index| fitted[index] != texts[index]).collect();
    cut.sort_by_key(|&index| texts[index]);
    let sorted: Vec<_> = cut.iter().map(|&index| texts[index]).collect();
    for (index, partings) in cut.into_iter().zip(partings(&sorted, columns)) {
        let shown = fitted[index].len().saturating_sub('…'.len_utf8());
        if partings.last().is_some_and(|&last| end_of_word(texts[index], last) > shown) {
            fitted[index] = abridge(texts[index], &partings, columns).into();
        }
    }
    fitted
}

/// For each text, the places at which it parts from some other, in order: the last `most` of them.
fn partings(sorted: &[&str], most: usize) -> Vec<Vec<usize>> {
    let mut partings = vec![Vec::new(); sorted.len()];
    for order in [Vec::from_iter(0..sorted.len()), (0..sorted.len()).rev().collect()] {
        // A text parts from the earlier ones where its neighbour does, as far as those two agree.
        let mut places = Vec::new();
        for pair in order.windows(2) {
            let (neighbour, text) = (sorted[pair[0]], sorted[pair[1]]);
            if neighbour != text {
                let shared =
                    text.bytes().zip(neighbour.bytes()).take_while(|(one, other)| one == other).count();
                let place = (0..=shared).rfind(|&place| text.is_char_boundary(place)).unwrap_or(0);
                places.truncate(places.partition_point(|&earlier| earlier < place));
                places.push(place);
            }
            partings[pair[1]].extend(&places[places.len().saturating_sub(most)..]);
        }
    }
    for places in &mut partings {
        places.sort();
        places.dedup();
    }
    partings
}

/// The text is split before each word that holds a parting. The longest pieces lose their ends first.
fn abridge(text: &str, partings: &[usize], columns: usize) -> String {
    // Each with the end of what it must show.
    let mut starts = vec![(0, 0)];
    for &place in partings {
        let (start, end) = (start_of_word(text, place), end_of_word(text, place));
        match starts.last_mut() {
            Some((_, needed)) if start <= *needed + 1 => *needed = end,
            _ => starts.push((start, end)),
        }
    }
    let ends = starts.iter().skip(1).map(|&(start, _)| start).chain([text.len()]);
    let pieces: Vec<_> = (starts.iter().zip(ends))
        .map(|(&(start, needed), end)| {
            (text::fit(&text[start..end], columns), text[start..needed].width() + 1)
        })
        .collect();
    let widths = |most: usize| pieces.iter().map(move |(piece, needed)| piece.width().min(most.max(*needed)));
    let most = Vec::from_iter(1..=columns).partition_point(|&most| widths(most).sum::<usize>() <= columns);
    let mut abridged: String =
        pieces.iter().zip(widths(most)).map(|((piece, _), width)| text::fit(piece, width)).collect();
    // Neighbouring rows differ at the last places.
    while abridged.width() > columns {
        abridged = format!("…{}", text::last_chars(&abridged, abridged.chars().count().saturating_sub(2)));
        if columns == 0 {
            abridged.clear();
        }
    }
    abridged
}

/// With the option before it, if it is an option's value.
fn start_of_word(text: &str, place: usize) -> usize {
    let near = place - text::last_chars(&text[..place], AROUND).len();
    let start = place - text[near..place].rsplit(BETWEEN_WORDS).next().map_or(0, str::len);
    let previous = text[..start].strip_suffix(' ').and_then(|before| before.rsplit(BETWEEN_WORDS).next());
    start
        - previous
            .filter(|word| word.starts_with('-') && word.len() <= AROUND)
            .map_or(0, |word| word.len() + 1)
}

fn end_of_word(text: &str, place: usize) -> usize {
    let mut characters = text[place..].chars().take(AROUND).enumerate();
    let word = characters.by_ref().take_while(|&(index, c)| index == 0 || c.is_alphanumeric() || c == '.');
    place + word.map(|(_, c)| c.len_utf8()).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn what_rows_share_gives_way() {
        let command = |rate, seed| {
            format!("python train.py --data /mnt/corpus --lr {rate} --epochs 100 --batch 64 --seed {seed}")
        };
        let texts = [command("0.1", 1), command("0.1", 2), command("0.01", 1), "make".into(), "z".repeat(50)];
        let fitted = fit_apart(&texts.each_ref().map(|text| &**text), 40);
        assert_eq!(
            fitted[..2],
            ["python train.py…--lr 0.1 --epoc…--seed 1", "python train.py…--lr 0.1 --epoc…--seed 2"]
        );
        assert!(fitted[2].contains("--lr 0.01"));
        assert_eq!(fitted[3..], ["make".to_owned(), "z".repeat(39) + "…"]);
    }

    #[test]
    fn equal_rows_lose_only_their_end() {
        assert_eq!(fit_apart(&["one two three"; 2], 8), ["one two…"; 2]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_texts_fit(texts in prop::collection::vec("(aaaaaaa|[ab /日é\u{301}-]){0,20}", 0..8), columns in 1..30usize) {
            let fitted = fit_apart(&texts.iter().map(|text| &**text).collect::<Vec<_>>(), columns);
            prop_assert!(fitted.iter().all(|text| text.width() <= columns));
        }

        #[test]
        fn numbered_rows_stay_apart(before in "[a-z /]{0,300}", after in "[a-z /]{0,99}", count in 2..120usize) {
            let texts: Vec<_> = (0..count).map(|number| format!("{before}{number} {after}")).collect();
            let fitted = fit_apart(&texts.iter().map(|text| &**text).collect::<Vec<_>>(), 16);
            prop_assert_eq!(fitted.into_iter().collect::<HashSet<_>>().len(), count);
        }
    }
}
