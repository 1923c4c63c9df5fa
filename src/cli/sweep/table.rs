//! `--from`: a table whose first row names the parameters, as people and spreadsheets save it.

use csv::{ByteRecord, ReaderBuilder};

use crate::cli::lines;
use crate::error::{Context, Error, Result};
use crate::model::sweep::rows::Rows;
use crate::model::sweep::{MOST_MEMBERS, check, param};

const MOST_COLUMNS: usize = 1000;

struct Header {
    line: usize,
    names: Vec<String>,
    /// Where each of them is in a row. A column with no name is left out.
    columns: Vec<usize>,
    /// Blanks around the names show that those around values are only layout.
    is_padded: bool,
}

pub fn parse(text: &[u8], source: &str) -> Result<Rows> {
    let text = lines::without_mark(text);
    let stray = memchr::memchr(0, text).or(str::from_utf8(text).err().map(|error| error.valid_up_to()));
    if let Some(at) = stray {
        let cause = if text[at] == 0 { "holds a NUL byte" } else { "is not UTF-8" };
        return Err(lines::fault(
            1 + line_ends(&text[..at]),
            source,
            &format!("{cause}; save it as CSV in UTF-8"),
        ));
    }
    let mut table: Option<(Header, Rows)> = None;
    each_record(text, source, |line, record| {
        let fault = |cause: String| lines::fault(line, source, &cause);
        let Some((header, rows)) = &mut table else {
            let header = Header::read(line, record)
                .map_err(|cause| fault(format!("should name the columns, but {cause}")))?;
            let rows = Rows::new(header.names.clone(), source);
            table = Some((header, rows));
            return Ok(());
        };
        if rows.count() == MOST_MEMBERS {
            return Err(check::too_many());
        }
        header.check(record).map_err(fault)?;
        rows.push(line, header.cells(record));
        Ok(())
    })?;
    match table {
        Some((_, rows)) if rows.count() > 0 => Ok(rows),
        Some(_) => Err(Error::usage(format!("{source} has no row below the one that names the columns"))),
        None => Err(Error::usage(format!("{source} is empty"))),
    }
}

/// Visits each that is not blank, with the number of its first line.
fn each_record(
    text: &[u8],
    source: &str,
    mut visit: impl FnMut(usize, &ByteRecord) -> Result<()>,
) -> Result<()> {
    // Excel's way to say which it is.
    let (delimiter, mut start) = match *text {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => (delimiter, 5),
        _ => (delimiter(text), 0),
    };
    let mut builder = ReaderBuilder::new();
    let mut reader =
        builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(&text[start..]);
    let (offset, mut record, mut line, mut counted) = (start, ByteRecord::new(), 1, 0);
    while reader.read_byte_record(&mut record).context(format_args!("cannot read {source}"))? {
        let end = offset + reader.position().byte() as usize;
        start += text[start..end].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        line += line_ends(&text[counted..start]);
        if !is_well_quoted(&text[start..end], &record) {
            let cause = "has a quote that does not enclose a whole cell; put the cell in quotes, and double those in it";
            return Err(lines::fault(line, source, cause));
        }
        if !record.as_slice().trim_ascii().is_empty() {
            visit(line, &record)?;
        }
        (counted, start) = (start, end);
    }
    Ok(())
}

/// The one that the first row has most of, outside quotes.
fn delimiter(text: &[u8]) -> u8 {
    let first = text.split(|byte| b"\r\n".contains(byte)).find(|line| !line.trim_ascii().is_empty());
    let unquoted = first.unwrap_or_default().split(|&byte| byte == b'"').step_by(2).flatten();
    let count = |delimiter: &u8| unquoted.clone().filter(|byte| *byte == delimiter).count();
    [b',', b';', b'\t'].into_iter().filter(|delimiter| count(delimiter) > 0).max_by_key(count).unwrap_or(b',')
}

fn line_ends(text: &[u8]) -> usize {
    memchr::memchr2_iter(b'\r', b'\n', text).filter(|&at| !text[at..].starts_with(b"\r\n")).count()
}

/// The csv crate reads anything: it drops the quotes of `"a" b`, and lets an open one take all later rows.
fn is_well_quoted(mut raw: &[u8], record: &ByteRecord) -> bool {
    for cell in record {
        let mut length = cell.len();
        if raw.starts_with(b"\"") {
            let inside =
                cell.iter().flat_map(|byte| std::iter::repeat_n(byte, if *byte == b'"' { 2 } else { 1 }));
            let quoted = || b"\"".iter().chain(inside.clone()).chain(b"\"");
            length = quoted().count();
            if !quoted().eq(raw.iter().take(length)) {
                return false;
            }
        }
        raw = raw.get(length + 1..).unwrap_or_default();
    }
    true
}

impl Header {
    fn read(line: usize, record: &ByteRecord) -> Result<Self, String> {
        if record.len() > MOST_COLUMNS && record.iter().filter(|cell| !cell.is_empty()).count() > MOST_COLUMNS
        {
            return Err(format!("it has more than {MOST_COLUMNS}"));
        }
        let is_padded = record.iter().skip(1).any(|cell| cell.starts_with(b" "));
        let mut header = Self { line, names: Vec::new(), columns: Vec::new(), is_padded };
        for (column, cell) in record.iter().enumerate() {
            let name = String::from_utf8_lossy(cell).trim().to_owned();
            if name.is_empty() {
                continue;
            }
            param::check_name(&name)?;
            if header.names.contains(&name) {
                return Err(format!("it has '{name}' twice"));
            }
            header.names.push(name);
            header.columns.push(column);
        }
        Ok(header)
    }

    fn check(&self, record: &ByteRecord) -> Result<(), String> {
        let (width, line) = (self.columns.last().map_or(0, |last| last + 1), self.line);
        // pandas and R number their rows in a first column with no name.
        let is_unnamed = |column: &usize| self.columns.binary_search(column).is_err();
        let stray =
            (1..record.len()).filter(is_unnamed).find(|&column| !record[column].trim_ascii().is_empty());
        if record.len() < width || stray.is_some_and(|column| column >= width) {
            let cells = record.len();
            let hint = if cells < width {
                ""
            } else {
                "; remove any title, and quote a value with a separator in it"
            };
            return Err(format!(
                "has {cells} cell{}, but line {line} names {width}{hint}",
                if cells == 1 { "" } else { "s" }
            ));
        }
        if let Some(column) = stray {
            return Err(format!("has a value in column {}, which line {line} gives no name", column + 1));
        }
        if self.is_padded
            && record.iter().any(|cell| cell.starts_with(b" ") && cell.trim_ascii().starts_with(b"\""))
        {
            return Err("has a blank before a quote; remove it".to_owned());
        }
        let is_name = |(cell, name): (&[u8], &String)| lines::without_mark(cell) == name.as_bytes();
        if self.names.len() > 1 && self.cells(record).zip(&self.names).all(is_name) {
            return Err("names the columns again; remove it".to_owned());
        }
        Ok(())
    }

    fn cells<'a>(&self, record: &'a ByteRecord) -> impl Iterator<Item = &'a [u8]> {
        self.columns
            .iter()
            .map(|&column| if self.is_padded { record[column].trim_ascii() } else { &record[column] })
    }
}
