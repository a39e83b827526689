//! From a collective's arguments to the engine's [`Call`], and the three ways to drive it.

use crate::arguments::{self, Growing, MAX_BUFFER_BYTES, array, constant, required, sized};
use crate::handles::{self, Handle};
use crate::objects::{Member, Request, Run};
use crate::operators::{self, Element};
use crate::strides;
use allhands_coll::shape::{Collective, Holds, Mode, Order, Shape};
use allhands_engine::call::{Blocks, Call, Irregular, Memory, ROOT_BYSTANDER, ROOT_SELF, Reduction};
use allhands_engine::engine::Members;
use allhands_engine::team::Team;
use allhands_engine::{Error, Result};
use std::ffi::c_int;
use std::ptr::null;

pub(crate) const IN_PLACE: usize = 1;
pub(crate) const NO_STRIDES: [Handle; 2] = [Handle::NULL; 2];
const ROOT_HERE: c_int = -101;
const ROOT_OF_MY_GROUP: c_int = -102;

/// `ah_options`.
#[repr(C)]
pub(crate) struct Options {
    size: usize,
    request: *mut Handle,
    form: c_int,
    entry_mode: c_int,
    exit_mode: c_int,
    order: c_int,
    /// The input's and the output's.
    pub(crate) strides: [Handle; 2],
}

// SAFETY: it holds only numbers and a pointer.
unsafe impl Growing for Options {
    const NAME: &str = "ah_options";
    const FIRST_BYTES: usize = std::mem::offset_of!(Self, strides);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

/// All that any collective takes, under the header's names.
pub(crate) struct Arguments {
    pub(crate) input: *const u8,
    pub(crate) input_counts: *const usize,
    pub(crate) input_displacements: *const usize,
    pub(crate) output: *mut u8,
    pub(crate) output_counts: *const usize,
    pub(crate) output_displacements: *const usize,
    pub(crate) count: usize,
    pub(crate) datatype: i64,
    pub(crate) op: i64,
    pub(crate) root: c_int,
}

impl Arguments {
    /// No bytes.
    pub(crate) const NONE: Self = Self {
        input: null(),
        input_counts: null(),
        input_displacements: null(),
        output: std::ptr::null_mut(),
        output_counts: null(),
        output_displacements: null(),
        count: 0,
        datatype: -1,
        op: 0,
        root: 0,
    };

    /// Makes the call. Inlined into each collective's function, it keeps only the checks that apply there.
    ///
    /// # Safety
    /// The header's contract.
    #[inline(always)]
    pub(crate) unsafe fn call(self, collective: Collective, team: Handle, options: *const Options) -> Result<()> {
        let mut shape = Shape::new(collective);
        // SAFETY: the caller's promise, here and below.
        let (later, strides) = match unsafe { sized(options) }? {
            None => (None, NO_STRIDES),
            // SAFETY: as above.
            Some(options) => (unsafe { options.apply(&mut shape) }?, options.strides),
        };
        shape.root = match self.root {
            0.. => self.root as u32,
            ROOT_HERE => ROOT_SELF,
            ROOT_OF_MY_GROUP => ROOT_BYSTANDER,
            root => return Err(arguments::unknown(root, "a root; ranks count from 0")),
        };
        let element = Element::new(self.datatype)?;
        let user;
        let reduction = match (operators::builtin(self.op), element.datatype) {
            _ if !collective.reduces() => Reduction::None,
            (Some(operator), Some(datatype)) => Reduction::Builtin(datatype, operator),
            (Some(_), None) => {
                return Err(Error::argument("only a user's operator reduces a type that is not built in"));
            }
            (None, _) => {
                user = operators::user(self.op, element)?;
                Reduction::User(&user)
            }
        };
        let (in_place, input, output) = self.buffers(collective)?;
        let memory = |start| Memory { start, bytes: MAX_BUFFER_BYTES };
        let (input, output, element_bytes) = (memory(input), memory(output), element.bytes);
        let mut call = Call {
            shape,
            in_place,
            input,
            output,
            element_bytes,
            count: self.count,
            reduction,
            ..Call::new(collective)
        };
        let found;
        if strides != NO_STRIDES {
            found = strides::find(strides)?;
            for (side, strides) in found.iter().enumerate().filter_map(|(side, found)| Some((side, found.as_ref()?))) {
                let pattern = strides.pattern(collective, side == 0, element_bytes)?;
                // Where the output is AH_IN_PLACE, the two buffers have changed places.
                let side = side ^ usize::from(self.output.addr() == IN_PLACE);
                let memory = if side == 0 { &mut call.input } else { &mut call.output };
                memory.bytes = strides.count() * element_bytes;
                // With a pattern the engine would take a null buffer for MPI_BOTTOM.
                call.patterns[side] = pattern.filter(|_| !memory.start.is_null());
            }
        }

        team.with(
            #[inline(always)]
            |Member { team, .. }| {
                let (irregular, mut call) = (collective.is_vector(), call);
                // SAFETY: the caller's promise.
                let irregular = irregular.then(|| unsafe { self.blocks(&call, team.members()) }).transpose()?;
                call.irregular = irregular.as_ref();
                if irregular.is_none() {
                    arguments::bytes(call.count, element_bytes)?;
                }
                match later {
                    // SAFETY: the caller's promise.
                    None => unsafe { team.run(&call) },
                    // SAFETY: the caller's promise.
                    Some((form, request)) => unsafe { begin(team, &call, form, request) },
                }
            },
        )
    }

    /// Whether the call works in place, its input and its output.
    #[inline(always)]
    fn buffers(&self, collective: Collective) -> Result<(bool, *mut u8, *mut u8)> {
        let (input, none) = (self.input.cast_mut(), std::ptr::null_mut());
        match (input.addr() == IN_PLACE, self.output.addr() == IN_PLACE) {
            (false, false) => Ok((false, input, self.output)),
            (true, false) => Ok((true, none, self.output)),
            (false, true) if matches!(collective, Collective::Scatter | Collective::Scatterv) => {
                Ok((true, none, input))
            }
            _ => Err(Error::argument("AH_IN_PLACE stands for the input; give the buffer as the output")),
        }
    }

    /// The blocks of a vector collective. Arrays that mean nothing on this rank are not looked at.
    ///
    /// # Safety
    /// The header's contract.
    unsafe fn blocks<'a>(&self, call: &Call, members: &Members) -> Result<Irregular<'a>> {
        let Shape { collective, root, .. } = call.shape;
        let (is_inter, blocks) = (members.placement.is_inter(), members.blocks(collective)?);
        let is_root = root == ROOT_SELF || !is_inter && root == members.rank;
        let [mut reads, writes] = collective.buffers(is_root, true, false);
        reads.take_if(|_| call.in_place && collective == Collective::Alltoallv);

        let side = |holds, ranks, counts, displacements: *const usize| -> Result<Blocks<'a>> {
            if holds != Some(Holds::Many) {
                return Ok(Blocks::Equal(self.count));
            }
            // SAFETY: the caller's promise.
            let read = |name, start| unsafe { array(name, start, ranks) };
            let displacements = (!displacements.is_null()).then(|| read("displacements", displacements)).transpose()?;
            let counts = read("counts", counts)?;
            arguments::bytes(counts.iter().copied().max().unwrap_or(0), call.element_bytes)?;
            Ok(Blocks::Each { counts, displacements })
        };
        let input = side(reads, blocks[0], self.input_counts, self.input_displacements)?;
        let output = match (collective, input) {
            (Collective::ReduceScatter, Blocks::Each { counts, .. }) => {
                Blocks::Equal(counts.get(members.rank as usize).copied().unwrap_or(0))
            }
            _ => side(writes, blocks[1], self.output_counts, self.output_displacements)?,
        };
        Ok(Irregular { input, output })
    }
}

impl Options {
    /// The place for the handle of a put or a get, unless it blocks.
    ///
    /// # Safety
    /// As for [`Options::apply`].
    pub(crate) unsafe fn for_transfer<'a>(&self) -> Result<Option<&'a mut Handle>> {
        // SAFETY: the caller's promise.
        match unsafe { self.without_modes("a put or a get") }? {
            Some((Form::Persistent, _)) => Err(Error::argument("a put or a get cannot be persistent")),
            later => Ok(later.map(|(_, request)| request)),
        }
    }

    /// As [`Options::apply`], for a call that is no collective.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub(crate) unsafe fn without_modes<'a>(&self, name: &str) -> Result<Option<(Form, &'a mut Handle)>> {
        let plain = Shape::new(Collective::Barrier);
        let mut shape = plain;
        // SAFETY: the caller's promise.
        match unsafe { self.apply(&mut shape) }? {
            _ if shape != plain => {
                Err(Error::argument(format_args!("{name} has no modes and no order; leave them zero")))
            }
            later => Ok(later),
        }
    }

    /// Sets the modes and the order. Unless the call blocks, returns its form and the place for its handle, now null.
    /// Out of line, it would store the shape in pieces that are then loaded whole, which stalls every call.
    ///
    /// # Safety
    /// `request` is null or valid for `'a`.
    #[inline(always)]
    unsafe fn apply<'a>(&self, shape: &mut Shape) -> Result<Option<(Form, &'a mut Handle)>> {
        // SAFETY: the caller's promise.
        let mut request = unsafe { self.request.as_mut() };
        if let Some(request) = &mut request {
            **request = Handle::NULL;
        }
        let mode = |mode| constant(mode, 0, &[Mode::Mine, Mode::None, Mode::All], "an AH_MODE_");
        (shape.entry, shape.exit) = (mode(self.entry_mode)?, mode(self.exit_mode)?);
        shape.order = constant(self.order, 0, &[Order::Fixed, Order::Any], "an AH_ORDER_")?;
        match constant(self.form, 0, &[Form::Blocking, Form::Nonblocking, Form::Persistent], "a form")? {
            Form::Blocking if request.is_none() => Ok(None),
            Form::Blocking => Err(Error::argument("a blocking call has no request; set the form, or pass none")),
            form => Ok(Some((form, required("request", request)?))),
        }
    }
}

/// # Safety
/// The buffers last for as long as the header demands for this form.
#[inline(never)]
unsafe fn begin(team: &Team, call: &Call, form: Form, handle: &mut Handle) -> Result<()> {
    handles::check_room()?;
    // SAFETY: the caller's promise.
    let request = unsafe {
        match form {
            Form::Persistent => Some(Request::Persistent(team.persist(call, true)?, Run::Idle.into())),
            _ => team.start(call)?.map(|call_id| Request::Once(team.clone(), call_id)),
        }
    };
    *handle = request.map_or(Handle::OVER, |request| Handle::new(request, Some(team.runtime())));
    Ok(())
}
