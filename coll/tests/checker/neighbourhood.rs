//! Grids and graphs: what the checker demands of them, and finding the edge that two ranks disagree on.

use crate::mutants::{apart, input, output, rejects};
use allhands_coll::algorithms::{program, variants};
use allhands_coll::checker::{Flaw, sweep};
use allhands_coll::placement::{Axis, Dispute, Neighbours, Placement};
use allhands_coll::shape::Collective::{self, NeighborAlltoall};
use allhands_coll::shape::Shape;
use std::sync::{Barrier, Mutex};

fn line(size: u32, is_periodic: bool) -> Placement {
    let neighbours = (0..size).map(|rank| Neighbours::on_grid(&[Axis { size, is_periodic }], rank));
    apart(size).with_neighbours(0, neighbours.collect::<Vec<_>>())
}

#[test]
fn a_grid_lists_its_neighbours_as_mpi_does() {
    let axes = [(2, false), (3, true), (1, true)].map(|(size, is_periodic)| Axis { size, is_periodic });
    let corner = Neighbours::on_grid(&axes, 3);
    assert_eq!(corner.sources[..], [Some(0), None, Some(5), Some(4), Some(3), Some(3)]);
    assert_eq!(corner.coordinates.as_deref(), Some(&[1, 0, 0][..]));
}

#[test]
fn a_ring_of_two_must_cross_its_blocks_and_a_graph_must_not() {
    let twice = |rank: u32| Neighbours::on_graph([Some(1 - rank); 2].into(), [Some(1 - rank); 2].into());
    for (placement, crosses) in [(line(2, true), true), (apart(2).with_neighbours(0, [twice(0), twice(1)]), false)] {
        rejects(Flaw::Size, Shape::new(NeighborAlltoall), &placement, |builder, rank, wrong| {
            (0..2).for_each(|block| builder.send(input(builder, block), [1 - rank]));
            (0..2).for_each(|block| builder.receive(1 - rank, output(builder, block ^ u32::from(crosses != wrong))));
        });
    }
}

#[test]
fn a_missing_neighbours_block_is_left_alone() {
    rejects(Flaw::Size, Shape::new(NeighborAlltoall), &line(2, false), |builder, rank, wrong| {
        builder.send(input(builder, 1 - rank), [1 - rank]);
        builder.receive(1 - rank, output(builder, 1 - rank));
        if wrong {
            builder.copy(input(builder, rank), output(builder, rank));
        }
    });
}

#[test]
fn a_program_grows_with_the_degree_and_not_with_the_team() {
    for collective in Collective::NEIGHBOURHOOD {
        let [small, large] = [4, 32].map(|size| {
            let neighbours = Neighbours::on_grid(&[Axis { size, is_periodic: true }; 3], 5);
            let placement = apart(size.pow(3)).with_neighbours(5, [neighbours]);
            program(variants(collective, &placement)[0], &Shape::new(collective), &placement, 5, false).ops.len()
        });
        assert_eq!((small, large), (12, 12), "{collective}");
    }
}

/// What each rank finds, and how many sums that took.
fn disputes(graph: &[Neighbours]) -> Vec<(Option<Dispute>, usize)> {
    let (sums, barrier) = (Mutex::new(Vec::new()), Barrier::new(graph.len()));
    let find = |rank: usize| {
        let mut turns = 0;
        let add_up = |words: [u64; 2]| {
            let mut all = sums.lock().unwrap();
            all.resize(turns + 1, [0u64; 2]);
            all[turns] = [0, 1].map(|side| all[turns][side].wrapping_add(words[side]));
            drop(all);
            barrier.wait();
            turns += 1;
            Ok::<_, ()>(sums.lock().unwrap()[turns - 1])
        };
        (graph[rank].find_dispute(rank as u32, graph.len() as u32, add_up).unwrap(), turns)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..graph.len()).map(|rank| scope.spawn(move || find(rank))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn one_sum_passes_a_sound_graph_and_every_rank_names_an_extra_edge() {
    for seed in 0..40 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let ranks = random.u32(1..8);
        let mut graph = sweep::random_graph(ranks, random);
        assert_eq!(disputes(&graph), vec![(None, 1); ranks as usize], "seed {seed}");

        let (from, to, is_sent) = (random.u32(..ranks), random.u32(..ranks), random.bool());
        let times = graph[from as usize].outgoing().filter(|edge| edge.1 == to).count() as u64;
        let (list, extra) = match is_sent {
            true => (&mut graph[from as usize].destinations, to),
            false => (&mut graph[to as usize].sources, from),
        };
        *list = list.iter().copied().chain([Some(extra)]).collect();
        let expected = Dispute { from, to, sent: times + u64::from(is_sent), received: times + u64::from(!is_sent) };
        assert!(disputes(&graph).iter().all(|found| found.0 == Some(expected)), "seed {seed}");
    }
}
