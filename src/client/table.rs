//! Storing a sweep's table of values. It goes in pages, between which other clients get their turn.

use serde_json::value::RawValue;

use super::{Client, fresh_key};
use crate::error::{Context, Result};
use crate::model::bytes::Bytes;
use crate::protocol::requests::AddTablePage;

/// The daemon parses a whole page to find one row.
const PAGE_BYTES: usize = 256 << 10;
const PAGE_ROWS: usize = 8192;

impl Client {
    /// Returns the key for `Axis::Table`.
    pub fn upload(&mut self, rows: impl Iterator<Item = Vec<Bytes>>) -> Result<String> {
        let (key, mut rows, mut first_row) = (fresh_key(), rows.peekable(), 0);
        while rows.peek().is_some() {
            let (mut page, mut bytes) = (Vec::new(), 0);
            while let Some(row) = rows.next_if(|_| bytes < PAGE_BYTES && page.len() < PAGE_ROWS) {
                bytes += row.iter().map(|value| value.0.len() + 3).sum::<usize>();
                page.push(row);
            }
            let json: Box<RawValue> =
                serde_json::value::to_raw_value(&page).context("cannot encode the table")?;
            self.call(AddTablePage { key: key.clone(), first_row, rows: json })?;
            first_row += page.len() as u32;
        }
        Ok(key)
    }
}
