//! Which thread applies a user's operator.

use crate::{faults, is_over, settle, simulate};
use allhands_coll::shape::Collective;
use allhands_engine::call::{Call, Memory, Reduction, UserOperator};
use allhands_engine::engine::Config;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

/// Adds single bytes, and notes the threads that do.
struct Noting {
    stays: bool,
    threads: Mutex<Vec<ThreadId>>,
}

impl UserOperator for Noting {
    unsafe fn apply(&self, left: *const u8, right: *mut u8, bytes: usize) -> Result<(), String> {
        self.threads.lock().unwrap().push(thread::current().id());
        // SAFETY: the caller's promise.
        (0..bytes).for_each(|at| unsafe { *right.add(at) += *left.add(at) });
        Ok(())
    }

    fn commutes(&self) -> bool {
        true
    }

    fn stays_on_its_thread(&self) -> bool {
        self.stays
    }
}

#[test]
fn another_thread_advances_a_call_unless_its_operator_stays_on_its_thread() {
    for stays in [false, true] {
        let (job, mut data) = (simulate(0, "AA", faults(0), &Config::default()), [[3u8], [4]]);
        let noting = Arc::new(Noting { stays, threads: Mutex::default() });
        let operator: Arc<dyn UserOperator> = noting.clone();
        let [root, _] = [0, 1].map(|rank| {
            let (memory, reduction) = (Memory::unbounded(data[rank].as_mut_ptr()), Reduction::User(&operator));
            let (input, output) = if rank == 0 { (Memory::NONE, memory) } else { (memory, Memory::NONE) };
            let call =
                Call { in_place: rank == 0, input, output, count: 1, reduction, ..Call::new(Collective::Reduce) };
            // SAFETY: the data outlives the calls.
            unsafe { job.ranks[rank].start(&call) }.unwrap()
        });
        let elsewhere = || (0..100).any(|_| is_over(&job.ranks[0], root));
        assert_eq!(thread::scope(|scope| scope.spawn(elsewhere).join().unwrap()), !stays);
        settle(&job);
        assert_eq!((data[0], *noting.threads.lock().unwrap() == [thread::current().id()]), ([7], stays));
    }
}
