//! What correct programs may do.

use crate::{LONG, PAIRS, words};
use allhands::{Any, Call, Op, Strides, Waitable, scope, simulate, simulate_on, wait_any};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn a_receive_takes_the_oldest_message_with_its_tag_and_team() {
    for nodes in PAIRS {
        simulate_on(nodes, |world| {
            let other = world.duplicate()?;
            if world.rank() == 0 {
                let sent = [(&world, 1, LONG), (&other, 1, 3), (&world, 2, 4), (&world, 1, 5)];
                let start = |(seed, (team, tag, count)): (usize, (&allhands::Team, _, _))| {
                    team.start(Call::send(words(seed, count), 1, tag))
                };
                let requests: Vec<_> = sent.into_iter().enumerate().map(start).collect();
                return requests.into_iter().try_for_each(|request| request.wait().map(drop));
            }
            assert_eq!(world.receive_vec::<u64>(0, 2)?.0, words(2, 4));
            assert_eq!(world.receive_vec::<u64>(Any, Any)?.0, words(0, LONG));
            assert_eq!(world.receive_vec::<u64>(0, 1)?.0, words(3, 5));
            assert_eq!(other.receive_vec::<u64>(0, Any)?.0, words(1, 3));
            Ok(())
        });
    }
}

#[test]
fn the_receive_that_was_posted_first_matches_first() {
    for nodes in PAIRS {
        simulate_on(nodes, |world| {
            if world.rank() == 0 {
                world.barrier()?;
                return (0..4u64).try_for_each(|value| world.send(&[value], 1, 9));
            }
            let first = world.start(Call::receive(vec![9u64], 0, Any));
            let second = world.start(Call::receive(vec![9u64], Any, 9));
            let third = world.start(Call::receive(vec![9u64], 0, 9));
            world.barrier()?;
            let mut fourth = [9u64];
            world.receive(&mut fourth, 0, 9)?;
            assert_eq!([first.wait()?.1[0], second.wait()?.1[0], third.wait()?.1[0], fourth[0]], [0, 1, 2, 3]);
            Ok(())
        });
    }
}

#[test]
fn a_short_message_leaves_the_rest_of_its_room_alone() {
    for (nodes, count) in [("A", 3), ("A", LONG), ("AA", 3), ("AA", LONG), ("AB", 3), ("AB", LONG)] {
        simulate_on(nodes, |world| {
            let (peer, mut room) = (world.size() - 1 - world.rank(), vec![7; count + 2]);
            let received = world.exchange(&words(world.rank(), count), peer, &mut room, peer, 3)?.unwrap();
            assert_eq!((received.rank, received.tag, received.count), (peer, 3, count));
            assert_eq!(room, [words(peer, count), vec![7, 7]].concat());
            Ok(())
        });
    }
}

#[test]
fn both_ends_may_have_gaps_of_their_own() {
    for (nodes, count) in [("A", LONG), ("AA", 5), ("AA", LONG), ("AB", 5), ("AB", LONG)] {
        simulate_on(nodes, |world| {
            let (peer, mut room) = (world.size() - 1 - world.rank(), vec![0; 3 * count + 3]);
            let (read, written) = (Strides::new(&[(count, 2)])?, Strides::new(&[(count + 1, 3)])?);
            let mine = words(world.rank(), 2 * count);
            world.run(Call::exchange(&mine, peer, &mut room, peer, 0).input_strides(&read).output_strides(&written))?;
            let theirs = words(peer, 2 * count);
            let expected = (0..room.len()).map(|at| if at % 3 == 0 && at / 3 < count { theirs[at / 3 * 2] } else { 0 });
            assert!(room.iter().copied().eq(expected));
            Ok(())
        });
    }
}

#[test]
fn the_ends_of_a_line_exchange_with_nobody() {
    let got = simulate(3, |world| {
        let (left, right, mut room) = (world.rank().checked_sub(1), Some(world.rank() + 1).filter(|&it| it < 3), [9]);
        let received = world.exchange(&[world.rank()], right, &mut room, left, 0)?;
        Ok((received.map(|it| it.rank), room[0]))
    });
    assert_eq!(got, [(None, 9), (Some(0), 0), (Some(1), 1)]);
}

#[test]
fn persistent_messages_start_again_and_again() {
    for (nodes, count) in [("AAB", 2), ("AAB", LONG)] {
        simulate_on(nodes, |world| {
            let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
            let mut send = world.persist(Call::send(vec![0u64; count], next, 1))?;
            let mut receive = world.persist(Call::receive(vec![0u64; count], Any, 1))?;
            for step in 0..5 {
                send.input_mut()?.copy_from_slice(&words(10 * step + world.rank(), count));
                receive.start().and_then(|()| send.start())?;
                assert_eq!(receive.output()?, words(10 * step + previous, count));
                assert_eq!(receive.received()?.map(|it| it.rank), Some(previous));
            }
            send.wait()
        });
    }
}

#[test]
fn a_probe_leaves_the_message_and_a_cancelled_receive_takes_none() {
    for nodes in PAIRS {
        simulate_on(nodes, |world| {
            if world.rank() == 0 {
                world.barrier()?;
                return world.send(&words(0, LONG), 1, 4);
            }
            let mut early = world.start(Call::receive(vec![1u64; LONG], 0, 4));
            assert!(!early.test()? && early.cancel() && !early.cancel());
            assert_eq!((early.received()?, world.try_probe(Any, Any)?), (None, None));
            world.barrier()?;
            let probed = world.probe(Any, Any)?;
            assert_eq!((probed.rank, probed.tag, probed.count), (0, 4, LONG));
            assert_eq!((world.try_probe(0, 4)?, world.try_probe(0, 5)?), (Some(probed), None));
            let mut late = world.start(Call::receive(vec![0u64; LONG], 0, 4));
            assert!(!late.cancel());
            assert_eq!((late.wait()?.1, early.wait()?.1), (words(0, LONG), vec![1; LONG]));
            Ok(())
        });
    }
}

#[test]
fn one_wait_serves_requests_of_every_kind() {
    for nodes in PAIRS {
        simulate_on(nodes, |world| {
            let (peer, window) = (1 - world.rank(), world.window::<u64>(1)?);
            let mut receive = world.start(Call::receive(vec![0u64], peer, 0));
            let mut persistent = world.persist(Call::barrier())?;
            assert_eq!(wait_any(&mut [&mut persistent]), None);
            let mut sum = world.start(Call::allreduce(vec![1u64], vec![0], Op::Sum));
            assert_eq!(wait_any::<&mut dyn Waitable>(&mut [&mut receive, &mut persistent, &mut sum]), Some(2));
            persistent.start()?;
            assert_eq!(wait_any::<&mut dyn Waitable>(&mut [&mut receive, &mut persistent]), Some(1));
            let mut get = window.start_get(peer, 0, vec![1]);
            assert_eq!(wait_any::<&mut dyn Waitable>(&mut [&mut receive, &mut get]), Some(1));
            world.barrier()?;
            world.send(&[5u64], peer, 0)?;
            persistent.wait()?;
            assert_eq!(wait_any::<&mut dyn Waitable>(&mut [&mut persistent, &mut receive]), Some(1));
            assert_eq!((receive.wait()?.1, sum.wait()?.1, get.wait()?), (vec![5], vec![2], vec![0]));
            window.free()
        });
    }
}

#[test]
fn a_scope_waits_for_a_message_whose_request_was_forgotten() {
    simulate(2, |world| {
        let (peer, mine, mut room) = (1 - world.rank(), words(world.rank(), LONG), vec![0; LONG]);
        scope(|scope| {
            std::mem::forget(scope.start(&world, Call::receive(&mut room, peer, 0)));
            std::mem::forget(scope.start(&world, Call::send(&mine, peer, 0)));
        });
        assert_eq!(room, words(peer, LONG));
        Ok(())
    });
}

/// Far more than the credits cover is sent before the one message that is received first.
#[test]
fn a_message_gets_past_any_number_that_nobody_receives_yet() {
    for nodes in PAIRS {
        simulate_on(nodes, |world| {
            if world.rank() == 0 {
                let requests: Vec<_> = (0..3000).map(|seed| world.start(Call::send(words(seed, 200), 1, 1))).collect();
                world.send(&[1u8], 1, 2)?;
                return requests.into_iter().try_for_each(|request| request.wait().map(drop));
            }
            world.receive(&mut [0u8], 0, 2)?;
            (0..3000).try_for_each(|seed| world.receive_vec::<u64>(0, 1).map(|got| assert_eq!(got.0, words(seed, 200))))
        });
    }
}

#[test]
fn ranks_are_those_of_the_team_or_of_the_other_group() {
    simulate_on("AABBA", |world| {
        let shuffled = world.subset(&[3, 0, 4, 1, 2])?.unwrap();
        let reversed = world.split(Some(0), -(world.rank() as i64))?.unwrap();
        for team in [shuffled, reversed] {
            let mut room = [0];
            let received = team.exchange(&[team.rank()], (team.rank() + 2) % 5, &mut room, Any, 0)?.unwrap();
            assert_eq!([room[0], received.rank], [(team.rank() + 3) % 5; 2]);
        }
        let inter = world.inter(&[4, 1], &[0, 2, 3])?.unwrap();
        let blocks = inter.sparse_exchange([(0, [world.rank()])])?;
        let expected = match world.rank() {
            4 => vec![(0, vec![0]), (1, vec![2]), (2, vec![3])],
            0 => vec![(0, vec![4]), (1, vec![1])],
            _ => Vec::new(),
        };
        assert_eq!(blocks, expected);
        Ok(())
    });
}

#[test]
fn sparse_exchanges_follow_each_other_without_mixing() {
    let blocks_of = |rank: usize, round: usize| {
        let random = &mut fastrand::Rng::with_seed((round * 10 + rank) as u64);
        let block = |seed| {
            (random.usize(..5), words(seed + 100 * round + 10 * rank, *random.choice(&[0, 1, 300, LONG]).unwrap()))
        };
        (0..(rank + round) % 4).map(block).collect::<Vec<_>>()
    };
    simulate_on("AABBC", |world| {
        for round in 0..20 {
            let to_me =
                |rank| blocks_of(rank, round).into_iter().filter(|it| it.0 == world.rank()).map(move |it| (rank, it.1));
            assert!(
                world.sparse_exchange(blocks_of(world.rank(), round))? == (0..5).flat_map(to_me).collect::<Vec<_>>()
            );
        }
        Ok(())
    });
}

#[test]
fn a_receive_from_any_rank_starves_no_sender() {
    simulate(3, |world| {
        (0..if world.rank() > 0 { 10 } else { 0 }).try_for_each(|_| world.send(&[0u8], 0, 0))?;
        world.sparse_exchange([(0, [0u8])])?;
        if world.rank() == 0 {
            let senders =
                (0..20).map(|_| Ok(world.receive(&mut [0u8], Any, 0)?.rank)).collect::<allhands::Result<Vec<_>>>()?;
            assert!(senders.windows(2).all(|pair| pair[0] != pair[1]), "{senders:?}");
        }
        Ok(())
    });
}

/// Each message has been received before the next is sent, so none may wait for its receive.
#[test]
fn a_rank_that_only_sends_gets_its_credit_back() {
    let turn = AtomicUsize::new(0);
    let wait_for = |wanted| {
        while turn.load(SeqCst) != wanted {
            std::thread::yield_now();
        }
    };
    simulate(2, |world| {
        for round in 0..100 {
            wait_for(2 * round + world.rank());
            match world.rank() {
                0 => assert!(world.start(Call::send(words(round, 1000), 1, 0)).test()?, "in round {round}"),
                _ => assert_eq!(world.receive_vec::<u64>(0, 0)?.0, words(round, 1000)),
            }
            turn.fetch_add(1, SeqCst);
        }
        Ok(())
    });
}
