//! Reading a user's crontab as cron does.

use crate::model::bytes::Bytes;

/// An error quotes nothing, since a line may hold a token.
type Parsed<T> = Result<T, &'static str>;

#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    Variable(Bytes, Bytes),
    Job(Entry),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// A nickname or five fields, not yet checked.
    pub when: String,
    pub command: Bytes,
    /// What follows the first `%`.
    pub input: Option<Bytes>,
}

/// Each line that is no comment, with its number.
pub fn parse(text: &[u8]) -> Parsed<Vec<(usize, Parsed<Line>)>> {
    if text.contains(&0) {
        return Err("it holds a NUL byte; save it as UTF-8");
    }
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let lines = (1..).zip(text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii));
    if lines.clone().any(|(_, line)| line.contains(&b'\r')) {
        return Err("it holds a carriage return inside a line; end each line with a line feed");
    }
    let mut is_continued = false;
    let read = |(number, line): (usize, &[u8])| {
        let goes_on = line.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        match std::mem::replace(&mut is_continued, goes_on) || goes_on {
            true => (number, Err("cron does not join lines at a backslash; write them as one")),
            false => (number, parse_line(line)),
        }
    };
    Ok(lines.filter(|(_, line)| !matches!(line, [] | [b'#', ..])).map(read).collect())
}

fn parse_line(line: &[u8]) -> Parsed<Line> {
    let fields = match line[0] {
        b'@' => 1,
        b'*' | b'0'..=b'9' => 5,
        _ => return variable(line).ok_or("it is neither NAME=value nor five time fields and a command"),
    };
    let (mut when, mut rest) = (Vec::new(), line);
    for _ in 0..fields {
        let end = rest.iter().position(u8::is_ascii_whitespace);
        let (field, after) = rest.split_at(end.ok_or("it needs five time fields, and then a command")?);
        when.push(String::from_utf8_lossy(field));
        rest = after.trim_ascii_start();
    }
    let mut pieces = split_at_percents(rest).into_iter();
    let command = Bytes(pieces.next().unwrap_or_default());
    let mut input = pieces.collect::<Vec<_>>().join(&b'\n');
    input.extend(input.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
    Ok(Line::Job(Entry { when: when.join(" "), command, input: (!input.is_empty()).then_some(Bytes(input)) }))
}

fn variable(line: &[u8]) -> Option<Line> {
    let at = line.iter().position(|&byte| byte == b'=')?;
    let (name, value) = (unquoted(line[..at].trim_ascii()), unquoted(line[at + 1..].trim_ascii()));
    let is_name = !name.is_empty() && name.iter().all(u8::is_ascii_graphic);
    is_name.then(|| Line::Variable(Bytes(name.into()), Bytes(value.into())))
}

fn unquoted(text: &[u8]) -> &[u8] {
    match text {
        [b'"', inside @ .., b'"'] | [b'\'', inside @ .., b'\''] => inside,
        _ => text,
    }
}

/// A backslash makes a `%` plain, and is kept before anything else.
fn split_at_percents(text: &[u8]) -> Vec<Vec<u8>> {
    let (mut pieces, mut piece, mut bytes) = (Vec::new(), Vec::new(), text.iter());
    while let Some(&byte) = bytes.next() {
        match byte {
            b'%' => pieces.push(std::mem::take(&mut piece)),
            b'\\' => match bytes.next() {
                Some(b'%') => piece.push(b'%'),
                other => piece.extend([byte].iter().chain(other)),
            },
            _ => piece.push(byte),
        }
    }
    pieces.push(piece);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(text: &[u8]) -> Vec<Parsed<Line>> {
        parse(text).unwrap().into_iter().map(|(_, line)| line).collect()
    }

    #[test]
    fn a_crontab_reads_as_cron_reads_it() {
        let text =
            "# mine\nA = ' b ' \nB=$HOME #x\n\n5  4 * * *\tdate +\\%F \\; #c\n@daily mail x%one%two \\% \n";
        let job = |when: &str, command: &str, input: Option<&str>| {
            Ok(Line::Job(Entry { when: when.into(), command: command.into(), input: input.map(Bytes::from) }))
        };
        let expected = [
            Ok(Line::Variable("A".into(), " b ".into())),
            Ok(Line::Variable("B".into(), "$HOME #x".into())),
            job("5 4 * * *", "date +%F \\; #c", None),
            job("@daily", "mail x", Some("one\ntwo %\n")),
        ];
        assert_eq!(lines(text.as_bytes()), expected);
        assert_eq!(lines(format!("\u{feff}{}", text.replace('\n', "\r\n").trim_end()).as_bytes()), expected);
    }

    #[test]
    fn no_line_is_passed_over_in_silence() {
        let pieces = ["* ", "* * * * ", "@", "a", "=", "'", "%", "\\", "\n", "#", " ", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..12)).map(|_| random.choice(pieces).unwrap()).collect();
            let meant = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
            assert_eq!(lines(text.as_bytes()).len(), meant.count(), "{text:?}");
        }
    }
}
