//! Errors that are not the daemon's end. Each is logged, and `doctor` shows it.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::io;
use std::time::Duration;

use jiff::Timestamp;

use crate::error::{Context, Result};
use crate::sys::limits::is_shortage;

const FIRST_WAIT: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// For an error that may well be there to stay.
const MOST_TRIES: u32 = 4;
const MOST_REMEMBERED: usize = 5;

thread_local! {
    static ONGOING: RefCell<BTreeMap<u64, String>> = RefCell::default();
    static PAST: RefCell<VecDeque<(Timestamp, String)>> = RefCell::default();
}

/// Takes its entry out of [`ONGOING`] when it is dropped.
struct Ongoing(u64);

impl Drop for Ongoing {
    fn drop(&mut self) {
        ONGOING.with_borrow_mut(|all| all.remove(&self.0));
    }
}

/// Tries until it works: for as long as descriptors or memory are short, and a few times otherwise.
/// `what` follows "cannot".
pub async fn retry<T>(what: impl Display, mut attempt: impl AsyncFnMut() -> io::Result<T>) -> Result<T> {
    let (mut tries, mut ongoing) = (1, None);
    loop {
        let error = match attempt().await {
            Err(error) if tries < MOST_TRIES || is_shortage(&error) => error,
            outcome => return outcome.context(format_args!("cannot {what}")),
        };
        ongoing.get_or_insert_with(|| {
            let (number, text) = (fastrand::u64(..), format!("cannot {what}: {error}"));
            tracing::warn!("{text}; trying again");
            ONGOING.with_borrow_mut(|all| all.insert(number, text));
            Ongoing(number)
        });
        tokio::time::sleep((FIRST_WAIT * (1 << tries.min(8))).min(LONGEST_WAIT)).await;
        tries += 1;
    }
}

/// For what has been given up, or was another program's to try again.
pub fn report(error: impl Display) {
    tracing::error!("{error}");
    PAST.with_borrow_mut(|past| {
        past.push_front((Timestamp::now(), error.to_string()));
        past.truncate(MOST_REMEMBERED);
    });
}

/// Some of what is being tried again just now.
pub fn ongoing() -> Vec<String> {
    ONGOING.with_borrow(|all| all.values().take(MOST_REMEMBERED).cloned().collect())
}

/// Newest first.
pub fn past() -> Vec<(Timestamp, String)> {
    PAST.with_borrow(|past| past.iter().cloned().collect())
}
