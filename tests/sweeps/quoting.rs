//! A value stays text in a shell line, as the real bash and dash read it.

use std::process::{Command, Stdio};

use bgctl::model::bytes::Bytes;
use bgctl::model::spec::Job;
use bgctl::model::sweep::Params;
use bgctl::model::sweep::template::{self, Template};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const SHELLS: [&str; 2] = ["bash", "dash"];
/// It means nothing in any place, so a line with it shows where a value is to appear.
const MARKER: &str = "70707";

/// Those with `>ran` make that file if a shell reads them.
#[rustfmt::skip]
const VALUE_PIECES: &[&str] = &[
    "$(:>ran)", "`:>ran`", ";:>ran;", "\n:>ran\n", "';:>ran;'", "\";:>ran;\"", ");:>ran;(", "a[$(:>ran)]",
    "\nEND\n:>ran\n", "END", "'", "\"", "\\", " ", "*", "~", "$x", "#", "{a,b}", "{v}", "}", "!", "\t", "\r",
    "\x01", "\x7f", "é", "2", "if", "y=", "-", "a,b",
];

/// Each is a whole command, after which quoting is as it was before.
#[rustfmt::skip]
const ASIDES: &[&str] = &[
    ": # it's \"\n", ": a#b;", ": \\' \\\" \\\\;", ": <<END\nit's \"\nEND\n", ": <<-'END'\n\t'\n\tEND\n",
    ": `echo \"'\"`;", ": $((1 << (2)));", ": ${x%/*} ${#x} $# $$;", ": $'a\"';", "case a in (b) ;; a) ;; esac;",
    "f() { :; };", ": \\\n a;", "(: ')');", ": \"$(: ')' \")\")\";", ": 2>&1 >/dev/null;",
];

/// Some keep any value text, and some only harmless ones. Each prints the value, or nothing.
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "y={v}; printf '<%s>' \"$y\"", "export y={v}; printf '<%s>' \"$y\"",
    "for y in {v}; do printf '<%s>' \"$y\"; done", "case {v} in {v}) echo same;; esac",
    "case {v}{v} in {v}?) ;; *) : ;; esac", "sh -c 'printf \"<%s>\" \"$1\"' sh {v}",
    "printf '<%s>' \"`printf %s. {v}`\"", "printf '<%s>' \"${y0:-{v}}\"", ": $(({v} + 1))", ": # {v}\n:",
    "cat <<END\n{v}\nEND\n:", "cat <<'END'\n<{v}>\nEND\n:", "eval \"printf '<%s>' {v}\"",
    "sh -c 'printf \"<%s>\" {v}'", "env y=1 bash -ec \"printf '<%s>' {v}\"", "echo \"printf '<%s>' {v}\" | sh",
    "printf '<%s>' \"$(case a in a) printf %s. {v};; esac)\"", "trap ': {v}' EXIT",
];

#[rustfmt::skip]
const SYNTAX: &[&str] = &[
    "{v}", "{v}", "{v}", "{v}", " ", " ", " ", "echo ", "echo ", "'", "\"", "\"", "`", "$(", ")", "(", "$((", "((",
    "))", "${x:-", "${x#", "${x:", "}", "{", "$'", "$", "$x", "\\", "\\\n", "\n", ";", "|", "&&", "#", "<<END", "<<",
    "\nEND\n", "<<<", ">&", "<(", "[[ ", " ]]", " -eq ", " -v ", "a[", "]", "y=", "=(", "$[", "case y in ", ";;esac",
    "eval ", "let ", "read ", "declare ", "-i ", "sh ", "-c ", "time ", "! ", "command ", "RANDOM=",
];

fn value() -> impl Strategy<Value = String> {
    vec(select(VALUE_PIECES), 0..4).prop_map(|pieces| pieces.concat())
}

/// One argument, in which any value can stay text.
fn word() -> impl Strategy<Value = String> {
    let pieces = |choices: &'static [&str]| vec(select(choices), 0..4).prop_map(|pieces| pieces.concat());
    let piece = prop_oneof![
        select(&["{v}", "{v}", "a", "${x}", "$x{v}", "\\'", "\\\"", "\\\\", "a#"][..]).prop_map(String::from),
        pieces(&["{v}", "{v}", " ", "\"", "\\.", "$(", "`", "#", "\n"])
            .prop_map(|inside| format!("'{inside}'")),
        pieces(&["{v}", "{v}", " ", "'", "\\\"", "\\\\", "$x", "#", ")"])
            .prop_map(|inside| format!("\"{inside}\"")),
    ];
    let join = |pieces: Vec<String>| pieces.concat();
    vec(piece, 1..4).prop_map(join).prop_recursive(2, 6, 2, move |word| {
        // The dot keeps a last newline from being dropped.
        let substitution = word.clone().prop_map(|word| format!("\"'$(printf %s. {word})\""));
        vec(prop_oneof![word, substitution], 1..3).prop_map(join)
    })
}

/// `None` if the value is refused.
fn filled(line: &str, value: &str) -> Option<Bytes> {
    let template = Template::line(line.as_bytes(), &["v"]);
    let is_admitted = template.slots.iter().all(|(_, place)| place.objection(value.as_bytes()).is_none());
    is_admitted.then(|| template.fill(&params(value)))
}

fn params(value: &str) -> Params {
    Params { number: 1, values: vec![("v".into(), value.into())] }
}

/// What it prints. It must not have run any part of a value.
fn run(shell: &str, line: &Bytes) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(shell);
    command.env_clear().envs([("PATH", "/usr/bin:/bin"), ("x", "X"), ("LANG", "C.UTF-8")]);
    command.args(["-c", "--"]).arg(line.as_os_str()).current_dir(&folder).stdin(Stdio::null());
    let output = command.output().unwrap();
    assert!(!folder.path().join("ran").exists(), "{shell} ran a value in: {}", line.lossy());
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn assert_is_text(line: &str, with_value: &Bytes, value: &str) {
    for shell in SHELLS {
        let expected = run(shell, &Bytes::from(line.replace("$x{v}", "${x}{v}").replace("{v}", MARKER)));
        assert_eq!(
            run(shell, with_value),
            expected.replace(MARKER, value),
            "{shell}: {}",
            with_value.lossy()
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_value_is_one_argument_in_any_quotes(asides in vec(select(ASIDES), 0..3), words in vec(word(), 1..3), value in value()) {
        let line = format!("{} printf '<%s>' {}", asides.concat(), words.join(" "));
        assert_is_text(&line, &filled(&line, &value).expect("it is refused"), &value);
    }

    #[test]
    fn a_value_that_is_admitted_stays_text(aside in select(ASIDES), command in select(COMMANDS), value in value()) {
        let line = format!("{aside} {command}");
        prop_assert!(filled(&line, MARKER).is_some());
        if let Some(with_value) = filled(&line, &value) {
            assert_is_text(&line, &with_value, &value);
        }
    }

    #[test]
    fn no_jumble_of_syntax_runs_a_value(lines in vec(vec(select(SYNTAX), 1..10), 4), value in select(&VALUE_PIECES[..9])) {
        for line in lines.iter().filter_map(|pieces| filled(&pieces.concat(), value)) {
            SHELLS.into_iter().for_each(|shell| drop(run(shell, &line)));
        }
    }
}

#[test]
fn bash_evaluates_no_value_as_a_number_or_a_name() {
    let value = "a[$(:>ran)]";
    for line in [
        "[[ {v} -eq 1 ]]",
        "[[ a && ( 1 -lt {v} ) ]]",
        "[[ -v {v} ]]",
        "let y={v}",
        "let y=({v})",
        "declare -i y={v}",
        "declare {v}=1",
        "printf -v {v} a",
        "y[{v}]=1",
        "y[ {v} ]=1",
        "y=([{v}]=1)",
        "echo ${x:{v}}",
        "echo $[{v}]",
        "for ((i = 0; i < {v}; i++)); do :; done",
        "RANDOM={v}",
        "echo >&{v}",
    ] {
        assert!(filled(line, value).is_none() && filled(line, "2").is_some(), "{line}");
    }
    let line = filled("echo {1..{v}}; y=({v} a); [[ {v} == 3 ]] && cat <(echo ${y[0]}) <<<{v}", "3").unwrap();
    assert_eq!(run("bash", &line), "1 2 3\n3\n");
}

#[test]
fn a_value_is_no_descriptor_keyword_or_assignment() {
    for shell in SHELLS {
        let printed = |line, value| run(shell, &filled(line, value).unwrap());
        assert_eq!(printed("echo {v}>/dev/null; echo end", "2"), "end\n");
        assert_eq!(printed("{v}; echo $?", "if"), "127\n");
        assert_eq!(printed("{v}; echo $x", "x=1"), "X\n");
        assert_eq!(printed("echo ~{v}", "root"), "~root\n");
    }
}

#[test]
fn a_member_whose_value_was_never_checked_fails_without_running_it() {
    let Job::Line(line) = template::job(Some(&Job::Line("eval echo {v}".into())), &params(";:>ran")) else {
        panic!("a line stays a line");
    };
    assert_eq!(run("bash", &line), "");
}
