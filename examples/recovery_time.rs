//! A benchmark: the time from a rank's death to a team that works again.
//!
//! One rank is killed, while the others start an allreduce. They fail, agree, shrink, and do it again on
//! the new team. That goes on until two ranks are left, and the victim is in turn the first rank and the last.
//!
//!     allhands run --keep-going -n 8 recovery_time

use allhands::Op;
use std::time::Instant;

fn main() -> allhands::Result<()> {
    let mut team = allhands::init()?;
    while team.size() > 2 {
        let (ranks, victim) = (team.size(), (team.size() - 1) * (team.size() % 2));
        // Unlike a barrier, this ends well on every survivor, however soon the victim dies.
        team.agree(true)?;
        let start = Instant::now();
        if team.rank() == victim {
            // SAFETY: it has no preconditions.
            unsafe { libc::raise(libc::SIGKILL) };
        }
        let outcome = team.allreduce_value(1, Op::Sum);
        let noticed = start.elapsed().as_secs_f64();
        assert!(!team.agree(outcome.is_ok())?, "the death went unnoticed");
        team = team.shrink()?.0;
        assert_eq!(team.allreduce_value(1, Op::Sum)?, ranks - 1);
        let working = start.elapsed().as_secs_f64();
        let (noticed, working) = (team.allreduce_value(noticed, Op::Max)?, team.allreduce_value(working, Op::Max)?);
        if team.rank() == 0 {
            println!("rank {victim} of {ranks} killed: all knew after {noticed:.3} s, and worked after {working:.3} s");
        }
    }
    Ok(())
}
