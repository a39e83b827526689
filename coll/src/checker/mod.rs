//! Verifies schedules by running all ranks' wired programs on symbols instead of data.
//!
//! | file | what it establishes |
//! | --- | --- |
//! | `specification` | what each collective means; it shares no code with any algorithm |
//! | `form` | each step is well formed, and working in place changes no message |
//! | `team` | every message has both its ends, and a number of its own |
//! | `memory` | spans exist, sizes agree for any counts, and no round has a race, even with a result over its input |
//! | `relaying` | a table is told the lengths of just the blocks that it gets, and a tally comes before the data |
//! | `progress` | nothing deadlocks, on the meanest transport or in program order |
//! | `values` | the right blocks end in the right places, rightly bracketed |
//! | `knowledge` | barriers and the *all* modes wait for everyone |
//!
//! [`check`] verifies one instance, and [`sweep`] walks the registry over many. Fences, credits and wrap-around are
//! beyond it: the engine's tests cover those.

mod fault;
mod form;
mod knowledge;
mod layout;
mod memory;
mod progress;
mod relaying;
mod specification;
pub mod sweep;
mod team;
mod values;

pub use fault::{Fault, Flaw};

use crate::algorithms::{self, Variant};
use crate::placement::Placement;
use crate::schedule::{Program, Schedule};
use crate::shape::{Rank, Shape};
use specification::Specification;
use team::{Member, Team};

/// Verifies a registered algorithm on one shape and placement.
pub fn check_variant(variant: Variant, shape: &Shape, placement: &Placement) -> Result<(), Fault> {
    check(shape, placement, variant.scratch_bound(shape, placement), |shape, rank, in_place| {
        algorithms::schedule(variant, shape, placement, rank, in_place)
    })
}

/// Verifies the schedules that `build(shape, rank, in_place)` returns, with no rank, all ranks and some ranks in place.
/// No rank may need more than `scratch_bound` blocks of scratch.
pub fn check(
    shape: &Shape,
    placement: &Placement,
    scratch_bound: u64,
    build: impl Fn(&Shape, Rank, bool) -> Schedule,
) -> Result<(), Fault> {
    let specification = Specification::new(shape, placement)?;
    let ranks = 0..placement.size();
    let schedules = |in_place| -> Vec<Schedule> { ranks.clone().map(|rank| build(shape, rank, in_place)).collect() };
    let separate = schedules(false);

    let members = |schedules: &[Schedule], in_place| -> Result<Vec<Member>, Fault> {
        let member = |rank: Rank| {
            let believed = specification.as_seen_by(rank);
            let schedule =
                if believed == *shape { schedules[rank as usize].clone() } else { build(&believed, rank, false) };
            form::check(&schedule, rank, placement.size(), &separate[0], scratch_bound)?;
            Ok(Member { program: Program::wire(&schedule, rank, placement), schedule, in_place })
        };
        let members = ranks.clone().map(member).collect::<Result<_, Fault>>();
        members.map_err(|fault| fault.when(if in_place { "in place" } else { "" }))
    };

    let apart = members(&separate, false)?;
    run(&specification, apart.iter().collect())?;
    if !specification.has_in_place() {
        return Ok(());
    }
    let together = members(&schedules(true), true)?;
    for (rank, (one, other)) in (0..).zip(apart.iter().zip(&together)) {
        form::same_messages(rank, &one.schedule, &other.schedule)?;
    }
    run(&specification, together.iter().collect()).map_err(|fault| fault.when("in place"))?;
    // The parity of the bits set differs between partners at every power of two, and often between neighbours.
    let mixed = ranks.map(|rank| &(if rank.count_ones() % 2 == 0 { &together } else { &apart })[rank as usize]);
    run(&specification, mixed.collect()).map_err(|fault| fault.when("with some ranks in place"))
}

fn run(specification: &Specification, members: Vec<&Member>) -> Result<(), Fault> {
    let team = Team::connect(specification, members)?;
    relaying::check_order(&team)?;
    let layout = memory::check(&team)?;
    let order = progress::in_program_order(&team)?;
    values::check(&team, &layout, &order)?;
    knowledge::check(&team, &order)?;
    progress::on_meanest_transport(&team, &layout)
}
