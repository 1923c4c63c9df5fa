//! The settings file, read again whenever it has changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use super::{Core, Topic};
use crate::config::Settings;
use crate::error::{Error, Result};

#[derive(Default)]
pub struct SettingsFile {
    /// `None` while the file is so fresh that another edit could leave the same stamp.
    stamp: Option<Stamp>,
    last_good: Rc<Settings>,
    fault: Option<Error>,
}

type Stamp = Option<(u64, u64, i64, i64)>;

impl SettingsFile {
    /// For new tasks, which a broken file refuses.
    pub fn current(&self) -> Result<Rc<Settings>> {
        self.fault.clone().map_or_else(|| Ok(self.last_good()), Err)
    }

    /// For what is under way, which a broken file must not disturb. These are the defaults if the
    /// file has been broken since the daemon started.
    pub fn last_good(&self) -> Rc<Settings> {
        self.last_good.clone()
    }
}

impl Core {
    pub fn refresh_settings(&mut self) {
        let stamp = fs::metadata(&self.paths.config)
            .ok()
            .map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        if self.settings.stamp == Some(stamp) {
            return;
        }
        let is_fresh =
            stamp.is_some_and(|(.., seconds, _)| jiff::Timestamp::now().as_second().abs_diff(seconds) <= 1);
        self.settings.stamp = (!is_fresh).then_some(stamp);
        match Settings::load(&self.paths.config) {
            Ok(settings)
                if self.settings.fault.is_none() && settings.source == self.settings.last_good.source => {}
            Ok(settings) => {
                (self.settings.last_good, self.settings.fault) = (Rc::new(settings), None);
                self.touch(&Topic::Settings);
            }
            Err(fault) => self.settings.fault = Some(fault),
        }
    }
}
