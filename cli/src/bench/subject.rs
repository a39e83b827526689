//! One collective at one size: its buffers, its three forms, and the result that it must give.

use allhands::{Call, Op, Output, Persistent, Result, Team};
use allhands_coll::shape::{Collective, Collective::*, Holds};
use std::mem::take;

/// How a call is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Blocking,
    NonBlocking,
    Persistent,
}

impl Form {
    /// MPI's name for a collective in this form.
    pub(super) fn name(self, collective: Collective) -> String {
        match self {
            Self::Blocking => collective.to_string(),
            Self::NonBlocking => format!("i{collective}"),
            Self::Persistent => format!("{collective}_init"),
        }
    }
}

/// Evaluates `$drive` with `$call` bound to the collective's call, whose type depends on the collective.
macro_rules! with_call {
    ($subject:ident, $input:expr, $output:expr, $root:expr, |$call:ident| $drive:expr) => {{
        let (root, counts): (usize, &[usize]) = ($root, &$subject.counts);
        match $subject.collective {
            Barrier => {
                let $call = Call::barrier();
                $drive
            }
            Bcast => {
                let $call = Call::bcast($output, root);
                $drive
            }
            Reduce => {
                let $call = Call::reduce($input, $output, Op::Sum, root);
                $drive
            }
            Allreduce => {
                let $call = Call::allreduce($input, $output, Op::Sum);
                $drive
            }
            Gather => {
                let $call = Call::gather($input, $output, root);
                $drive
            }
            Gatherv => {
                let $call = Call::gatherv($input, $output, counts, root);
                $drive
            }
            Scatter => {
                let $call = Call::scatter($input, $output, root);
                $drive
            }
            Scatterv => {
                let $call = Call::scatterv($input, counts, $output, root);
                $drive
            }
            Allgather => {
                let $call = Call::allgather($input, $output);
                $drive
            }
            Allgatherv => {
                let $call = Call::allgatherv($input, $output, counts);
                $drive
            }
            Alltoall => {
                let $call = Call::alltoall($input, $output);
                $drive
            }
            Alltoallv => {
                let $call = Call::alltoallv($input, counts, $output, counts);
                $drive
            }
            ReduceScatterBlock => {
                let $call = Call::reduce_scatter_block($input, $output, Op::Sum);
                $drive
            }
            ReduceScatter => {
                let $call = Call::reduce_scatter($input, counts, $output, Op::Sum);
                $drive
            }
            Scan => {
                let $call = Call::scan($input, $output, Op::Sum);
                $drive
            }
            Exscan => {
                let $call = Call::exscan($input, $output, Op::Sum);
                $drive
            }
            NeighborAllgather => {
                let $call = Call::neighbor_allgather($input, $output);
                $drive
            }
            NeighborAllgatherv => {
                let $call = Call::neighbor_allgatherv($input, $output, counts);
                $drive
            }
            NeighborAlltoall => {
                let $call = Call::neighbor_alltoall($input, $output);
                $drive
            }
            NeighborAlltoallv => {
                let $call = Call::neighbor_alltoallv($input, counts, $output, counts);
                $drive
            }
        }
    }};
}

/// A buffer that a non-blocking call hands back.
trait Returned {
    fn put_back(self, place: &mut Vec<f64>);
}

impl Returned for () {
    fn put_back(self, _: &mut Vec<f64>) {}
}

impl Returned for Vec<f64> {
    fn put_back(self, place: &mut Vec<f64>) {
        *place = self;
    }
}

/// A persistent call of any type.
trait Standing {
    fn run(&mut self) -> Result<()>;
    fn buffer(&mut self, is_output: bool) -> Result<&mut [f64]>;
}

impl<T: bytemuck::Pod, I: Output<T>, O: Output<T>> Standing for Persistent<T, I, O> {
    fn run(&mut self) -> Result<()> {
        self.start().and_then(|()| self.wait())
    }

    fn buffer(&mut self, is_output: bool) -> Result<&mut [f64]> {
        let elements = if is_output { self.output_mut() } else { self.input_mut() }?;
        Ok(if elements.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(elements) })
    }
}

pub(super) struct Subject<'a> {
    team: &'a Team,
    pub(super) collective: Collective,
    pub(super) form: Form,
    /// The elements of the vector or of a block.
    count: usize,
    counts: Vec<usize>,
    input: Vec<f64>,
    output: Vec<f64>,
    /// In the persistent form, a call for each root.
    standing: Vec<Box<dyn Standing>>,
    /// How many ranks take turns as the root.
    pub(super) roots: usize,
}

/// Small whole numbers, whose sums are exact in any order.
fn value(rank: usize, index: usize, round: usize) -> f64 {
    (rank * 7 + index % 1021 + round % 13) as f64
}

impl<'a> Subject<'a> {
    pub(super) fn new(team: &'a Team, collective: Collective, form: Form, count: usize) -> Result<Self> {
        let blocks = if collective.is_neighbourhood() { team.sources().len() } else { team.size() };
        let [input, output] = collective.buffers(true, true, false).map(|holds| match holds {
            None => Vec::new(),
            Some(Holds::One) => vec![0.0; count],
            Some(Holds::Many) => vec![0.0; count * blocks],
        });
        let roots = match form {
            _ if !collective.is_rooted() => 1,
            Form::Persistent => team.size().min(2),
            _ => team.size(),
        };
        let mut subject = Self {
            team,
            collective,
            form,
            count,
            counts: vec![count; blocks],
            input,
            output,
            standing: Vec::new(),
            roots,
        };
        for root in (0..roots).filter(|_| form == Form::Persistent) {
            let (input, output) = (subject.input.clone(), subject.output.clone());
            subject.standing.push(with_call!(subject, input, output, root, |call| Box::new(team.persist(call)?)));
        }
        Ok(subject)
    }

    #[inline]
    pub(super) fn call(&mut self, root: usize) -> Result<()> {
        match self.form {
            Form::Blocking => with_call!(self, &self.input, &mut self.output, root, |call| self.team.run(call)),
            Form::NonBlocking => with_call!(self, take(&mut self.input), take(&mut self.output), root, |call| {
                let (input, output) = self.team.start(call).wait()?;
                input.put_back(&mut self.input);
                output.put_back(&mut self.output);
                Ok(())
            }),
            Form::Persistent => self.standing[root].run(),
        }
    }

    fn buffer(&mut self, root: usize, is_output: bool) -> Result<&mut [f64]> {
        match self.standing.get_mut(root) {
            Some(standing) => standing.buffer(is_output),
            None => Ok(if is_output { &mut self.output } else { &mut self.input }),
        }
    }

    /// Writes this rank's data afresh.
    pub(super) fn fill(&mut self, root: usize, round: usize) -> Result<()> {
        let (rank, is_bcast) = (self.team.rank(), self.collective == Bcast);
        if !is_bcast || rank == root {
            (0..).zip(self.buffer(root, is_bcast)?).for_each(|(index, element)| *element = value(rank, index, round));
        }
        Ok(())
    }

    /// Overwrites the last result, so that it cannot pass for the next.
    pub(super) fn spoil(&mut self, root: usize) -> Result<()> {
        self.buffer(root, true)?.fill(f64::NAN);
        Ok(())
    }

    /// This rank's result, if it has one.
    pub(super) fn result(&mut self, root: usize) -> Result<&[f64]> {
        let (rank, collective) = (self.team.rank(), self.collective);
        let has_one =
            collective.buffers(rank == root, true, rank == 0)[1].is_some() && (collective != Bcast || rank != root);
        Ok(if has_one { self.buffer(root, true)? } else { &[] })
    }

    /// The first element of the result that is wrong, for data that was [filled](Self::fill) in `round`.
    pub(super) fn first_wrong(&mut self, root: usize, round: usize) -> Result<Option<usize>> {
        let (rank, size, count, collective) = (self.team.rank(), self.team.size(), self.count, self.collective);
        let sum = |ranks: usize, index| value(0, index, round) * ranks as f64 + (7 * ranks * (ranks - 1) / 2) as f64;
        // The grid is periodic, so no neighbour is missing.
        let sources: Vec<usize> = self.team.sources().into_iter().flatten().collect();
        let expected = |index: usize| match collective {
            Barrier | Bcast => value(root, index, round),
            Reduce | Allreduce => sum(size, index),
            Gather | Gatherv | Allgather | Allgatherv => value(index / count, index % count, round),
            Scatter | Scatterv => value(root, rank * count + index, round),
            Alltoall | Alltoallv => value(index / count, rank * count + index % count, round),
            ReduceScatterBlock | ReduceScatter => sum(size, rank * count + index),
            Scan => sum(rank + 1, index),
            Exscan => sum(rank, index),
            NeighborAllgather | NeighborAllgatherv => value(sources[index / count], index % count, round),
            NeighborAlltoall | NeighborAlltoallv => {
                value(sources[index / count], ((index / count) ^ 1) * count + index % count, round)
            }
        };
        Ok((0..).zip(self.result(root)?).position(|(index, &element)| element != expected(index)))
    }
}
