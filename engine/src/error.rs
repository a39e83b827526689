//! Why a call fails.

use std::fmt;

/// The kinds of failure, for programs to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum ErrorKind {
    /// An argument is wrong. The call did not start, and the team can still be used.
    Argument,
    /// A setting is misspelt, out of range or differs between ranks, or it rules out the call.
    Setting,
    /// A library, device, provider or launcher is missing or cannot be used.
    Unavailable,
    /// The system refused memory, descriptors or a call.
    System,
    /// The ranks of a team made different calls.
    Mismatch,
    /// A rank died, gave up or cannot be reached.
    Lost,
    /// A call waited for longer than `ALLHANDS_TIMEOUT`.
    Timeout,
    /// A user's operator or handler panicked or failed.
    Operator,
    /// Ranks wait for each other's messages, and none of them could ever go on.
    Deadlock,
}

/// A failure, with a message that names its cause.
///
/// A collective that fails after it has started *poisons* its team: every later one on the team returns the same error.
/// The call's buffers are the caller's again, but its output is unspecified.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    culprit: Option<usize>,
}

impl Error {
    #[doc(hidden)]
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), culprit: None }))
    }

    #[doc(hidden)]
    #[cold]
    pub fn argument(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Argument, message)
    }

    /// Names the world rank that caused the failure.
    pub(crate) fn blaming(mut self, rank: allhands_transport::WorldRank) -> Self {
        self.0.culprit = Some(rank.0 as usize);
        self
    }

    /// The rank whose loss this is, if it is one.
    pub(crate) fn lost_rank(&self) -> Option<allhands_transport::WorldRank> {
        self.0.culprit.filter(|_| self.0.kind == ErrorKind::Lost).map(|rank| allhands_transport::WorldRank(rank as u32))
    }

    /// Says where the failure happened.
    pub(crate) fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The world rank that was lost, or that disagreed with the rank that noticed, where there is one.
    pub fn peer(&self) -> Option<usize> {
        self.0.culprit
    }
}

impl From<allhands_transport::Error> for Error {
    #[cold]
    fn from(error: allhands_transport::Error) -> Self {
        use allhands_transport::Error as Below;
        match error {
            Below::Setting(_) => Self::new(ErrorKind::Setting, error),
            Below::Unavailable(_) | Below::Launcher(_) => Self::new(ErrorKind::Unavailable, error),
            Below::System(_) => Self::new(ErrorKind::System, error),
            Below::Lost { peer, .. } => Self::new(ErrorKind::Lost, error).blaming(peer),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

/// The message itself, because this is what a `main` that returns an error prints.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;
