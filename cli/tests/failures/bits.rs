//! An ill-conditioned sum has one bit pattern, however it is computed.

use crate::support::Job;
use allhands::Op;
use allhands_coll::algorithms::variants;
use allhands_coll::shape::{Collective, Collective::*};
use allhands_engine::call::{Call, Memory, Reduction};
use allhands_engine::engine::Config;
use allhands_kernels::reduce::{Datatype, Operator};

/// Terms repeat with this period along a vector, so that vectors of any length can be compared.
const PERIOD: usize = 61;

/// Terms of either sign and of very different sizes, so that every bracketing rounds differently.
fn terms(rank: usize, count: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(rank as u64);
    let period: Vec<f64> = (0..PERIOD).map(|_| (random.f64() - 0.5) * 2f64.powi(random.i32(-8..8))).collect();
    period.into_iter().cycle().take(count).collect()
}

/// The sum that docs/arithmetic.md defines.
fn defined(ranks: std::ops::Range<usize>) -> Vec<f64> {
    if ranks.len() == 1 {
        return terms(ranks.start, PERIOD);
    }
    let middle = ranks.start + ranks.len().next_power_of_two() / 2;
    defined(ranks.start..middle).iter().zip(defined(middle..ranks.end)).map(|(left, right)| left + right).collect()
}

fn has_bits(output: &[f64], first: usize, ranks: usize) -> bool {
    output.iter().zip(defined(0..ranks).iter().cycle().skip(first)).all(|(found, it)| found.to_bits() == it.to_bits())
}

#[test]
fn the_terms_show_the_order() {
    let chain =
        (1..4).fold(terms(0, PERIOD), |sum, rank| sum.iter().zip(terms(rank, PERIOD)).map(|(a, b)| a + b).collect());
    assert!(!has_bits(&chain, 0, 4));
}

fn check_every_algorithm(nodes: &str, collective: Collective, count: usize) {
    let ranks = nodes.len();
    let mut stage = crate::stage::Stage::new(count as u64, nodes, &Config::default());
    let (teams, mut call) = (stage.simulation.ranks.clone(), Call::new(collective));
    (call.element_bytes, call.count, call.reduction) = (8, count, Reduction::Builtin(Datatype::F64, Operator::Sum));
    let placement = &teams[0].members().placement;
    let ordered = variants(collective, placement).into_iter().filter(|it| it.applies(&call.shape, placement).is_ok());
    let length = if collective == ReduceScatterBlock { count * ranks } else { count };
    let mut inputs: Vec<_> = (0..ranks).map(|rank| terms(rank, length)).collect();
    for (index, variant) in ordered.map(Some).chain([None]).collect::<Vec<_>>().into_iter().enumerate() {
        let (mut outputs, root) = (vec![vec![0.0; count]; ranks], (index + count) % ranks);
        for ((team, input), output) in teams.iter().zip(&mut inputs).zip(&mut outputs) {
            team.runtime().with(|engine| engine.force(team.channel(), collective, variant));
            (call.input, call.output) = [input, output].map(|it| Memory::unbounded(it.as_mut_ptr().cast())).into();
            call.shape.root = root as u32;
            // SAFETY: the buffers stay until every rank is idle.
            unsafe { team.start(&call) }.unwrap();
        }
        while !teams.iter().all(|team| team.runtime().with(|engine| engine.is_idle())) {
            stage.step();
        }
        for (rank, output) in outputs.iter().enumerate().filter(|&(rank, _)| collective != Reduce || rank == root) {
            let first = if collective == ReduceScatterBlock { rank * count % PERIOD } else { 0 };
            let summed = if collective == Scan { rank + 1 } else { ranks };
            assert!(has_bits(output, first, summed), "{collective} by {variant:?} of {count} on {nodes}, rank {rank}");
        }
    }
}

#[test]
fn sizes_algorithms_roots_and_placements_do_not_change_a_bit() {
    for ranks in 1..=9 {
        for nodes in ["aaaaaaaaa", "abcdefghi", "aaabbccca", "ababababa"] {
            for collective in [Allreduce, Reduce, ReduceScatterBlock, Scan] {
                [5, 100, 9000].into_iter().for_each(|count| check_every_algorithm(&nodes[..ranks], collective, count));
            }
        }
    }
}

#[test]
fn real_transports_do_not_either() {
    for nodes in ["aaaaaaaaa", "aabab"] {
        Job::on(nodes).run(|| {
            let world = allhands::init()?;
            for ranks in 1..=world.size() {
                let Some(team) = world.subset(&Vec::from_iter(0..ranks))? else { continue };
                for count in [1, 100, 100_000] {
                    let mut sum = vec![0.0; count];
                    team.allreduce(terms(team.rank(), count), &mut sum, Op::Sum)?;
                    assert!(has_bits(&sum, 0, ranks));
                }
            }
            Ok(())
        });
    }
}
