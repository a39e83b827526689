//! Making teams and using them, through the public interface.

use crate::support::{Job, assert_mentions};
use allhands::{Blocks, Call, InPlace, Level, Op, Result, Root, Team, UserOp};

/// The world ranks of a team's members, or of an inter-team's other group.
fn members(team: &Team, world: &Team) -> Result<Vec<usize>> {
    let mut all = vec![0; team.remote_size().unwrap_or(team.size())];
    team.allgather([world.rank()], &mut all).map(|()| all)
}

#[test]
fn constructors_pick_and_order_their_ranks() {
    Job::on("ABBAAB").run(|| {
        let world = allhands::init()?;
        let rank = world.rank();
        assert_eq!(members(&world.duplicate()?, &world)?, [0, 1, 2, 3, 4, 5]);

        let half = world.split((rank != 3).then_some(rank as u64 % 2), -(rank as i64))?;
        assert_eq!(half.is_none(), rank == 3);
        if let Some(half) = half {
            assert_eq!(members(&half, &world)?, [&[4, 2, 0][..], &[5, 1]][rank % 2]);
            let tied = half.split(Some(0), 7)?.unwrap();
            assert_eq!(tied.rank(), half.rank());
            half.free()?;
            assert_eq!(members(&tied, &world)?, [&[4, 2, 0][..], &[5, 1]][rank % 2]);
        }

        let listed = world.subset(&[5, 0, 2])?;
        assert_eq!(listed.as_ref().map(Team::rank), [5, 0, 2].iter().position(|&listed| listed == rank));
        listed.into_iter().for_each(|listed| assert_eq!(members(&listed, &world), Ok(vec![5, 0, 2])));

        let mates = if [0, 3, 4].contains(&rank) { [0, 3, 4] } else { [1, 2, 5] };
        assert_eq!(members(&world.split_by(Level::Node)?, &world)?, mates);
        Ok(())
    });
}

#[test]
fn a_split_by_level_follows_the_topology() {
    Job::new(8).set("ALLHANDS_TOPOLOGY", "package:2 l3:2 core:2 pu:1").run(|| {
        let world = allhands::init()?;
        for (level, size) in [(Level::Node, 8), (Level::Package, 4), (Level::Cache, 2)] {
            let first = world.rank() / size * size;
            assert_eq!(members(&world.split_by(level)?, &world)?, Vec::from_iter(first..first + size));
        }
        Ok(())
    });
}

#[test]
fn each_method_makes_its_collective() {
    Job::on("ABA").run(|| {
        let world = allhands::init()?;
        let (rank, counts) = (world.rank(), [1, 0, 2]);
        let (row, share) = ([0, 1, 2].map(|to| 10 * rank + to), &[&[10][..], &[], &[11, 12]][rank]);
        let on_root = |result: [usize; 3]| if rank == 1 { result } else { [9; 3] };
        let three = |call: &dyn Fn(&mut [usize]) -> Result<()>| {
            let mut output = [9; 3];
            call(&mut output).map(|()| output)
        };
        assert_eq!(three(&|it| world.reduce(row, it, Op::Sum, 1))?, on_root([30, 33, 36]));
        assert_eq!(three(&|it| world.allreduce(row, it, Op::Max))?, [20, 21, 22]);
        assert_eq!(three(&|it| world.gather([rank], it, 1))?, on_root([0, 1, 2]));
        assert_eq!(three(&|it| world.gatherv(*share, it, &counts, 1))?, on_root([10, 11, 12]));
        assert_eq!(three(&|it| world.scatter(row, &mut it[..1], 1))?, [10 + rank, 9, 9]);
        assert_eq!(three(&|it| world.scatterv(row, &counts, &mut it[..share.len()], 1))?[..share.len()], **share);
        assert_eq!(three(&|it| world.allgatherv(*share, it, Blocks::displaced(&counts, &[2, 0, 0])))?, [11, 12, 10]);
        assert_eq!(three(&|it| world.alltoall(row, it))?, [rank, 10 + rank, 20 + rank]);
        let reversed = Blocks::displaced(&[1; 3], &[2, 1, 0]);
        assert_eq!(three(&|it| world.alltoallv(row, &[1; 3], it, reversed))?, [20 + rank, 10 + rank, rank]);
        assert_eq!(three(&|it| world.reduce_scatter_block(row, &mut it[..1], Op::Sum))?, [30 + 3 * rank, 9, 9]);
        let scattered = three(&|it| world.reduce_scatter(row, &counts, &mut it[..share.len()], Op::Sum))?;
        assert_eq!(scattered, [[30, 9, 9], [9; 3], [33, 36, 9]][rank]);
        assert_eq!(three(&|it| world.exscan(row, it, Op::Sum))?, [[9; 3], [0, 1, 2], [10, 12, 14]][rank]);

        let append = UserOp::new(|[left, _]: [u32; 2], [right, scale]| [left * scale + right, scale]);
        let mut digits = [[rank as u32 + 1, 10]];
        world.scan(InPlace, &mut digits, &append)?;
        assert_eq!(digits[0][0], [1, 12, 123][rank]);
        let mut data = row;
        world.bcast(&mut data, 2)?;
        assert_eq!(data, [20, 21, 22]);
        assert_eq!(world.exact_sum(&[[1e100, 1.0, -1e100][rank]])?, 1.0);
        Ok(())
    });
}

#[test]
fn an_inter_team_exchanges_between_unequal_groups() {
    Job::on("AABBAB").run(|| {
        let (world, groups) = (allhands::init()?, [&[4, 1][..], &[0, 5, 2]]);
        let Some(inter) = world.inter(groups[0], groups[1])? else {
            assert_eq!(world.rank(), 3);
            return Ok(());
        };
        let (rank, is_first) = (world.rank(), groups[0].contains(&world.rank()));
        let others = groups[usize::from(is_first)];
        assert_eq!(members(&inter, &world)?, others);
        assert_eq!(members(&inter.duplicate()?, &world)?, others);

        let mut total = [0];
        inter.allreduce([rank], &mut total, Op::Sum)?;
        assert_eq!(total, [others.iter().sum::<usize>()]);
        let root = if !is_first {
            Root::Rank(1)
        } else if rank == 1 {
            Root::Here
        } else {
            Root::Bystander
        };
        let mut data = [rank];
        inter.bcast(&mut data, root)?;
        assert_eq!(data, [if is_first { rank } else { 1 }]);

        // Each rank gives as many elements as its number.
        let (mine, expected) = (vec![rank; rank], Vec::from_iter(others.iter().flat_map(|&it| vec![it; it])));
        let mut all = vec![9; expected.len()];
        let mut persistent = inter.persist(Call::allgatherv(mine.clone(), all.clone(), others))?;
        persistent.start()?;
        let request = inter.start(Call::allgatherv(mine.clone(), all.clone(), others));
        inter.allgatherv(&mine, &mut all, others)?;
        assert_eq!([&all, &request.wait()?.1, persistent.output()?], [&expected[..]; 3]);
        Ok(())
    });
}

#[test]
fn one_rank_at_the_limit_of_teams_is_everyones_error() {
    Job::new(3).set("ALLHANDS_MAX_TEAMS", "2").run(|| {
        let world = allhands::init()?;
        let _alone = world.subset(&[1])?;
        let outcomes = [
            world.duplicate().err(),
            world.split(Some(0), 0).err(),
            world.subset(&[0, 1]).err(),
            world.window::<u8>(1).err(),
        ];
        outcomes.into_iter().for_each(|it| assert_mentions(it.unwrap(), &["world rank 1", "ALLHANDS_MAX_TEAMS"]));
        assert_eq!(world.subset(&[0, 2])?.is_some(), world.rank() != 1);
        Ok(())
    });
}

#[test]
fn an_ordinary_team_ignores_an_algorithm_for_inter_teams() {
    Job::new(2).set("ALLHANDS_ALGORITHM", "allgather=inter-flat,barrier=inter-flat").run(|| {
        let world = allhands::init()?;
        assert_eq!(members(&world.split(Some(0), 0)?.unwrap(), &world)?, [0, 1]);
        world.barrier()
    });
}
