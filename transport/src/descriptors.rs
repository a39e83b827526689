//! Running out of file descriptors, which otherwise looks like somebody else's failure.

use crate::Error;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// The error of a rank that could not open a connection now, if this is one. It costs two system calls.
pub(crate) fn shortage() -> Option<Error> {
    let cause =
        eventfd(0, EventfdFlags::CLOEXEC).err().filter(|&cause| matches!(cause, Errno::MFILE | Errno::NFILE))?;
    Some(Error::refused("connect to another node", cause))
}

impl Error {
    /// Like [`Error::system`], with the mend if descriptors ran out.
    pub(crate) fn refused(purpose: &str, cause: Errno) -> Self {
        match (cause, getrlimit(Resource::Nofile).current) {
            (Errno::MFILE | Errno::TOOMANYREFS, Some(limit)) => Self::system(
                purpose,
                format_args!(
                    "too many open files: the limit is {limit} descriptors, and a rank needs up to two for each rank \
                     of its node and for each TCP peer; raise `ulimit -n`"
                ),
            ),
            (Errno::NFILE, _) => Self::system(purpose, "the host has too many open files; raise `fs.file-max`"),
            _ => Self::system(purpose, cause),
        }
    }
}
