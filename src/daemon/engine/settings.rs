//! The settings file, read again whenever it has changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use crate::config::Settings;
use crate::error::{Error, Result, twice};
use crate::sys::files::unless_missing;

#[derive(Default)]
pub struct SettingsFile {
    /// Of the file as it was last read well. `None` also while it is so fresh that another edit could
    /// leave the same stamp.
    stamp: Option<Stamp>,
    last_good: Arc<Settings>,
    fault: Option<Error>,
}

/// Inode, length and time of change, or `None` for a missing file.
type Stamp = Option<(u64, u64, i64, i64)>;

impl SettingsFile {
    /// For new tasks, which a broken file refuses.
    pub fn current(&self) -> Result<Arc<Settings>> {
        self.fault.clone().map_or_else(|| Ok(self.last_good()), Err)
    }

    /// For what is under way, which a broken file must not disturb. These are the defaults if the
    /// file has been broken since the daemon started.
    pub fn last_good(&self) -> Arc<Settings> {
        self.last_good.clone()
    }

    /// Returns whether there are new settings.
    pub(super) fn refresh(&mut self, path: &Path) -> bool {
        let file = unless_missing(fs::metadata(path)).ok();
        let stamp =
            file.map(|file| file.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())));
        if stamp.is_some() && stamp == self.stamp {
            return false;
        }
        let now = jiff::Timestamp::now().as_second();
        let is_fresh = stamp.flatten().is_some_and(|(.., seconds, _)| now.abs_diff(seconds) <= 1);
        // The second try is for an error that has nothing to do with the file.
        match twice(|| Settings::load(path)) {
            Ok(settings) => {
                let is_new = self.fault.take().is_some() || settings.source != self.last_good.source;
                (self.last_good, self.stamp) = (Arc::new(settings), stamp.filter(|_| !is_fresh));
                is_new
            }
            Err(fault) => {
                (self.fault, self.stamp) = (Some(fault), None);
                false
            }
        }
    }
}
