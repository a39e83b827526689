//! A whole job in one process: the real engine on real lanes, with the seeded simulated link between its nodes.

use super::{Runtime, Team, Threads};
use crate::Result;
use crate::engine::{Config, Engine, World};
use allhands_coll::placement::{Placement, Seat};
use allhands_coll::selection::Conditions;
use allhands_transport::WorldRank;
use allhands_transport::network::simulated::{Fabric, Faults};
use allhands_transport::node::Node;
use std::sync::Arc;

/// The ranks of a simulated job. One thread may step them all, or each may have its own.
pub struct Simulation {
    /// The link, to count its traffic or to break it.
    pub fabric: Fabric,
    /// Each rank's world team.
    pub ranks: Vec<Team>,
}

impl Simulation {
    /// A job with a rank for each seat.
    pub fn new(seed: u64, seats: &[Seat], faults: Faults, config: &Config) -> Result<Self> {
        let (fabric, placement) =
            (Fabric::new(seed, seats.len() as u32, faults), Placement::new(seats.iter().copied()));
        let has_network = placement.nodes().len() > 1;
        let conditions = Conditions {
            network: has_network.then(|| "simulated".to_owned()),
            can_pull: true,
            ..Conditions::default()
        };
        let seats: Arc<[Seat]> = seats.into();
        let mut ranks: Vec<Option<Team>> = vec![None; seats.len()];
        for members in placement.nodes() {
            let members: Vec<WorldRank> = members.iter().copied().map(WorldRank).collect();
            for (mut node, &rank) in Node::in_process(&members, config.segment_bytes())?.into_iter().zip(&members) {
                node.set_crowded(true);
                let network = has_network.then(|| fabric.endpoint(rank));
                let world =
                    World { rank, key: seed, seats: seats.clone(), conditions: conditions.clone(), node, network };
                // SAFETY: the thread level is not single.
                let runtime = unsafe { Runtime::new(Engine::new(world, config.clone()), None, Threads::Multiple) }?;
                ranks[rank.0 as usize] = Some(Team::world(runtime)?);
            }
        }
        Ok(Self { fabric, ranks: ranks.into_iter().flatten().collect() })
    }

    /// Advances each rank once, and says whether all are idle.
    pub fn step(&self) -> bool {
        let idle = self.ranks.iter().filter(|rank| rank.runtime().test(|engine| engine.is_idle()));
        idle.count() == self.ranks.len()
    }
}

/// No rank waits for the others to free their teams, since one thread may be driving them all.
impl Drop for Simulation {
    fn drop(&mut self) {
        self.ranks.iter().for_each(|rank| rank.runtime().abandon("the simulation ended"));
    }
}
