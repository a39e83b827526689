//! Rules that one rank's schedule must keep, whatever the others do.

use super::fault::{Fault, Flaw, Site};
use crate::schedule::{Operand, Schedule, Step, Target};
use crate::shape::Rank;
use smallvec::SmallVec;

pub(super) fn check(
    schedule: &Schedule,
    rank: Rank,
    ranks: u32,
    first: &Schedule,
    scratch_bound: u64,
) -> Result<(), Fault> {
    let parts = first.parts;
    if schedule.writes != first.writes {
        return Err(Fault::of_rank(Flaw::Form, rank, "sets other slots aside than rank 0"));
    }
    if schedule.parts != parts || parts == 0 {
        let problem = format!("splits the vector into {} parts, and rank 0 into {parts}", schedule.parts);
        return Err(Fault::of_rank(Flaw::Size, rank, problem));
    }
    if schedule.scratch_blocks() > scratch_bound {
        let problem =
            format!("needs {} blocks of scratch, but {scratch_bound} are declared", schedule.scratch_blocks());
        return Err(Fault::of_rank(Flaw::Scratch, rank, problem));
    }
    for (round, steps) in schedule.rounds.iter().enumerate() {
        if steps.is_empty() {
            return Err(Fault::of_rank(Flaw::Form, rank, format!("has no step in round {round}")));
        }
        for (number, step) in steps.iter().enumerate() {
            if let Some(problem) = malformation(step, rank, ranks) {
                return Err(Site { rank, round, number, step }.fault(Flaw::Form, problem));
            }
        }
    }
    Ok(())
}

fn senders(step: &Step) -> SmallVec<[Rank; 4]> {
    let peer = |operand| if let Operand::Peer(peer) = operand { Some(peer) } else { None };
    step.terms.iter().filter_map(|term| peer(term.operand)).collect()
}

fn receivers(step: &Step) -> &[Rank] {
    if let Target::Peers(peers) = &step.target { peers } else { &[] }
}

fn malformation(step: &Step, rank: Rank, ranks: u32) -> Option<&'static str> {
    let repeats = |peers: &[Rank]| {
        let mut sorted = SmallVec::<[Rank; 16]>::from_slice(peers);
        sorted.sort_unstable();
        sorted.windows(2).any(|pair| pair[0] == pair[1])
    };
    let (senders, receivers) = (senders(step), receivers(step));
    let depth = step.terms.iter().try_fold(0u32, |depth, term| Some(depth.checked_sub(term.merges.into())? + 1));
    let rules = [
        (depth != Some(1), "has brackets that do not leave one value"),
        (senders.contains(&rank) || receivers.contains(&rank), "has a message from the rank to itself"),
        (senders.iter().chain(receivers).any(|&peer| peer >= ranks), "names a rank outside the team"),
        (repeats(&senders), "reads two messages from one peer"),
        (repeats(receivers), "names a receiver twice"),
        (matches!(step.target, Target::Peers(_)) && receivers.is_empty(), "sends to nobody"),
        (receivers.len() > 1 && step.topic.is_none(), "sends to several peers, which needs a topic"),
        (
            receivers.len() > 1 && (step.terms.len() > 1 || !senders.is_empty()),
            "sends to several peers, which needs a single, local operand",
        ),
    ];
    rules.into_iter().find_map(|(broken, problem)| broken.then_some(problem))
}

/// Peers cannot tell whether a rank works in place. They do not see local steps, nor rounds of nothing else.
pub(super) fn same_messages(rank: Rank, apart: &Schedule, in_place: &Schedule) -> Result<(), Fault> {
    fn visible(rank: Rank, schedule: &Schedule) -> impl Iterator<Item = (bool, Site<'_>)> {
        schedule.rounds.iter().enumerate().flat_map(move |(round, steps)| {
            let sites = steps.iter().enumerate().map(move |(number, step)| Site { rank, round, number, step });
            let sites = sites.filter(|site| !senders(site.step).is_empty() || !receivers(site.step).is_empty());
            sites.enumerate().map(|(index, site)| (index == 0, site))
        })
    }
    fn seen<'a>((opens_round, site): &(bool, Site<'a>)) -> impl PartialEq + use<'a> {
        (
            *opens_round,
            senders(site.step),
            receivers(site.step),
            site.step.extent.blocks,
            site.step.lag,
            site.step.topic,
        )
    }
    let (mut one, mut other) = (visible(rank, apart), visible(rank, in_place));
    loop {
        match (one.next(), other.next()) {
            (None, None) => return Ok(()),
            (Some(one), Some(other)) if seen(&one) == seen(&other) => {}
            (Some((_, site)), _) => return Err(site.fault(Flaw::InPlace, "has another message or round in place")),
            (None, Some((_, site))) => return Err(site.fault(Flaw::InPlace, "exists only in place")),
        }
    }
}
