//! What is particular to verbs. These need an RDMA device and one test thread: ci/cluster/verbs-transport runs them.

use crate::harness::{Job, PATIENCE, control, noise, put};
use crate::verbs_rig::{Child, MEMORY_BYTES, Rank, connected_pair, options};
use allhands_transport::network::verbs::{self, Verbs};
use allhands_transport::network::{Access, Completion, Event, MAX_CONTROL_BYTES, Network, Options, Posted, Token};
use allhands_transport::{Error, WorldRank};
use rustix::process::{Resource, Rlimit, setrlimit};
use std::time::{Duration, Instant};

/// The promised time in which a death is known.
const DEATH_IS_KNOWN: Duration = Duration::from_secs(5);
/// Longer than a NIC retries a packet that nobody acknowledges, under the link timeout of these tests.
const BEYOND_RETRIES: Duration = Duration::from_millis(2500);

fn open_alone(options: &Options) -> allhands_transport::Result<Verbs> {
    Verbs::open(options, Box::new(|_| unreachable!())).map(|(network, _)| network)
}

#[test]
#[ignore = "needs an RDMA device"]
fn an_eager_put_is_one_work_request_and_needs_no_answer() {
    let (mut sender, mut receiver) = connected_pair();
    let (before, receivers) = (sender.network.counts(), receiver.network.counts());
    // Neither side polls, so there is no round trip.
    for word in 0..32 {
        let target = receiver.region.remote.offset(8 * word);
        assert_eq!(sender.put_word(1, target, word as u64 + 100, Completion::Inline), Posted::Yes);
        if word % 8 == 7 {
            assert!(!sender.network.is_drained());
            sender.network.flush().unwrap();
        }
    }
    receiver.until(|rank| rank.events.len() == 32);
    assert!((0..32).all(|word| receiver.word(word) == word as u64 + 100));
    let after = sender.network.counts();
    assert_eq!(after.work_requests - before.work_requests, 32);
    assert_eq!(after.doorbells - before.doorbells, 4);
    assert_eq!(after.signalled - before.signalled, 2);
    assert_eq!(receiver.network.counts(), receivers);
}

#[test]
#[ignore = "needs an RDMA device"]
fn ranks_that_all_connect_at_once_make_one_queue_pair_for_each_peer() {
    const RANKS: u32 = 5;
    let mut ranks: Vec<_> = (0..RANKS).map(|rank| Rank::open(&options(rank))).collect();
    let targets: Vec<_> = ranks.iter().map(|rank| rank.region.remote).collect();
    let mut unsent: Vec<_> = (0..RANKS).flat_map(|from| (0..RANKS).map(move |to| (from, to))).collect();
    unsent.iter().for_each(|&(from, to)| ranks[from as usize].learn(to, ranks[to as usize].network.address()));
    let start = Instant::now();
    // Every request is out before anybody polls.
    while ranks.iter().any(|rank| rank.events.len() < RANKS as usize) {
        unsent.retain(|&(from, to)| {
            ranks[from as usize].put_word(to, targets[to as usize], from.into(), Completion::Inline) == Posted::Busy
        });
        ranks.iter_mut().for_each(Rank::poll);
        assert!(start.elapsed() < PATIENCE, "{unsent:?} never connected");
    }
    for rank in &ranks {
        assert!((0..RANKS).all(|from| rank.events.contains(&Event::Signal(from))), "{:?}", rank.events);
        assert_eq!(rank.network.counts().connections, RANKS.into());
    }
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_flood_of_small_puts_overruns_nothing() {
    const PUTS: usize = 100_000;
    let (mut sender, mut receiver) = connected_pair();
    let (target, mut sent) = (receiver.region.remote, 0);
    let mut flood = |sender: &mut Rank| {
        let completion = |sent| Completion::Eventually(Token(sent as u64));
        while sent < PUTS && sender.put_word(1, target.offset(8 * sent), sent as u64, completion(sent)) == Posted::Yes {
            sent += 1;
        }
        sent
    };
    // First at a peer that does not poll.
    let start = Instant::now();
    sender.until(|sender| {
        assert!(flood(sender) < 5000, "nothing holds the sender back");
        start.elapsed() > Duration::from_millis(500)
    });
    sender.until(|sender| {
        receiver.poll();
        if flood(sender) == PUTS {
            sender.network.hasten().unwrap();
        }
        sender.events.len() >= PUTS && receiver.events.len() >= PUTS
    });
    assert!(sender.events.iter().cloned().eq((0..PUTS as u64).map(|token| Event::Done(Token(token)))));
    assert!(receiver.events.iter().cloned().eq((0..PUTS as u32).map(Event::Signal)));
    assert!((0..PUTS).all(|word| receiver.word(word) == word as u64));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_peer_that_does_not_poll_holds_up_only_its_own_messages() {
    let (mut sender, idle) = connected_pair();
    let mut other = Rank::open(&options(2));
    sender.learn(2, other.network.address());
    let (message, start) = ([7; MAX_CONTROL_BYTES], Instant::now());
    sender.until(|sender| {
        while sender.network.send_control(WorldRank(1), &message).unwrap() == Posted::Yes {}
        start.elapsed() > Duration::from_secs(1)
    });
    sender.until(|sender| {
        other.poll();
        sender.network.send_control(WorldRank(2), &message).unwrap() == Posted::Yes
    });
    sender.network.flush().unwrap();
    other.until(|rank| !rank.events.is_empty());
    assert_eq!(other.events, [Event::Control { peer: WorldRank(0), bytes: message[..].into() }]);
    sender.network.sever(WorldRank(1));
    drop(idle);
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_fork_leaves_the_parents_transfers_whole() {
    let (mut sender, mut receiver) = connected_pair();
    sender.fill(1);
    receiver.fill(2);
    let target = receiver.region.remote;
    let sleeper = Child::fork(|| std::thread::sleep(Duration::from_secs(60)));
    // SAFETY: the child never touches the originals again.
    assert!(Child::fork(|| unsafe { drop((std::ptr::read(&sender), std::ptr::read(&receiver))) }).succeeds());
    // Were the pages shared with the sleeper, these writes would move them away from the NIC.
    sender.fill(3);
    receiver.fill(4);
    assert_eq!(sender.put_all(1, target, Completion::Delivered(Token(1))), Posted::Yes);
    sender.until(|rank| !rank.events.is_empty());
    assert_eq!(sender.events, [Event::Done(Token(1))]);
    assert!((0..MEMORY_BYTES / 8).all(|word| receiver.word(word) == u64::from_ne_bytes([3; 8])));
    drop(sleeper);
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_stopped_peer_lives_and_a_killed_one_returns_every_token() {
    let (child, address, target) = Child::rank();
    let mut rank = Rank::open(&options(0));
    rank.learn(1, address);
    rank.connect(1, target, || ());
    child.stop();
    // Enough to use up its receives, so that tokens are still out when it dies.
    let (mut issued, start) = (0, Instant::now());
    while start.elapsed() < BEYOND_RETRIES {
        while rank.put_word(1, target, 0, Completion::Eventually(Token(issued))) == Posted::Yes {
            issued += 1;
        }
        assert!(!rank.finds_dead(1, Duration::from_millis(1)), "{:?}", rank.loss());
    }
    drop(child);
    assert!(rank.finds_dead(1, DEATH_IS_KNOWN));
    let returned = rank.events.iter().filter_map(|event| match event {
        Event::Done(token) | Event::Abandoned(token) => Some(token.0),
        _ => None,
    });
    assert!(returned.eq(0..issued));
    assert!(rank.events.contains(&Event::Abandoned(Token(issued - 1))));
    assert!(matches!(rank.network.send_control(WorldRank(1), b""), Err(Error::Lost { peer: WorldRank(1), .. })));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_probe_alone_tells_a_stopped_peer_from_a_killed_one() {
    for connected in [true, false] {
        let (child, address, target) = Child::rank();
        // A death is known long before the NIC gives up.
        let mut rank = Rank::open(&Options { link_timeout: Duration::from_secs(60), ..options(0) });
        rank.learn(1, address);
        if connected {
            rank.connect(1, target, || ());
        }
        child.stop();
        assert!(!rank.finds_dead(1, BEYOND_RETRIES), "{:?}", rank.loss());
        drop(child);
        assert!(rank.finds_dead(1, DEATH_IS_KNOWN), "connected: {connected}");
    }
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_peer_that_asks_and_then_leaves_the_library_is_not_taken_for_dead() {
    let (mut asker, mut other) = (Rank::open(&options(0)), Rank::open(&options(1)));
    asker.learn(1, other.network.address());
    asker.until(|asker| {
        assert_eq!(asker.put_word(1, other.region.remote, 1, Completion::Inline), Posted::Busy);
        other.poll();
        other.network.counts().connections == 1
    });
    let target = asker.region.remote;
    assert_eq!(other.put_word(0, target, 9, Completion::Inline), Posted::Busy);
    assert!(!other.finds_dead(0, BEYOND_RETRIES), "{:?}", other.loss());
    other.connect(0, target, || asker.poll());
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_peer_that_closes_is_lost_only_to_a_rank_that_needs_it() {
    let (mut staying, mut leaving) = connected_pair();
    leaving.until(|rank| rank.put_word(0, staying.region.remote, 6, Completion::Inline) == Posted::Yes);
    drop(leaving);
    staying.until(|rank| !rank.events.is_empty());
    staying.poll();
    assert_eq!(staying.events, [Event::Signal(6)]);
    staying.network.probe(WorldRank(1)).unwrap();
    staying.poll();
    assert_eq!(staying.loss(), Some((1, "it has closed its network")));
}

#[test]
#[ignore = "needs an RDMA device"]
fn another_jobs_request_is_ignored() {
    let mut ours = Rank::open(&options(1));
    // This key folds to the same datagram key, so that the request gets past the NIC.
    let mut stray = Rank::open(&Options { job_key: options(0).job_key ^ (1 << 32 | 1), ..options(0) });
    stray.learn(1, ours.network.address());
    let start = Instant::now();
    stray.until(|stray| {
        assert_eq!(stray.put_word(1, ours.region.remote, 1, Completion::Inline), Posted::Busy);
        ours.poll();
        start.elapsed() > Duration::from_millis(300)
    });
    assert_eq!((ours.network.counts().connections, ours.events.len()), (0, 0));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_write_outside_the_region_is_named_on_both_sides() {
    let (mut sender, mut receiver) = connected_pair();
    let outside = receiver.region.remote.offset(MEMORY_BYTES);
    assert_eq!(sender.put_word(1, outside, 1, Completion::Sent(Token(5))), Posted::Yes);
    sender.until(|rank| rank.loss().is_some());
    assert_eq!(sender.events[1..], [Event::Abandoned(Token(5))]);
    assert!(sender.loss().unwrap().1.contains("outside its registered memory"), "{:?}", sender.loss());
    assert!(receiver.finds_dead(0, DEATH_IS_KNOWN));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_wrong_device_names_the_right_ones() {
    let listed = verbs::devices().unwrap();
    let port = listed[0].split(' ').next().unwrap();
    let error = open_alone(&Options { device: Some("mlx9_9".into()), ..options(0) }).err().unwrap().to_string();
    assert!(error.contains("mlx9_9") && error.contains(port), "{error}");
}

#[test]
#[ignore = "needs an RDMA device and a plain user"]
fn a_small_locked_memory_limit_explains_itself() {
    let limit = |kibibytes: u64| {
        setrlimit(Resource::Memlock, Rlimit { current: Some(kibibytes << 10), maximum: Some(kibibytes << 10) })
            .unwrap();
    };
    let explains = |error: Error, limit: &str| {
        let message = error.to_string();
        println!("{message}");
        assert!([limit, "needs about", "ulimit -l"].iter().all(|part| message.contains(part)), "{message}");
    };
    let child = Child::fork(|| {
        limit(768);
        let mut memory = vec![0_u8; 2 << 20];
        let mut network = open_alone(&options(0)).unwrap();
        // SAFETY: the memory outlives the network.
        explains(unsafe { network.register(memory.as_mut_ptr(), 2 << 20, Access::Local) }.unwrap_err(), "is 768 KiB");
        drop(network);
        limit(64);
        explains(open_alone(&options(0)).err().unwrap(), "is 64 KiB");
    });
    assert!(child.succeeds());
}

/// libfabric spreads ranks only over NICs with a known distance, and a device loses nothing that it sends to itself.
#[test]
#[ignore = "needs an RDMA device"]
fn libfabric_carries_data_between_devices() {
    let ports = verbs::devices().unwrap();
    let distances: Vec<_> = ports.iter().map(|port| (port.split(':').next().unwrap().to_owned(), 0)).collect();
    let mut job = Job::open("ofi:verbs", 2, |options| options.device_distances.clone_from(&distances));
    for (index, bytes) in [1, 64, 4097, 300_000].repeat(3).into_iter().enumerate() {
        let (from, to, data) = (index as u32 / 4 % 2, 1 - index as u32 / 4 % 2, noise(index, bytes));
        let (source, target) = (job.memory(from, bytes, Access::Local), job.memory(to, bytes, Access::RemoteWrite));
        source.write(0, &data);
        job.put(from, put(to, source.local(0, bytes), target.remote(0), Some(3), Completion::Sent(Token(1))));
        job.expect(to, Event::Signal(3));
        assert!(target.read(0, bytes) == data, "{bytes} bytes");
        job.expect(from, Event::Done(Token(1)));
        job.send(to, from, &data[..1]);
        job.expect(from, control(to, &data[..1]));
    }
    job.expect_nothing_more();
}
