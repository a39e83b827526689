//! Callers' arrays, borrowed without a copy.

use crate::element::Element;
use crate::error::{Result, refuse};
use allhands_engine::call::Memory;
use allhands_engine::strides::Strides;
use allhands_kernels::pack::Pattern;
use allhands_kernels::reduce::Datatype;
use pyo3::ffi;
use pyo3::prelude::*;
use std::ffi::{CStr, c_char};
use std::sync::Arc;

/// Contiguous memory of an object that has no buffer protocol: a tensor. The caller vouches for it.
#[pyclass(frozen, module = "allhands._native")]
pub(crate) struct Region {
    _owner: Py<PyAny>,
    address: usize,
    bytes: usize,
    element: Element,
}

#[pymethods]
impl Region {
    #[new]
    fn new(owner: Py<PyAny>, address: usize, count: usize, format: &str, element_bytes: usize) -> Result<Self> {
        let element = match format {
            "bf16" => Element::Builtin(Datatype::Bf16),
            _ => Element::parse(format.as_bytes(), element_bytes)?,
        };
        Ok(Self { _owner: owner, address, bytes: count * element.bytes(), element })
    }
}

/// An export of the buffer protocol. It is boxed because an exporter may point its shape at its length.
struct View(Box<ffi::Py_buffer>);

impl Drop for View {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the view was filled by `PyObject_GetBuffer`, and this thread has the GIL.
        Python::attach(|_| unsafe { ffi::PyBuffer_Release(&mut *self.0) });
    }
}

/// While this lives, so does the array, and it cannot be resized.
pub(crate) struct Buffer {
    pub(crate) memory: Memory,
    pub(crate) element: Element,
    /// Where its elements lie in row-major order, unless they follow each other.
    pub(crate) pattern: Option<Arc<Pattern>>,
    _view: Option<View>,
    _region: Option<Py<Region>>,
}

// SAFETY: an export may be released by any thread that has the GIL.
unsafe impl Send for Buffer {}

impl Buffer {
    /// Borrows an array, which errors call `name`.
    #[inline]
    pub(crate) fn of(array: &Bound<PyAny>, name: &str, is_written: bool) -> Result<Self> {
        if let Ok(region) = array.cast_exact::<Region>() {
            let Region { address, bytes, element, .. } = region.get();
            let memory = Memory { start: std::ptr::with_exposed_provenance_mut(*address), bytes: *bytes };
            let _region = Some(region.clone().unbind());
            return Ok(Self { memory, element: element.clone(), pattern: None, _view: None, _region });
        }
        let mut raw = Box::new(ffi::Py_buffer::new());
        // SAFETY: the object is alive, and this thread has the GIL.
        if unsafe { ffi::PyObject_GetBuffer(array.as_ptr(), &mut *raw, ffi::PyBUF_RECORDS_RO) } != 0 {
            let cause = PyErr::fetch(array.py());
            refuse!("{name} is no array of plain data ({cause}); give a NumPy array, or use an _object call");
        }
        let view = View(raw);
        let raw = &*view.0;
        if is_written && raw.readonly != 0 {
            refuse!("{name} is read-only, but the call writes to it; give a writable array");
        }
        // SAFETY: an export's format is null or a C string.
        let format = if raw.format.is_null() { c"B" } else { unsafe { CStr::from_ptr(raw.format) } };
        let element = Element::parse(format.to_bytes(), raw.itemsize as usize)?;
        // SAFETY: the view is filled.
        let is_contiguous = unsafe { ffi::PyBuffer_IsContiguous(raw, b'C' as c_char) } != 0;
        let pattern = if is_contiguous { None } else { pattern(raw, name)? };
        let memory = Memory { start: raw.buf.cast(), bytes: raw.len as usize };
        Ok(Self { memory, element, pattern, _view: Some(view), _region: None })
    }

    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.memory.bytes / self.element.bytes()
    }

    /// Refuses what the kernels cannot compute on.
    #[inline]
    pub(crate) fn require_contiguous(&self, name: &str) -> Result<()> {
        if self.pattern.is_some() {
            refuse!("{name} is not contiguous in row-major order, which a reduction needs; {COPY_IT}");
        } else if self.memory.bytes > 0 && self.memory.start.addr() & (self.element.alignment() - 1) != 0 {
            refuse!("{name} is not aligned for {}, which a reduction needs; copy it first", self.element);
        }
        Ok(())
    }
}

const COPY_IT: &str = "copy it with numpy.ascontiguousarray";

#[cold]
fn pattern(view: &ffi::Py_buffer, name: &str) -> Result<Option<Arc<Pattern>>> {
    let mut axes = Vec::new();
    for axis in 0..view.ndim as usize {
        // SAFETY: a view that is not contiguous has a count and a stride for each axis.
        let (count, stride) = unsafe { (*view.shape.add(axis), *view.strides.add(axis)) };
        if count > 1 && stride < 0 {
            refuse!("{name} runs backwards along axis {axis}; {COPY_IT}");
        }
        axes.push((count as usize, stride as usize));
    }
    // In bytes, since a field of a record has strides that are no multiple of its size.
    axes.push((view.itemsize as usize, 1));
    match Strides::new(1, &axes) {
        Ok(strides) => Ok(strides.gaps().cloned()),
        Err(_) => refuse!("{name} has axes that overlap, as those of a broadcast array do; {COPY_IT}"),
    }
}

/// Whether two buffers share a byte. The engine finds that out exactly only for those without gaps.
#[cold]
fn overlap(buffers: [&Buffer; 2]) -> bool {
    let spans = buffers.map(|Buffer { memory, pattern, .. }| {
        let reach = pattern.as_ref().and_then(|it| it.reach(memory.bytes)).map_or(memory.bytes, |it| it.end as usize);
        memory.start.addr()..memory.start.addr() + reach
    });
    if spans[0].end <= spans[1].start || spans[1].end <= spans[0].start {
        return false;
    }
    // Each may lie in the other's gaps, as two columns of a matrix do.
    let run = |side: usize, offset: usize| {
        let Buffer { memory, pattern, .. } = buffers[side];
        let (at, length) = pattern.as_ref().map_or((0, memory.bytes), |pattern| pattern.run_at(offset));
        let start = memory.start.addr() + at as usize;
        start..start + length.min(memory.bytes - offset)
    };
    let mut runs = Vec::new();
    for (side, buffer) in buffers.iter().enumerate() {
        let mut offset = 0;
        while offset < buffer.memory.bytes {
            runs.push(run(side, offset));
            offset += runs[runs.len() - 1].len();
        }
    }
    runs.sort_by_key(|run| run.start);
    runs.windows(2).any(|pair| pair[0].end > pair[1].start)
}

/// Refuses an input and an output of which one has gaps, and which share a byte.
#[inline]
pub(crate) fn require_apart(buffers: &[Option<Buffer>; 2]) -> Result<()> {
    if let [Some(input), Some(output)] = buffers
        && (input.pattern.is_some() || output.pattern.is_some())
        && overlap([input, output])
    {
        refuse!("data and out overlap; give two separate arrays");
    }
    Ok(())
}
