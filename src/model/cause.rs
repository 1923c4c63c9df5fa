//! Why a command failed, as far as its log tells.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

/// What a line says of a failure, from least to most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Weight {
    /// Quoted source, a stack frame, a warning or advice.
    Aside,
    Nothing,
    /// That something else has failed, as `make` says of a compiler.
    Echo,
    /// It has a word of trouble in it.
    Hint,
    /// It has the form of an error message.
    Message,
    /// A compiler's. Its later ones often follow from its first.
    Diagnostic,
}

/// The first that matches counts.
const RULES: [(Weight, &str); 10] = [
    (Weight::Aside, r"^\s*(\d+\s*)?\||^\s+(at|File|raise|\d+:) |^\s*(note|help|hint):|: note:|^Traceback \("),
    (
        Weight::Aside,
        r"^\S*\s?(?i:warn(ing)?)\b|: \w*[wW]arning: |^(Try|Run|See|For more) .*(help|information)",
    ),
    (
        Weight::Echo,
        r"\*\*\* \[|could not compile|aborting due to|build stopped|[eE]rrors? generated|test failed, to",
    ),
    (
        Weight::Echo,
        r"(?i)exit(ed with)?( exit)? (status|code)\b|returned \d+ exit|ChildFailedError|\d Aborted\b",
    ),
    (Weight::Diagnostic, r"^\S+:\d+(:\d+)?: (fatal )?error\b|^error\[\w+\]: |undefined reference to"),
    (
        Weight::Message,
        r"^(\S+ +)?([\w.]+(Error|Exception|Interrupt)(:|$)|Exception\b|\w+(\.\w+)*\.[A-Z][a-z]\w+: )",
    ),
    (
        Weight::Message,
        r"(?i)(^|: |\] )(fatal error|error|fatal|panic): +[^\d\s]|(?-i)\b(ERROR|FATAL|CRITICAL)\b",
    ),
    (Weight::Message, r"(?i)panicked at|segmentation fault|assertion .*failed|out of memory|\*\*\* No rule"),
    (Weight::Message, r"(?i)command not found|no such file|permission denied|no space left|: line \d+: "),
    (
        Weight::Hint,
        r"(?i)\b(errors?|exception|failed|failure)\b($|[^=:\s]|[=:]?\s+[^\d\s=])|\b(fatal|cannot|can't|could not|unable to|not found|denied|refused|invalid|killed|abort(ed)?)\b",
    ),
];

/// A program that has printed more ordinary lines than this since has got over it.
const MOST_LINES_AFTER_MESSAGE: usize = 12;
const MOST_LINES_AFTER_HINT: usize = 3;

// Without Unicode, whose classes would keep the daemon's thread compiling.
static WEIGHTS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(RULES.map(|(_, rule)| format!("(?-u){rule}"))).expect("they are valid patterns")
});
static PARTICULAR: LazyLock<Regex> = LazyLock::new(|| {
    let particulars = [
        // Paths, which may hold spaces between quotes, and the names of files.
        r#"'[^'\s]*/[^']*'|"[^"\s]*/[^"]*"|[^\s'"]*/[^\s'"]*"#,
        r#"[^\s'"(=]+\.[a-z]\w{0,3}(?:['":,]|\s|$)"#,
        // Addresses, hashes and ids.
        r"0x[0-9a-f]+|\b[0-9a-f][0-9a-f-]{6,}\b",
        // A number with its unit, or a list of numbers.
        r"(?:(?:-?\d[\d.]*(?:e[+-]?\d+)?|\b(?:nan|inf)\b)(?: ?(?:[KMGT]i?B|bytes)\b)?[, ]*)+",
    ];
    Regex::new(&format!("(?-u){}", particulars.join("|"))).expect("it is a valid pattern")
});

/// The line of some plain output that says most of why it ended, or else the last.
pub fn find(output: &str) -> Option<&str> {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let (mut best, mut ordinary) = ((Weight::Aside, lines.len().checked_sub(1)?), 0);
    for (index, line) in lines.iter().enumerate().rev() {
        let weight = match weigh(line) {
            Weight::Hint if ordinary > MOST_LINES_AFTER_HINT => Weight::Nothing,
            weight => weight,
        };
        if weight > best.0 || weight == Weight::Diagnostic {
            best = (weight, index);
        }
        ordinary += usize::from(weight == Weight::Nothing && !line.starts_with([' ', '\t']));
        if ordinary > MOST_LINES_AFTER_MESSAGE {
            break;
        }
    }
    // Rust gives the place of a panic, and then its message.
    let line = lines[best.1].trim();
    let is_heading = line.contains("panicked at") && line.ends_with(':');
    Some(lines.get(best.1 + 1).filter(|_| is_heading).map_or(line, |message| message.trim()))
}

/// Whether a line that [`find`] gave is more than the last one.
pub fn tells_of_error(line: &str) -> bool {
    weigh(line) > Weight::Nothing
}

fn weigh(line: &str) -> Weight {
    WEIGHTS.matches(line.as_bytes()).iter().next().map_or(Weight::Nothing, |rule| RULES[rule].0)
}

/// What is the same for causes that differ only in numbers, paths or the task's own values.
pub fn kind<'a>(cause: &str, own_values: impl Iterator<Item = &'a str>) -> String {
    let is_word = |value: &&str| value.contains(char::is_alphabetic) && value.parse::<f64>().is_err();
    let mut own_values: Vec<_> = own_values.filter(is_word).collect();
    own_values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    let general = own_values.into_iter().fold(cause.to_owned(), |cause, value| without_word(&cause, value));
    let general = PARTICULAR.replace_all(general.as_bytes(), b" ");
    let general = String::from_utf8_lossy(&general);
    general.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// A number takes its place, so that a path of which it is a part stays one.
fn without_word(text: &str, word: &str) -> String {
    let (mut rest, mut kept) = (0, String::new());
    for (start, _) in text.match_indices(word) {
        let end = start + word.len();
        if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
        {
            kept.extend([&text[rest..start], "0"]);
            rest = end;
        }
    }
    kept + &text[rest..]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each case is some output, in which `>>` marks the cause.
    const FAILURES: &str = include_str!("cause/failures.txt");

    #[test]
    fn the_cause_is_found_among_what_tools_print_around_it() {
        for case in FAILURES.split("\n====\n") {
            let marked = case.lines().find_map(|line| line.strip_prefix(">>")).unwrap();
            assert_eq!(find(&case.replacen(">>", "", 1)), Some(marked.trim()), "{case}");
        }
        assert_eq!(find(" \n\n"), None);
    }

    #[test]
    fn an_error_that_the_program_got_over_is_no_cause() {
        let output = format!("OSError: busy, will try again\n{}diverged\n", "step 1\n".repeat(20));
        assert_eq!(find(&output), Some("diverged"));
    }

    #[test]
    fn causes_that_differ_in_numbers_or_paths_are_alike_and_others_are_not() {
        let kinds = [
            ["No such file or directory: '/data/run 1/é.csv'", "No such file or directory: 'b.csv'"],
            ["Is a directory: '/data'", "Is a directory: '../x/y'"],
            [
                "CUDA out of memory. Tried to allocate 20.00 MiB",
                "CUDA out of memory. Tried to allocate 1.5 GiB",
            ],
            [
                "cannot reshape array of size 12 into shape (5,)",
                "cannot reshape array of size 7 into shape (2, 3, -1)",
            ],
            ["loss is 1e+30 at step 3", "loss is nan at step 1200"],
            ["bad object at 0x7f3a2c in 9fceb02d", "bad object at 0x55d0 in deadbeef"],
            [
                "bash: line 1: 103 Segmentation fault  ./sim 1",
                "bash: line 12: 99887 Segmentation fault ./sim 2",
            ],
            ["a.c:2:14: error: ‘x’ undeclared", "src/b.c:20:1: error: ‘x’ undeclared"],
            ["a.c:2:14: error: ‘y’ undeclared"; 2],
            ["KeyError: 'lr'"; 2],
            ["KeyError: 'seed'"; 2],
            ["No module named 'torch.optim'"; 2],
            ["No module named 'scipy.stats'"; 2],
        ];
        let kinds = kinds.map(|pair| pair.map(|cause| kind(cause, std::iter::empty())));
        for (index, [one, other]) in kinds.iter().enumerate() {
            assert_eq!(one, other);
            assert!(kinds[..index].iter().all(|[earlier, _]| earlier != one), "{one}");
        }
    }

    #[test]
    fn a_members_own_values_make_no_difference() {
        let of =
            |model: &str| kind(&format!("no network {model} in runs/{model}/x"), [model, "0.1"].into_iter());
        assert_eq!([of("res net-50"), of("net"), of("b")], [of("vit"), of("vit"), of("vit")]);
    }
}
