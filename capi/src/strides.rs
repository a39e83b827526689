//! Buffers with gaps.

use crate::arguments::{self, Out, array, required};
use crate::boundary::enter;
use crate::handles::{self, Handle};
use crate::operators::Element;
use allhands_engine::Result;
use allhands_engine::strides::Strides;
use std::ffi::c_int;

/// What the handles in a call's options name. The clones outlast any other thread's freeing them.
#[inline(never)]
pub(crate) fn find(handles: [Handle; 2]) -> Result<[Option<Strides>; 2]> {
    let [input, output] = handles.map(|handle| {
        (handle != Handle::NULL).then(|| handle.with(|strides: &Strides| Ok(strides.clone()))).transpose()
    });
    Ok([input?, output?])
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_strides_create(
    counts: *const usize,
    strides: *const usize,
    axes: usize,
    datatype: i64,
    made: Out<Handle>,
) -> c_int {
    enter(|| {
        let made = required("made", made)?;
        *made = Handle::NULL;
        // SAFETY: the header's contract.
        let (counts, strides) = unsafe { (array("counts", counts, axes)?, array("strides", strides, axes)?) };
        let axes: Vec<_> = counts.iter().copied().zip(strides.iter().copied()).collect();
        let element_bytes = Element::new(datatype)?.bytes;
        let strides = Strides::new(element_bytes, &axes)?;
        arguments::bytes(strides.span(), element_bytes)?;
        handles::check_room()?;
        *made = Handle::new(strides, None);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_strides_free(strides: Out<Handle>) -> c_int {
    enter(|| {
        let strides = required("strides", strides)?;
        strides.with(|_: &Strides| Ok(()))?;
        strides.remove();
        Ok(())
    })
}
