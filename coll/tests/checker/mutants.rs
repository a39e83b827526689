//! Small schedules, each written once rightly and once with a single mistake.

use allhands_coll::algorithms::{self, variants};
use allhands_coll::checker::{Fault, Flaw, check};
use allhands_coll::placement::Placement;
use allhands_coll::schedule::{Builder, Span, Tree};
use allhands_coll::shape::Collective::*;
use allhands_coll::shape::{Mode, Order, Rank, Shape};

const SCRATCH_BOUND: u64 = 2;

pub(super) fn apart(ranks: u32) -> Placement {
    Placement::of_nodes(0..ranks)
}

/// Demands that `write(builder, rank, wrong)` passes, and has the flaw once it is told to go wrong.
#[track_caller]
pub(super) fn rejects(
    flaw: Flaw,
    shape: Shape,
    placement: &Placement,
    write: impl Fn(&mut Builder, Rank, bool),
) -> Fault {
    let outcome = |wrong| {
        check(&shape, placement, SCRATCH_BOUND, |_, rank, in_place| {
            let mut builder = Builder::new(shape.collective, in_place);
            write(&mut builder, rank, wrong);
            builder.finish()
        })
    };
    assert_eq!(outcome(false), Ok(()));
    let fault = outcome(true).expect_err("the mutant passed");
    assert_eq!(fault.flaw, flaw, "{fault}");
    fault
}

pub(super) fn input(builder: &Builder, block: u32) -> Span {
    builder.input(block..block + 1)
}

pub(super) fn output(builder: &Builder, block: u32) -> Span {
    builder.output(block..block + 1)
}

fn bcast_to_rank_1(builder: &mut Builder, rank: Rank) {
    if rank == 0 { builder.send(output(builder, 0), [1]) } else { builder.receive(0, output(builder, 0)) }
}

fn reduce_to_rank_0(builder: &mut Builder, rank: Rank, tree: impl Fn([Tree; 3]) -> Tree) {
    match rank {
        0 => builder.reduce(tree([Tree::local(input(builder, 0)), Tree::peer(1), Tree::peer(2)]), output(builder, 0)),
        _ => builder.send(input(builder, 0), [0]),
    }
}

fn allgather_of_two(builder: &mut Builder, rank: Rank) {
    builder.send(input(builder, rank), [1 - rank]);
    builder.copy(input(builder, rank), output(builder, rank));
    builder.receive(1 - rank, output(builder, 1 - rank));
}

#[test]
fn dropping_any_step_shows() {
    let placement = Placement::of_nodes([0, 0, 1, 1, 1]);
    for collective in [Barrier, Bcast, Reduce, Allreduce, Gather, Scatterv, Allgather, Scan] {
        let (shape, variant) = (Shape::new(collective), variants(collective, &placement)[0]);
        let build = |rank, in_place| algorithms::schedule(variant, &shape, &placement, rank, in_place);
        for victim in 0..placement.size() {
            for (round, steps) in build(victim, false).rounds.iter().enumerate() {
                for step in 0..steps.len() {
                    let outcome = check(&shape, &placement, u64::MAX, |_, rank, in_place| {
                        let mut schedule = build(rank, in_place);
                        if rank == victim && !in_place {
                            schedule.rounds[round].remove(step);
                            schedule.rounds.retain(|round| !round.is_empty());
                        }
                        schedule
                    });
                    let flaw = outcome.expect_err("a step was dropped").flaw;
                    assert!(matches!(flaw, Flaw::Unmatched | Flaw::Result | Flaw::Access), "{variant:?}: {flaw:?}");
                }
            }
        }
    }
}

#[test]
fn swapped_blocks_are_named_with_their_step() {
    let fault = rejects(Flaw::Result, Shape::new(Gather), &apart(3), |builder, rank, wrong| {
        if rank > 0 {
            return builder.send(input(builder, rank), [0]);
        }
        builder.copy(input(builder, 0), output(builder, 0));
        (1..3).for_each(|peer| builder.receive(peer, output(builder, if wrong { 3 - peer } else { peer })));
    });
    let expected = "rank 0, round 0, step 2 (from rank 2 to block 1 of the output) leaves rank2[2] in block 1 of the \
                    output, instead of rank1[1]";
    assert_eq!(fault.to_string(), expected);
}

#[test]
fn the_fixed_order_allows_one_bracketing() {
    let mutants: [fn([Tree; 3]) -> Tree; 2] = [|[a, b, c]| a.join(b.join(c)), |[a, b, c]| b.join(a).join(c)];
    for mutant in mutants {
        rejects(Flaw::Result, Shape::new(Reduce), &apart(3), |builder, rank, wrong| {
            reduce_to_rank_0(builder, rank, if wrong { mutant } else { |[a, b, c]: [Tree; 3]| a.join(b).join(c) });
        });
    }
}

#[test]
fn any_order_still_takes_each_contribution_once() {
    let shape = Shape { order: Order::Any, ..Shape::new(Allreduce) };
    rejects(Flaw::Result, shape, &apart(2), |builder, rank, wrong| {
        let (own, other) = (input(builder, 0), builder.scratch([output(builder, 0)]));
        builder.send(own, [1 - rank]);
        builder.receive(1 - rank, other);
        builder.reduce(Tree::local(other).join(Tree::local(if wrong { other } else { own })), output(builder, 0));
    });
}

#[test]
fn overlapping_spans_of_a_round_race() {
    rejects(Flaw::Race, Shape::new(Bcast), &apart(3), |builder, rank, wrong| {
        builder.split(2);
        match rank {
            0 => builder.send(builder.output(0..2), [1]),
            1 => {
                builder.receive(0, builder.output(0..2));
                if !wrong {
                    builder.end_round();
                }
                (0..2).for_each(|block| builder.send(output(builder, block), [2]));
            }
            _ => (0..2).for_each(|block| builder.receive(1, output(builder, block))),
        }
    });
}

#[test]
fn sending_a_round_before_receiving_deadlocks() {
    rejects(Flaw::Deadlock, Shape::new(Barrier), &apart(2), |builder, rank, wrong| {
        builder.signal([1 - rank]);
        if wrong {
            builder.end_round();
        }
        builder.await_signal(1 - rank);
    });
}

#[test]
fn receiving_before_sending_deadlocks_in_program_order() {
    let fault = rejects(Flaw::Deadlock, Shape::new(Barrier), &apart(2), |builder, rank, wrong| {
        for receives in [wrong, !wrong] {
            if receives { builder.await_signal(1 - rank) } else { builder.signal([1 - rank]) }
        }
    });
    assert!(fault.to_string().contains("in program order"), "{fault}");
}

#[test]
fn a_lag_on_one_side_deadlocks_only_long_data() {
    let fault = rejects(Flaw::Deadlock, Shape::new(Bcast), &apart(2), |builder, rank, wrong| {
        builder.split(2);
        for block in 0..2 {
            builder.lag(if rank == 1 && wrong { 0 } else { block });
            let data = output(builder, block);
            if rank == 0 { builder.send(data, [1]) } else { builder.receive(0, data) }
        }
    });
    assert!(fault.to_string().contains("several pieces"), "{fault}");
}

#[test]
fn entry_all_lets_no_data_move_early() {
    rejects(Flaw::Entry, Shape { entry: Mode::All, ..Shape::new(Bcast) }, &apart(2), |builder, rank, wrong| {
        if rank == 0 {
            builder.await_signal(1)
        } else {
            builder.signal([0])
        }
        if !wrong {
            builder.end_round();
        }
        bcast_to_rank_1(builder, rank);
    });
}

#[test]
fn exit_all_lets_nobody_return_early() {
    rejects(Flaw::Exit, Shape { exit: Mode::All, ..Shape::new(Bcast) }, &apart(2), |builder, rank, wrong| {
        bcast_to_rank_1(builder, rank);
        if !wrong {
            builder.end_round();
        }
        if rank == 0 { builder.await_signal(1) } else { builder.signal([0]) }
    });
}

#[test]
fn a_barrier_hears_from_everybody() {
    rejects(Flaw::Entry, Shape::new(Barrier), &apart(3), |builder, rank, wrong| {
        for distance in 1..if wrong { 2 } else { 3 } {
            builder.signal([(rank + distance) % 3]);
            builder.await_signal((rank + 3 - distance) % 3);
        }
    });
}

#[test]
fn memory_is_touched_only_where_the_rank_has_it() {
    let mistakes: [fn(&mut Builder, Span); 3] = [
        |builder, spare| builder.copy(spare, input(builder, 0)),
        |builder, spare| builder.copy(spare, output(builder, 0)),
        |builder, spare| {
            let unwritten = builder.scratch([spare]);
            builder.copy(unwritten, spare);
        },
    ];
    for mistake in mistakes {
        rejects(Flaw::Access, Shape::new(Reduce), &apart(3), |builder, rank, wrong| {
            let spare = builder.scratch([input(builder, 0)]);
            builder.copy(input(builder, 0), spare);
            reduce_to_rank_0(builder, rank, |[a, b, c]| a.join(b).join(c));
            if wrong && rank == 1 {
                mistake(builder, spare);
            }
        });
    }
}

#[test]
fn displaced_blocks_are_not_neighbours() {
    rejects(Flaw::Access, Shape::new(Allgatherv), &apart(2), |builder, rank, wrong| {
        allgather_of_two(builder, rank);
        builder.end_round();
        if wrong {
            let both = builder.scratch([builder.output(0..2)]);
            builder.copy(builder.output(0..2), both);
        }
    });
}

#[test]
fn sizes_must_agree_for_any_counts() {
    rejects(Flaw::Size, Shape::new(Allgatherv), &apart(2), |builder, rank, wrong| {
        let staging = builder.scratch([output(builder, if wrong { rank } else { 1 - rank })]);
        builder.send(input(builder, rank), [1 - rank]);
        builder.copy(input(builder, rank), output(builder, rank));
        builder.receive(1 - rank, staging);
        builder.copy(staging, output(builder, 1 - rank));
    });
    rejects(Flaw::Size, Shape::new(Bcast), &apart(2), |builder, rank, wrong| {
        builder.split(if wrong { 1 + rank } else { 1 });
        bcast_to_rank_1(builder, rank);
    });
}

#[test]
fn private_counts_stay_private() {
    rejects(Flaw::Size, Shape::new(Gatherv), &apart(2), |builder, rank, wrong| {
        builder.scratch([output(builder, if wrong { 1 - rank } else { rank })]);
        if rank == 1 {
            return builder.send(input(builder, 1), [0]);
        }
        builder.copy(input(builder, 0), output(builder, 0));
        builder.receive(1, output(builder, 1));
    });
}

#[test]
fn scratch_keeps_to_its_bound() {
    rejects(Flaw::Scratch, Shape::new(Allgather), &apart(2), |builder, rank, wrong| {
        builder.scratch(vec![output(builder, 0); SCRATCH_BOUND as usize + usize::from(wrong)]);
        allgather_of_two(builder, rank);
    });
}

#[test]
fn malformed_messages_are_refused() {
    let mistakes: [fn(&mut Builder, Rank); 3] = [
        |builder, rank| builder.signal([rank]),
        |builder, _| builder.signal([2]),
        |builder, rank| builder.reduce(Tree::peer(1 - rank).join(Tree::peer(1 - rank)), Span::EMPTY),
    ];
    for mistake in mistakes {
        rejects(Flaw::Form, Shape::new(Bcast), &apart(2), |builder, rank, wrong| {
            bcast_to_rank_1(builder, rank);
            if wrong {
                mistake(builder, rank);
            }
        });
    }
}

#[test]
fn working_in_place_is_checked_too() {
    rejects(Flaw::InPlace, Shape::new(Allgather), &apart(2), |builder, rank, wrong| {
        allgather_of_two(builder, rank);
        if wrong && input(builder, 0) == output(builder, 0) {
            builder.signal([1 - rank]);
            builder.await_signal(1 - rank);
        }
    });
    let fault = rejects(Flaw::Result, Shape::new(Allreduce), &apart(2), |builder, rank, wrong| {
        let other = if wrong { output(builder, 0) } else { builder.scratch([output(builder, 0)]) };
        builder.send(input(builder, 0), [1 - rank]);
        builder.receive(1 - rank, other);
        let operands = [0, 1].map(|owner| Tree::local(if owner == rank { input(builder, 0) } else { other }));
        builder.reduce(Tree::fixed(operands), output(builder, 0));
    });
    assert!(fault.to_string().starts_with("in place"), "{fault}");
}

#[test]
fn a_bystander_must_not_rely_on_the_root() {
    let placement = apart(4).with_first_group(3);
    let outcome = |relies: bool| {
        check(&Shape::new(Bcast), &placement, 0, |shape, rank, in_place| {
            let mut builder = Builder::new(shape.collective, in_place);
            match rank {
                0 => builder.send(output(&builder, 0), [3]),
                3 => builder.receive(0, output(&builder, 0)),
                _ => builder.signal([if relies { shape.root } else { 0 }]),
            }
            (1..3).filter(|_| rank == 0).for_each(|bystander| builder.await_signal(bystander));
            builder.finish()
        })
    };
    assert_eq!(outcome(false), Ok(()));
    assert_eq!(outcome(true).map_err(|fault| fault.flaw), Err(Flaw::Unmatched));
}

#[test]
fn both_ends_name_a_topic_and_it_serves_one_message() {
    let mistakes: [fn(Rank, u32) -> u32; 2] = [|_, _| 0, |rank, block| block + rank / 2 * 2];
    for mistake in mistakes {
        rejects(Flaw::Unmatched, Shape::new(Bcast), &Placement::of_nodes([0; 3]), |builder, rank, wrong| {
            builder.split(2);
            for block in 0..2 {
                let topic = if wrong { mistake(rank, block) } else { block };
                builder.under_topic(topic, |builder| match rank {
                    0 => builder.send(output(builder, block), [1, 2]),
                    _ => builder.receive(0, output(builder, block)),
                });
            }
        });
    }
}
