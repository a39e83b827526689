//! A call on buffers with gaps gives what the same call gives on their elements alone.

use crate::arguments::refused;
use crate::support::Job;
use allhands::{Blocks, Call, InPlace, Input, Op, Output, Result, Strides, Team};

const GAP: u32 = u32::MAX;

/// One rank's way of spreading a buffer's elements out.
struct Spread {
    strides: Option<Strides<u32>>,
    places: Vec<usize>,
}

impl Spread {
    /// For a multiple of 6 elements.
    fn new(kind: usize, elements: usize) -> Result<Self> {
        let axes = match kind % 5 {
            0 => return Ok(Self { strides: None, places: (0..elements).collect() }),
            1 => vec![(elements, 3)],
            2 => vec![(elements / 6, 11), (2, 4), (3, 1)],
            3 => vec![(3, 1), (elements / 3, 4)],
            _ => vec![(1, 0), (elements / 2, 2), (2, 1)],
        };
        let places = axes.iter().fold(vec![0], |starts: Vec<usize>, &(count, stride)| {
            starts.iter().flat_map(|start| (0..count).map(move |index| start + index * stride)).collect()
        });
        Ok(Self { strides: Some(Strides::new(&axes)?), places })
    }

    fn of(&self, elements: &[u32]) -> Vec<u32> {
        let mut buffer = vec![GAP; self.places.iter().max().map_or(0, |last| last + 1)];
        self.places.iter().zip(elements).for_each(|(&place, &element)| buffer[place] = element);
        buffer
    }
}

/// Makes the call as a non-blocking or a persistent one, and returns its output.
fn drive<I, O>(team: &Team, call: Call<u32, I, O>, form: usize) -> Result<Vec<u32>>
where
    I: Input<u32> + 'static,
    O: Output<u32> + Into<Vec<u32>> + 'static,
{
    if form.is_multiple_of(2) {
        return Ok(team.start(call).wait()?.1.into());
    }
    let mut persistent = team.persist(call)?;
    persistent.start()?;
    Ok(persistent.output()?.to_vec())
}

fn compare(team: &Team, block: usize, round: usize) -> Result<()> {
    let (rank, all, root) = (team.rank(), block * team.size(), round % team.size());
    let counts = vec![block; team.size()];
    let backwards: Vec<_> = (0..team.size()).rev().map(|index| index * block).collect();
    let blocks = Blocks::displaced(&counts, &backwards);
    macro_rules! check {
        ($reads:expr, $writes:expr, |$input:pat_param, $output:ident| $call:expr) => {{
            let values = |count, salt| (0..count as u32).map(|at| at * 16 + 2 * rank as u32 + salt).collect::<Vec<_>>();
            let (input, output) = (values($reads, 0), values($writes, 1));
            let (from, into) = (Spread::new(round + rank, $reads)?, Spread::new(round / 5 + rank, $writes)?);
            let make = |$input: Vec<u32>, $output: Vec<u32>| $call;
            let mut call = make(from.of(&input), into.of(&output));
            if let Some(strides) = from.strides.as_ref().filter(|_| $reads > 0) {
                call = call.input_strides(strides);
            }
            if let Some(strides) = &into.strides {
                call = call.output_strides(strides);
            }
            let expected = into.of(&drive(team, make(input, output), 0)?);
            assert!(drive(team, call, round)? == expected, "{} in round {round}, of {block}", stringify!($call));
        }};
    }
    check!(0, block, |_, output| Call::bcast(output, root));
    check!(block, all, |input, output| Call::gather(input, output, root));
    check!(block, all, |input, output| Call::gatherv(input, output, blocks, root));
    check!(all, block, |input, output| Call::scatter(input, output, root));
    check!(all, block, |input, output| Call::scatterv(input, blocks, output, root));
    check!(block, all, |input, output| Call::allgather(input, output));
    check!(0, all, |_, output| Call::allgather(InPlace, output));
    check!(block, all, |input, output| Call::allgatherv(input, output, blocks));
    check!(all, all, |input, output| Call::alltoall(input, output));
    check!(0, all, |_, output| Call::alltoall(InPlace, output));
    check!(all, all, |input, output| Call::alltoallv(input, &counts, output, blocks));
    Ok(())
}

#[test]
fn strides_change_only_where_the_elements_lie() {
    for job in [Job::new(1), Job::new(3), Job::on("ABAB")] {
        job.run(|| {
            let world = allhands::init()?;
            (0..25).try_for_each(|round| compare(&world, [6, 0, 600][round % 3], round))?;
            [6, 13].into_iter().try_for_each(|round| compare(&world, 60_000, round))
        });
    }
}

#[test]
fn wrong_strides_are_refused() {
    Job::new(2).run(|| {
        let (world, mut seven) = (allhands::init()?, [0u32; 7]);
        refused(Strides::<u32>::new(&[(2, 0)]), &["stride of 0", "at least 1"]);
        refused(Strides::<u32>::new(&[(2, 4), (3, 2)]), &["stride of 4", "at least 5"]);
        refused(Strides::<u32>::new(&[(3, usize::MAX / 8)]), &["more than memory"]);
        refused(Strides::<u32>::new(&[(3, usize::MAX)]), &["more than memory"]);
        let (four, three) = (Strides::new(&[(4, 2)])?, Strides::new(&[(3, 2)])?);
        refused(world.run(Call::bcast(&mut seven[1..], 0).output_strides(&four)), &["output has 6", "span 7"]);
        refused(world.run(Call::alltoall(&[0; 6], &mut seven[..4]).input_strides(&four)), &["input has 6", "span 7"]);
        refused(world.run(Call::allgather(InPlace, &mut seven).output_strides(&three)), &["3 elements", "2 equal"]);
        refused(world.run(Call::allgatherv(InPlace, &mut seven, &[2, 2]).output_strides(&three)), &["too short"]);
        refused(world.run(Call::bcast(&mut seven, 0).input_strides(&four)), &["bcast", "as the output's"]);
        refused(world.run(Call::allreduce(InPlace, &mut seven, Op::Sum).output_strides(&four)), &["without reducing"]);

        // Off the root, the output means nothing, and neither do its strides.
        let output = if world.rank() == 0 { &mut seven[..] } else { &mut [] };
        world.run(Call::gather(&[1, 2], output, 0).output_strides(&four))?;
        assert_eq!(seven, if world.rank() == 0 { [1, 0, 2, 0, 1, 0, 2] } else { [0; 7] });
        Ok(())
    });
}
