//! The one description of a collective call, from which every language and every form starts.

use allhands_coll::shape::{Collective, Shape};
use allhands_kernels::pack::Pattern;
use allhands_kernels::reduce::{Datatype, Operator};
use std::sync::Arc;

/// On an inter-team, the root's own name for the root: MPI's `MPI_ROOT`.
pub const ROOT_SELF: u32 = u32::MAX;
/// On an inter-team, what the other ranks of the root's group give as the root: MPI's `MPI_PROC_NULL`.
pub const ROOT_BYSTANDER: u32 = u32::MAX - 1;

/// An associative operator of the caller's.
pub trait UserOperator: Send + Sync {
    /// Replaces each element of `right` by `left op right`. It must not call the library.
    ///
    /// # Safety
    /// Both are valid for `bytes`, a whole number of elements, and do not overlap. They are aligned as well as the
    /// caller's buffers and the element's size allow, up to 16.
    unsafe fn apply(&self, left: *const u8, right: *mut u8, bytes: usize) -> Result<(), String>;

    /// Whether its operands may be swapped.
    fn commutes(&self) -> bool;

    /// Whether only the thread that made the call may apply it. That thread must then be the one to wait for the call.
    fn stays_on_its_thread(&self) -> bool {
        false
    }
}

/// How a call combines elements.
#[derive(Clone, Copy)]
pub enum Reduction<'a> {
    /// It does not.
    None,
    /// By a built-in operator.
    Builtin(Datatype, Operator),
    /// By the caller's.
    User(&'a Arc<dyn UserOperator>),
}

/// The blocks of one buffer, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocks<'a> {
    /// Every block has this count. So is a buffer of one block described, and a buffer that this rank lacks takes the
    /// count of the one that it has.
    Equal(usize),
    /// A count for each rank, of the other group on an inter-team.
    Each {
        /// The counts.
        counts: &'a [usize],
        /// Where each block starts. Without them, the blocks follow each other.
        displacements: Option<&'a [usize]>,
    },
}

/// The blocks of a call whose input and output blocks are not all alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Irregular<'a> {
    /// The input's.
    pub input: Blocks<'a>,
    /// The output's.
    pub output: Blocks<'a>,
}

/// A caller's buffer.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// Its first byte. It may be null where the call needs none of it.
    pub start: *mut u8,
    /// Its length, or `usize::MAX` where the caller does not say.
    pub bytes: usize,
}

impl Memory {
    /// No buffer.
    pub const NONE: Self = Self { start: std::ptr::null_mut(), bytes: 0 };

    /// A buffer of unknown length.
    #[inline]
    pub const fn unbounded(start: *const u8) -> Self {
        Self { start: start.cast_mut(), bytes: usize::MAX }
    }
}

/// One rank's arguments. Those that mean nothing on this rank are ignored.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The collective and its modes. On an inter-team the root is a rank of the other group, [`ROOT_SELF`] or
    /// [`ROOT_BYSTANDER`]. The order is what the caller asked for.
    pub shape: Shape,
    /// Whether `output` is the only buffer, and holds the input too: all blocks of it where either has several. A
    /// reduce-scatter then leaves its result at the start. Of the rooted calls, only the root may work in place.
    pub in_place: bool,
    /// The input, which is only read. A bcast has none.
    pub input: Memory,
    /// The output.
    pub output: Memory,
    /// Where the bytes of the input and of the output lie, if they have gaps. The buffer's start is then the pattern's
    /// base, and all lengths and offsets count packed bytes. A reduction takes none.
    pub patterns: [Option<&'a Arc<Pattern>>; 2],
    /// The size of an element. Calls that do not reduce compare only bytes, so ranks may differ in it.
    pub element_bytes: usize,
    /// The elements of the vector, or of each block.
    pub count: usize,
    /// Replaces `count` for the vector collectives, and where the two directions of an inter-team differ.
    pub irregular: Option<&'a Irregular<'a>>,
    /// How elements combine.
    pub reduction: Reduction<'a>,
}

impl Call<'_> {
    /// A call with no data yet.
    #[inline]
    pub const fn new(collective: Collective) -> Self {
        Self {
            shape: Shape::new(collective),
            in_place: false,
            input: Memory::NONE,
            output: Memory::NONE,
            patterns: [None; 2],
            element_bytes: 1,
            count: 0,
            irregular: None,
            reduction: Reduction::None,
        }
    }
}
