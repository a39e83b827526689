//! Calls with known results, and the mistakes that a rank can make in them.

use crate::support::assert_mentions;
use allhands_coll::shape::{Collective, Collective::*, Holds};
use allhands_engine::call::{Blocks, Call, Irregular, Memory, Reduction};
use allhands_engine::{Error, ErrorKind};
use allhands_kernels::reduce::{Datatype, Operator};

/// Elements that fit a slot and an eager piece.
pub(crate) const SMALL: usize = 3;
/// Elements that take several pieces and a grant.
pub(crate) const LARGE: usize = 20_000;

/// A call on 32-bit elements, with blocks of equal length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Arguments {
    pub(crate) collective: Collective,
    pub(crate) count: usize,
    pub(crate) root: usize,
    pub(crate) datatype: Datatype,
    pub(crate) operator: Operator,
}

impl Arguments {
    pub(crate) fn new(collective: Collective, count: usize) -> Self {
        Self { collective, count, root: 0, datatype: Datatype::U32, operator: Operator::Sum }
    }

    pub(crate) fn random(random: &mut fastrand::Rng, ranks: usize, most: usize) -> Self {
        let collective = random.choice(Collective::ALL).unwrap();
        Self { root: random.usize(..ranks), ..Self::new(collective, random.usize(..=most) >> random.u32(..6)) }
    }

    /// How an error must show the call, or begin to where its counts are a list.
    fn text(&self) -> String {
        let Self { collective, count, root, datatype, operator } = *self;
        let root = if collective.is_rooted() { format!(", root {root}") } else { String::new() };
        match collective {
            Barrier => "barrier()".to_owned(),
            _ if collective.is_vector() => format!("{collective}("),
            _ if collective.reduces() => format!("{collective}({count} x {datatype}, {operator}{root})"),
            _ => format!("{collective}({} bytes{root})", 4 * count),
        }
    }
}

/// One rank's call with its buffers.
pub(crate) struct Prepared {
    arguments: Arguments,
    rank: usize,
    salt: u32,
    counts: Vec<usize>,
    input: Vec<u32>,
    pub(crate) output: Vec<u32>,
}

fn element(salt: u32, rank: usize, index: usize) -> u32 {
    (salt.wrapping_mul(977) ^ (rank as u32) << 24).wrapping_add(index as u32).wrapping_mul(0x9e37_79b1)
}

impl Prepared {
    /// The `salt` tells this call's data from any other's.
    pub(crate) fn new(arguments: Arguments, rank: usize, ranks: usize, salt: u32) -> Self {
        let Arguments { collective, count, root, .. } = arguments;
        let [read, written] = collective.buffers(rank == root, true, rank == 0).map(|holds| match holds {
            None => 0,
            Some(Holds::One) => count,
            Some(Holds::Many) => count * ranks,
        });
        let own = |length| (0..length).map(|index| element(salt, rank, index)).collect();
        Self { arguments, rank, salt, counts: vec![count; ranks], input: own(read), output: own(written) }
    }

    pub(crate) fn with<R>(&mut self, drive: impl FnOnce(&Call) -> R) -> R {
        let Arguments { collective, count, root, datatype, operator } = self.arguments;
        let [input, output] = collective.buffers(self.rank == root, true, false).map(|holds| match holds {
            Some(Holds::Many) => Blocks::Each { counts: &self.counts, displacements: None },
            _ => Blocks::Equal(count),
        });
        let memory = |data: &mut Vec<u32>| Memory { start: data.as_mut_ptr().cast(), bytes: 4 * data.len() };
        let (irregular, mut call) = (Irregular { input, output }, Call::new(collective));
        (call.input, call.output) = (memory(&mut self.input), memory(&mut self.output));
        (call.shape.root, call.element_bytes, call.count) = (root as u32, 4, count);
        call.irregular = collective.is_vector().then_some(&irregular);
        call.reduction = if collective.reduces() { Reduction::Builtin(datatype, operator) } else { Reduction::None };
        drive(&call)
    }

    /// Whether the output is what it would be if every rank had made this call.
    pub(crate) fn is_right(&self) -> bool {
        let (Arguments { collective, count, root, operator, .. }, own) = (self.arguments, self.rank);
        let (ranks, at) = (self.counts.len(), |rank, index| element(self.salt, rank, index));
        let combine = if operator == Operator::Sum { u32::wrapping_add } else { |left, right| left ^ right };
        let total = |ranks, index| (0..ranks).map(|rank| at(rank, index)).fold(0, combine);
        let expected = |index: usize| match collective {
            Barrier | Bcast => at(root, index),
            Reduce | Allreduce => total(ranks, index),
            Gather | Gatherv | Allgather | Allgatherv => at(index / count, index % count),
            Scatter | Scatterv => at(root, own * count + index),
            Alltoall | Alltoallv => at(index / count, own * count + index % count),
            ReduceScatterBlock | ReduceScatter => total(ranks, own * count + index),
            Scan => total(own + 1, index),
            Exscan => total(own, index),
            _ => unreachable!("the scripts have only the collectives of the whole team"),
        };
        self.output.iter().enumerate().all(|(index, &found)| found == expected(index))
    }
}

/// One rank makes another call than the rest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mistake {
    pub(crate) odd_rank: usize,
    pub(crate) usual: Arguments,
    pub(crate) odd: Arguments,
}

impl Mistake {
    /// Each kind of mistake that `odd_rank` can make in a call.
    pub(crate) fn all_in(usual: Arguments, odd_rank: usize, ranks: usize) -> Vec<Self> {
        let Arguments { collective, count, root, .. } = usual;
        let mut odd =
            vec![Arguments { collective: Collective::ALL[(collective as usize + 1 + odd_rank) % 16], ..usual }];
        if collective != Barrier {
            // The second length changes the algorithm and the protocol too.
            odd.extend(
                [count + 1, if count < LARGE { LARGE } else { SMALL }].map(|count| Arguments { count, ..usual }),
            );
        }
        if collective.is_rooted() {
            // Either two ranks believe that they are the root, or none does.
            odd.push(Arguments { root: if odd_rank == root { (root + 1) % ranks } else { odd_rank }, ..usual });
        }
        if collective.reduces() {
            odd.push(Arguments { datatype: Datatype::I32, ..usual });
            odd.push(Arguments { operator: Operator::BitXor, ..usual });
        }
        odd.into_iter().map(|odd| Self { odd_rank, usual, odd }).collect()
    }

    /// Each kind, in each collective, on small and large data, with the odd rank at each position.
    pub(crate) fn matrix(ranks: usize) -> Vec<Self> {
        let calls = Collective::ALL.into_iter().flat_map(|it| [SMALL, LARGE].map(|count| Arguments::new(it, count)));
        calls.flat_map(|usual| (0..ranks).flat_map(move |odd_rank| Self::all_in(usual, odd_rank, ranks))).collect()
    }

    pub(crate) fn on(&self, rank: usize) -> Arguments {
        if rank == self.odd_rank { self.odd } else { self.usual }
    }

    /// Demands that an error shows both sides of this mistake, made in `call`: `call 3 on team world`.
    #[track_caller]
    pub(crate) fn assert_shown_by(&self, error: &Error, call: &str, ranks: usize) {
        let text = error.to_string();
        assert!(error.kind() == ErrorKind::Mismatch && text.starts_with(&format!("{call}: rank ")), "{self:?}: {text}");
        let side = |rank: usize| format!("rank {rank} called {}", self.on(rank).text());
        let other = (0..ranks).find(|&rank| rank != self.odd_rank && text.contains(&side(rank)));
        let other = other.unwrap_or_else(|| panic!("{self:?}: {text}"));
        assert_mentions(&text, &[&side(self.odd_rank)]);
        if !self.usual.collective.is_vector() && !self.odd.collective.is_vector() {
            let (high, low) = (other.max(self.odd_rank), other.min(self.odd_rank));
            assert_eq!(text, format!("{call}: {}, {}", side(high), side(low)));
        } else if self.usual.collective.has_private_counts() && self.usual.count != self.odd.count {
            assert_mentions(
                &text,
                &[self.usual, self.odd].map(|it| format!("ing {} bytes", 4 * it.count)).each_ref().map(|it| &it[..]),
            );
        }
    }
}
