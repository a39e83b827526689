//! What a forked child shares with its rank.

use crate::support::Job;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use std::io::{Read, Write};

#[test]
fn a_forked_child_has_its_own_copy_of_an_allocated_buffer() {
    Job::new(1).run(|| {
        let world = allhands::init()?;
        let mut buffer = world.allocate::<u8>(100_000)?;
        buffer.fill(1);
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        // SAFETY: the child only touches the buffer and the pipe.
        let ForkResult::Parent { child } = (unsafe { fork() }).unwrap() else {
            let is_as_forked = reader.read_exact(&mut [0]).is_ok() && buffer.iter().all(|&byte| byte == 1);
            buffer.fill(3);
            // SAFETY: it ends the process.
            unsafe { nix::libc::_exit((!is_as_forked).into()) }
        };
        buffer.fill(2);
        writer.write_all(&[0]).unwrap();
        assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
        assert!(buffer.iter().all(|&byte| byte == 2));
        Ok(())
    });
}
