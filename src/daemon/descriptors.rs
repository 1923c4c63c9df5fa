//! Sharing out the daemon's descriptors, so that clients can never take those that tasks need, and
//! clients that wait can never shut out one that would end their wait.

use std::sync::Arc;

use rustix::process::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::backend::manager::own_unit;
use crate::error::{Context, Result};

/// For the database, the bus, and files that are open for a moment.
const OWN: u64 = 48;
/// A socket and a pidfd, for a keeper as for a client that waits for an agent's wakes.
const EACH: u64 = 2;
/// A keeper in a unit also has its cgroup.
const EACH_WITH_UNITS: u64 = 3;

pub struct Budget {
    pub keepers: usize,
    seats: Arc<Semaphore>,
    /// The last seats are spare: nobody may settle in them.
    spare_seats: usize,
}

/// A client's right to its connection.
pub struct Seat {
    _permit: OwnedSemaphorePermit,
    is_spare: bool,
}

impl Budget {
    /// Three quarters go to keepers.
    pub fn of_process() -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 24);
        let each = if own_unit().is_some() { EACH_WITH_UNITS } else { EACH };
        let shares = (limit.saturating_sub(OWN) / each) as usize;
        let seats = (shares / 4).max(2);
        Self {
            keepers: shares.saturating_sub(seats).max(1),
            seats: Semaphore::new(seats).into(),
            spare_seats: seats / 2,
        }
    }

    /// Until there is one, further clients wait in the socket's backlog.
    pub async fn take_seat(&self) -> Result<Seat> {
        let permit = self.seats.clone().acquire_owned().await.context("cannot seat a client")?;
        Ok(Seat { _permit: permit, is_spare: self.seats.available_permits() < self.spare_seats })
    }
}

impl Seat {
    pub fn is_spare(&self) -> bool {
        self.is_spare
    }
}
