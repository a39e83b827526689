//! What a reduction may count on, whichever thread does its arithmetic.

use crate::support::{Internal, Job, assert_mentions};
use allhands::{Call, ErrorKind, Op, Options, Threads, UserOp};
use allhands_coll::shape::Collective;
use allhands_engine::call;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const TO_NEAREST: c_int = 0;
const UPWARD: c_int = if cfg!(target_arch = "x86_64") { 0x800 } else { 0x40_0000 };

unsafe extern "C" {
    fn fesetround(mode: c_int) -> c_int;
}

#[test]
fn an_operator_that_calls_the_library_gets_an_error_at_every_thread_level() {
    for level in ["0", "1", "2"] {
        Job::new(2).set("TEST_LEVEL", level).run(|| {
            let level: usize = std::env::var("TEST_LEVEL").unwrap().parse().unwrap();
            let world =
                Options::new().threads([Threads::Single, Threads::Multiple, Threads::Progress][level]).init()?;
            let (other, outcomes) = (world.duplicate()?.engine_team().clone(), Arc::new(Mutex::new(Vec::new())));
            let noted = outcomes.clone();
            let operator = UserOp::new(move |left: u32, right| {
                // SAFETY: a barrier has no buffers.
                noted.lock().unwrap().push(unsafe { other.run(&call::Call::new(Collective::Barrier)) });
                left + right
            });
            let mut sum = [0];
            world.allreduce([2], &mut sum, &operator)?;
            assert_eq!((sum, world.start(Call::allreduce(vec![3], vec![0], &operator)).wait()?.1), ([4], vec![6]));
            let outcomes = std::mem::take(&mut *outcomes.lock().unwrap());
            assert!(world.rank() != 0 || !outcomes.is_empty());
            for error in outcomes.into_iter().map(Result::unwrap_err) {
                assert_eq!(error.kind(), ErrorKind::Argument);
                assert_mentions(error, &["an operator cannot call allhands"]);
            }
            Ok(())
        });
    }
}

#[test]
fn a_sum_that_the_progress_thread_finishes_rounds_as_its_caller_did() {
    Job::new(2).run(|| {
        let world = Options::new().threads(Threads::Progress).init()?;
        let other = world.duplicate()?;
        for (mode, expected) in [(UPWARD, 1f64.next_up()), (TO_NEAREST, 1.0)] {
            let call = Call::reduce(vec![[1.0, 1e-30][world.rank()]], vec![0.0], Op::Sum, 0);
            // Rank 1 starts well after the root has started and gone to sleep.
            if world.rank() == 1 {
                world.barrier()?;
                std::thread::sleep(Duration::from_millis(50));
            }
            // SAFETY: no arithmetic of the test's runs in the other mode.
            let request = unsafe { (fesetround(mode), other.start(call), fesetround(TO_NEAREST)).1 };
            if world.rank() == 0 {
                world.barrier()?;
            }
            while !world.engine_team().runtime().with(|engine| engine.is_idle()) {
                std::thread::sleep(Duration::from_millis(5));
            }
            let sum = request.wait()?.1;
            assert!(world.rank() != 0 || sum == [expected], "{sum:?}");
        }
        Ok(())
    });
}
