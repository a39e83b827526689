//! Timing messages: a ping-pong between the first rank and the last, and a sparse exchange among all.

use super::floor::Floor;
use super::timing::{SAMPLE_SECONDS, SAMPLES, SMALL_BYTES, median, slowest};
use crate::internal::Internal;
use allhands::{Any, Peer, Team};
use anyhow::{Result, ensure};
use std::hint::black_box;
use std::time::Instant;

/// What is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Traffic {
    /// One way of a round trip. A long message is timed as a long bcast is: written anew, and read within its time.
    PingPong,
    /// The same, with receives from any rank, after every other rank has sent once and gone idle.
    PingPongAny,
    /// Each rank sends a block to the ranks on either side of it.
    Sparse,
}

impl Traffic {
    pub(super) const ALL: [Self; 3] = [Self::PingPong, Self::PingPongAny, Self::Sparse];

    /// Its name, and the method for the column that names a collective's algorithm.
    pub(super) fn labels(self) -> (&'static str, &'static str) {
        match self {
            Self::PingPong => ("pingpong", "send-receive"),
            Self::PingPongAny => ("pingpong_any", "send-receive"),
            Self::Sparse => ("sparse_exchange", "two-neighbours"),
        }
    }
}

fn fill(buffer: &mut [u64], rank: usize, round: usize) {
    (0..).zip(buffer).for_each(|(index, word): (usize, _)| *word = (index << 24 ^ rank << 8 ^ round) as u64);
}

fn is_filled(buffer: &[u64], rank: usize, round: usize) -> bool {
    (0..).zip(buffer).all(|(index, &word): (usize, _)| word == (index << 24 ^ rank << 8 ^ round) as u64)
}

/// The mean seconds of one way, on one of the two ranks of `pair`. Their messages go over `world`.
fn ping_pong(
    (world, pair): (&Team, &Team),
    traffic: Traffic,
    [mine, theirs]: &mut [Vec<u64>; 2],
    calls: usize,
    round: usize,
) -> Result<f64> {
    let (rank, partner) = (world.rank(), world.size() - 1 - world.rank());
    let from = if traffic == Traffic::PingPongAny { Peer::from(Any) } else { partner.into() };
    let (mut spent, mut is_right) = (0.0, true);
    if size_of_val(&mine[..]) <= SMALL_BYTES {
        fill(mine, rank, round);
        pair.barrier()?;
        let start = Instant::now();
        for _ in 0..calls.div_ceil(2) {
            if rank == 0 {
                world.send(mine, partner, 0)?;
            }
            world.receive(theirs, from, 0)?;
            if rank != 0 {
                world.send(mine, partner, 0)?;
            }
        }
        spent = start.elapsed().as_secs_f64() * calls as f64 / calls.next_multiple_of(2) as f64;
        is_right = is_filled(theirs, partner, round);
    }
    for call in 0..if spent == 0.0 { calls } else { 0 } {
        let is_sender = call % 2 == pair.rank();
        fill(mine, rank, round + call);
        pair.barrier()?;
        let start = Instant::now();
        if is_sender {
            world.send(mine, partner, 0)?;
        } else {
            world.receive(theirs, from, 0)?;
            black_box(theirs.iter().step_by(8).fold(0, |all, word| all ^ word));
        }
        spent += start.elapsed().as_secs_f64();
        pair.barrier()?;
        is_right &= is_sender || is_filled(theirs, partner, round + call);
    }
    ensure!(is_right, "pingpong gave a wrong result on rank {rank}");
    Ok(spent / calls as f64)
}

fn sparse(world: &Team, mine: &mut [u64], calls: usize, round: usize) -> Result<f64> {
    let (size, mut received) = (world.size(), Vec::new());
    fill(mine, world.rank(), round);
    world.barrier()?;
    let start = Instant::now();
    for _ in 0..calls {
        received = world.sparse_exchange([1, size - 1].map(|step| ((world.rank() + step) % size, &*mine)))?;
    }
    let seconds = start.elapsed().as_secs_f64() / calls as f64;
    let is_right = |(rank, block): &(usize, Vec<u64>)| block.len() == mine.len() && is_filled(block, *rank, round);
    ensure!(
        received.len() == 2 && received.iter().all(is_right),
        "sparse_exchange gave a wrong result on rank {}",
        world.rank()
    );
    Ok(seconds)
}

/// The median seconds of a message or an exchange of `count` words, and of the floor if that is under it.
pub(super) fn measure(
    world: &Team,
    traffic: Traffic,
    count: usize,
    floor: Option<&mut Floor>,
) -> Result<(f64, Option<f64>)> {
    let (last, is_sparse) = (world.size() - 1, traffic == Traffic::Sparse);
    ensure!(last > 0 || is_sparse, "a ping-pong takes two ranks; try `allhands run -n 2 allhands bench pingpong`");
    if traffic == Traffic::PingPongAny {
        world.sparse_exchange([(0, [0u8]), (last, [0])])?;
    }
    let is_mate = world.engine_team().members().placement.node_mates(0).get(1) == Some(&(last as u32));
    let mut floor = floor.filter(|_| is_mate && !is_sparse);
    // The other ranks sleep in the bcast below.
    let (mut medians, timed) = ([0.0; 2], if is_sparse { Some(world.duplicate()?) } else { world.subset(&[0, last])? });
    if let Some(timed) = &timed {
        let mut buffers = [vec![0; count], vec![0; count]];
        let mut sample = |calls, round| match is_sparse {
            true => slowest(timed, sparse(timed, &mut buffers[0], calls, round)?),
            false => slowest(timed, ping_pong((world, timed), traffic, &mut buffers, calls, round)?),
        };
        // Idle ranks take a while to fall asleep.
        std::thread::sleep(std::time::Duration::from_millis(if timed.size() < world.size() { 200 } else { 0 }));
        sample(4, SAMPLES)?;
        let calls = ((SAMPLE_SECONDS / sample(4, SAMPLES + 1)?) as usize).clamp(2, 2000);
        let (mut seconds, mut floors) = (Vec::new(), vec![0.0; usize::from(floor.is_none())]);
        for round in 0..SAMPLES {
            seconds.push(sample(calls, round)?);
            if let Some(floor) = &mut floor {
                floors.push(slowest(timed, floor.sample(true))?);
            }
        }
        medians = [median(seconds), median(floors)];
    }
    world.bcast(&mut medians, 0)?;
    Ok((medians[0], floor.map(|_| medians[1])))
}
