//! A sweep's results: a row for each member, with its parameters, its end and the values that it printed.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::param::RESERVED;
use super::view::{MemberView, object};
use crate::model::outcome::Phase;

const RESULT: &str = "result";
/// Members that each name their values differently would make a table that grows with their square.
pub const MOST_COLUMNS: usize = 1000;
const DEEPEST: usize = 8;

/// A string, or one of the numbers that Python writes and JSON lacks.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|(-?Infinity|NaN)"#).expect("it is a valid pattern"));

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Missing,
    Text(Box<str>),
    /// A number, `true` or `false`, as JSON has it. No digit is lost to rounding.
    Bare(Box<str>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Own,
    Parameter,
    Log,
}

pub struct Column {
    pub name: String,
    pub source: Source,
    /// Its name where it came from, which may be that of an earlier column.
    key: String,
}

pub struct Row {
    pub state: Phase,
    /// It ends at its last value.
    values: Vec<Value>,
}

#[derive(Default)]
pub struct Results {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// Some values had no room for a column.
    pub is_cut: bool,
}

impl Value {
    pub fn text(&self) -> &str {
        match self {
            Self::Missing => "",
            Self::Text(text) | Self::Bare(text) => text,
        }
    }

    pub fn number(&self) -> Option<f64> {
        self.text().trim().parse().ok().filter(|number: &f64| !number.is_nan())
    }

    fn bare(value: Option<impl ToString>) -> Self {
        value.map_or(Self::Missing, |value| Self::Bare(value.to_string().into()))
    }

    fn is_like(&self, other: &Self) -> bool {
        self.text() == other.text() || self.number().is_some_and(|number| other.number() == Some(number))
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Missing => json.serialize_none(),
            Self::Text(text) => json.serialize_str(text),
            Self::Bare(text) => {
                serde_json::from_str::<&RawValue>(text).map_err(serde::ser::Error::custom)?.serialize(json)
            }
        }
    }
}

impl Row {
    pub fn get(&self, column: usize) -> &Value {
        self.values.get(column).unwrap_or(&Value::Missing)
    }
}

impl Results {
    pub fn add(&mut self, member: MemberView, printed: Vec<(String, Value)>) {
        let [id, state, exit_code, seconds] = RESERVED;
        let mut row = Row { state: member.state, values: Vec::with_capacity(self.columns.len()) };
        self.put(&mut row, Source::Own, id, Value::bare(Some(member.id)));
        for (name, value) in &member.params.values {
            self.put(&mut row, Source::Parameter, name, Value::Text(value.lossy().into()));
        }
        self.put(&mut row, Source::Own, state, Value::Text(member.state.to_string().into()));
        self.put(&mut row, Source::Own, exit_code, Value::bare(member.outcome.and_then(|end| end.exit_code)));
        let run_time = member.run_time.map(|time| format!("{:.3}", time.as_secs_f64()));
        self.put(&mut row, Source::Own, seconds, Value::bare(run_time));
        if let Some(result) = member.result {
            self.put(&mut row, Source::Own, RESULT, Value::Text(result.trim().into()));
        }
        for (name, value) in printed {
            self.put(&mut row, Source::Log, &name, value);
        }
        self.rows.push(row);
    }

    fn put(&mut self, row: &mut Row, source: Source, key: &str, value: Value) {
        let is_it = |column: &Column| column.source == source && column.key == key;
        // Most rows have their values in the columns' order.
        let next = Some(row.values.len()).filter(|&next| self.columns.get(next).is_some_and(is_it));
        let index = next.or_else(|| self.columns.iter().position(is_it)).unwrap_or(self.columns.len());
        if index >= MOST_COLUMNS {
            self.is_cut = true;
            return;
        } else if index == self.columns.len() {
            self.columns.push(Column { name: self.free_name(source, key), source, key: key.into() });
        }
        row.values.resize(row.values.len().max(index + 1), Value::Missing);
        row.values[index] = value;
    }

    fn free_name(&self, source: Source, key: &str) -> String {
        let prefix = match source {
            Source::Own if RESERVED.contains(&key) => return key.into(),
            Source::Own => "prompt.",
            Source::Parameter => "param.",
            Source::Log => "log.",
        };
        let mut name = key.to_owned();
        while RESERVED.contains(&&*name) || self.columns.iter().any(|column| column.name == name) {
            name.insert_str(0, prefix);
        }
        name
    }

    /// Many programs print their settings beside their results.
    pub fn drop_repeated_parameters(&mut self) {
        for index in (0..self.columns.len()).rev() {
            let Column { source: Source::Log, key, .. } = &self.columns[index] else { continue };
            let is_its_parameter = |column: &Column| column.source == Source::Parameter && column.key == *key;
            let Some(parameter) = self.columns.iter().position(is_its_parameter) else { continue };
            let repeats =
                |row: &Row| *row.get(index) == Value::Missing || row.get(index).is_like(row.get(parameter));
            if self.rows.iter().all(repeats) {
                self.columns.remove(index);
                for row in self.rows.iter_mut().filter(|row| index < row.values.len()) {
                    row.values.remove(index);
                }
            }
        }
    }

    /// By a column's name, or from the highest down by `-name`. Either way numbers come first, then other
    /// text, and last the rows without a value.
    pub fn sort(&mut self, order: &str) -> Result<(), String> {
        let find = |name: &str| self.columns.iter().position(|column| column.name == name);
        let (index, direction): (_, fn(Ordering) -> Ordering) =
            match (find(order), order.strip_prefix('-').and_then(find)) {
                (Some(index), _) => (index, std::convert::identity),
                (None, Some(index)) => (index, Ordering::reverse),
                (None, None) => {
                    let names: Vec<_> = self.columns.iter().map(|column| &*column.name).collect();
                    return Err(format!(
                        "there is no column '{order}' to sort by; there are {}",
                        names.join(", ")
                    ));
                }
            };
        let mut keyed: Vec<_> = self.rows.drain(..).map(|row| (row.get(index).number(), row)).collect();
        keyed.sort_by(|(number, row), (other_number, other)| {
            let (text, other_text) = (row.get(index).text(), other.get(index).text());
            match (number, other_number) {
                (Some(number), Some(other)) => direction(number.total_cmp(other)),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => {
                    text.is_empty().cmp(&other_text.is_empty()).then(direction(text.cmp(other_text)))
                }
            }
        });
        self.rows.extend(keyed.into_iter().map(|(_, row)| row));
        Ok(())
    }
}

/// Those of a line that is a JSON object, with an inner object's as `outer.inner`.
pub fn fields(line: &str) -> Vec<(String, Value)> {
    let quoted =
        |token: &Captures| token.get(1).map_or(token[0].to_owned(), |word| format!("\"{}\"", word.as_str()));
    let pairs = pairs_of(line).or_else(|| pairs_of(&TOKEN.replace_all(line, quoted)));
    let mut fields = Vec::new();
    flatten("", pairs.unwrap_or_default(), DEEPEST, &mut fields);
    fields
}

type Pairs = Vec<(String, Box<RawValue>)>;

fn pairs_of(text: &str) -> Option<Pairs> {
    let mut json = serde_json::Deserializer::from_str(text);
    let pairs = object::deserialize(&mut json).ok()?;
    json.end().ok().map(|()| pairs)
}

fn flatten(prefix: &str, pairs: Pairs, depth: usize, fields: &mut Vec<(String, Value)>) {
    for (name, json) in pairs {
        let (name, json) = (format!("{prefix}{name}"), json.get());
        let value = match json.as_bytes()[0] {
            b'{' if depth > 0 => {
                flatten(&format!("{name}."), pairs_of(json).unwrap_or_default(), depth - 1, fields);
                continue;
            }
            b'n' => Value::Missing,
            b'"' | b'[' | b'{' => Value::Text(serde_json::from_str(json).unwrap_or_else(|_| json.into())),
            _ => Value::Bare(json.into()),
        };
        fields.push((name, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn as_json(line: &str) -> String {
        serde_json::to_string(&fields(line)).unwrap()
    }

    #[test]
    fn fields_are_flat_and_keep_their_order_and_digits() {
        assert_eq!(
            as_json(
                r#"{"z": 12345678901234567890123, "a": {"b": "1", "c": [1, 2]}, "ok": true, "no": null}"#
            ),
            r#"[["z",12345678901234567890123],["a.b","1"],["a.c","[1, 2]"],["ok",true],["no",null]]"#
        );
    }

    #[test]
    fn a_run_that_diverged_still_has_its_fields() {
        assert_eq!(
            as_json(r#"{"loss": NaN, "note": "a \" NaN", "low": -Infinity}"#),
            r#"[["loss","NaN"],["note","a \" NaN"],["low","-Infinity"]]"#
        );
    }

    #[test]
    fn other_lines_have_no_fields() {
        for line in ["", "null", "[1]", "{'a': 1}", r#"{"a": 1} {"b": 2}"#, r#"{"a": 1"#] {
            assert_eq!(fields(line), [], "{line}");
        }
    }
}
