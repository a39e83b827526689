//! The data of a section that moves words between ranks, and the first of them that was wrong.

use allhands::Team;

pub(super) struct Trial<'a> {
    pub(super) team: &'a Team,
    seed: u64,
    comparisons: usize,
    fault: Option<String>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(team: &'a Team, seed: u64) -> Self {
        Self { team, seed, comparisons: 0, fault: None }
    }

    /// What a rank sends in a round.
    pub(super) fn words(&self, rank: usize, round: usize, length: usize) -> Vec<u64> {
        let first = allhands_engine::engine::mix(self.seed, (rank as u64) << 32 | round as u64);
        (0..length as u64).map(|index| first.wrapping_add(index)).collect()
    }

    pub(super) fn compare(&mut self, what: &str, found: &[u64], expected: &[u64]) {
        let (rank, length) = (self.team.rank(), expected.len());
        self.comparisons += 1;
        if found.len() != length {
            self.fault.get_or_insert(format!("{what} on rank {rank}: {} words, and should be {length}", found.len()));
        } else if let Some(index) = (0..length).find(|&index| found[index] != expected[index]) {
            let (found, expected) = (found[index], expected[index]);
            self.fault.get_or_insert(format!(
                "{what} on rank {rank}: word {index} of {length} is {found:#x}, and should be {expected:#x}"
            ));
        }
    }

    /// What this rank did, or the first thing that was wrong here.
    pub(super) fn verdict(self, what: &str) -> Result<String, String> {
        self.fault.map_or(Ok(format!("{what}, {} cases", self.comparisons)), Err)
    }
}
