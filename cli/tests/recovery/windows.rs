//! A window keeps working among the living.

use crate::{die, job, lines};
use allhands::{ErrorKind, Result};

const WORDS: usize = 50_000;

#[track_caller]
fn assert_lost<T>(outcome: Result<T>) {
    assert_eq!(outcome.err().map(|error| (error.kind(), error.peer())), Some((ErrorKind::Lost, Some(2))));
}

#[test]
fn only_the_dealings_with_the_dead_rank_fail() {
    for nodes in ["aaa", "abc", "aba"] {
        let finished = job(nodes).attempt(|| {
            let world = allhands::init()?;
            let (window, rank) = (world.window::<u64>(WORDS)?, world.rank());
            if rank == 2 {
                window.put_signal(0, 0, &[]).and_then(|()| window.flush(0))?;
            }
            world.agree(true)?;
            if rank == 2 {
                die();
            }
            let exchange = |value: u64| {
                window.put_signal(1 - rank, 0, &vec![value; WORDS])?;
                window.flush_all().and_then(|()| window.wait_signal(1 - rank))?;
                assert!(window.start_get(rank, 0, vec![0; WORDS]).wait()? == vec![value; WORDS]);
                window.put_signal(1 - rank, 0, &[]).and_then(|()| window.wait_signal(1 - rank))
            };
            if rank == 0 {
                window.wait_signal(2)?;
                assert_lost(window.wait_signal(2));
            } else {
                assert_lost(
                    window.put(2, 0, &[1]).and_then(|()| window.flush_all()).and_then(|()| window.wait_signal(2)),
                );
            }
            assert_lost(window.put(2, 0, &[1]));
            assert_lost(window.flush(2));
            exchange(1)?;
            let (team, _) = world.shrink()?;
            exchange(2)?;

            // It stays open to the living for as long as one of them has it.
            let window = Some(window).filter(|_| rank == 0);
            team.barrier()?;
            if let Some(window) = window {
                assert_eq!(window.fetch_add(1, WORDS - 1, 1)?, 2);
                window.free()?;
            }
            println!("went on");
            team.free()
        });
        assert_eq!(lines(&finished, "went on").len(), 2, "{finished}");
    }
}
