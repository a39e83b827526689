//! Mutants of a reduce-scatter in place, whose result lies over the start of its input.

use super::mutants::{apart, input, output, rejects};
use allhands_coll::checker::Flaw;
use allhands_coll::schedule::{Builder, Span, Tree};
use allhands_coll::shape::Collective::{ReduceScatter, ReduceScatterBlock};
use allhands_coll::shape::{Rank, Shape};

fn exchange(builder: &mut Builder, rank: Rank, own: Span, into: Span) {
    builder.send(input(builder, 1 - rank), [1 - rank]);
    let operands = [0, 1].map(|owner| if owner == rank { Tree::local(own) } else { Tree::peer(owner) });
    builder.reduce(Tree::fixed(operands), into);
}

/// Reduces into scratch, and then copies.
fn staged(builder: &mut Builder, rank: Rank) -> Span {
    let spare = builder.scratch([input(builder, rank)]);
    exchange(builder, rank, input(builder, rank), spare);
    builder.end_round();
    builder.copy(spare, output(builder, rank));
    spare
}

#[test]
fn an_uneven_result_is_not_written_while_the_input_is_read() {
    let fault = rejects(Flaw::Race, Shape::new(ReduceScatter), &apart(2), |builder, rank, wrong| match wrong {
        true => exchange(builder, rank, input(builder, rank), output(builder, rank)),
        false => _ = staged(builder, rank),
    });
    assert!(fault.to_string().starts_with("in place"), "{fault}");
}

#[test]
fn no_input_is_read_after_the_result_has_overwritten_it() {
    for (collective, flaw) in [(ReduceScatterBlock, Flaw::Result), (ReduceScatter, Flaw::Access)] {
        let fault = rejects(flaw, Shape::new(collective), &apart(2), |builder, rank, wrong| {
            if !wrong {
                staged(builder, rank);
                return;
            }
            let [own, sum] = [(); 2].map(|()| builder.scratch([input(builder, rank)]));
            builder.copy(input(builder, rank), own);
            builder.end_round();
            builder.copy(own, output(builder, rank));
            builder.end_round();
            exchange(builder, rank, own, sum);
            builder.end_round();
            builder.copy(sum, output(builder, rank));
        });
        assert!(fault.to_string().starts_with("in place"), "{fault}");
    }
}

#[test]
fn nothing_but_the_result_is_written() {
    for collective in [ReduceScatterBlock, ReduceScatter] {
        let fault = rejects(Flaw::Access, Shape::new(collective), &apart(2), |builder, rank, wrong| {
            let spare = staged(builder, rank);
            if wrong && builder.is_overlaid() {
                builder.end_round();
                builder.copy(spare, input(builder, rank));
            }
        });
        assert!(fault.to_string().contains("writes the caller's input"), "{fault}");
    }
}
