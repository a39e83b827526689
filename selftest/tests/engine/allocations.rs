//! A call with counts never seen before allocates nothing, once a call of its kind and size class has run.

use crate::counting::ALLOCATIONS;
use crate::{faults, settle, simulate};
use allhands_coll::shape::{Collective, Collective::*, Holds};
use allhands_engine::call::{Blocks, Call, Irregular, Memory, Reduction};
use allhands_engine::engine::{Config, Purpose, mix};
use allhands_engine::team::simulation::Simulation;
use allhands_kernels::reduce::{Datatype, Operator};
use allhands_selftest::Form;
use fastrand::Rng;

/// One rank's arguments.
struct Arguments {
    collective: Collective,
    in_place: bool,
    count: usize,
    /// For the input and the output: a count for each rank, if it has any, and their displacements.
    lists: [Option<[Vec<usize>; 2]>; 2],
    buffers: [Vec<u64>; 2],
}

impl Arguments {
    /// Every block has more than half of `most` elements, so all calls of one `most` are of one size class. Turn 0 has
    /// the fewest and keeps its blocks in order. The others have random counts, in random order.
    fn new(collective: Collective, in_place: bool, most: usize, turn: u64, [rank, ranks]: [usize; 2]) -> Self {
        let draw = |key: usize| most / 2 + 1 + if turn == 0 { 0 } else { mix(turn, key as u64) as usize % (most / 2) };
        let count_of = |other: usize| draw(if collective == Alltoallv { rank + other } else { other });
        let lists = collective.buffers(rank == 0, true, false).map(|holds| {
            let (counts, mut order) = (Vec::from_iter((0..ranks).map(count_of)), Vec::from_iter(0..ranks));
            if turn > 0 {
                Rng::with_seed(turn).shuffle(&mut order);
            }
            let displacements = order.iter().map(|index| index * most).collect();
            (collective.is_vector() && holds == Some(Holds::Many)).then_some([counts, displacements])
        });
        let count = if collective.is_vector() { count_of(rank) } else { draw(0) };
        let in_place = in_place && (rank == 0 || !collective.is_rooted());
        Self { collective, in_place, count, lists, buffers: [vec![0; ranks * most], vec![0; ranks * most]] }
    }

    fn with_call<R>(&mut self, drive: impl FnOnce(&Call) -> R) -> R {
        let Self { collective, in_place, count, .. } = *self;
        let [input, output] = self.lists.each_ref().map(|list| match list {
            Some([counts, at]) => Blocks::Each { counts, displacements: (collective != ReduceScatter).then_some(at) },
            None => Blocks::Equal(count),
        });
        let (blocks, sum) = (Irregular { input, output }, Reduction::Builtin(Datatype::U64, Operator::Sum));
        let [input, output] = self.buffers.each_mut().map(|it| Memory::unbounded(it.as_mut_ptr().cast()));
        let irregular = collective.is_vector().then_some(&blocks);
        let reduction = if collective.reduces() { sum } else { Reduction::None };
        drive(&Call { in_place, input, output, element_bytes: 8, count, irregular, reduction, ..Call::new(collective) })
    }
}

/// How often all ranks allocate between them to make a call. Of a persistent call, that counts its second start.
fn allocations(job: &Simulation, form: Form, calls: &mut [Arguments]) -> u64 {
    let ranks = || job.ranks.iter();
    // SAFETY: the buffers stay until the job has settled.
    let persist =
        |(rank, call): (usize, &mut Arguments)| call.with_call(|it| unsafe { job.ranks[rank].persist(it, false) });
    let persistent: Vec<_> =
        calls.iter_mut().enumerate().filter(|_| form == Form::Persistent).map(persist).map(Result::unwrap).collect();
    let restart = || {
        // SAFETY: as above.
        persistent.iter().for_each(|call| _ = unsafe { call.start() }.unwrap());
        settle(job);
    };
    restart();
    let before = ALLOCATIONS.get();
    for (team, call) in ranks().zip(calls).filter(|_| form != Form::Persistent) {
        // SAFETY: as above. One thread cannot block for all ranks, so a blocking call starts and is then stepped.
        let started = call.with_call(|call| unsafe {
            match form {
                Form::Blocking => team.runtime().with(|engine| engine.start(team.channel(), call, Purpose::Call, 4)),
                _ => team.start(call),
            }
        });
        started.unwrap();
    }
    restart();
    let taken = ALLOCATIONS.get() - before;
    drop(persistent);
    settle(job);
    taken
}

#[test]
fn in_any_collective_and_form() {
    let mut allocating = Vec::new();
    for (nodes, most) in [("AA", 8), ("AAAAA", 8), ("AAA", 512), ("AA", 16_384), ("AAAA", 4096)] {
        for (collective, in_place) in Collective::ALL.into_iter().flat_map(|it| [(it, false), (it, true)]) {
            let job = simulate(0, nodes, faults(0), &Config::default());
            let count = |form, turn| {
                let arguments = |rank| Arguments::new(collective, in_place, most, turn, [rank, nodes.len()]);
                allocations(&job, form, &mut Vec::from_iter((0..nodes.len()).map(arguments)))
            };
            assert!(count(Form::Blocking, 0) > 0, "making a plan allocates, so the counter should have moved");
            for (turn, form) in (1..=12).zip([Form::Blocking, Form::NonBlocking, Form::Persistent].into_iter().cycle())
            {
                if count(form, turn) > 0 {
                    allocating
                        .push(format!("{nodes}: {collective} of {most}, in place {in_place}, {form:?}, turn {turn}"));
                }
            }
        }
    }
    assert_eq!(allocating, [""; 0]);
}
