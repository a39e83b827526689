//! The team that `allhands.Team` wraps.

use crate::buffer::Buffer;
use crate::collective::{self, Arguments, Listed};
use crate::element::Element;
use crate::error::{Result, refuse};
use crate::message::{self, End};
use crate::request::{self, Received, Request};
use crate::wait;
use allhands_coll::shape::{Collective, Mode};
use allhands_engine::call::{Call, Memory, Reduction};
use allhands_engine::team::{self, Level};
use allhands_engine::{Error, ErrorKind};
use allhands_kernels::exact::{self, Accumulator};
use allhands_kernels::reduce::{Datatype, Operator};
use pyo3::prelude::*;
use std::time::Duration;

/// The sources, the destinations and the coordinates of a rank.
type Neighbourhood = (Vec<Option<u32>>, Vec<Option<u32>>, Option<Vec<u32>>);

#[pyclass(frozen, module = "allhands._native")]
pub(crate) struct Team(pub(crate) team::Team);

impl Team {
    #[inline]
    fn get(&self) -> Result<&team::Team> {
        request::require_own_process(&self.0).map(|()| &self.0)
    }

    /// Makes a call of the team that is no collective on arrays.
    fn call<R: Send>(&self, py: Python, call: impl FnOnce(&team::Team) -> allhands_engine::Result<R>) -> Result<R> {
        wait::on_team(py, self.get()?, || call(&self.0))
    }
}

#[pymethods]
impl Team {
    #[classattr]
    const ANY: i64 = message::ANY_IN_PYTHON;

    #[getter]
    fn rank(&self) -> u32 {
        self.0.members().rank
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.members().size()
    }

    #[pyo3(signature = (only_starts, number, data=None, out=None, op="sum", root=0, sent=None, received=None, ends_together=false, /))]
    #[allow(clippy::too_many_arguments)]
    fn collective<'py>(
        &self,
        py: Python<'py>,
        only_starts: bool,
        number: usize,
        data: Option<&Bound<'py, PyAny>>,
        out: Option<&Bound<'py, PyAny>>,
        op: &str,
        root: i64,
        sent: Listed,
        received: Listed,
        ends_together: bool,
    ) -> Result<Option<Request>> {
        let (collective, exit) = (Collective::NUMBERED[number], if ends_together { Mode::All } else { Mode::Mine });
        let arguments =
            Arguments { collective, arrays: [data, out], operator: op, root, blocks: [sent, received], exit };
        arguments.call(py, self.get()?, only_starts)
    }

    fn message<'py>(&self, py: Python<'py>, only_starts: bool, send: End<'py>, receive: End<'py>) -> Result<Py<PyAny>> {
        message::transfer(py, self.get()?, [send, receive], only_starts)
    }

    fn probe(&self, py: Python, rank: i64, tag: i64, waits: bool) -> Result<Option<Received>> {
        message::probe(py, self.get()?, rank, tag, waits)
    }

    fn sparse_exchange(&self, py: Python, blocks: Vec<(i64, Vec<u8>)>) -> Result<Vec<(u32, Vec<u8>)>> {
        message::sparse_exchange(py, self.get()?, blocks)
    }

    /// The sum of all ranks' `terms`, each times its one of `factors` if there are any.
    fn exact_sum(&self, py: Python, terms: &Bound<PyAny>, factors: Option<&Bound<PyAny>>) -> Result<f64> {
        let (team, mut sum) = (self.get()?, Accumulator::new());
        let (terms, factors) = (Doubles::of(terms)?, factors.map(Doubles::of).transpose()?);
        match (terms.get(), factors.as_ref().map(Doubles::get)) {
            (terms, None) => wait::without_gil(py, || sum.add(terms)),
            (left, Some(right)) if left.len() == right.len() => wait::without_gil(py, || sum.add_products(left, right)),
            (left, Some(right)) => refuse!("exact_dot: the lengths {} and {} differ", left.len(), right.len()),
        }
        let mut state = sum.state();
        let call = Call {
            in_place: true,
            output: Memory { start: state.as_mut_ptr().cast(), bytes: size_of_val(&state) },
            element_bytes: size_of::<i64>(),
            count: exact::STATE_WORDS,
            reduction: Reduction::Builtin(Datatype::I64, Operator::Sum),
            ..Call::new(Collective::Allreduce)
        };
        // SAFETY: the state is not touched until the call returns.
        unsafe { collective::run(py, team, &call) }.map(|()| exact::round(&state))
    }

    fn duplicate(&self, py: Python) -> Result<Self> {
        self.call(py, team::Team::duplicate).map(Self)
    }

    fn split(&self, py: Python, colour: Option<i64>, key: i64) -> Result<Option<Self>> {
        Ok(self.call(py, |team| team.split(colour.map(i64::cast_unsigned), key))?.map(Self))
    }

    fn split_by(&self, py: Python, level: &str) -> Result<Self> {
        let level = match level.trim().to_lowercase().as_str() {
            "node" => Level::Node,
            "package" => Level::Package,
            "cache" => Level::Cache,
            _ => refuse!("{level:?} is no level; choose from node, package and cache"),
        };
        self.call(py, |team| team.split_by(level)).map(Self)
    }

    fn subset(&self, py: Python, ranks: Vec<usize>) -> Result<Option<Self>> {
        Ok(self.call(py, |team| team.select(&ranks, None))?.map(Self))
    }

    /// A team of some of this one's ranks, which only they make. They give a `key` that is new for these ranks.
    fn open(&self, ranks: Vec<u32>, key: u64, name: String) -> Result<Self> {
        let team = self.get()?;
        let ranks = ranks.into_iter().map(|rank| team.members().world_rank(rank)).collect();
        Ok(Self(team::Team::open(team.runtime().clone(), ranks, None, key, name)?))
    }

    fn grid(&self, py: Python, sizes: Vec<usize>, periodic: Vec<bool>) -> Result<Self> {
        self.call(py, |team| team.grid(&sizes, &periodic)).map(Self)
    }

    fn graph(&self, py: Python, sources: Vec<Option<usize>>, destinations: Vec<Option<usize>>) -> Result<Self> {
        self.call(py, |team| team.graph(&sources, &destinations)).map(Self)
    }

    fn neighbourhood(&self) -> Neighbourhood {
        self.0.members().neighbours().map_or_else(Default::default, |it| {
            (it.sources.to_vec(), it.destinations.to_vec(), it.coordinates.as_ref().map(|places| places.to_vec()))
        })
    }

    fn agree(&self, py: Python, succeeded: bool) -> Result<bool> {
        wait::on_job(py, self.get()?, || self.0.agree(succeeded))
    }

    fn shrink(&self, py: Python) -> Result<(Self, Vec<usize>)> {
        wait::on_job(py, self.get()?, || self.0.shrink()).map(|(team, lost)| (Self(team), lost))
    }

    fn set_name(&self, name: String) -> Result<()> {
        self.get()?.runtime().with(|engine| *engine.name(self.0.channel()) = name);
        Ok(())
    }

    fn set_timeout(&self, seconds: f64) -> Result<()> {
        if seconds.is_nan() || seconds <= 0.0 {
            refuse!("the timeout is {seconds}; give more than zero seconds");
        }
        let timeout = Duration::from_secs_f64(seconds.min(u32::MAX.into()));
        self.get()?.runtime().with(|engine| engine.set_timeout(self.0.channel(), timeout));
        Ok(())
    }

    /// Fails the team, on its other ranks too.
    fn give_up(&self, reason: &str) -> Result<()> {
        self.get()?.runtime().with(|engine| engine.give_up(self.0.channel(), reason));
        Ok(())
    }

    fn free(&self, py: Python) -> Result<()> {
        self.call(py, team::Team::close)
    }

    /// Leaves the job. With a `failure`, it waits for no other rank, and those that need this one are told of it.
    fn finish(&self, py: Python, failure: Option<&str>) -> Result<()> {
        let runtime = self.0.runtime();
        if runtime.is_forked() || runtime.is_finished() {
            return Ok(());
        } else if let Some(failure) = failure {
            runtime.with(|engine| engine.fail_all(&Error::new(ErrorKind::Lost, failure)));
        }
        let finished = wait::on_job(py, &self.0, || runtime.finish());
        request::sweep(py, usize::MAX);
        finished.or_else(|error| if failure.is_some() { Ok(()) } else { Err(error) })
    }

    fn abort(&self, status: i32) {
        team::abort(self.0.runtime().launcher(), status)
    }
}

/// A contiguous array of `f64`.
struct Doubles(Buffer);

impl Doubles {
    fn of(array: &Bound<PyAny>) -> Result<Self> {
        let buffer = Buffer::of(array, "the array", false)?;
        if buffer.element != Element::Builtin(Datatype::F64) {
            refuse!("an exact sum takes f64, but the array holds {}; convert it with astype(float)", buffer.element);
        }
        buffer.require_contiguous("the array").map(|()| Self(buffer))
    }

    fn get(&self) -> &[f64] {
        match self.0.count() {
            0 => &[],
            // SAFETY: the buffer holds that many, aligned and side by side, for as long as it lives.
            count => unsafe { std::slice::from_raw_parts(self.0.memory.start.cast(), count) },
        }
    }
}
