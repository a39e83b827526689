//! What many teams and many open calls cost, and what they share.

use crate::{faults, force, forced, is_over, open, pass, settle, simulate, start};
use allhands_coll::shape::Collective::*;
use allhands_engine::call::Call;
use allhands_engine::engine::Config;
use allhands_engine::team::Team;
use allhands_engine::team::simulation::Simulation;
use allhands_engine::way::Way;
use allhands_selftest::{Case, Trial};
use allhands_transport::shm::ring::Geometry;
use fastrand::Rng;

/// Teams of three ranks whose bcasts are flat.
fn flat_teams(job: &Simulation, count: u64) -> Vec<Vec<Team>> {
    let teams = Vec::from_iter((1..=count).map(|key| open(job, &[0, 1, 2], None, key)));
    teams.iter().for_each(|team| force(team, &forced(Bcast, "flat", 0)));
    teams
}

/// Runs a bcast on each team. Their ranks start in a random order, or else the lowest rank of all teams first.
fn bcast_on_all<'a>(
    job: &Simulation,
    teams: &'a [Vec<Team>],
    random: &mut Rng,
    bytes: impl Fn(&mut Rng) -> usize,
    is_by_rank: bool,
) -> Vec<Trial<'a>> {
    let mut calls = Vec::new();
    for team in teams {
        let case = Case::new(Bcast, bytes(random), random.u64(..));
        calls.extend(team.iter().map(|rank| (rank, Trial::new(&case, rank.members(), 0))));
    }
    random.shuffle(&mut calls);
    if is_by_rank {
        calls.sort_by_key(|(rank, _)| rank.members().rank);
    }
    for (rank, trial) in &mut calls {
        let call_id = start(rank, trial);
        _ = random.bool() && is_over(rank, call_id);
    }
    settle(job);
    calls.into_iter().map(|(_, trial)| trial).collect()
}

/// There are far more teams than rings, and than lanes on the first shelf. Readers take their time, so rings change
/// hands and pieces spill.
#[test]
fn teams_with_unread_long_pieces_share_the_rings() {
    let most = Geometry::default().rings;
    for (seed, rings, way) in [(0, 1, Way::Ring), (1, 3, Way::Ring), (2, most, Way::Ring), (3, most, Way::Rotating)] {
        let node = Geometry { rings, ..Geometry::default() };
        let job = simulate(seed, "AAA", faults(0), &Config { node, copy: Some(way), ..Config::default() });
        let (teams, random) = (flat_teams(&job, 200), &mut Rng::with_seed(seed));
        let bytes = |random: &mut Rng| {
            let longest = if random.u8(..8) == 0 { 300_000 } else { 16_000 };
            random.usize(200..longest)
        };
        for round in 0..4 {
            let trials = bcast_on_all(&job, &teams, random, bytes, round % 2 == 0);
            trials.iter().for_each(|trial| assert_eq!(trial.verify(), Ok(()), "{rings} rings, round {round}"));
        }
    }
}

/// Each team leaves rings behind with pieces that a slow reader has yet to read, and the others look for free ones.
#[test]
fn a_rotating_team_takes_no_ring_with_unread_pieces() {
    for seed in 0..6 {
        let node = Geometry { rings: 4 + seed as usize, ring_bytes: 32 << 10, ..Geometry::default() };
        let config = Config { node, max_chunk: 16 << 10, copy: Some(Way::Rotating), ..Config::default() };
        let job = simulate(seed, "AAA", faults(0), &config);
        let (teams, random) = (flat_teams(&job, 3), &mut Rng::with_seed(seed));
        for round in 0..60 {
            let trials = bcast_on_all(&job, &teams, random, |random| random.usize(16 << 10..100_000), false);
            trials.iter().for_each(|trial| assert_eq!(trial.verify(), Ok(()), "seed {seed}, round {round}"));
        }
    }
}

#[test]
fn freed_teams_return_while_a_call_is_open() {
    for nodes in ["AAA", "ABA"] {
        let job = simulate(0, nodes, faults(0).calm(), &Config { max_channels: 16, ..Config::default() });
        // SAFETY: a barrier has no buffers.
        let barrier = |rank: usize| unsafe { job.ranks[rank].start(&Call::new(Barrier)) }.unwrap();
        let open_call = barrier(0);
        (1..=1000).for_each(|key| pass(&open(&job, &[0, 1, 2], None, key), &Case::new(Allreduce, 1, key)));
        assert!(!is_over(&job.ranks[0], open_call));
        (1..3).for_each(|rank| _ = barrier(rank));
        settle(&job);
    }
}

/// The turns that rank 0 takes to test each of its open calls in vain, and then to complete them in some order.
fn turns(calls: usize, arrange: fn(&mut [usize])) -> u64 {
    let job = simulate(0, "AA", faults(0), &Config::default());
    // SAFETY: a barrier has no buffers.
    let persist = |rank: usize| unsafe { job.ranks[rank].persist(&Call::new(Barrier), false) }.unwrap();
    let [own, theirs] = [0, 1].map(|rank| Vec::from_iter((0..calls).map(|_| persist(rank))));
    // SAFETY: as above.
    let started = Vec::from_iter(own.iter().map(|call| unsafe { call.start() }.unwrap().expect("it lacks its peer")));
    let (mut order, test) = (Vec::from_iter(0..calls), |call: usize| own[call].team().test(started[call]));
    arrange(&mut order);
    assert!(order.iter().all(|&call| test(call).is_none()));
    for &call in &order {
        // SAFETY: as above.
        assert_eq!(unsafe { theirs[call].start() }, Ok(None));
        assert_eq!(test(call), Some(Ok(())));
    }
    job.ranks[0].runtime().with(|engine| engine.turns_taken())
}

#[test]
fn the_work_of_open_calls_is_linear_in_their_number() {
    let orders: [fn(&mut [usize]); 3] = [|_| {}, <[usize]>::reverse, |order| Rng::with_seed(1).shuffle(order)];
    for arrange in orders {
        let [few, many] = [100, 1000].map(|calls| turns(calls, arrange));
        assert!(few >= 100 && many <= 12 * few, "100 calls took {few} turns, and 1,000 took {many}");
    }
}
