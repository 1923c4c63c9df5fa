//! What must hold of each parser for any input. libFuzzer searches for an exception, and
//! `tests/properties.rs` tries the seeds with a little damage.

use bgctl::agents::monitor;
use bgctl::config::Settings;
use bgctl::model::agent::reasoning;
use bgctl::model::bytes::Bytes;
use bgctl::model::claim::Status;
use bgctl::model::notice::sentinel::{self, Sentinels};
use bgctl::model::pattern::Pattern;
use bgctl::model::schedule::{cron, crontab};
use bgctl::model::spec::Job;
use bgctl::model::sweep::template::{self, Template};
use bgctl::model::sweep::{Params, param};
use bgctl::model::{amounts, text};
use bgctl::protocol::keeper::Order;
use bgctl::protocol::wire::Envelope;
use bgctl::protocol::{claim, to_line};
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub type Check = fn(&[u8]);

pub const ALL: [(&str, Check); 12] = [
    ("request", request),
    ("order", order),
    ("claim", claim),
    ("pattern", pattern),
    ("sentinel", sentinel),
    ("cron", cron),
    ("crontab", crontab),
    ("divert", divert),
    ("settings", settings),
    ("amount", amount),
    ("shell", shell),
    ("param", param),
];

fn request(line: &[u8]) {
    if let Ok(read) = serde_json::from_slice::<Envelope>(line) {
        let again: Envelope = serde_json::from_slice(&to_line(&read)).unwrap();
        assert_eq!(format!("{again:?}"), format!("{read:?}"));
    }
}

fn order(line: &[u8]) {
    if let Ok(read) = serde_json::from_slice::<Order>(line) {
        let written = to_line(&read);
        assert_eq!(written.iter().position(|&byte| byte == b'\n'), Some(written.len() - 1));
        assert_eq!(format!("{:?}", serde_json::from_slice::<Order>(&written).unwrap()), format!("{read:?}"));
    }
}

/// The first line is the first half of the file.
fn claim(input: &[u8]) {
    let (first, second) = first_line(input);
    let mut content = first.to_vec();
    content.resize(claim::HALF, b' ');
    let read = claim::decode(&[&content, second].concat());
    assert!(read.is_intact || read.claim.is_none());
    if let Ok(written) = claim::encode(read.claim.as_ref(), read.record.as_ref()) {
        assert_eq!(claim::decode(&written), Status { is_intact: true, ..read });
    }
}

/// The first line is the pattern. Searching many lines at once must be searching each.
fn pattern(input: &[u8]) {
    let (source, output) = first_line(input);
    let Ok(pattern) = Pattern::parse(&String::from_utf8_lossy(source)) else { return };
    let lines = output.split_inclusive(|&byte| byte == b'\n');
    let expected: Vec<_> = lines.filter(|line| pattern.lines(line).count() > 0).collect();
    assert_eq!(pattern.lines(output).collect::<Vec<_>>(), expected);
    for line in expected {
        let excerpt = pattern.excerpt(line, 20);
        assert!(excerpt.chars().count() <= 20 && is_plain(&excerpt));
    }
}

fn sentinel(output: &[u8]) {
    let read = |text: &[u8]| {
        let mut found = Sentinels::default();
        found.read(text);
        found
    };
    let found = read(output);
    assert!(found.post_to.iter().chain(&found.entry_type).all(|value| is_plain(value)));
    let text = text::plain(output);
    assert!(
        text.ends_with(reasoning::answer(&text).unwrap_or_default())
            && text.ends_with(reasoning::after_all(&text))
    );
    assert!(is_plain(&text));
    assert_eq!(sentinel::cut(&text) == text, read(text.as_bytes()) == Sentinels::default());
}

/// What comes of it goes into a unit file.
fn cron(expression: &[u8]) {
    if let Ok(lines) = cron::to_calendar(&String::from_utf8_lossy(expression)) {
        let is_harmless = |c: char| c.is_ascii_alphanumeric() || ",*: -".contains(c);
        assert!(matches!(lines.len(), 1 | 2) && lines.iter().all(|line| line.chars().all(is_harmless)));
    }
}

fn crontab(file: &[u8]) {
    let Ok(lines) = crontab::parse(file) else { return };
    assert!(lines.is_sorted_by(|(one, _), (next, _)| one < next));
    for (_, line) in &lines {
        if let Ok(crontab::Line::Job(entry)) = line {
            assert!(!entry.command.0.iter().any(|byte| b"\0\r\n".contains(byte)));
        }
    }
    let from_windows: Vec<_> = file.split(|&byte| byte == b'\n').collect();
    assert_eq!(crontab::parse(&from_windows.join(&b"\r\n"[..])), Ok(lines));
}

fn divert(line: &[u8]) {
    let line = String::from_utf8_lossy(line);
    monitor::find(&line);
    assert_eq!(monitor::find(&format!("echo '{}'", line.replace('\'', r"'\''"))), None);
}

fn settings(file: &[u8]) {
    if let Err(message) = Settings::parse(String::from_utf8_lossy(file).into_owned()) {
        assert!(message.starts_with("line "), "{message}");
    }
}

fn amount(typed: &[u8]) {
    let (typed, now) = (String::from_utf8_lossy(typed), Timestamp::from_second(1_800_000_000).unwrap());
    if let Ok(duration) = amounts::parse_duration(&typed) {
        assert!(now.checked_add(duration).is_ok());
    }
    let _ = amounts::parse_size(&typed).map(amounts::short_size);
    let _ = amounts::parse_time(&typed, &now.to_zoned_datetime(TimeZone::UTC))
        .map(|time| amounts::relative(time, now));
}

/// A value that was put in for `{a}` must leave each `{b}` in the place that it had.
fn shell(source: &[u8]) {
    let source = [source, b" {b}"].concat();
    let params = Params { number: 1, values: vec![("a".into(), "'\" `$(\n#\\".into())] };
    template::job(
        Some(&Job::Program(source.split(|&byte| byte == 0).map(|word| Bytes(word.into())).collect())),
        &params,
    );

    let mut line = Template::line(&source, &["a", "b"]);
    let is_typed = |span: &std::ops::Range<usize>, typed: &[u8]| source[span.clone()] == *typed;
    let (filled, kept): (Vec<_>, Vec<_>) =
        line.slots.into_iter().partition(|(found, _)| is_typed(&found.span, b"{a}"));
    if filled.iter().any(|(_, place)| place.is_guarded()) {
        return;
    }
    line.slots = filled;
    let filled = line.fill(&params);
    let again = Template::line(&filled.0, &["b"]).slots;
    assert_eq!(again.len(), kept.len());
    for ((_, before), (_, after)) in kept.iter().zip(&again).filter(|((_, before), _)| !before.is_guarded()) {
        let (mut one, mut other) = (Vec::new(), Vec::new());
        before.write(b"$ '", &mut one);
        after.write(b"$ '", &mut other);
        assert!(one == other || after.is_guarded());
    }
}

fn param(typed: &[u8]) {
    if let Ok(axis) = param::parse(typed) {
        assert!(axis.value(0).is_some() && axis.value(axis.length() - 1).is_some());
    }
}

fn first_line(input: &[u8]) -> (&[u8], &[u8]) {
    let end = input.iter().position(|&byte| byte == b'\n');
    end.map_or((input, &[]), |end| (&input[..end], &input[end + 1..]))
}

fn is_plain(text: &str) -> bool {
    !text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t'))
}
