//! Sweeps' tables of values. Each page is a JSON array of rows, read only when a member needs it.

use std::rc::Rc;

use super::{Store, number};
use crate::error::{Error, Result};
use crate::model::bytes::Bytes;
use crate::model::change::Change;
use crate::model::sweep::Params;
use crate::model::sweep::plan::Plan;

/// One for each of this many sweeps that run side by side.
const MOST_PAGES_KEPT: usize = 8;

pub(super) struct Page {
    key: String,
    first_row: u32,
    rows: Vec<Vec<Bytes>>,
}

impl Store {
    pub fn add_table_page(&self, key: &str, first_row: u32, rows: &str) -> Result<()> {
        self.write(Change::Bookkeeping, "INSERT OR IGNORE INTO sweep_tables (key) VALUES (?)", [key])?;
        self.write(Change::Bookkeeping, "REPLACE INTO sweep_pages VALUES (?, ?, ?)", (key, first_row, rows))
            .map(drop)
    }

    /// From now on the table stays only while a sweep or a schedule has it. Returns whether it is there.
    pub fn offer_table(&self, key: &str) -> Result<bool> {
        Ok(self.write(
            Change::Bookkeeping,
            "UPDATE sweep_tables SET has_been_offered = 1 WHERE key = ?",
            [key],
        )? > 0)
    }

    /// `row` counts from 0.
    pub fn params(&self, plan: &Plan, row: u32) -> Result<Params> {
        plan.sweep.params(row, |row| {
            let page = self.page_with(plan.sweep.table().unwrap_or_default(), row)?;
            let values = page.and_then(|page| page.rows.get((row - page.first_row) as usize).cloned());
            values.ok_or_else(|| {
                Error::failed(format!("the database cannot read the table of sweep {}", plan.id))
            })
        })
    }

    /// Removes one page of a table that nothing has, and returns whether there was one. A table whose key
    /// is before `abandoned` will never be offered.
    pub fn remove_spent_page(&self, abandoned: &str) -> Result<bool> {
        let sql = "SELECT key FROM sweep_tables WHERE (has_been_offered OR key < ?)
                   AND NOT EXISTS (SELECT 1 FROM sweeps WHERE table_key = key)
                   AND NOT EXISTS (SELECT 1 FROM schedule_submissions WHERE instr(submission, key))";
        let Some(key) = self.row(sql, [abandoned], |row| row.get::<_, String>(0))? else { return Ok(false) };
        let one_page = "DELETE FROM sweep_pages WHERE rowid = (SELECT rowid FROM sweep_pages WHERE key = ?)";
        if self.write(Change::Bookkeeping, one_page, [&key])? == 0 {
            self.write(Change::Bookkeeping, "DELETE FROM sweep_tables WHERE key = ?", [&key])?;
            self.pages.borrow_mut().retain(|page| page.key != key);
        }
        Ok(true)
    }

    fn page_with(&self, key: &str, row: u32) -> Result<Option<Rc<Page>>> {
        let has_row = |page: &&Rc<Page>| {
            page.key == key
                && row.checked_sub(page.first_row).is_some_and(|index| (index as usize) < page.rows.len())
        };
        if let Some(page) = self.pages.borrow().iter().find(has_row) {
            return Ok(Some(page.clone()));
        }
        let sql = "SELECT first_row, rows FROM sweep_pages WHERE key = ? AND first_row <= ? ORDER BY first_row DESC LIMIT 1";
        let read = self.row(sql, (key, row), |found| {
            let first_row = number(found, 0)? as u32;
            Ok(self
                .json(found, 1, "a sweep's table")
                .map(|rows| Rc::new(Page { key: key.into(), first_row, rows })))
        })?;
        let (page, pages) = (read.flatten(), &mut *self.pages.borrow_mut());
        pages.splice(..0, page.clone());
        pages.truncate(MOST_PAGES_KEPT);
        Ok(page)
    }
}
