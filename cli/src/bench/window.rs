//! Timing a window between the first rank and the last. The others wait.

use super::floor::Floor;
use super::timing::{SAMPLE_SECONDS, SAMPLES, median, slowest};
use crate::internal::Internal;
use allhands::{Registered, Team, Window};
use anyhow::{Result, ensure};
use std::time::Instant;

/// What is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// Half a round trip of two puts with signals.
    Put,
    /// A blocking get.
    Get,
}

impl Access {
    /// Its name, and the method for the column that names a collective's algorithm.
    pub(super) fn labels(self) -> (&'static str, &'static str) {
        match self {
            Self::Put => ("put", "signal-ping-pong"),
            Self::Get => ("get", "blocking"),
        }
    }
}

struct Pair<'a> {
    world: &'a Team,
    window: Window<u64>,
    buffer: Registered<u64>,
    /// None on a rank that only waits.
    partner: Option<usize>,
}

impl Pair<'_> {
    /// The mean seconds of a transfer. Each sample moves new words, and checks them.
    fn sample(&mut self, access: Access, calls: usize, round: usize) -> Result<f64> {
        let Self { world, window, buffer, partner } = self;
        let (rank, word) = (world.rank(), |rank: usize, index: usize| (index << 24 ^ rank << 8 ^ round) as u64);
        (0..).zip(buffer.iter_mut()).for_each(|(index, element)| *element = word(rank, index));
        window.put(rank, 0, buffer)?;
        world.barrier()?;
        let Some(partner) = partner.filter(|_| rank == 0 || access == Access::Put) else { return slowest(world, 0.0) };
        let start = Instant::now();
        for _ in 0..calls {
            match access {
                Access::Get => window.get(partner, 0, buffer)?,
                Access::Put if rank == 0 => {
                    window.put_signal(partner, 0, buffer).and_then(|()| window.wait_signal(partner))?
                }
                Access::Put => window.wait_signal(partner).and_then(|()| window.put_signal(partner, 0, buffer))?,
            }
        }
        let transfers = if access == Access::Put && partner != rank { 2 * calls } else { calls };
        let seconds = start.elapsed().as_secs_f64() / transfers as f64;
        if access == Access::Put {
            window.get(rank, 0, buffer)?;
        }
        let is_right = (0..).zip(buffer.iter()).all(|(index, &element)| element == word(partner, index));
        ensure!(is_right, "{} gave a wrong result on rank {rank}", access.labels().0);
        slowest(world, seconds)
    }
}

/// The median seconds of a transfer of `count` words, and of the floor if that is under it.
pub(super) fn measure(
    world: &Team,
    access: Access,
    count: usize,
    floor: Option<&mut Floor>,
) -> Result<(f64, Option<f64>)> {
    let last = world.size() - 1;
    let partner = [0, last].contains(&world.rank()).then(|| last - world.rank());
    let length = partner.map_or(0, |_| count);
    let mut pair = Pair { world, window: world.window(length)?, buffer: world.allocate(length)?, partner };
    let is_near = world.engine_team().members().placement.same_node(0, last as u32);
    let mut floor = floor.filter(|_| is_near && access == Access::Put);

    pair.sample(access, 2, SAMPLES)?;
    let calls = ((SAMPLE_SECONDS / pair.sample(access, 4, SAMPLES + 1)?) as usize).clamp(2, 2000);
    let (mut seconds, mut floors) = (Vec::new(), Vec::new());
    for round in 0..SAMPLES {
        seconds.push(pair.sample(access, calls, round)?);
        if let Some(floor) = &mut floor {
            floors.push(slowest(world, floor.sample(true))?);
        }
    }
    pair.window.free()?;
    Ok((median(seconds), floor.map(|_| median(floors))))
}
