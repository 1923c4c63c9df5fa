//! Parameters' names, and their values as `--param` gives them.

use super::Axis;
use crate::model::bytes::Bytes;
use crate::model::text;

/// `results` has columns of these names for every sweep.
pub const RESERVED: [&str; 4] = ["id", "state", "exit_code", "seconds"];
const LONGEST_NAME: usize = 256;
/// A list is stored with the sweep, and read whenever that is.
const LONGEST_LIST: u64 = 100_000;

/// `NAME=A,B,C`, `NAME=1..5`, or a list with ranges in it.
pub fn parse(assignment: &[u8]) -> Result<Axis, String> {
    let equals = memchr::memchr(b'=', assignment).ok_or("write NAME=A,B,C or NAME=1..5")?;
    let name = str::from_utf8(&assignment[..equals]).map_err(|_| "its name is not UTF-8")?;
    check_name(name)?;
    let list = &assignment[equals + 1..];
    if list.is_empty() {
        return Err("it has no values".into());
    }
    if list.ends_with(b",") {
        return Err("it ends in a comma; if you mean an empty value, put that first".into());
    }
    let mut values = Vec::new();
    for item in list.split(|&byte| byte == b',') {
        match range(name, item)? {
            None => values.push(Bytes(item.into())),
            Some(numbers) if item == list => return Ok(numbers),
            Some(numbers) if numbers.length().saturating_add(values.len() as u64) > LONGEST_LIST => {
                return Err(format!(
                    "a list may have at most {LONGEST_LIST} values; give one range, or lines of input"
                ));
            }
            Some(numbers) => values.extend((0..numbers.length()).filter_map(|index| numbers.value(index))),
        }
    }
    Ok(Axis::List { name: name.to_owned(), values })
}

pub fn check_name(name: &str) -> Result<(), String> {
    let fault = if RESERVED.contains(&name) {
        "is a column that bgctl results fills in itself; choose another name"
    } else if name.len() > LONGEST_NAME {
        "is too long for a name"
    } else if name.contains(|c| matches!(c, '{' | '}') || text::is_unprintable(c)) {
        "cannot be a name, since it holds a brace or a control character"
    } else if !name.contains(char::is_alphabetic) {
        // `{3}` and `{2,5}` belong to regular expressions, and `{.}` and `{#}` are taken.
        "cannot be a name, since it has no letter"
    } else {
        return Ok(());
    };
    Err(format!("'{}' {fault}", text::first_chars(name, 40)))
}

/// `None` for what is no range, such as `../in` or `main..next`.
fn range(name: &str, item: &[u8]) -> Result<Option<Axis>, String> {
    let is_numeric = |end: &str| {
        end.contains(|c: char| c.is_ascii_digit())
            && end.chars().all(|c| c.is_ascii_digit() || "+-. ".contains(c))
    };
    let ends = str::from_utf8(item).ok().and_then(|item| item.split_once(".."));
    let Some((first, last)) = ends.filter(|(first, last)| is_numeric(first) && is_numeric(last)) else {
        return Ok(None);
    };
    let number = |end: &str| {
        end.parse::<i64>().map_err(|_| {
            format!(
                "'{first}..{last}' is no range of whole numbers; list the values, as $(seq -s, 0 0.1 1) does"
            )
        })
    };
    // As in the shell, `08..10` counts 08, 09, 10.
    let is_padded = |end: &str| matches!(end.trim_start_matches('-').as_bytes(), [b'0', _, ..]);
    let width = if is_padded(first) || is_padded(last) { first.len().max(last.len()) } else { 0 };
    if width > LONGEST_NAME {
        return Err("its numbers are too long".into());
    }
    Ok(Some(Axis::Numbers { name: name.to_owned(), first: number(first)?, last: number(last)?, width }))
}
