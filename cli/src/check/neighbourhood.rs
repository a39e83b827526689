//! Every neighbourhood collective in every form, on grids and graphs that are drawn from a seed. A wrong value is noted
//! and the rank goes on, so that no other waits for it.

use allhands::{Blocks, Call, Result, Strides, Team};
use allhands_coll::checker::sweep::{random_graph, random_grid};
use allhands_coll::shape::Collective::{self, *};
use allhands_engine::engine::mix;

/// The longest block, in words: empty, in a slot, in the ring, beyond an eager message, and more than a ring.
const LENGTHS: [usize; 5] = [0, 3, 100, 2500, 40_001];
/// What a word holds that no call may write.
const UNTOUCHED: u64 = u64::MAX;

/// What this rank did, or the first thing that was wrong here.
pub(crate) fn run(world: &Team, seed: u64, is_quick: bool) -> Result<Result<String, String>> {
    let (random, ranks) = (&mut fastrand::Rng::with_seed(seed), world.size() as u32);
    let mut teams = vec![world.grid(&[world.size(), 1], &[true, true])?, world.grid(&[world.size()], &[false])?];
    for _ in 0..if is_quick { 1 } else { 3 } {
        let (sizes, periodic): (Vec<_>, Vec<_>) =
            random_grid(ranks, random).iter().map(|it| (it.size as usize, it.is_periodic)).unzip();
        let own = random_graph(ranks, random).swap_remove(world.rank());
        let [sources, destinations] = [own.sources, own.destinations]
            .map(|list| Vec::from_iter(list.iter().flatten().map(|&rank| rank as usize)));
        teams.extend([world.grid(&sizes, &periodic)?, world.graph(&sources, &destinations)?]);
    }
    let (lengths, mut cases, mut fault) = (&LENGTHS[..LENGTHS.len() - usize::from(is_quick)], 0, None);
    for team in &teams {
        for (collective, length) in lengths.iter().flat_map(|&length| Collective::NEIGHBOURHOOD.map(|it| (it, length)))
        {
            let case =
                Case { team, collective, length, seed: random.u64(..), form: cases % 3, step: random.usize(1..=2) };
            fault = fault.or(case.run()?);
            cases += 1;
        }
    }
    Ok(fault.map_or_else(|| Ok(format!("{} grids and graphs, {cases} cases", teams.len())), Err))
}

struct Case<'a> {
    team: &'a Team,
    collective: Collective,
    length: usize,
    seed: u64,
    /// Blocking, non-blocking or persistent.
    form: usize,
    /// The distance between the words of a buffer.
    step: usize,
}

/// One buffer, with its blocks in place.
#[derive(Default)]
struct Buffer {
    words: Vec<u64>,
    counts: Vec<usize>,
    displacements: Vec<usize>,
}

impl Case<'_> {
    fn is_gather(&self) -> bool {
        matches!(self.collective, NeighborAllgather | NeighborAllgatherv)
    }

    /// A number for each block that both ends of its edge work out alike, unless the neighbour is missing.
    fn labels(&self, is_output: bool) -> Vec<Option<u64>> {
        let (rank, is_grid) = (self.team.rank(), self.team.coordinates().is_some());
        let peers = match (is_output, self.is_gather()) {
            (true, _) => self.team.sources(),
            (false, true) => vec![Some(rank)],
            (false, false) => self.team.destinations(),
        };
        let label = |(block, &peer): (usize, &Option<usize>)| {
            let (from, to) = if is_output { (peer?, rank) } else { (rank, peer?) };
            let edge = match is_grid {
                _ if self.is_gather() => 0,
                true => block ^ usize::from(is_output),
                false => to << 20 | peers[..block].iter().filter(|&&earlier| earlier == peer).count(),
            };
            Some(mix(mix(self.seed, from as u64), edge as u64))
        };
        peers.iter().enumerate().map(label).collect()
    }

    /// The input, or what the output must become. Blocks with their own counts lie backwards, with a word between them.
    fn buffer(&self, is_output: bool) -> Buffer {
        let (mut buffer, mut labels) = (Buffer::default(), self.labels(is_output));
        let is_displaced = self.collective.is_vector() && (is_output || !self.is_gather());
        if is_displaced {
            labels.reverse();
        }
        for label in labels {
            let drawn =
                label.filter(|_| self.collective.is_vector()).map(|label| (label >> 8) as usize % (self.length + 1));
            let count = drawn.unwrap_or(self.length);
            buffer.counts.insert(0, count);
            buffer.displacements.insert(0, buffer.words.len());
            buffer
                .words
                .extend((0..count as u64).map(|index| label.map_or(UNTOUCHED, |label| label.wrapping_add(index))));
            buffer.words.extend(is_displaced.then_some(UNTOUCHED));
        }
        buffer
    }

    /// What was wrong, if anything.
    fn run(&self) -> Result<Option<String>> {
        let Self { team, collective, length, step, .. } = *self;
        let (input, output) = (self.buffer(false), self.buffer(true));
        let spread = |buffer: &Buffer| {
            Vec::from_iter(buffer.words.iter().flat_map(|&word| [word, UNTOUCHED].into_iter().take(step)))
        };
        let (sent, expected) = (spread(&input), spread(&output));
        let [read, written] = [&input, &output].map(|buffer| Strides::new(&[(buffer.words.len(), step)]));
        let (read, written, room) = (read?, written?, vec![UNTOUCHED; expected.len()]);
        let [from, into] = [&input, &output].map(|buffer| Blocks::displaced(&buffer.counts, &buffer.displacements));

        macro_rules! call {
            ($input:expr, $output:expr) => {
                match collective {
                    NeighborAllgather => Call::neighbor_allgather($input, $output),
                    NeighborAllgatherv => Call::neighbor_allgatherv($input, $output, into),
                    NeighborAlltoall => Call::neighbor_alltoall($input, $output),
                    _ => Call::neighbor_alltoallv($input, from, $output, into),
                }
                .input_strides(&read)
                .output_strides(&written)
            };
        }
        let (form, found) = match self.form {
            0 => {
                let mut room = room;
                team.run(call!(&sent, &mut room)).map(|()| ("blocking", room))?
            }
            1 => ("non-blocking", team.start(call!(sent, room)).wait()?.1),
            _ => {
                let mut standing = team.persist(call!(sent, room))?;
                (0..2).try_for_each(|_| standing.start().and_then(|()| standing.wait()))?;
                ("persistent", standing.output()?.to_vec())
            }
        };
        Ok((0..expected.len()).find(|&index| found[index] != expected[index]).map(|index| {
            format!(
                "{form} {collective} of up to {length} words, {step} apart, on rank {} with sources {:?}: word {index} is \
                 {:#x}, and should be {:#x}",
                team.rank(),
                team.sources(),
                found[index],
                expected[index]
            )
        }))
    }
}
