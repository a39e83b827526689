//! Active messages.

use crate::support::assert_mentions;
use crate::{LONG, PAIRS, words};
use allhands::{ErrorKind, simulate, simulate_on};
use std::cell::RefCell;
use std::rc::Rc;

const STORE: u32 = 3;
const ECHO: u32 = 65_535;

#[test]
fn handlers_run_in_order_and_a_flush_waits_for_their_replies() {
    simulate_on("AAB", |world| {
        let echoes = Rc::new(RefCell::new(vec![Vec::new(); 3]));
        let stored = echoes.clone();
        world.set_handler(STORE, move |payload: &[u64], sender| {
            stored.borrow_mut()[sender.rank()].push(payload.to_vec());
            Ok(())
        })?;
        // It comes late on rank 2, where messages then wait for it.
        if world.rank() == 2 {
            std::thread::sleep(std::time::Duration::from_millis(20));
            world.poll()?;
        }
        world.set_handler(ECHO, |payload: &[u64], sender| sender.reply(STORE, payload))?;
        let payloads: Vec<_> = (0..400)
            .map(|seed| {
                words(seed, [0, 1, 900, 900, LONG][seed % 50 % 5 * usize::from(seed % 50 < 10)] + seed % 3 * 300)
            })
            .collect();
        for payload in &payloads {
            (0..3).try_for_each(|to| world.send_active(payload, to, ECHO))?;
        }
        world.flush_active()?;
        assert!(echoes.borrow().iter().all(|echoes| *echoes == payloads));
        world.barrier()
    });
}

#[test]
fn a_handler_that_fails_is_reported_at_both_ends() {
    for nodes in PAIRS {
        simulate_on(nodes, |world| {
            let team = Rc::new(world.duplicate()?);
            let inner = Rc::downgrade(&team);
            world.set_handler(0, |_: &[u32], _| panic!("a test's handler"))?;
            world.set_handler(1, move |_: &[u32], _| inner.upgrade().unwrap().barrier())?;
            world.set_handler(2, |_: &[f32], _| Ok(()))?;
            world.set_handler(3, |_: &[u32], sender| sender.reply(4, &[0u32]))?;
            let causes = ["it panicked", "nor can a handler", "it is 1 x u32, but the handler takes f32"];
            for (handler, cause) in (0..).zip(causes) {
                let place = format!("from rank 0 for handler {handler} of rank 1");
                if world.rank() == 0 {
                    world.send_active(&[0u32], 1, handler)?;
                    assert_mentions(world.flush_active().unwrap_err(), &[&place, cause]);
                }
                world.barrier()?;
                if world.rank() == 1 {
                    assert_mentions(world.poll().unwrap_err(), &[&place, cause]);
                }
                world.barrier()?;
            }
            if world.rank() == 0 {
                world.send_active(&[0u32], 1, 3)?;
                assert_mentions(world.flush_active().unwrap_err(), &["handler 4, which this thread has not set"]);
                world.set_handler(4, |_: &[u32], sender| sender.reply(3, &[0u32]))?;
                assert_mentions(world.flush_active().unwrap_err(), &["a reply cannot be replied to"]);
            }
            world.barrier()
        });
    }
}

#[test]
fn a_message_without_a_handler_hangs_nobody() {
    simulate(2, |world| {
        if world.rank() == 0 {
            world.send_active(&[0u8], 1, 9)?;
            let error = world.flush_active().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Deadlock);
            assert_mentions(error, &["flush of the active messages to rank 1"]);
        }
        world.barrier()?;
        match (world.rank(), world.free()) {
            (0, outcome) => outcome,
            (_, outcome) => {
                assert_mentions(outcome.unwrap_err(), &["never received", "for handler 9", "set the handler"]);
                Ok(())
            }
        }
    });
}

#[test]
fn a_team_with_handlers_stays_on_their_thread() {
    simulate(1, |world| {
        let (team, alive) = (world.duplicate()?, Rc::new(()));
        let held = alive.clone();
        team.set_handler(0, move |_: &[u8], _| {
            _ = Rc::clone(&held);
            Ok(())
        })?;
        assert_mentions(team.into_send().err().unwrap(), &["cannot leave their thread"]);
        assert_eq!(Rc::strong_count(&alive), 1);
        Ok(())
    });
}
