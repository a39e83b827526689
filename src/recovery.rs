//! Going on after a failure.

use crate::{Result, Team};

/// Both calls block, and work on a team that has failed, however many more ranks die meanwhile.
///
/// ```
/// # fn step(team: &allhands::Team) -> allhands::Result<()> { team.barrier() }
/// let mut team = allhands::init()?;
/// while !team.agree(step(&team).is_ok())? {
///     let (survivors, lost) = team.shrink()?;
///     eprintln!("doing the step again without the ranks {lost:?}");
///     team = survivors;
/// }
/// # Ok::<(), allhands::Error>(())
/// ```
///
/// A rank that is cut off, or does not come within `ALLHANDS_TIMEOUT`, is *counted out* of the job. If it is alive it
/// gets an [`ErrorKind::Lost`](crate::ErrorKind::Lost) that names itself, and all its teams fail.
impl Team {
    /// Whether every rank of the team took part, and had `succeeded`. All survivors get the same answer, which the
    /// error of a collective does not give: one rank may have its result before another finds that it cannot.
    pub fn agree(&self, succeeded: bool) -> Result<bool> {
        self.inner.agree(succeeded)
    }

    /// Makes a team of the survivors, in their present order. Also returns the lost ranks, as this team numbers them,
    /// ascending. All survivors get the same.
    ///
    /// This team fails, if it has not yet, so ranks that still wait in its calls return from them. Dropping it then
    /// frees all that it holds. A rank that dies during the call may still be in the new team, which fails in its turn.
    pub fn shrink(&self) -> Result<(Self, Vec<usize>)> {
        self.inner.shrink().map(|(team, lost)| (Self::new(team), lost))
    }
}
