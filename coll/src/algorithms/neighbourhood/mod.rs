//! The collectives along the edges of a grid or a graph.
//!
//! Block `j` of the input belongs to the rank's `j`th destination, and block `i` of the output to its `i`th source. The
//! input of an allgather is block 0. In the costs, d is the rank's degree.

pub mod allgather;
pub mod alltoall;

use super::{Algorithm, Call};
use crate::placement::Neighbours;
use crate::schedule::Builder;

/// An algorithm for teams whose ranks have neighbours.
const fn along_edges(name: &'static str, build: fn(&mut Builder, &Call)) -> Algorithm {
    Algorithm {
        applies: |_, _, placement| match (0..placement.size()).any(|rank| placement.neighbours(rank).is_some()) {
            true => Ok(()),
            false => Err("the team is no grid and no graph".into()),
        },
        ..Algorithm::new(name, build)
    }
}

fn neighbours<'a>(call: &Call<'a>) -> &'a Neighbours {
    call.placement.neighbours(call.rank).expect("the algorithm applies")
}
