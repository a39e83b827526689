//! Reduce: the root gets the reduction of everybody's vector.

pub mod flat;
pub mod flat_split;
pub mod reduce_scatter_gather;
pub mod tree;
