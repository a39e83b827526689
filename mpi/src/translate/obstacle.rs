//! Why arguments did not become a call. An obstacle costs nothing to make, and gets its words only when it is raised.

use crate::host::Class;
use crate::report::{Reason, Refusal};

/// One of a call's two buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Send,
    Receive,
}

#[derive(Clone, Copy)]
pub(crate) enum Obstacle {
    /// The call takes more than the short path offers.
    Unusual,
    /// The input may share bytes with the output, so it must be staged.
    Overlap,
    Pass(Reason),
    Root {
        root: i32,
        ranks: usize,
    },
    NegativeCount(i64),
    Overflow,
    Datatype,
    NullArray,
    NullBuffer(Side),
    InPlace(Side),
    /// The bytes that a rank sends to itself, and those that it expects of itself.
    OwnBlock {
        sent: usize,
        received: usize,
    },
    NoMemory(usize),
}

impl From<Obstacle> for Refusal {
    #[cold]
    fn from(obstacle: Obstacle) -> Self {
        let name = |side| if side == Side::Send { "send" } else { "receive" };
        let (class, cause) = match obstacle {
            Obstacle::Unusual | Obstacle::Overlap => unreachable!("these lead to another attempt"),
            Obstacle::Pass(reason) => return Self::Pass(reason),
            Obstacle::Root { root, ranks } => {
                (Class::Root, format!("the root is {root}, but ranks are 0 to {}", ranks - 1))
            }
            Obstacle::NegativeCount(count) => (Class::Count, format!("a count is {count}, below zero")),
            Obstacle::Overflow => (Class::Count, "the counts come to more than memory holds".into()),
            Obstacle::Datatype => (Class::Datatype, "a datatype is null, invalid or not committed".into()),
            Obstacle::NullArray => (Class::Argument, "an array of counts, displacements or datatypes is null".into()),
            Obstacle::NullBuffer(side) => {
                (Class::Buffer, format!("the {} buffer is null, but its count is not zero", name(side)))
            }
            Obstacle::InPlace(side) => {
                (Class::Buffer, format!("MPI_IN_PLACE is not allowed as this rank's {} buffer", name(side)))
            }
            Obstacle::OwnBlock { sent, received } => (
                if sent > received { Class::Truncate } else { Class::Count },
                format!(
                    "this rank sends itself {sent} bytes but expects {received}, and MPI requires them to be equal"
                ),
            ),
            Obstacle::NoMemory(bytes) => (Class::NoMemory, format!("there is no memory to pack {bytes} bytes")),
        };
        Self::fail(class, cause)
    }
}
