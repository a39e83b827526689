//! Allocations, memory and descriptors.

use crate::counting::ALLOCATIONS;
use crate::support::Job;
use allhands::{Call, InPlace, Op, Team};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A call that stands still this long looks into why, and may allocate. A busy machine can bring that about.
const STALLED: Duration = Duration::from_millis(10);

/// A line of this process's status or of the sum of its mappings, in KiB.
pub(crate) fn memory(name: &str) -> usize {
    let read = |file| std::fs::read_to_string(format!("/proc/self/{file}")).unwrap();
    let status = read("status") + &read("smaps_rollup");
    status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1)?.parse().ok()).unwrap()
}

/// The KiB that this rank's own shared memory holds, whether or not anybody maps or touches it.
pub(crate) fn shared() -> usize {
    let files = std::fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    let is_ours = |name: PathBuf| name.to_string_lossy().starts_with("/memfd:allhands");
    // Its mates' files are open here too. It holds a lock on its own.
    let is_locked = |file: &PathBuf| {
        let about = Path::new("/proc/self/fdinfo").join(file.file_name().unwrap());
        std::fs::read_to_string(about).unwrap().contains("lock:")
    };
    let own = files.filter(|file| file.read_link().is_ok_and(is_ours)).find(is_locked);
    own.unwrap().metadata().unwrap().blocks() as usize / 2
}

#[test]
fn a_blocking_call_with_new_counts_allocates_nothing() {
    const KINDS: usize = 8;
    for (ranks, algorithm) in [(1, ""), (2, ""), (5, ""), (18, "reduce=flat")] {
        Job::new(ranks).set("ALLHANDS_ALGORITHM", algorithm).run(|| {
            let world = allhands::init()?;
            for count in [4, 500, 20_000].into_iter().filter(|count| count * world.size() <= 100_000) {
                let (mine, mut counts) = (vec![1.0; count], vec![count; world.size()]);
                let (mut one, mut all, mut more) = (mine.clone(), mine.repeat(world.size()), mine.repeat(world.size()));
                let mut call = |kind: usize, round: usize| {
                    // Each round's count differs from the last one's, but stays in its size class.
                    let count = count - (39 - round) % (count / 10).max(3);
                    let (mine, one, total) = (&mine[..count], &mut one[..count], count * world.size());
                    let (all, more) = (&mut all[..total], &mut more[..total]);
                    counts.fill(count);
                    match kind {
                        0 => world.barrier(),
                        1 => world.bcast(one, world.size() - 1),
                        2 => world.reduce(mine, one, Op::Sum, 0),
                        3 => world.gather(mine, all, 0),
                        4 => world.allgatherv(mine, all, &counts),
                        5 => world.alltoall(&*all, more),
                        6 => world.scan(mine, one, Op::Max),
                        _ => world.allreduce(mine, one, Op::Sum),
                    }
                };
                let cold = ALLOCATIONS.get();
                (0..KINDS).try_for_each(|kind| call(kind, 0))?;
                assert!(ALLOCATIONS.get() > cold, "making plans allocates, so the counter should have moved");
                let mut clean = [0; KINDS];
                for (round, kind) in (1..40).flat_map(|round| (0..KINDS).map(move |kind| (round, kind))) {
                    let (warm, start) = (ALLOCATIONS.get(), Instant::now());
                    call(kind, round)?;
                    let is_clean = ALLOCATIONS.get() == warm;
                    assert!(is_clean || start.elapsed() > STALLED, "call {kind} allocated at {count} elements");
                    clean[kind] += usize::from(is_clean);
                }
                assert!(!clean.contains(&0), "a call allocated in every round at {count} elements: {clean:?}");
                assert_eq!(one, vec![world.size() as f64; count]);
            }
            Ok(())
        });
    }
}

#[test]
fn ten_thousand_teams_leave_memory_and_descriptors_flat() {
    for nodes in ["AAA", "AB"] {
        Job::on(nodes).run(|| {
            let (world, mut samples) = (allhands::init()?, Vec::new());
            for number in 1..=10_000 {
                let (team, mut total) = (world.duplicate()?, [0]);
                team.allreduce([number], &mut total, Op::Sum)?;
                assert_eq!(total, [number * world.size()]);
                // The others are dropped, and close in the background.
                if number % 2 == 0 {
                    team.free()?;
                }
                if number == 1000 || number == 10_000 {
                    samples.push((memory("VmRSS") + shared(), std::fs::read_dir("/proc/self/fd").unwrap().count()));
                }
            }
            // That would be 60 bytes a team.
            assert!(samples[1].0 < samples[0].0 + 512 && samples[1].1 == samples[0].1, "KiB, descriptors: {samples:?}");
            Ok(())
        });
    }
}

#[test]
fn a_team_costs_32_kib_at_most_and_address_space_is_bounded() {
    const TEAMS: usize = 100;
    Job::new(4).run(|| {
        let (world, input, mut output) = (allhands::init()?, vec![1u64; 1 << 17], vec![0; 1 << 17]);
        let mut exercise = |team: &Team| {
            team.barrier()?;
            team.allreduce(&input[..1], &mut output[..1], Op::Sum)?;
            team.allreduce(&input, &mut output, Op::Sum).map(|()| assert_eq!(output[output.len() - 1], 4))
        };
        // Files are left out, since the share of them changes as other tests come and go.
        let node_memory = || {
            world.barrier()?;
            let mut total = [memory("Pss_Anon") + shared() + memory("VmPTE")];
            world.allreduce(InPlace, &mut total, Op::Sum).map(|()| total[0])
        };
        // What a rank needs only once is not the teams' cost.
        exercise(&world)?;
        let (before, mut teams) = (node_memory()?, Vec::new());
        for _ in 0..TEAMS {
            teams.push(world.duplicate()?);
            exercise(&teams[teams.len() - 1])?;
        }
        let each = (node_memory()? - before) / TEAMS / world.size();
        assert!((1..=32).contains(&each), "a team costs a rank {each} KiB");
        assert!(memory("VmSize") < (256 + 16 * 3) << 10, "{} KiB of address space", memory("VmSize"));
        Ok(())
    });
}

#[test]
fn pieces_that_spilled_give_their_memory_back_once_they_are_read() {
    Job::new(2).set("ALLHANDS_COPY", "ring").run(|| {
        let world = allhands::init()?;
        let teams = (0..600).map(|_| world.duplicate()).collect::<Result<Vec<_>, _>>()?;
        let data = |team: usize, rank| vec![if rank == 0 { team as u16 } else { 0 }; 7000];
        let (mut requests, mut peak) = (Vec::new(), 0);
        // Rank 1 reads nothing until rank 0 has written all.
        for rank in 0..2 {
            let start = |(index, team): (usize, &Team)| team.start(Call::bcast(data(index, rank), 0));
            requests.extend(teams.iter().enumerate().filter(|_| rank == world.rank()).map(start));
            peak = peak.max(shared());
            world.barrier()?;
        }
        for (index, request) in requests.into_iter().enumerate() {
            assert!(request.wait()?.1 == data(index, 0));
        }
        world.barrier()?;
        // The next long piece tidies up.
        world.bcast(&mut data(0, 0), 0)?;
        let after = shared();
        assert!(world.rank() != 0 || after + (6 << 10) < peak, "{peak} KiB with 8 MiB unread, and then {after} KiB");
        Ok(())
    });
}

#[test]
fn the_library_stays_under_16_mib_whatever_the_message() {
    Job::new(3).run(|| {
        let block = (200 << 20) / 3 / size_of::<f64>();
        let (mut data, counts) = (vec![1.0; 3 * block], [block; 3]);
        let before = memory("VmRSS");
        let world = allhands::init()?;
        let within_bound = |call: &str, outcome: allhands::Result<()>| {
            let taken = (memory("VmHWM") - before).max(shared());
            assert!(taken < 16 << 10, "after {call}, the library has taken {taken} KiB");
            outcome
        };
        within_bound("allreduce", world.allreduce(InPlace, &mut data, Op::Sum))?;
        assert!(data.iter().all(|&sum| sum == 3.0));
        within_bound("bcast", world.bcast(&mut data, 1))?;
        within_bound("scan", world.scan(InPlace, &mut data, Op::Sum))?;
        within_bound("allgather", world.allgather(InPlace, &mut data))?;
        within_bound("allgatherv", world.allgatherv(InPlace, &mut data, &counts))?;
        within_bound("alltoall", world.alltoall(InPlace, &mut data))?;
        within_bound("alltoallv", world.alltoallv(InPlace, &counts, &mut data, &counts))?;
        within_bound("reduce_scatter_block", world.reduce_scatter_block(InPlace, &mut data, Op::Sum))?;
        within_bound("reduce_scatter", world.reduce_scatter(InPlace, &counts, &mut data, Op::Sum))?;
        match world.rank() {
            0 => within_bound("reduce", world.reduce(InPlace, &mut data, Op::Sum, 0)),
            _ => within_bound("reduce", world.run(Call::reduce(&data, (), Op::Sum, 0))),
        }
    });
}

#[test]
#[ignore = "needs over 4 GiB; ci/cluster/collectives runs it"]
fn a_call_moves_more_than_two_to_the_31_elements() {
    for nodes in ["AA", "AB"] {
        Job::on(nodes).run(|| {
            let world = allhands::init()?;
            let period = |factor: u8| Vec::from_iter((0..251).map(|index: u8| index.wrapping_mul(factor)));
            let mut data = period(world.rank() as u8 + 1).repeat((1 << 31) / 251 + 9);
            let holds = |data: &[u8], period: Vec<u8>| data.chunks(251).all(|part| part == period);
            world.allreduce(InPlace, &mut data, Op::Sum)?;
            assert!(data.len() > 1 << 31 && holds(&data, period(3)));
            if world.rank() == 0 {
                data.fill(0);
            }
            world.bcast(&mut data, 1)?;
            assert!(holds(&data, period(3)));
            Ok(())
        });
    }
}
