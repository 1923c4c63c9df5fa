//! The one error type: a line that names the cause and the fix, and a kind that picks the exit code.

use std::fmt::{self, Display};
use std::io;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Usage,
    NoProgram,
    /// The database failed. The daemon does not go on after that.
    Store,
    /// The caller's patience ran out.
    Timeout,
    /// The daemon has no descriptor to spare for a client that waits, which is to ask again.
    Busy,
    /// The daemon cannot give a task its caller's world. The caller is to start a zygote, and ask again.
    NeedsZygote,
    /// Whoever read the output has gone.
    ClosedPipe,
    #[serde(other)]
    Failed,
}

impl Error {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Kind::Failed, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn exit_code(&self) -> u8 {
        match self.kind {
            Kind::Failed | Kind::Store | Kind::Busy | Kind::NeedsZygote => 1,
            Kind::Usage => 2,
            Kind::Timeout => 75,
            Kind::NoProgram => 127,
            Kind::ClosedPipe => 141,
        }
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let is_closed = error.kind() == io::ErrorKind::BrokenPipe;
        Self::new(if is_closed { Kind::ClosedPipe } else { Kind::Failed }, error)
    }
}

pub trait Context<T> {
    /// Puts what was being tried before the cause.
    fn context(self, attempt: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, attempt: impl Display) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("{attempt}: {cause}")))
    }
}

/// For a step that cannot wait for its error to pass, and so gets one more try at once.
pub fn twice<T, E>(mut step: impl FnMut() -> std::result::Result<T, E>) -> std::result::Result<T, E> {
    step().or_else(|_| step())
}
