//! Results as a table, as CSV and as JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serializer;

use crate::cli::output;
use crate::cli::table::{Cell, Table};
use crate::error::Result;
use crate::model::listing::style_of;
use crate::model::sweep::results::{Column, Results, Row, Source, Value};
use crate::model::text;

/// Of a fraction in a table.
const DIGITS: usize = 6;
const LONGEST_RESULT: usize = 200;

pub fn print_table(results: &Results) -> Result<()> {
    let names: Vec<_> = results.columns.iter().map(|column| &*column.name).collect();
    let mut table = Table::new(&names);
    for row in &results.rows {
        let cells =
            results.columns.iter().enumerate().map(|(index, column)| cell(row, column, row.get(index)));
        table.add(Vec::from_iter(cells));
    }
    table.print_in_parts()
}

fn cell(row: &Row, column: &Column, value: &Value) -> Cell {
    match (column.source, value) {
        (Source::Own, _) if column.name == "state" => Cell::styled(value.text(), style_of(row.state)),
        (Source::Own, Value::Text(result)) => Cell::new(text::squeezed(result, LONGEST_RESULT)),
        (Source::Log, _) => Cell::new(rounded(value)),
        (Source::Own | Source::Parameter, _) => Cell::new(value.text()),
    }
}

/// A fraction is often printed with seventeen digits, which would leave no room for other columns.
fn rounded(value: &Value) -> Cow<'_, str> {
    let text = value.text();
    let Some(number) = value.number().filter(|number| number.is_normal() && text.contains('.')) else {
        return text.into();
    };
    let short = match number.abs().log10().floor() as i32 {
        power @ -3..=9 => format!("{number:.*}", (DIGITS as i32 - 1 - power).max(0) as usize),
        _ => format!("{number:.*e}", DIGITS - 1),
    };
    if short.len() < text.len() { short.into() } else { text.into() }
}

pub fn print_csv(results: &Results) -> Result<()> {
    let mut writer = csv::Writer::from_writer(output::stdout());
    let mut write = |fields: Vec<Cow<str>>| {
        writer.write_record(fields.iter().map(|field| field.as_bytes())).map_err(|error| {
            match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            }
        })
    };
    write(results.columns.iter().map(|column| inert(&column.name)).collect())?;
    for row in &results.rows {
        write((0..results.columns.len()).map(|column| inert(row.get(column).text())).collect())?;
    }
    Ok(writer.flush()?)
}

/// What neither a spreadsheet nor a terminal acts on. A leading `'` is how a spreadsheet marks text.
fn inert(field: &str) -> Cow<'_, str> {
    let is_formula =
        field.trim_start().starts_with(['=', '+', '-', '@']) && !field.parse().is_ok_and(f64::is_finite);
    if !is_formula && !field.contains(text::is_unprintable) {
        return field.into();
    }
    let lines: Vec<_> = field.split('\n').map(text::one_line).collect();
    format!("{}{}", if is_formula { "'" } else { "" }, lines.join("\n")).into()
}

pub fn print_json(results: &Results) -> Result<()> {
    let mut out = output::stdout();
    out.write_all(b"[")?;
    for (index, row) in results.rows.iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        let fields = results.columns.iter().enumerate().map(|(index, column)| (&column.name, row.get(index)));
        serde_json::Serializer::new(&mut out).collect_map(fields).map_err(io::Error::from)?;
    }
    out.write_all(b"]\n")?;
    Ok(out.flush()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_fractions_are_rounded() {
        for (printed, shown) in [
            ("0.9312345678901234", "0.931235"),
            ("-1234.567890123", "-1234.57"),
            ("1.2345678901e-07", "1.23457e-7"),
            ("0.50", "0.50"),
            ("12345678901234567890", "12345678901234567890"),
            ("1.2.3456789012", "1.2.3456789012"),
        ] {
            assert_eq!(rounded(&Value::Text(printed.into())), shown);
        }
    }
}
