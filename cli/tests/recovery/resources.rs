//! What failed teams held comes back.

use crate::processes::sum_ranks;
use crate::{die, job, lines, variable};
use allhands::{Call, Op};

const SHRINKS: usize = 50;

/// This process's descriptors and mappings, and the KiB of its own memory and of its shared memory's files.
fn usage() -> [usize; 4] {
    use std::os::unix::fs::MetadataExt;
    let descriptors: Vec<_> = std::fs::read_dir("/proc/self/fd").unwrap().map(|it| it.unwrap().path()).collect();
    let is_shared =
        |path: &&std::path::PathBuf| path.read_link().is_ok_and(|it| it.to_string_lossy().contains("memfd"));
    let shared = descriptors.iter().filter(is_shared).map(|it| it.metadata().unwrap().blocks() as usize / 2).max();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let own = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    [descriptors.len(), std::fs::read_to_string("/proc/self/maps").unwrap().lines().count(), own, shared.unwrap()]
}

/// Each round leaves a window, a second team and a long call behind. With `DEATHS`, it also loses a rank.
#[test]
fn fifty_shrinks_leave_nothing_behind() {
    for (nodes, deaths) in [("a".repeat(SHRINKS + 2), "1"), ("aabc".to_owned(), "0")] {
        let finished = job(&nodes).set("DEATHS", deaths).set("ALLHANDS_MAX_TEAMS", "12").attempt(|| {
            let (mut team, mut warm) = (allhands::init()?, [0; 4]);
            for round in 0..SHRINKS {
                let (_window, _other) = (team.window::<u8>(256 << 10)?, team.duplicate()?);
                sum_ranks(&team, 20_000)?;
                assert!(team.agree(true)?);
                if variable("DEATHS", 0) == 1 && team.rank() == team.size() - 1 {
                    die();
                }
                let ones = || vec![1u8; 200_000];
                let unmatched = (team.rank() > 0).then(|| team.start(Call::allreduce(ones(), ones(), Op::Sum)));
                team = team.shrink()?.0;
                assert!(unmatched.is_none_or(|it| it.wait().is_err()));
                // By now the cache of the plans of former teams is full.
                if round == 19 {
                    warm = usage();
                }
            }
            team.barrier()?;
            let last = usage();
            println!("usage: {warm:?} after 20 shrinks, {last:?} after {SHRINKS}");
            // The windows alone would take 7,680 KiB if they were kept.
            let allowance = [2, 16, 1024, 1024];
            assert!((0..4).all(|it| last[it] <= warm[it] + allowance[it]), "{warm:?} has grown to {last:?}");
            Ok(())
        });
        let usage = lines(&finished, "usage: ");
        assert_eq!(usage.len(), if deaths == "1" { 2 } else { 4 }, "{finished}");
        println!("{} ranks: {}", nodes.len(), usage[0]);
    }
}
