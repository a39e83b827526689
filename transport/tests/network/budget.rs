//! Traffic to more peers than a rank may have queue pairs for.

use crate::harness::{Job, PATIENCE, control, noise, put};
use crate::mlx5::on_mlx5;
use allhands_transport::WorldRank;
use allhands_transport::network::*;
use std::collections::VecDeque;
use std::time::Instant;

/// Every rank sends every kind of request to random peers, and ranks poll in fits and starts.
fn exchange(job: &mut Job, ranks: u32, seed: u64) {
    const EACH: usize = 60;
    const BYTES: usize = 300;
    let total = ranks as usize * EACH;
    let (mut random, data) = (fastrand::Rng::with_seed(seed), noise(seed as usize, total * BYTES));
    let sources = Vec::from_iter((0..ranks).map(|rank| job.memory(rank, data.len(), Access::RemoteAll)));
    let targets = Vec::from_iter((0..ranks).map(|rank| job.memory(rank, data.len(), Access::RemoteWrite)));
    sources.iter().for_each(|source| source.write(0, &data));
    let mut unsent = vec![VecDeque::new(); ranks as usize];
    (0..total).for_each(|number| unsent[number / EACH].push_back((number, random.u32(..ranks))));
    let (mut expected, mut landed, start) = (vec![Vec::new(); ranks as usize], Vec::new(), Instant::now());
    while unsent.iter().any(|left| !left.is_empty()) || job.events.iter().zip(&expected).any(|(a, b)| a.len() < b.len())
    {
        assert!(start.elapsed() < PATIENCE, "seed {seed}: {unsent:?} are left");
        let from = random.usize(..ranks as usize);
        let network = job.network(from as u32);
        // The first few are tried side by side, as the link does with what was refused.
        let mut tries = 0..8;
        unsent[from].retain(|&(number, to)| {
            let (token, offset, peer) = (Token(number as u64), number * BYTES, WorldRank(to));
            let (source, target) = (sources[from].local(offset, BYTES), targets[to as usize].remote(offset));
            let completion = [Completion::Eventually, Completion::Sent, Completion::Delivered][number % 3](token);
            // SAFETY: the memory lives as long as the job.
            let posted = unsafe {
                match number % 5 {
                    _ if tries.next().is_none() => return true,
                    0 => network.send_control(peer, &data[offset..][..number % BYTES]),
                    1 => network.get(
                        peer,
                        sources[to as usize].remote(offset),
                        targets[from].local(offset, BYTES),
                        token,
                    ),
                    _ => network.put(put(to, source, target, Some(number as u32), completion)),
                }
            };
            if posted.unwrap() == Posted::Busy {
                return true;
            }
            match number % 5 {
                0 => expected[to as usize].push(control(from as u32, &data[offset..][..number % BYTES])),
                1 => landed.push((from, offset)),
                _ => {
                    landed.push((to as usize, offset));
                    expected[to as usize].push(Event::Signal(number as u32));
                }
            }
            expected[from].extend((number % 5 != 0).then_some(Event::Done(token)));
            false
        });
        network.hasten().unwrap();
        job.poll(from as u32);
    }
    job.linger();
    for (found, expected) in job.events.iter_mut().zip(&mut expected) {
        found.sort_by_cached_key(|event| format!("{event:?}"));
        expected.sort_by_cached_key(|event| format!("{event:?}"));
        assert_eq!(std::mem::take(found), *expected, "seed {seed}");
    }
    assert!(landed.into_iter().all(|(rank, offset)| targets[rank].read(offset, BYTES) == data[offset..][..BYTES]));
}

#[test]
fn ranks_share_max_qp_and_everything_arrives_exactly_once() {
    let body = || exchange(&mut Job::open("verbs", 12, |_| {}), 12, 1);
    let Some(network) = on_mlx5(&[("STAND_IN_MAX_QP", "72")], body) else { return };
    assert_eq!(network.counts("closed", "refused_pairs"), [0; 12]);
    // Four connections, and the queue pair for datagrams.
    assert_eq!(network.counts("closed", "most_pairs"), [5; 12]);
    assert!(network.counts("closed", "connections").iter().all(|&connections| connections >= 11));
}

fn exchange_with_two_connections(seed: u64) {
    exchange(&mut Job::open("verbs", 5, |options| options.connections = Some(2)), 5, seed);
}

#[test]
fn two_connections_are_enough_although_greetings_are_lost() {
    let seeds = || 0..std::env::var("TEST_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    let body = || seeds().for_each(exchange_with_two_connections);
    let Some(network) = on_mlx5(&[("STAND_IN_DATAGRAM_LOSS", "15")], body) else { return };
    assert!(network.counts("closed", "most_pairs").iter().all(|&pairs| pairs == 3));
}

#[test]
#[ignore = "needs an RDMA device"]
fn two_connections_are_enough_on_a_device() {
    exchange_with_two_connections(1);
}

#[test]
fn a_rank_makes_do_with_what_other_programs_leave() {
    // Each rank has a device to itself, of whose queue pairs four are free.
    let settings = [("STAND_IN_DEVICES", "6"), ("STAND_IN_MAX_QP", "1000"), ("STAND_IN_TAKEN_QP", "996")];
    let body = || exchange(&mut Job::open("verbs", 6, |options| options.rails = 1), 6, 2);
    let Some(network) = on_mlx5(&settings, body) else { return };
    assert_eq!(network.counts("closed", "refused_pairs"), [1; 6]);
}

#[test]
fn a_peer_that_is_absent_or_gone_keeps_nobody_else_from_a_connection() {
    on_mlx5(&[], || {
        let mut job = Job::open("verbs", 7, |options| options.connections = Some(2));
        let greet = |job: &mut Job, peer| {
            let start = Instant::now();
            let mut is_sent = false;
            while job.events[peer as usize].is_empty() {
                assert!(start.elapsed() < PATIENCE, "rank {peer} is not reached");
                is_sent = is_sent || job.network(0).send_control(WorldRank(peer), b"").unwrap() == Posted::Yes;
                job.poll(0);
                job.poll(peer);
            }
        };
        // Rank 1 never answers, rank 2 leaves the library, and the others close their networks.
        assert_eq!(job.network(0).send_control(WorldRank(1), b"").unwrap(), Posted::Busy);
        greet(&mut job, 2);
        for peer in 3..7 {
            greet(&mut job, peer);
            job.exit(peer);
        }
        assert_eq!(job.events[0], []);
        job.send(2, 0, b"back");
        job.expect(0, control(2, b"back"));
        job.probe_until_lost(0, 3);
    });
}

#[test]
fn too_many_ranks_for_max_qp_are_refused_at_once() {
    on_mlx5(&[("STAND_IN_MAX_QP", "100")], || {
        let refusal = verbs::open(&Options::new(WorldRank(0), 64, 1), Box::new(|_| unreachable!())).err().unwrap();
        assert!(refusal.to_string().contains("100 queue pairs (max_qp) are too few for the 64 ranks"), "{refusal}");
    });
}
