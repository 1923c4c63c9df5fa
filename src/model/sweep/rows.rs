//! A table, or lines of input, between being read and being stored.

use crate::model::bytes::Bytes;

/// The cells lie end to end, since ten million of them apart would take a gigabyte.
#[derive(Debug, Default)]
pub struct Rows {
    pub names: Vec<String>,
    /// For messages, as in "line 3 of runs.csv".
    source: String,
    cells: Vec<u8>,
    ends: Vec<usize>,
    /// Where each row is in the source, from 1.
    lines: Vec<u32>,
}

impl Rows {
    pub fn new(names: Vec<String>, source: &str) -> Self {
        Self { names, source: source.to_owned(), ..Self::default() }
    }

    /// There is to be a cell for each name.
    pub fn push<'a>(&mut self, line: usize, cells: impl IntoIterator<Item = &'a [u8]>) {
        for cell in cells {
            self.cells.extend_from_slice(cell);
            self.ends.push(self.cells.len());
        }
        self.lines.push(line as u32);
    }

    pub fn count(&self) -> u32 {
        self.lines.len() as u32
    }

    pub fn cell(&self, row: u32, column: usize) -> &[u8] {
        let index = row as usize * self.names.len() + column;
        &self.cells[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    pub fn row(&self, row: u32) -> Vec<Bytes> {
        (0..self.names.len()).map(|column| Bytes(self.cell(row, column).into())).collect()
    }

    pub fn origin(&self, row: u32) -> String {
        format!("line {} of {}", self.lines[row as usize], self.source)
    }
}
