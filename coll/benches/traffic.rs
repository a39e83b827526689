//! Counts what the chosen algorithms move inside large nodes, and prints the tables of `docs/scaling.md`.
//!
//! Nothing is timed. The counts come from the wired programs of all ranks; that page gives the rules of counting.

use allhands_coll::algorithms::{Variant, program};
use allhands_coll::placement::{Placement, Seat};
use allhands_coll::schedule::{Op, Program, Route};
use allhands_coll::selection::{Conditions, LaneSizes, Selector};
use allhands_coll::shape::{Collective, Collective::*, Rank, Shape};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

const LINE_BYTES: usize = 64;
const RANKS_PER_CACHE: u32 = 8;
/// Nodes, and the ranks on each.
const MACHINES: [(u32, u32); 6] = [(1, 16), (1, 32), (1, 64), (1, 128), (4, 64), (4, 128)];

/// A message's writer, its one reader if it crosses the network, and its number on that lane.
type Name = (Rank, Option<Rank>, u32);

/// One call, on all ranks.
struct Call {
    placement: Placement,
    variant: Variant,
    programs: Vec<Program>,
    bytes: usize,
}

impl Call {
    fn new(collective: Collective, bytes: usize, (nodes, each): (u32, u32)) -> Self {
        let placement = Placement::new((0..nodes * each).map(|rank| Seat {
            node: rank / each,
            package: rank % each / (each / 2),
            cache: rank % each / RANKS_PER_CACHE,
        }));
        let conditions = Conditions { network: Some("verbs".to_owned()), can_pull: true, ..Conditions::default() };
        let shape = Shape::new(collective);
        let choice = Selector::new(Arc::default(), conditions).choose(&shape, &placement, Some(bytes));
        let variant = choice.expect("nothing is forced").variant;
        let ranks = 0..placement.size();
        let programs = ranks.map(|rank| program(variant, &shape, &placement, rank, false)).collect();
        Self { placement, variant, programs, bytes }
    }

    fn bytes_of(&self, op: &Op) -> usize {
        let parts = if self.variant.collective().is_elementwise() { self.programs[0].parts } else { 1 };
        (op.extent.blocks as usize * self.bytes).div_ceil(parts as usize)
    }

    /// The cache-line transfers on the longest path: the call is played in steps of one transfer.
    fn lines(&self) -> usize {
        let mut players: Vec<Player> = (0..).zip(&self.programs).map(Player::new).collect();
        let mut board = Board::default();
        let mut now = 0;
        loop {
            // The network costs no step, so a message may pass through several ranks at once.
            while players
                .iter_mut()
                .filter(|it| it.busy_until <= now)
                .fold(false, |any, it| it.advance(&mut board) | any)
            {}
            if players.iter().all(|player| player.open.is_empty()) {
                return now;
            }
            for player in players.iter_mut().filter(|player| player.busy_until <= now) {
                let cache = self.placement.seat(player.rank).cache;
                if let Some(position) = player.wanted.iter().position(|(_, name)| board.read(name, cache, now)) {
                    let op = &player.program.ops[player.wanted.remove(position).0];
                    player.busy_until = now + lines_of(self.bytes_of(op));
                }
            }
            assert!(players.iter().any(|player| player.busy_until > now), "{:?} does not finish", self.variant);
            now += 1;
        }
    }

    /// The bytes that pass between the two sockets of the busiest node, both ways together.
    fn crossing_bytes(&self) -> usize {
        let mut nodes = vec![0; self.placement.nodes().len()];
        for (rank, program) in (0..).zip(&self.programs) {
            let seat = self.placement.seat(rank);
            for op in &program.ops {
                let routes = op.sources.iter().map(|source| &source.route).chain([&op.target]);
                // The NIC hangs on the first socket.
                let mut copies = routes.filter(|route| matches!(route, Route::Network(..)) && seat.package > 0).count();
                if let Route::Node(readers, _) = &op.target {
                    let seats = readers.iter().map(|&reader| self.placement.seat(reader));
                    let far = seats.filter(|other| other.package != seat.package);
                    copies += far.map(|other| other.cache).collect::<BTreeSet<_>>().len();
                }
                nodes[seat.node as usize] += copies * self.bytes_of(op);
            }
        }
        nodes.into_iter().max().unwrap_or(0)
    }
}

/// The messages that have been written, each with the step in which it last left for a cache, and the caches it reached.
#[derive(Default)]
struct Board(HashMap<Name, (Option<usize>, BTreeSet<u32>)>);

impl Board {
    /// Whether a rank under `cache` can start to read a message in this step. If so, it does.
    fn read(&mut self, name: &Name, cache: u32, now: usize) -> bool {
        let Some((left, caches)) = self.0.get_mut(name) else { return false };
        if *left != Some(now) && caches.insert(cache) {
            *left = Some(now);
        }
        caches.contains(&cache)
    }
}

/// A rank's way through its program.
struct Player<'a> {
    rank: Rank,
    program: &'a Program,
    rounds_begun: usize,
    busy_until: usize,
    /// The operations of its round that are not done.
    open: Vec<usize>,
    /// The messages that they have yet to read.
    wanted: Vec<(usize, Name)>,
}

impl<'a> Player<'a> {
    fn new((rank, program): (Rank, &'a Program)) -> Self {
        Self { rank, program, rounds_begun: 0, busy_until: 0, open: Vec::new(), wanted: Vec::new() }
    }

    /// Does every operation that has its operands, and returns whether it wrote a message.
    fn advance(&mut self, board: &mut Board) -> bool {
        let mut has_written = false;
        loop {
            self.wanted.retain(|(_, name)| name.1.is_none() || !board.0.contains_key(name));
            let is_ready = |&index: &usize| {
                self.wanted.iter().all(|wanted| wanted.0 != index)
                    && self.program.ops[index].after.iter().all(|&other| !self.open.contains(&(other as usize)))
            };
            if let Some(position) = self.open.iter().position(is_ready) {
                let name = match self.program.ops[self.open.remove(position)].target {
                    Route::Local(_) => continue,
                    Route::Node(_, message) => (self.rank, None, message.number),
                    Route::Network(peer, message) => (self.rank, Some(peer), message.number),
                };
                board.0.insert(name, Default::default());
                has_written = true;
            } else if !self.open.is_empty() || !self.begin_round() {
                return has_written;
            }
        }
    }

    fn begin_round(&mut self) -> bool {
        let ends = &self.program.round_ends;
        let Some(&end) = ends.get(self.rounds_begun) else { return false };
        self.open = (ends[..self.rounds_begun].last().map_or(0, |&start| start as usize)..end as usize).collect();
        self.rounds_begun += 1;
        for &index in &self.open {
            self.wanted.extend(self.program.ops[index].sources.iter().filter_map(|source| match &source.route {
                Route::Local(_) => None,
                Route::Node(writer, message) => Some((index, (writer[0], None, message.number))),
                Route::Network(peer, message) => Some((index, (*peer, Some(self.rank), message.number))),
            }));
        }
        true
    }
}

/// A short message lies beside its stamp, and a longer one in the ring.
fn lines_of(bytes: usize) -> usize {
    let LaneSizes { beside_stamp, in_slot, .. } = LaneSizes::default();
    1 + if bytes <= in_slot { bytes.saturating_sub(beside_stamp) } else { bytes }.div_ceil(LINE_BYTES)
}

/// In one step, what a rank knows at most doubles, and a line reaches at most one cache.
fn fewest_lines(collective: Collective, ranks: u32) -> u32 {
    match collective {
        Bcast => (ranks - 1).ilog(RANKS_PER_CACHE + 1) + 1,
        Allgather => ranks.ilog2().max(((ranks - 1) * 8).div_ceil(LINE_BYTES as u32)),
        _ => ranks.ilog2(),
    }
}

/// Each socket needs a vector's worth of what the other has, and every block is missing on one of them.
fn fewest_bytes(collective: Collective, bytes: usize, ranks: u32) -> usize {
    match collective {
        Bcast => bytes,
        Allgather => bytes * ranks as usize,
        _ => 2 * bytes,
    }
}

fn table(calls: &[(&str, Collective, usize)], cell: impl Fn(&Call) -> String) {
    println!("| nodes × ranks |{}", calls.iter().map(|call| format!(" {} |", call.0)).collect::<String>());
    println!("| ---: |{}", " --- |".repeat(calls.len()));
    for machine in MACHINES {
        print!("| {} × {} |", machine.0, machine.1);
        for &(_, collective, bytes) in calls {
            let call = Call::new(collective, bytes, machine);
            print!(" {} `{}` |", cell(&call), call.variant);
        }
        println!();
    }
}

fn main() {
    println!("Cache-line transfers on the critical path, with the lower bound on one node in brackets:\n");
    let short = [
        ("barrier", Barrier, 0),
        ("bcast, 8 B", Bcast, 8),
        ("allreduce, 8 B", Allreduce, 8),
        ("allgather, 8 B", Allgather, 8),
    ];
    table(&short, |call| match call.placement.nodes().len() {
        1 => format!("{} ({})", call.lines(), fewest_lines(call.variant.collective(), call.placement.size())),
        _ => call.lines().to_string(),
    });

    println!("\nMiB that cross between the sockets of the busiest node, with the lower bound in brackets:\n");
    let long = [
        ("bcast, 1 MiB", Bcast, 1 << 20),
        ("allreduce, 1 MiB", Allreduce, 1 << 20),
        ("allgather, 16 KiB", Allgather, 16 << 10),
    ];
    table(&long, |call| {
        let bound = fewest_bytes(call.variant.collective(), call.bytes, call.placement.size());
        let [counted, bound] = [call.crossing_bytes(), bound].map(|bytes| bytes as f64 / f64::from(1 << 20));
        format!("{counted:.2} ({bound})")
    });
}
