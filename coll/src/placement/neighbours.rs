//! Whom a rank exchanges with in the neighbourhood collectives.

use crate::shape::Rank;
use std::fmt;

/// One dimension of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    /// The ranks along it: one or more.
    pub size: u32,
    /// Whether its two ends are neighbours.
    pub is_periodic: bool,
}

/// One rank's edges. A rank may be listed several times, this one too, and `None` is a neighbour that is missing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Neighbours {
    /// Where each block of the output comes from.
    pub sources: Box<[Option<Rank>]>,
    /// Where each block of the input goes.
    pub destinations: Box<[Option<Rank>]>,
    /// The rank's place along each axis, if it is on a grid.
    pub coordinates: Option<Box<[u32]>>,
}

impl Neighbours {
    /// On a graph, where several edges between two ranks pair up in the order of their lists.
    pub fn on_graph(sources: Box<[Option<Rank>]>, destinations: Box<[Option<Rank>]>) -> Self {
        Self { sources, destinations, coordinates: None }
    }

    /// On a grid whose last axis varies fastest. Each axis gives the neighbour below, and then the one above.
    pub fn on_grid(axes: &[Axis], rank: Rank) -> Self {
        let (mut stride, mut ranks, mut coordinates) =
            (axes.iter().map(|axis| axis.size).product::<u32>(), vec![], vec![]);
        for &Axis { size, is_periodic } in axes {
            stride /= size;
            let own = rank / stride % size;
            let at = |place: u32| rank - own * stride + place % size * stride;
            ranks.push((is_periodic || own > 0).then(|| at(own + size - 1)));
            ranks.push((is_periodic || own + 1 < size).then(|| at(own + 1)));
            coordinates.push(own);
        }
        Self { sources: ranks.clone().into(), destinations: ranks.into(), coordinates: Some(coordinates.into()) }
    }

    /// The input's blocks that are sent, each with its destination.
    pub fn outgoing(&self) -> impl Iterator<Item = (u32, Rank)> + Clone {
        (0..).zip(&self.destinations).filter_map(|(block, &rank)| Some((block, rank?)))
    }

    /// The output's blocks that are filled, each with its source. Those of one source come in the order in which it
    /// sends them: on a grid, what it sends downwards is first, and arrives from above.
    pub fn incoming(&self) -> impl Iterator<Item = (u32, Rank)> + Clone {
        let blocks = (0..self.sources.len() as u32).map(|block| block ^ u32::from(self.coordinates.is_some()));
        blocks.filter_map(|block| Some((block, self.sources[block as usize]?)))
    }

    /// For each edge from `rank`, whose neighbours these are, to itself: its block of the input and of the output.
    pub fn loops(&self, rank: Rank) -> impl Iterator<Item = (u32, u32)> {
        let own = move |(block, peer)| (peer == rank).then_some(block);
        self.outgoing().filter_map(own).zip(self.incoming().filter_map(own))
    }

    /// Finds an edge that its two ends list differently often, if the team of `ranks` has one. Every rank calls this,
    /// and gets the same answer. `add_up` gives the wrapping sums of two words over all ranks.
    ///
    /// Both ends add a hash of each edge, so one sum shows a sound graph. Only a faulty one takes more, to bisect.
    pub fn find_dispute<E>(
        &self,
        rank: Rank,
        ranks: u32,
        mut add_up: impl FnMut([u64; 2]) -> Result<[u64; 2], E>,
    ) -> Result<Option<Dispute>, E> {
        let number = |from: Rank, to: Rank| u64::from(from) * u64::from(ranks) + u64::from(to);
        let mut total = |edges: std::ops::Range<u64>, weigh: fn(u64) -> u64| {
            let add = |sum: u64, edge| if edges.contains(&edge) { sum.wrapping_add(weigh(edge)) } else { sum };
            let sent = self.outgoing().map(|(_, to)| number(rank, to)).fold(0, add);
            add_up([sent, self.incoming().map(|(_, from)| number(from, rank)).fold(0, add)])
        };
        let hash = |edge| fastrand::Rng::with_seed(edge).u64(..);
        let (mut low, mut high) = (0, number(ranks, 0));
        if matches!(total(low..high, hash)?, [sent, received] if sent == received) {
            return Ok(None);
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            let [sent, received] = total(low..middle, hash)?;
            (low, high) = if sent == received { (middle, high) } else { (low, middle) };
        }
        let [sent, received] = total(low..high, |_| 1)?;
        let (from, to) = ((low / u64::from(ranks)) as Rank, (low % u64::from(ranks)) as Rank);
        Ok(Some(Dispute { from, to, sent, received }))
    }
}

/// An edge that its two ends disagree on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dispute {
    /// Where it starts.
    pub from: Rank,
    /// Where it ends.
    pub to: Rank,
    /// How often the first lists it.
    pub sent: u64,
    /// How often the second does.
    pub received: u64,
}

impl fmt::Display for Dispute {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, .. } = self;
        let [sent, received] = [self.sent, self.received].map(|times| match times {
            0 => "not at all".to_owned(),
            1 => "once".to_owned(),
            _ => format!("{times} times"),
        });
        write!(
            formatter,
            "the edge from rank {from} to rank {to} is listed {sent} among the destinations of rank {from}, but \
             {received} among the sources of rank {to}; both ends must list it equally often"
        )
    }
}
