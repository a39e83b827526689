//! Puts and gets with gaps, in the caller's memory or in the part.

use crate::strides::Strides;
use crate::{Error, Result};
use allhands_kernels::pack::Pattern;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// A copy with gaps on both sides goes through this much of the stack at a time.
const TILE_BYTES: usize = 4 << 10;

/// Which elements a put or a get uses. A side without strides has them side by side.
#[derive(Clone, Debug, Default)]
pub struct Gaps {
    /// Those of the caller's memory.
    pub local: Option<Strides>,
    /// Those of the part, from the transfer's offset on.
    pub remote: Option<Strides>,
}

impl Gaps {
    /// How far a transfer of `bytes` reaches into the part, unless its strides pick another amount.
    pub(super) fn reach(&self, verb: &str, bytes: usize) -> Result<usize> {
        for (strides, side) in [(&self.local, "the data"), (&self.remote, "the window")] {
            let picked = strides.as_ref().map_or(bytes, |strides| strides.count() * strides.element_bytes());
            if picked != bytes {
                let cause = format!("{verb}: it moves {bytes} bytes, but the strides for {side} pick {picked}");
                return Err(Error::argument(cause));
            }
        }
        Ok(self.remote.as_ref().map_or(bytes, |strides| strides.span().saturating_mul(strides.element_bytes())))
    }

    /// The local pattern and the remote one, where there are gaps.
    pub(super) fn patterns(&self) -> [Option<&Arc<Pattern>>; 2] {
        [&self.local, &self.remote].map(|strides| strides.as_ref()?.gaps())
    }

    /// # Safety
    /// The caller's memory and the part are valid for the `bytes` that their strides pick, and share none of them.
    #[inline(never)]
    pub(super) unsafe fn copy(&self, data: *mut u8, part: *mut u8, bytes: usize, is_put: bool) {
        let [local, remote] = self.patterns();
        let sides = [(data, local), (part, remote)];
        let ((from, read), (into, written)) = (sides[usize::from(!is_put)], sides[usize::from(is_put)]);
        // SAFETY: the caller's promise, and no more goes through the tile at once than it holds.
        unsafe {
            match (read, written) {
                (None, None) => std::ptr::copy(from, into, bytes),
                (Some(read), None) => read.pack(from, 0, into, bytes),
                (None, Some(written)) => written.unpack(from, into, 0, bytes),
                (Some(read), Some(written)) => {
                    let mut tile = MaybeUninit::<[u8; TILE_BYTES]>::uninit();
                    for start in (0..bytes).step_by(TILE_BYTES) {
                        let length = TILE_BYTES.min(bytes - start);
                        read.pack(from, start, tile.as_mut_ptr().cast(), length);
                        written.unpack(tile.as_ptr().cast(), into, start, length);
                    }
                }
            }
        }
    }
}
