//! Relaying blocks between nodes: who does the work, and the mistakes that the checker must see in it.

use allhands_coll::algorithms::{Variant, program, schedule};
use allhands_coll::checker::{Flaw, check, check_variant, sweep};
use allhands_coll::placement::Placement;
use allhands_coll::schedule::{Buffer, Operand, Schedule, Step, Target, View, Viewed};
use allhands_coll::shape::Collective::{self, *};
use allhands_coll::shape::Shape;

fn blocks(nodes: u32, each: u32) -> Placement {
    Placement::of_nodes((0..nodes * each).map(|rank| rank / each))
}

fn hierarchical(collective: Collective) -> Variant {
    Variant::parse(collective, "hierarchical").unwrap()
}

#[test]
fn all_ranks_of_a_node_share_its_traffic_and_few_leave_it() {
    for (nodes, each) in [(2, 128), (9, 128), (100, 96), (1024, 128)] {
        let (placement, shape) = (blocks(nodes, each), Shape::new(Alltoall));
        let sent = |rank| {
            let steps = schedule(hierarchical(Alltoall), &shape, &placement, rank, false).rounds.concat();
            assert!(steps.len() as u32 <= 6 * each + 2 * nodes.div_ceil(each) + 4, "{} steps", steps.len());
            let is_far = |step: &&Step| matches!(&step.target, Target::Peers(to) if !placement.same_node(rank, to[0]));
            steps.iter().filter(is_far).map(|step| step.extent.blocks).collect::<Vec<u32>>()
        };
        let fair = (nodes - 1) * each;
        for messages in (each..2 * each).map(sent) {
            assert!(messages.len() as u32 <= nodes.div_ceil(each) + 1, "{messages:?} on {nodes} nodes");
            assert!((fair / 2..=2 * fair).contains(&messages.iter().sum()), "{messages:?} on {nodes} nodes");
        }
    }
}

#[test]
fn tallies_and_views_pass_on_teams_large_enough_to_have_them() {
    let mut random = fastrand::Rng::with_seed(3);
    let algorithms =
        [(Alltoallv, "flat"), (Alltoallv, "pairwise"), (Allgatherv, "bruck"), (Allgatherv, "hierarchical")];
    for placement in [blocks(23, 3), sweep::random_placement(67, &mut random)] {
        for (collective, name) in algorithms {
            let shape = random.choice(sweep::shapes(collective, placement.size())).unwrap();
            let variant = Variant::parse(collective, name).unwrap();
            let program = program(variant, &shape, &placement, 0, false);
            assert!(program.tally().is_some() || !program.views.is_empty());
            assert_eq!(check_variant(variant, &shape, &placement), Ok(()), "{variant:?}");
        }
    }
}

/// Demands a flaw of a relayed collective on three nodes of four, once rank 5's schedule has been changed.
#[track_caller]
fn rejects(flaw: Flaw, collective: Collective, change: impl Fn(&mut Schedule)) {
    let (variant, shape, placement) = (hierarchical(collective), Shape::new(collective), blocks(3, 4));
    let outcome = check(&shape, &placement, u64::MAX, |shape, rank, in_place| {
        let mut schedule = schedule(variant, shape, &placement, rank, in_place);
        if rank == 5 {
            change(&mut schedule);
        }
        schedule
    });
    let fault = outcome.expect_err("the mutant passed");
    assert_eq!(fault.flaw, flaw, "{fault}");
}

/// The view that is sent to another node.
fn crossing(schedule: &mut Schedule) -> &mut View {
    schedule.views.iter_mut().find(|view| view.inner.stride > 1).unwrap()
}

fn transpose(schedule: &mut Schedule) {
    let view = crossing(schedule);
    (view.outer, view.inner) = (view.inner, view.outer);
}

#[test]
fn blocks_that_cross_in_the_wrong_order_are_seen() {
    rejects(Flaw::Result, Alltoall, transpose);
    rejects(Flaw::Size, Alltoallv, transpose);
}

#[test]
fn a_view_beyond_the_table_is_seen() {
    rejects(Flaw::Access, Alltoall, |schedule| crossing(schedule).first += 100);
}

#[test]
fn lengths_of_other_blocks_than_follow_are_seen() {
    rejects(Flaw::Size, Alltoallv, |schedule| {
        let mut other = schedule.views[0];
        other.first += 1;
        schedule.views.push(other);
        let step = schedule.rounds[0].iter_mut().find(|step| matches!(step.target, Target::Local(_))).unwrap();
        let Operand::Local(lengths) = &mut step.terms[0].operand else { panic!() };
        lengths.buffer = Buffer::Lengths(schedule.views.len() as u32 - 1);
    });
}

#[test]
fn a_block_of_the_table_without_a_length_is_seen() {
    rejects(Flaw::Size, Alltoallv, |schedule| schedule.table_blocks += 1);
}

#[test]
fn data_that_moves_during_the_tally_is_seen() {
    rejects(Flaw::Form, Alltoallv, |schedule| {
        let data = schedule.rounds.remove(3);
        assert_eq!(schedule.rounds[2][0].extent.buffer, Buffer::Tally);
        schedule.rounds[2].extend(data);
    });
}

#[test]
fn a_row_that_is_sent_on_while_it_arrives_is_seen() {
    rejects(Flaw::Race, Alltoall, |schedule| {
        assert!(schedule.views.iter().any(|view| view.of == Viewed::Table));
        let crossing = schedule.rounds.remove(1);
        schedule.rounds[0].extend(crossing);
    });
}
