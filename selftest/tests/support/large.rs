//! Every collective on a simulated job of thousands of ranks, by its default algorithm.
//!
//! The exerciser keeps each block's contents, which at this size would take terabytes. Here every byte follows from a
//! formula, all ranks' counts are windows into one list, and a rank drops whatever it keeps for later calls.

use crate::counting::BYTES;
use allhands_coll::algorithms::Variant;
use allhands_coll::placement::Seat;
use allhands_coll::shape::{Collective, Collective::*, Holds};
use allhands_engine::call::{Blocks, Call, Irregular, Memory, Reduction};
use allhands_engine::engine::{CallId, Config};
use allhands_engine::team::Team;
use allhands_engine::team::simulation::Simulation;
use allhands_kernels::reduce::{Datatype, Operator};
use allhands_transport::network::simulated::Faults;
use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

/// The elements of a vector. A block has one, or with a count per rank up to two.
const VECTOR: usize = 300;
/// Ranks that have all been polled this often without any of them moving are stuck.
const FRUITLESS_SWEEPS: u32 = 200;

pub(crate) struct Large {
    pub(crate) job: Simulation,
    /// The count for each distance between two ranks, twice over: forwards, and backwards.
    counts: [Vec<usize>; 2],
}

/// What one rank's first call of a kind cost it.
pub(crate) struct Cost {
    /// The processor time of making the plan. Only the first rank has to choose the algorithm.
    pub(crate) planning: Duration,
    /// What it has allocated when the call has started, whether or not it has touched that.
    pub(crate) bytes: isize,
}

struct Started {
    call: Option<CallId>,
    buffers: [Vec<u8>; 2],
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

impl Large {
    pub(crate) fn new(nodes: u32, each: u32) -> Self {
        // Each node takes a descriptor.
        setrlimit(Nofile, Rlimit { current: getrlimit(Nofile).maximum, ..getrlimit(Nofile) }).unwrap();
        let seats: Vec<_> = (0..nodes * each).map(|rank| Seat { node: rank / each, ..Seat::default() }).collect();
        // Rings of the usual size would take 4 GiB at 16,384 ranks.
        let mut config = Config { max_channels: 4, max_chunk: 8 << 10, ..Config::default() };
        config.node.ring_bytes = 16 << 10;
        let ranks = seats.len();
        let counts = [1, ranks - 1].map(|step| (0..2 * ranks).map(|at| at * step % ranks % 3).collect());
        Self { job: Simulation::new(7, &seats, Faults::verbs_like(), &config).unwrap(), counts }
    }

    fn root(&self) -> usize {
        self.job.ranks.len() / 3
    }

    /// The counts of a rank's input or output, if the collective has one for each rank.
    fn counts(&self, collective: Collective, rank: usize, buffer: usize) -> &[usize] {
        let ranks = self.job.ranks.len();
        if collective == Alltoallv { &self.counts[buffer][ranks - rank..][..ranks] } else { &self.counts[0][..ranks] }
    }

    /// The elements of a buffer that holds one block, or of each block if all are alike.
    fn count(&self, collective: Collective, rank: usize) -> usize {
        match collective {
            _ if collective.is_elementwise() => VECTOR,
            _ if collective.is_vector() => self.counts[0][rank],
            _ => 1,
        }
    }

    /// A rank's input, or the output that it must get.
    fn contents(&self, collective: Collective, rank: usize, buffer: usize) -> Vec<u8> {
        let (ranks, root, mut bytes) = (self.job.ranks.len(), self.root(), Vec::new());
        let holds = collective.buffers(rank == root, true, rank == 0)[buffer];
        let (each, counts) = (self.count(collective, rank), self.counts(collective, rank, buffer));
        let summed = match collective {
            _ if buffer == 0 => rank..rank + 1,
            Scan => 0..rank + 1,
            Exscan => 0..rank,
            _ => 0..ranks,
        };
        let sum_of_ranks: usize = summed.clone().map(|rank| rank % 5).sum();
        let others = holds.map_or(0..0, |holds| if holds == Holds::Many { 0..ranks } else { rank..rank + 1 });
        for other in others {
            let (from, to) = match (collective, buffer) {
                (Bcast, _) => (root, 0),
                (Scatter | Scatterv, _) => (root, other),
                (Alltoall | Alltoallv, 0) => (rank, other),
                (Alltoall | Alltoallv, _) => (other, rank),
                (ReduceScatter | ReduceScatterBlock, _) => (0, other),
                _ => (other, 0),
            };
            for index in 0..if collective.is_vector() && holds == Some(Holds::Many) { counts[other] } else { each } {
                match collective.reduces() {
                    // Small whole numbers add up exactly.
                    true => bytes.extend(((sum_of_ranks + summed.len() * ((to + index) % 7)) as f32).to_ne_bytes()),
                    false => bytes.push(((from * 40_503 + to * 26_821 + index * 997) >> 5) as u8),
                }
            }
        }
        bytes.shrink_to_fit();
        bytes
    }

    fn start(&self, collective: Collective, rank: usize, team: &Team) -> (Started, Cost, Variant) {
        let mut buffers = [0, 1].map(|buffer| self.contents(collective, rank, buffer));
        if collective != Bcast || rank != self.root() {
            buffers[1].iter_mut().for_each(|byte| *byte = !*byte);
        }
        let (holds, count) = (collective.buffers(rank == self.root(), true, false), self.count(collective, rank));
        let [input, output] = [0, 1].map(|buffer| match holds[buffer] {
            Some(Holds::Many) => Blocks::Each { counts: self.counts(collective, rank, buffer), displacements: None },
            _ => Blocks::Equal(count),
        });
        let (irregular, mut call) = (Irregular { input, output }, Call::new(collective));
        [call.input, call.output] = buffers.each_mut().map(|it| Memory { start: it.as_mut_ptr(), bytes: it.len() });
        (call.count, call.irregular) = (count, collective.is_vector().then_some(&irregular));
        call.shape.root = if collective.is_rooted() { self.root() as u32 } else { 0 };
        if collective.reduces() {
            (call.element_bytes, call.reduction) = (4, Reduction::Builtin(Datatype::F32, Operator::Sum));
        }

        let (began, held) = (processor_time(), BYTES.get());
        let choice = team.runtime().with(|engine| engine.choice(team.channel(), &call)).unwrap();
        let planning = processor_time() - began;
        // SAFETY: the buffers stay until the call is over, or a panic ends all stepping.
        let call = unsafe { team.start(&call) }.unwrap();
        let cost = Cost { planning, bytes: BYTES.get() - held };
        team.runtime().with(|engine| engine.forget_plans());
        (Started { call, buffers }, cost, choice.variant)
    }

    /// Makes one call on all ranks, and demands the right result. Returns its algorithm and each rank's cost.
    pub(crate) fn run(&self, collective: Collective) -> (Variant, Vec<Cost>) {
        let (mut open, mut costs, mut variant) = (Vec::new(), Vec::new(), None);
        for (rank, team) in self.job.ranks.iter().enumerate() {
            let (started, cost, chosen) = self.start(collective, rank, team);
            assert_eq!(*variant.get_or_insert(chosen), chosen);
            open.push((rank, started));
            costs.push(cost);
        }
        let mut fruitless = 0;
        while !open.is_empty() {
            fruitless += 1;
            assert!(fruitless < FRUITLESS_SWEEPS, "{} ranks are stuck in {variant:?}", open.len());
            open.retain(|(rank, started)| {
                let team = &self.job.ranks[*rank];
                let is_over = team.runtime().with(|engine| {
                    fruitless *= u32::from(!engine.progress(0));
                    started.call.is_none_or(|call| engine.outcome(team.channel(), call).map(Result::unwrap).is_some())
                });
                if is_over {
                    assert!(started.buffers[1] == self.contents(collective, *rank, 1), "{variant:?} on rank {rank}");
                    team.runtime().with(|engine| engine.forget_plans());
                }
                !is_over
            });
        }
        assert_eq!(self.job.fabric.violations(), [""; 0]);
        (variant.unwrap(), costs)
    }

    /// The most ranks that one has sent anything to over the network so far.
    pub(crate) fn most_peers(&self) -> usize {
        self.job.fabric.edges().chunk_by(|one, other| one.0 == other.0).map(<[_]>::len).max().unwrap_or(0)
    }
}
