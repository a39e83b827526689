//! What the first call of a kind spends on choosing its algorithm and wiring rank 0's program.
//!
//! Run with `cargo bench -p allhands-coll --bench first_call`. Each line is the slowest of a collective's sizes and
//! orders, and each time is the median of a few runs, none of which knows an earlier one's choices.

use allhands_coll::algorithms::program;
use allhands_coll::placement::{Placement, Seat};
use allhands_coll::selection::{Conditions, Policy, Selector};
use allhands_coll::shape::{Collective, Order, Shape};
use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

/// Nodes, and the ranks on each.
const TEAMS: [(u32, u32); 8] = [(1, 2), (1, 8), (1, 32), (1, 128), (128, 1), (8, 128), (12, 96), (128, 128)];
const SIZES: [usize; 5] = [8, 1 << 10, 16 << 10, 256 << 10, 16 << 20];
const RUNS: usize = 3;

/// Microseconds.
fn median<T>(mut run: impl FnMut() -> T) -> f64 {
    let mut times = [(); RUNS].map(|()| {
        let start = Instant::now();
        let _result = black_box(run());
        start.elapsed()
    });
    times.sort_unstable();
    times[RUNS / 2].as_secs_f64() * 1e6
}

fn main() {
    let conditions = Conditions { network: Some("verbs".to_owned()), can_pull: true, ..Conditions::default() };
    for (nodes, each) in TEAMS {
        // Nodes of two sockets, with 8 ranks to an L3 cache.
        let seat = |rank| Seat { node: rank / each, package: rank % each / 64, cache: rank % each / 8 };
        let place = || Placement::new((0..nodes * each).map(seat));
        let start = Instant::now();
        let placement = place();
        let (first, again) = (start.elapsed().as_secs_f64() * 1e6, median(place));
        println!("\n{nodes} x {each} ranks: the placement takes {first:.1} us, and {again:.1} us for a like team");
        println!("{:22}{:>10}{:>10}{:>12}  slowest case", "microseconds", "choosing", "wiring", "like team");
        for collective in Collective::ALL {
            let orders = if collective.reduces() { &[Order::Fixed, Order::Any][..] } else { &[Order::Any] };
            let cases = orders.iter().flat_map(|&order| SIZES.map(|bytes| (order, bytes))).map(|(order, bytes)| {
                let (shape, known) = (Shape { order, ..Shape::new(collective) }, Arc::<Policy>::default());
                let size = (!collective.has_private_counts()).then_some(bytes);
                let choose = |policy| Selector::new(policy, conditions.clone()).choose(&shape, &placement, size);
                let variant = choose(known.clone()).expect("every collective has an algorithm").variant;
                let wiring = median(|| program(variant, &shape, &placement, 0, false));
                (median(|| choose(Arc::default())), wiring, median(|| choose(known.clone())), bytes, variant)
            });
            let slowest = cases.max_by(|one, other| (one.0 + one.1).total_cmp(&(other.0 + other.1)));
            let (choosing, wiring, looking_up, bytes, variant) = slowest.expect("there are sizes");
            println!("{collective:22}{choosing:10.0}{wiring:10.1}{looking_up:12.2}  {bytes} B, {variant}");
        }
    }
}
