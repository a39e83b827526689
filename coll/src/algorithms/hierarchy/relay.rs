//! Alltoall, alltoallv, gatherv and scatterv with connections between nodes, and not between ranks. A block takes three
//! hops: to the dispatcher on its own node, to the lander on its owner's, and to its owner (see `districts.rs`). Blocks
//! that stay in a node go straight to their owners meanwhile.
//!
//! 3 rounds, after the lengths and the tally where counts are private. A rank has about 2 max(N / m, 1) peers on other
//! nodes, and a step for each of those and a few for each mate. Its table takes about 2 P blocks.
//!
//! The table holds two matrices. The first has a row for each mate that sends, and a column for each rank that this one
//! dispatches to. The second has a row for each addressee of its district, and a column for each sender that it lands.
//! So a message inside the node is a row, and one between nodes is some columns.

use super::districts::{District, Districts, district_count};
use super::tiers;
use crate::algorithms::alltoall::{self, partners};
use crate::algorithms::tally::tally;
use crate::algorithms::{Algorithm, Call, Group, gather, scatter};
use crate::placement::Placement;
use crate::schedule::{Axis, Builder, Count, Span, View, Viewed};
use crate::shape::Collective::{Gatherv, Scatterv};
use crate::shape::{Rank, Shape};
use std::ops::Range;

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm {
    is_relay: true,
    ..Algorithm::new("hierarchical", relay)
        .linear()
        .scratch(table_bound)
        .writes(Count::EachMate, Count::One)
        .hierarchical()
};

fn table_bound(shape: &Shape, placement: &Placement) -> u64 {
    let (others, (fewest, most)) = (placement.nodes().len() as u64 - 1, placement.hierarchy().node_sizes());
    let (each, most) = (u64::from(district_count(shape.collective, placement)), u64::from(most));
    let on_node_of = |mates: u64| {
        if shape.collective.is_rooted() {
            return others.div_ceil(mates) * most;
        }
        let landed = |members: u64| members * others.div_ceil(members) * most;
        mates * (others * each).div_ceil(mates) * most.div_ceil(each)
            + landed(mates / each).max(landed(mates.div_ceil(each)))
    };
    (fewest.into()..=most).map(on_node_of).max().unwrap_or(0)
}

fn relay(builder: &mut Builder, call: &Call) {
    if call.placement.nodes().len() == 1 {
        let flat = match call.shape.collective {
            Gatherv => gather::flat::ALGORITHM,
            Scatterv => scatter::flat::ALGORITHM,
            _ => alltoall::flat::ALGORITHM,
        };
        return (flat.build)(builder, call);
    }
    let relay = Relay::new(builder, call);
    if call.shape.collective.has_private_counts() {
        relay.tell_lengths(builder);
        tally(builder, call);
    }
    relay.collect(builder);
    builder.end_round();
    relay.cross(builder);
    builder.end_round();
    relay.deal(builder);
}

/// One of the table's matrices. Its rows and columns are the ranks at some positions.
struct Matrix {
    first: u32,
    rows: Range<u32>,
    columns: Range<u32>,
}

impl Matrix {
    fn new(builder: &mut Builder, rows: Range<u32>, columns: Range<u32>) -> Self {
        Self { first: builder.table((rows.len() * columns.len()) as u32), rows, columns }
    }

    fn row(&self, builder: &mut Builder, position: u32) -> Span {
        let width = self.columns.len() as u32;
        builder.view(View::run(Viewed::Table, self.first + (position - self.rows.start) * width, width))
    }

    /// Some columns, row by row.
    fn columns(&self, columns: Range<u32>) -> View {
        let outer = Axis { count: self.rows.len() as u32, stride: self.columns.len() as u32 };
        View {
            outer,
            ..View::run(Viewed::Table, self.first + columns.start - self.columns.start, columns.len() as u32)
        }
    }
}

/// The blocks that pass between a rank and one of its agents: the agent's position, and this rank's view of them.
type Parcel = (u32, Span);

struct Relay<'a> {
    call: &'a Call<'a>,
    districts: Districts<'a>,
    district: District,
    position: u32,
    /// What this rank gives each dispatcher of its node, and gets from each lander of its district.
    given: Vec<Parcel>,
    gotten: Vec<Parcel>,
    outgoing: Matrix,
    incoming: Matrix,
}

impl<'a> Relay<'a> {
    fn new(builder: &mut Builder, call: &'a Call<'a>) -> Self {
        let (districts, position) = (Districts::new(call.shape, call.placement), tiers(call).position(call.rank));
        let district = districts.of(call.placement.seat(call.rank).node, position);
        let (senders, addressees) = (districts.senders(district.node), districts.addressees(district));
        let dispatched = |agent: u32| {
            let ranks = districts.dispatched(district.node, agent).map(|it| districts.addressees(it));
            joined(ranks)
        };
        let landed = |agent: u32| joined(districts.landed(district, agent).map(|node| districts.senders(node)));
        let mut parcels = |is_input, agents: Range<u32>, served: &dyn Fn(u32) -> Range<u32>| -> Vec<Parcel> {
            // Each rank starts with its neighbour, so that no agent has all its work at once.
            let agents = (position..agents.end).chain(agents.start..position).map(|agent| (agent, served(agent)));
            let agents = agents.filter(|(_, ranks)| !ranks.is_empty());
            agents.map(|(agent, ranks)| (agent, own_blocks(builder, call, is_input, ranks))).collect()
        };
        let (mut given, mut gotten) = (Vec::new(), Vec::new());
        if senders.contains(&position) {
            given = parcels(true, districts.mates(district.node), &dispatched);
        }
        if addressees.contains(&position) {
            gotten = parcels(false, districts.members(district), &landed);
        }
        let outgoing = Matrix::new(builder, senders, dispatched(position));
        let incoming = Matrix::new(builder, addressees, landed(position));
        Self { call, districts, district, position, given, gotten, outgoing, incoming }
    }

    fn rank(&self, position: u32) -> Rank {
        tiers(self.call).rank(position)
    }

    /// The other ranks that have a row in a matrix.
    fn others(&self, matrix: &Matrix) -> impl Iterator<Item = u32> {
        matrix.rows.clone().filter(|&row| row != self.position && !matrix.columns.is_empty())
    }

    fn hand_over(&self, builder: &mut Builder, parcels: &[Parcel], matrix: &Matrix, form: fn(Span) -> Span) {
        for &(agent, blocks) in parcels {
            if agent == self.position {
                let row = matrix.row(builder, agent);
                builder.copy(form(blocks), form(row));
            } else {
                builder.send(form(blocks), [self.rank(agent)]);
            }
        }
    }

    fn take_over(&self, builder: &mut Builder, matrix: &Matrix, form: fn(Span) -> Span) {
        for mate in self.others(matrix) {
            let row = matrix.row(builder, mate);
            builder.receive(self.rank(mate), form(row));
        }
    }

    /// Senders tell their dispatchers, and addressees their landers. So no length crosses the network.
    fn tell_lengths(&self, builder: &mut Builder) {
        self.hand_over(builder, &self.given, &self.outgoing, Span::lengths);
        self.hand_over(builder, &self.gotten, &self.incoming, Span::lengths);
        self.take_over(builder, &self.outgoing, Span::lengths);
        self.take_over(builder, &self.incoming, Span::lengths);
    }

    fn collect(&self, builder: &mut Builder) {
        self.hand_over(builder, &self.given, &self.outgoing, |blocks| blocks);
        self.take_over(builder, &self.outgoing, |blocks| blocks);
    }

    fn cross(&self, builder: &mut Builder) {
        let (districts, home) = (&self.districts, self.district.node);
        for district in districts.dispatched(home, self.position) {
            // Column by column, which is row by row at the other end.
            let view = self.outgoing.columns(districts.addressees(district));
            let blocks = builder.view(View { outer: view.inner, inner: view.outer, ..view });
            builder.send(blocks, [self.rank(districts.ends(home, district)[1])]);
        }
        self.swap_with_mates(builder);
        for node in districts.landed(self.district, self.position) {
            let blocks = builder.view(self.incoming.columns(districts.senders(node)));
            builder.receive(self.rank(districts.ends(node, self.district)[0]), blocks);
        }
    }

    /// In the order that working in place needs.
    fn swap_with_mates(&self, builder: &mut Builder) {
        let (home, me) = (self.district.node, self.position);
        let (senders, receivers) = (self.districts.senders(home), self.districts.receivers(home));
        let (mates, flows) =
            (self.districts.mates(home), |from, to| senders.contains(&from) && receivers.contains(&to));
        let others = || partners(Group::range(mates.clone(), me)).map(|index| mates.start + index);
        let block =
            |builder: &mut Builder, is_input, mate: u32| own_blocks(builder, self.call, is_input, mate..mate + 1);
        for mate in others().filter(|&mate| flows(me, mate)) {
            let data = block(builder, true, mate);
            builder.send(data, [self.rank(mate)]);
        }
        if flows(me, me) {
            let (data, into) = (block(builder, true, me), block(builder, false, me));
            builder.copy(data, into);
        }
        for mate in others().filter(|&mate| flows(mate, me)) {
            let into = block(builder, false, mate);
            builder.receive(self.rank(mate), into);
        }
    }

    fn deal(&self, builder: &mut Builder) {
        for addressee in self.others(&self.incoming) {
            let row = self.incoming.row(builder, addressee);
            builder.send(row, [self.rank(addressee)]);
        }
        for &(agent, blocks) in &self.gotten {
            if agent == self.position {
                let row = self.incoming.row(builder, agent);
                builder.copy(row, blocks);
            } else {
                builder.receive(self.rank(agent), blocks);
            }
        }
    }
}

/// Ranges that follow each other, as one.
fn joined(mut ranges: impl DoubleEndedIterator<Item = Range<u32>>) -> Range<u32> {
    let Some(first) = ranges.next() else { return 0..0 };
    first.start..ranges.next_back().map_or(first.end, |last| last.end)
}

/// What this rank has for the ranks at some positions, or gets from them. With a root, that may be its one own block.
fn own_blocks(builder: &mut Builder, call: &Call, is_input: bool, positions: Range<u32>) -> Span {
    let (input, output) = call.blocks(builder);
    let (buffer, size) = (if is_input { input.buffer } else { output.buffer }, call.team.size());
    let (first, count) = (positions.start % size, positions.len() as u32);
    let run = tiers(call).runs(first..size).next().expect("the position is in the team");
    builder.view(match (call.shape.collective, is_input) {
        (Gatherv, true) | (Scatterv, false) => View::run(Viewed::Ranks(buffer), call.rank, 1),
        _ if run.len() as u32 >= count => View::run(Viewed::Ranks(buffer), run.start, count),
        _ => View::run(Viewed::Positions(buffer), first, count),
    })
}
