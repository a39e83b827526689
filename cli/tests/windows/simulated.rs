//! The simulated link, which delays, reorders and refuses, and notices any use of memory that is not registered.

use crate::support::Internal;
use allhands::{ErrorKind, Result, Team};
use allhands_coll::placement::Seat;
use allhands_engine::engine::Config;
use allhands_engine::team::simulation::Simulation;
use allhands_engine::window::Registration;
use allhands_transport::WorldRank;
use allhands_transport::network::simulated::{Fabric, Faults};

/// Both profiles, with a largest message that tests can exceed cheaply.
fn profiles() -> [Faults; 2] {
    [Faults::verbs_like(), Faults::tcp_like()].map(|mut faults| {
        faults.limits.max_transfer = 128 << 10;
        faults
    })
}

/// Runs `body` on a thread for each letter, which names its node.
fn simulate(nodes: &str, seed: u64, faults: Faults, body: impl Fn(&Team, &Fabric) -> Result<()> + Sync) {
    let seats: Vec<Seat> =
        nodes.bytes().map(|node| Seat { node: (node - b'A').into(), package: 0, cache: 0 }).collect();
    let config = Config { timeout: Some(std::time::Duration::from_secs(30)), ..Config::default() };
    let simulation = Simulation::new(seed, &seats, faults, &config).unwrap();
    std::thread::scope(|threads| {
        for rank in &simulation.ranks {
            // SAFETY: a simulation takes calls from any thread, and only keeps its own handle.
            threads.spawn(|| body(&unsafe { Team::wrap(rank.clone()) }, &simulation.fabric).unwrap());
        }
    });
    assert_eq!(simulation.fabric.violations(), Vec::<String>::new(), "seed {seed} on {nodes}");
}

fn bounced_bytes(team: &Team) -> u64 {
    team.engine_team().runtime().with(|engine| engine.link().unwrap().statistics().bounced_bytes)
}

#[test]
fn every_operation_is_right() {
    for (seed, nodes) in (0..).zip(["AB", "ABC", "AABB", "ABAAC"]) {
        for faults in profiles() {
            simulate(nodes, seed, faults, |world, _| crate::windows::run(world, seed, true).map(|it| _ = it.unwrap()));
        }
    }
}

#[test]
fn a_signal_never_overtakes_an_earlier_put() {
    const LENGTHS: [usize; 4] = [40_000, 1, 3000, 0];
    const ROOM: usize = 40_000;
    for (seed, faults) in (0..8).zip(profiles().into_iter().cycle()) {
        simulate("AB", seed, faults, |world, _| {
            let window = world.window::<u64>(16 * ROOM * world.rank())?;
            let mut transfers = Vec::new();
            for (turn, length) in (0..16).zip(LENGTHS.into_iter().cycle()) {
                let (words, place, half) = (vec![turn as u64 + 1; length], turn * ROOM, length / 2);
                if world.rank() == 0 {
                    transfers.push(window.start_put(1, place, words[..half].to_vec()));
                    transfers.push(window.start_put_signal(1, place + half, words[half..].to_vec()));
                } else {
                    window.wait_signal(0)?;
                    assert!(window.start_get(1, place, vec![0; length]).wait()? == words, "turn {turn}, seed {seed}");
                }
            }
            transfers.into_iter().try_for_each(|transfer| transfer.wait().map(drop))?;
            window.free()
        });
    }
}

#[test]
fn ranks_that_have_all_signalled_take_turns() {
    simulate("ABAB", 5, Faults::verbs_like(), |world, _| {
        let window = world.window::<u8>(0)?;
        (0..4).try_for_each(|_| window.put_signal(0, 0, &[]))?;
        window.flush_all()?;
        if world.rank() == 0 {
            // Waits for one rank and for any draw on the same signals.
            (0..4).try_for_each(|from| window.wait_signal(from))?;
        }
        world.barrier()?;
        if world.rank() == 0 {
            let order = (0..12).map(|_| window.wait_any_signal()).collect::<Result<Vec<_>>>()?;
            assert_eq!((order, window.test_any_signal()?), ([0, 1, 2, 3].repeat(3), None));
        }
        window.free()
    });
}

#[test]
fn a_get_and_an_atomic_see_the_put_before_them() {
    for faults in profiles() {
        simulate("AB", 3, faults, |world, _| {
            let (window, other, mut word) = (world.window::<u64>(1)?, 1 - world.rank(), [0]);
            for turn in 1..100 {
                window.put(other, 0, &[turn])?;
                window.get(other, 0, &mut word)?;
                window.put(other, 0, &[turn + 1000])?;
                assert_eq!((word[0], window.swap(other, 0, 0)?), (turn, turn + 1000));
            }
            window.free()
        });
    }
}

#[test]
fn a_small_put_with_a_signal_is_one_work_request() {
    simulate("AB", 0, Faults::verbs_like().calm(), |world, fabric| {
        let window = world.window::<u64>(1)?;
        if world.rank() == 0 {
            let traffic = || fabric.traffic(WorldRank(0), WorldRank(1));
            window.wait_signal(1)?;
            let before = traffic();
            window.put_signal(1, 0, &[1])?;
            assert_eq!((traffic().puts, traffic().fetches), (before.puts + 1, before.fetches));
            assert_eq!((traffic().bytes, traffic().controls), (before.bytes + 8, before.controls));
        } else {
            window.put_signal(0, 0, &[])?;
            window.wait_signal(0)?;
        }
        window.free()
    });
}

#[test]
fn registered_data_is_never_copied() {
    const BYTES: usize = 1 << 20;
    simulate("AB", 0, Faults::verbs_like(), |world, _| {
        let (window, other) = (world.window::<u8>(BYTES)?, 1 - world.rank());
        let (mut allocated, mut registered) = (world.allocate::<u8>(BYTES)?, world.register(vec![7; BYTES])?);
        window.put(other, 0, &registered)?;
        window.get(other, 0, &mut allocated)?;
        registered.fill(world.rank() as u8);
        world.bcast(&mut registered, 1)?;
        world.bcast(&mut allocated[5..], 0)?;
        assert!(allocated[..] == [7; BYTES] && registered[..] == [1; BYTES]);
        assert_eq!(bounced_bytes(world), 0);
        window.put(other, 0, &registered.into_vec())?;
        assert_eq!(bounced_bytes(world), BYTES as u64);
        window.free()
    });
}

/// Otherwise freeing the persistent call would end a registration that the other call is using.
#[test]
fn what_a_persistent_call_registers_serves_no_other_call() {
    const BYTES: usize = 100_000;
    simulate("AB", 0, Faults::verbs_like(), |world, _| {
        let input: std::sync::Arc<[u8]> = vec![7; BYTES].into();
        let mut standing = world.persist(allhands::Call::allgather(input.clone(), vec![0; 2 * BYTES]))?;
        standing.start()?;
        assert_eq!((standing.output()?[0], bounced_bytes(world)), (7, 0));
        world.allgather(&input[..], &mut vec![0; 2 * BYTES][..])?;
        assert_eq!(bounced_bytes(world), 2 * BYTES as u64);
        Ok(())
    });
}

#[test]
fn registrations_may_touch_but_not_overlap() {
    simulate("AB", 0, Faults::verbs_like(), |world, _| {
        let mut memory = [0u8; 300];
        let start = memory.as_mut_ptr();
        // SAFETY: the ranges lie in `memory`, which outlives the registrations.
        let register =
            |offset, bytes| unsafe { Registration::new(world.engine_team().runtime(), start.add(offset), bytes) };
        let middle = register(100, 100)?;
        for (offset, bytes) in [(0, 101), (199, 2), (120, 10), (0, 300), (100, 100)] {
            assert_eq!(register(offset, bytes).err().map(|error| error.kind()), Some(ErrorKind::Argument));
        }
        drop((register(0, 100)?, register(200, 100)?, middle));
        register(0, 300).map(drop)
    });
}

#[test]
fn freed_and_dropped_windows_give_their_memory_back() {
    const BYTES: usize = 4 << 20;
    simulate("AB", 0, Faults::verbs_like(), |world, fabric| {
        let is_registered = || fabric.registered_bytes(WorldRank(world.rank() as u32)) >= BYTES;
        let window = world.window::<u8>(BYTES)?;
        assert!(is_registered());
        window.free()?;
        assert!(!is_registered());
        drop(world.window::<u8>(BYTES)?);
        world.engine_team().runtime().wait(|engine| engine.is_idle().then_some(()));
        assert!(!is_registered());
        world.barrier()
    });
}

#[test]
fn a_scope_waits_for_a_forgotten_transfer() {
    simulate("AB", 0, Faults::verbs_like(), |world, _| {
        let (window, other, mut words) = (world.window::<u64>(50_000)?, 1 - world.rank(), vec![0; 50_000]);
        window.put(other, 0, &vec![3; 50_000])?;
        allhands::scope(|scope| std::mem::forget(scope.get(&window, other, 0, &mut words)));
        assert!(words == vec![3; 50_000]);
        // The forgotten transfer has leaked its handle, so only this frees the window.
        window.free()
    });
}

#[test]
fn every_kind_of_wait_names_a_dead_rank() {
    type Wait = fn(&allhands::Window<u64>) -> Result<()>;
    let waits: [Wait; 7] = [
        |window| window.wait_signal(1),
        |window| window.wait_any_signal().map(drop),
        |window| window.put(1, 0, &[1]).and_then(|()| window.flush_all()),
        |window| window.put(1, 0, &vec![1; 50_000]).and_then(|()| window.flush(1)),
        |window| window.get(1, 0, &mut vec![0; 50_000]),
        |window| window.fetch_add(1, 0, 1).map(drop),
        |window| std::iter::repeat_with(|| window.test_signal(1)).find(|it| *it != Ok(false)).unwrap().map(drop),
    ];
    std::thread::scope(|threads| {
        for (wait, faults) in waits.into_iter().flat_map(|wait| profiles().map(|faults| (wait, faults))) {
            threads.spawn(move || {
                let (has_made, is_dead) = (std::sync::Barrier::new(2), std::sync::Barrier::new(2));
                simulate("AB", 0, faults, |world, fabric| {
                    let window = world.window::<u64>(50_000)?;
                    has_made.wait();
                    if world.rank() == 1 {
                        fabric.kill(WorldRank(1));
                        world.engine_team().runtime().abandon("it was killed");
                    }
                    is_dead.wait();
                    if world.rank() == 0 {
                        let error = wait(&window).unwrap_err();
                        assert_eq!((error.kind(), error.peer()), (ErrorKind::Lost, Some(1)), "{error}");
                        assert_eq!(window.free(), Err(error));
                    }
                    Ok(())
                });
            });
        }
    });
}
