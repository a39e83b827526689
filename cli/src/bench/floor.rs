//! The floor under any collective on a node: two ranks passing a bare cache line.

use crate::internal::Internal;
use allhands::{InPlace, Team};
use allhands_transport::node::{Extent, Mapping};
use anyhow::Result;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

/// Each rank writes a ring of lines, so that a write does not wait for the read before it.
const LINES: usize = 64;
/// Processors fetch lines in pairs.
const PITCH: usize = 128;
/// The passes in one sample.
const PASSES: u32 = 2000;
const CROWDED_PASSES: u32 = 20;

/// The lines of rank 0 and of the next rank on its node.
pub(super) struct Floor {
    /// On those two ranks: the lines, and which of the two this is.
    lines: Option<(Mapping, usize)>,
    is_crowded: bool,
    turn: u64,
}

impl Floor {
    /// There is none if rank 0 is alone on its node.
    pub(super) fn new(world: &Team) -> Result<Option<Self>> {
        let (team, runtime) = (world.engine_team(), world.engine_team().runtime());
        let Some(&partner) = team.members().placement.node_mates(0).get(1) else { return Ok(None) };
        let mut extent = [Extent { offset: 0, bytes: 0 }];
        if world.rank() == 0 {
            extent = [runtime.with(|engine| engine.node().allocate(2 * LINES * PITCH))?];
        }
        world.bcast(&mut extent, 0)?;
        let side = [0, partner as usize].iter().position(|&rank| rank == world.rank());
        let lines = side.map(|side| runtime.with(|engine| engine.node().map(0, extent[0])).map(|lines| (lines, side)));
        let mut is_crowded = [u8::from(runtime.with(|engine| engine.node().is_crowded()))];
        world.allreduce(InPlace, &mut is_crowded, allhands::Op::Max)?;
        Ok(Some(Self { lines: lines.transpose()?, is_crowded: is_crowded[0] != 0, turn: 0 }))
    }

    /// The mean seconds of one pass. Either one rank writes and the other sees it, as under a rooted call, or both do
    /// both at once.
    pub(super) fn sample(&mut self, is_one_way: bool) -> f64 {
        let Some((lines, side)) = &self.lines else { return 0.0 };
        let passes = if self.is_crowded { CROWDED_PASSES } else { PASSES };
        let start = Instant::now();
        for turn in self.turn + 1..=self.turn + u64::from(passes) {
            let line = |side: usize| {
                let offset = (side * LINES + turn as usize % LINES) * PITCH;
                // SAFETY: the offset is aligned and within the mapping, which is only accessed as atomics.
                unsafe { AtomicU64::from_ptr(lines.start().add(offset).cast()) }
            };
            let is_my_turn = turn as usize % 2 == *side;
            if !is_one_way || is_my_turn {
                // Release pairs with the other rank's Acquire below.
                line(*side).store(turn, Release);
            }
            while (!is_one_way || !is_my_turn) && line(1 - side).load(Acquire) < turn {
                if self.is_crowded {
                    std::thread::yield_now();
                }
            }
        }
        self.turn += u64::from(passes);
        start.elapsed().as_secs_f64() / f64::from(passes)
    }
}
