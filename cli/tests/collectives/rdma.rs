//! What goes wrong on RDMA in particular. They pass on TCP too; `ci/cluster/rdma` runs them with `TEST_TRANSPORT` set.

use crate::pass;
use crate::support::Job;
use allhands::{InPlace, Op};
use allhands_coll::shape::Collective;
use allhands_selftest::{Case, Form};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

/// Soft-RoCE's largest message is 8 MiB.
#[test]
fn a_transfer_above_the_largest_message_of_the_port() {
    Job::on("AB").run(|| {
        pass(&allhands::init()?, &Case { form: Form::Persistent, ..Case::new(Collective::Bcast, (8 << 20) + 4097, 1) });
        Ok(())
    });
}

/// The call is persistent, so that it first tries to register more than a plain user may lock.
#[test]
fn a_bcast_of_64_mib() {
    Job::on("AB").run(|| {
        let world = allhands::init()?;
        let period = Vec::from_iter((0..4093).map(|index| index * (world.rank() as u64 + 1)));
        let mut call = world.persist(allhands::Call::bcast(period.repeat((8 << 20) / 4093 + 1), 0))?;
        call.start()?;
        let expected = Vec::from_iter(0..4093);
        assert!(call.output()?.chunks(4093).all(|part| part == expected));
        Ok(())
    });
}

#[test]
fn a_buffer_mapped_again_at_the_same_address_never_yields_old_data() {
    const BYTES: usize = 300 << 10;
    Job::on("AB").run(|| {
        let (world, mut address) = (allhands::init()?, std::ptr::null_mut());
        for round in 1..=6 {
            // A fixed mapping unmaps what was there, and leaves no moment for another thread to take the address.
            let flags = if round == 1 { MapFlags::PRIVATE } else { MapFlags::PRIVATE | MapFlags::FIXED };
            // SAFETY: the only pages replaced are the previous round's, which nothing refers to any more.
            let data = unsafe {
                address = mmap_anonymous(address, BYTES, ProtFlags::READ | ProtFlags::WRITE, flags).unwrap();
                std::slice::from_raw_parts_mut(address.cast::<u8>(), BYTES)
            };
            let root = usize::from(round / 2 % 2);
            data.fill(if world.rank() == root { round } else { 0 });
            world.bcast(data, root)?;
            assert!(data.iter().all(|&byte| byte == round));
        }
        Ok(())
    });
}

/// Nearly all go one way, so that nothing but flow control holds the sender back.
#[test]
fn a_hundred_thousand_small_calls_overrun_no_queue() {
    Job::on("AB").run(|| {
        let world = allhands::init()?;
        for call in 0..100_000 {
            let mut data = [call + world.rank()];
            if call % 10_000 < 100 {
                world.allreduce(InPlace, &mut data, Op::Min)?;
            } else {
                world.bcast(&mut data, 0)?;
            }
            assert_eq!(data, [call]);
        }
        Ok(())
    });
}
