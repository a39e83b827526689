//! Sends, receives, the sparse exchange and active messages.

mod active;
mod campaign;
mod forms;
mod mistakes;
mod processes;
#[path = "../support/mod.rs"]
mod support;

/// Two ranks of one node, and two of different nodes.
const PAIRS: [&str; 2] = ["AA", "AB"];
/// In words: more than any eager message has.
const LONG: usize = 40_000;

/// Words that differ from those of any other `seed`.
fn words(seed: usize, count: usize) -> Vec<u64> {
    (0..count).map(|index| (seed << 32 | index) as u64).collect()
}
