//! The exerciser: every algorithm of every collective on a live team, against an independent reference.
//!
//! The checker verifies schedules; this tries what it cannot see, which is the engine, the kernels and the transports.
//! `allhands check` runs it on a job, and the tests on simulated ones too. [`cases`] draws calls from a seed, and a
//! [`Trial`] is one rank's part in one of them.

mod arithmetic;
mod buffer;
mod cases;
mod driver;
mod reference;
mod storage;
mod trial;

pub use arithmetic::Element;
pub use cases::{Buffers, Case, Form, cases};
pub use driver::run_case;
pub use trial::Trial;

use allhands_coll::shape::{Collective, Rank};
use allhands_engine::team::Team;
use allhands_engine::{Error, Result};
use std::fmt;

/// How much to try.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// How many of the sizes each algorithm gets. The next algorithm goes on where it stopped.
    pub sizes_per_algorithm: usize,
    /// The longest buffer.
    pub max_bytes: usize,
}

impl Effort {
    /// Every algorithm in every form.
    pub const QUICK: Self = Self { sizes_per_algorithm: 3, max_bytes: 300 << 10 };
    /// Every algorithm at every size.
    pub const FULL: Self = Self { sizes_per_algorithm: usize::MAX, max_bytes: 9 << 20 };
}

/// A case that went wrong on a rank.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The case.
    pub case: Case,
    /// The rank.
    pub rank: Rank,
    /// What went wrong.
    pub fault: Fault,
}

/// What can go wrong.
#[derive(Clone, Debug)]
pub enum Fault {
    /// A buffer holds the wrong bytes. The team can go on.
    Result(String),
    /// The call failed.
    Call(Error),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: on rank {}, ", self.case, self.rank)?;
        match &self.fault {
            Fault::Result(fault) => formatter.write_str(fault),
            Fault::Call(error) => write!(formatter, "the call failed: {error}"),
        }
    }
}

/// Tries the [`cases`] of a collective, and returns them or the first failure.
///
/// `ranks` is this process's one handle on the team, or every rank's handle on a simulated team.
pub fn run(ranks: &[Team], collective: Collective, seed: u64, effort: Effort) -> Result<Vec<Case>, Box<Failure>> {
    let (cases, mut first) = (cases(&ranks[0], collective, seed, effort), None);
    for case in &cases {
        // After a wrong result the other ranks go on, so this one must.
        if let Err(failure) = run_case(ranks, case) {
            let is_fatal = matches!(failure.fault, Fault::Call(_));
            first.get_or_insert(failure);
            if is_fatal {
                break;
            }
        }
    }
    first.map_or(Ok(cases), Err)
}
