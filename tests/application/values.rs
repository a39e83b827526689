use crate::JOBS;
use allhands::{Op, Root, simulate, simulate_on};

#[test]
fn single_values_come_back() {
    for nodes in JOBS {
        simulate_on(nodes, |world| {
            let (rank, last) = (world.rank(), world.size() - 1);
            assert_eq!(world.allreduce_value(rank as f64, Op::Max)?, last as f64);
            assert_eq!(world.reduce_value(2, Op::Sum, last)?, (rank == last).then_some(2 * world.size()));
            assert_eq!(world.exscan_value(3, Op::Sum)?, (rank > 0).then_some(3 * rank));
            assert_eq!(world.bcast_value([rank; 3], last)?, [last; 3]);
            assert_eq!(world.allgather_value(rank)?, Vec::from_iter(0..=last));
            Ok(())
        });
    }
}

/// Empty on rank 0, and long on rank 2.
fn elements(rank: usize) -> Vec<u32> {
    (0..[0, 3, 20_000][rank % 3]).map(|index| index * 7 + rank as u32).collect()
}

#[test]
fn lengths_need_not_be_known() {
    for nodes in JOBS {
        simulate_on(nodes, |world| {
            let (mine, all) = (elements(world.rank()), Vec::from_iter((0..world.size()).map(elements)));
            assert_eq!(world.allgather_vecs(&mine)?, all);
            for root in 0..world.size() {
                assert_eq!(world.gather_vecs(&mine, root)?.as_ref(), (world.rank() == root).then_some(&all));
                let mut data = mine.clone();
                world.bcast_vec(&mut data, root)?;
                assert_eq!(data, all[root]);
            }
            Ok(())
        });
    }
}

#[test]
fn on_an_inter_team_results_come_from_the_other_group() {
    simulate(5, |world| {
        let (rank, inter) = (world.rank(), world.inter(&[0, 1], &[2, 3, 4])?.unwrap());
        let theirs = Vec::from_iter(if rank < 2 { 2..5 } else { 0..2 }.map(elements));
        let root = [Root::Bystander, Root::Here].get(rank).copied().unwrap_or(Root::Rank(1));
        let mut mine = elements(rank);
        assert_eq!(inter.allgather_vecs(&mine)?, theirs);
        assert_eq!(inter.gather_vecs(&mine, root)?, (rank == 1).then_some(theirs));
        assert_eq!(inter.reduce_value(rank, Op::Sum, root)?, (rank == 1).then_some(9));
        inter.bcast_vec(&mut mine, root)?;
        assert_eq!(mine, elements(rank.min(1)));
        Ok(())
    });
}
