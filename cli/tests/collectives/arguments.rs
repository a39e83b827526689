//! A wrong argument is an error that names the cause, and the team goes on.

use crate::support::{Internal, Job, assert_mentions};
use allhands::{Blocks, Call, ErrorKind, InPlace, Op, Result, Root, UserOp};
use allhands_coll::shape::Collective;
use allhands_engine::call::{self, Memory};

#[track_caller]
pub(crate) fn refused<T>(outcome: Result<T>, parts: &[&str]) {
    let error = outcome.err().expect("the call is refused");
    assert_eq!(error.kind(), ErrorKind::Argument, "{error}");
    assert_mentions(error, parts);
}

#[test]
fn wrong_arguments_are_refused_and_harm_nothing() {
    Job::new(2).run(|| {
        let (world, mut four) = (allhands::init()?, [7; 4]);
        refused(world.bcast(&mut four, 2), &["bcast", "root is 2", "0 to 1"]);
        refused(world.bcast(&mut four, usize::MAX), &["root 18446744073709551615"]);
        refused(world.bcast(&mut four, Root::Bystander), &["only an inter-team"]);
        refused(world.allreduce([1; 5], &mut four, Op::Sum), &["allreduce", "too short"]);
        refused(world.allgather([1; 3], &mut four), &["allgather", "too short"]);
        refused(world.alltoall([1; 3], &mut four[..3]), &["3 elements", "2 equal blocks"]);
        refused(world.allgatherv([1; 3], &mut four, &[3, 3]), &["output is too short"]);
        refused(world.allgatherv([1], &mut four, &[1]), &["1 counts", "2 ranks"]);
        refused(world.allgatherv([1], &mut four, &[2, 2]), &["own block"]);
        refused(world.allgatherv([1; 2], &mut four, Blocks::displaced(&[2, 2], &[0, 1])), &["0 and 1 overlap"]);
        refused(world.allgatherv([1], &mut four, Blocks::displaced(&[1, 1], &[0, usize::MAX])), &["overflows"]);
        refused(world.allgatherv(InPlace, &mut four, &[usize::MAX / 2; 2]), &["overflows"]);
        refused(world.allreduce([1.0], &mut [0.0], Op::BitOr), &["bitor", "f64"]);
        refused(world.reduce(InPlace, &mut four, Op::Sum, 1 - world.rank()), &["only the root"]);
        refused(world.allreduce([()], &mut [()], &UserOp::new(|(), ()| ())), &["0 bytes"]);
        refused(world.start(Call::bcast(vec![0], 5)).wait(), &["root is 5"]);
        refused(world.persist(Call::bcast(vec![0], 5)), &["root is 5"]);
        refused(world.subset(&[0, 0]), &["rank 0 is listed twice"]);
        refused(world.subset(&[2]), &["rank 2", "has 2 ranks"]);
        refused(world.inter(&[0, 1], &[]), &["needs a rank"]);
        refused(world.duplicate()?.into_send(), &["Threads::Multiple"]);
        let inter = world.inter(&[0], &[1])?.unwrap();
        refused(inter.scan([1; 4], &mut four, Op::Sum), &["scan", "inter-team"]);
        refused(inter.allreduce(InPlace, &mut four, Op::Sum), &["inter-team", "in place"]);

        // Safe Rust cannot say these, but C can.
        let start = four.as_mut_ptr().cast::<u8>();
        let raw = |input: *mut u8, output: *mut u8, count| {
            let (input, output) = (Memory::unbounded(input), Memory::unbounded(output));
            // SAFETY: each of these calls is refused before it touches memory.
            unsafe {
                world.engine_team().run(&call::Call { input, output, count, ..call::Call::new(Collective::Alltoall) })
            }
        };
        refused(raw(start, start.wrapping_add(7), 4), &["input and the output overlap"]);
        refused(raw(std::ptr::null_mut(), start, 4), &["input is null"]);
        refused(raw(start, start.wrapping_add(8), usize::MAX / 2), &["overflows"]);

        assert_eq!(four, [7; 4]);
        world.allreduce(InPlace, &mut four, Op::Sum)?;
        assert_eq!(four, [14; 4]);
        Ok(())
    });
}
