//! The memory peaks of sweeps and commands. They outlast the tasks, so `clear` unlearns nothing.

use super::{Store, to_json};
use crate::error::Result;
use crate::model::change::Change;
use crate::model::resources::peaks::{Family, Peaks};

const FAMILIES_KEPT: u32 = 10_000;

impl Store {
    pub fn peaks(&self, family: Family) -> Result<Peaks> {
        let peaks = self.value("a memory peak", "SELECT peaks FROM peaks WHERE family = ?", [key(family)])?;
        Ok(peaks.unwrap_or_default())
    }

    pub fn save_peaks(&self, family: Family, peaks: &Peaks) -> Result<()> {
        let sql = "REPLACE INTO peaks (family, peaks) VALUES (?, ?)";
        if self.insert(Change::Bookkeeping, sql, (key(family), to_json(peaks)))? % 256 == 0 {
            self.write(
                Change::Bookkeeping,
                "DELETE FROM peaks WHERE seq <= (SELECT seq FROM peaks ORDER BY seq DESC LIMIT 1 OFFSET ?)",
                [FAMILIES_KEPT],
            )?;
        }
        Ok(())
    }
}

fn key(family: Family) -> i64 {
    match family {
        Family::Sweep(sweep) => sweep.0 as i64,
        Family::Command(digest) => digest as i64 | i64::MIN,
    }
}
