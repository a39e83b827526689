//! Whole jobs over libfabric: on the stand-ins for its providers, and over TCP beside a team that fails.

#[path = "../../stand-ins/fabric/host.rs"]
mod host;
#[path = "../../stand-ins/harness.rs"]
mod stand_in;
mod support;

use allhands::{Call, ErrorKind, Result, Team};
use rustix::process::{Signal, getpid, kill_process};
use stand_in::StandIn;
use std::path::PathBuf;
use std::time::Duration;
use support::{ALLHANDS, Job, assert_mentions};

const FOUR_CARDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../stand-ins/fabric/machine.xml");

/// Elements of a block that is more than the kernel buffers.
const LONG: usize = 2 << 20;

/// A rank for each letter, which names its node. The transport is left to `auto`.
fn job_on(provider: &'static str, nodes: &str) -> (Job, StandIn) {
    let network = StandIn::new(&["fabric"], &host::with(provider));
    let job = Job::new(nodes.len()).set("ALLHANDS_NODES", nodes);
    (network.variables.iter().fold(job, |job, (name, value)| job.set(name, value)), network)
}

#[test]
fn check_passes_on_every_provider() {
    for (provider, nodes) in [("cxi", "AAB"), ("efa", "ABC"), ("opx", "AB"), ("psm2", "AB")] {
        let (job, network) = job_on(provider, nodes);
        let report = job.program(&[ALLHANDS, "check", "--quick"]).succeeded().stdout;
        assert_mentions(&report, &[&format!("ofi:{provider},"), "sections passed"]);
        assert!(network.counts("closed", "dropped").iter().all(|&dropped| dropped == 0), "{}", network.log());
    }
}

#[test]
fn a_nodes_ranks_spread_over_the_cards_on_their_sockets() {
    for (provider, domains) in [
        ("cxi", ["cxi2", "cxi3", "cxi0", "cxi1"]),
        ("efa", ["rdmap3s0-rdm", "rdmap4s0-rdm", "rdmap1s0-rdm", "rdmap2s0-rdm"]),
    ] {
        let (job, network) = job_on(provider, "AAAAB");
        job.set("ALLHANDS_TOPOLOGY", FOUR_CARDS).set("ALLHANDS_RAILS", "1").run(|| allhands::init()?.barrier());
        for (rank, domain) in domains.iter().enumerate() {
            assert_mentions(network.log(), &[&format!("rank {rank} opened {domain}:")]);
        }
    }
}

/// A job whose ranks can wait for each other outside the library.
fn job_with_files(nodes: &str) -> (Job, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (Job::on(nodes).set("FOLDER", folder.path().to_str().unwrap()), folder)
}

fn file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("FOLDER").unwrap()).join(name)
}

fn announce(name: &str) {
    std::fs::write(file(name), "").unwrap();
}

fn stay_away_until(name: &str) {
    while !file(name).exists() {
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn block(rank: usize) -> Vec<u32> {
    (0..LONG as u32).map(|index| index * 8 + rank as u32).collect()
}

fn is_gathered(all: &[u32]) -> bool {
    all.chunks(LONG).enumerate().all(|(rank, found)| found == block(rank))
}

fn gather_blocks(team: &Team) -> Result<()> {
    let mut all = vec![0; LONG * team.size()];
    team.allgather(block(team.rank()), &mut all)?;
    assert!(is_gathered(&all));
    Ok(())
}

#[test]
fn a_team_goes_on_in_mid_transfer_when_another_of_the_same_ranks_fails() {
    let (job, _folder) = job_with_files("ABC");
    job.run(|| {
        let world = allhands::init()?;
        let (rank, doomed) = (world.rank(), world.duplicate()?);
        gather_blocks(&doomed)?;
        gather_blocks(&world)?;
        let healthy = world.start(Call::allgather(block(rank), vec![0; 3 * LONG]));
        // Rank 2 has been granted room in both calls, and is not there to give up the one that fails.
        if rank == 2 {
            ["failed 0", "failed 1"].into_iter().for_each(stay_away_until);
        }
        let count = LONG + usize::from(rank == 1);
        let mut returned = vec![0; 3 * count];
        let error = doomed.allgather(vec![1_u32; count], &mut returned).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch, "{error}");
        returned.fill(7);
        announce(&format!("failed {rank}"));

        assert!(is_gathered(&healthy.wait()?.1));
        gather_blocks(&world)?;
        gather_blocks(&world.duplicate()?)?;
        assert!(returned.iter().all(|&it| it == 7));
        Ok(())
    });
}

#[test]
fn a_team_goes_on_when_a_rank_of_another_dies_in_mid_transfer() {
    let finished = Job::on("ABC").option("--keep-going").attempt(|| {
        let world = allhands::init()?;
        let pair = world.subset(&[0, 1])?;
        gather_blocks(&world)?;
        let mut doomed = world.start(Call::allgather(block(world.rank()), vec![0; 3 * LONG]));
        let Some(pair) = pair else {
            assert!(!doomed.test()?);
            kill_process(getpid(), Signal::KILL).unwrap();
            unreachable!();
        };
        gather_blocks(&pair)?;
        assert_eq!(doomed.wait().unwrap_err().peer(), Some(2));
        gather_blocks(&pair)?;
        println!("went on");
        pair.free()
    });
    assert_eq!(finished.stdout.matches("went on").count(), 2, "{finished}");
}

#[test]
fn a_team_goes_on_after_a_get_has_timed_out() {
    let (job, _folder) = job_with_files("AB");
    job.set("ALLHANDS_TIMEOUT", "3").run(|| {
        let world = allhands::init()?;
        let (window, mut returned) = (world.window::<u32>(LONG)?, vec![0; LONG]);
        window.get(1 - world.rank(), 0, &mut returned)?;
        world.barrier()?;
        if world.rank() == 0 {
            stay_away_until("left");
            assert_eq!(window.get(1, 0, &mut returned).unwrap_err().kind(), ErrorKind::Timeout);
            announce("failed");
        } else {
            announce("left");
            stay_away_until("failed");
        }
        returned.fill(7);
        gather_blocks(&world)?;
        assert!(returned.iter().all(|&it| it == 7));
        Ok(())
    });
}

#[test]
fn teams_that_come_and_go_reuse_their_connections() {
    Job::on("AB").run(|| {
        let world = allhands::init()?;
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let mut counts = Vec::new();
        for _ in 0..20 {
            let team = world.duplicate()?;
            team.allgather(vec![1_u8; 1 << 20], &mut vec![0; 2 << 20])?;
            team.free()?;
            counts.push(descriptors());
        }
        // A probe of a slow peer takes a few for a moment.
        assert!(counts[19] <= counts[0] + 4, "{counts:?}");
        Ok(())
    });
}
