//! What a communicator keeps from call to call, so that translating a usual one allocates nothing.

use crate::operator::UserOperators;
use allhands_kernels::pack::Pattern;
use std::sync::Arc;

/// Only the thread that is starting a call on the communicator uses it.
#[derive(Default)]
pub(crate) struct Workspace {
    /// The counts and the displacements of the input and of the output. It is empty until a vector call comes.
    pub(crate) numbers: Box<[usize]>,
    /// The patterns of a vector call's buffers, where they were made for that call alone.
    pub(crate) joined: [Option<Arc<Pattern>>; 2],
    pub(crate) operators: UserOperators,
}
