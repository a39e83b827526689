//! How long one rank takes to build its schedule.

use allhands_coll::algorithms::{Parameter, Topology, schedule, variants};
use allhands_coll::placement::Placement;
use allhands_coll::shape::{Collective, Shape};
use criterion::{BenchmarkId, Criterion};
use std::time::Duration;

/// Every logarithmic algorithm at a million ranks, and at one rank fewer, where the butterflies have a ghost.
fn build(criterion: &mut Criterion) {
    for ranks in [1 << 20, (1 << 20) - 1] {
        let placement = Placement::of_nodes((0..ranks).map(|rank| rank / 128));
        let mut group = criterion.benchmark_group(format!("build/{ranks}"));
        for collective in Collective::ALL {
            let shape = Shape::new(collective);
            let has_default_parameter = |parameter| {
                matches!(parameter, Parameter::None | Parameter::Radix(2) | Parameter::Tree(Topology::BINOMIAL))
            };
            for variant in variants(collective, &placement) {
                if variant.is_linear() || !has_default_parameter(variant.parameter()) {
                    continue;
                }
                // The root has the most children; the other rank is the deepest in its half, and plays the ghost.
                for rank in [0, (1 << 19) - 1] {
                    group.bench_function(BenchmarkId::new(format!("{variant:?}"), rank), |bencher| {
                        bencher.iter(|| schedule(variant, &shape, &placement, rank, false));
                    });
                }
            }
        }
    }
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .sample_size(20)
        .nresamples(2000)
        .configure_from_args();
    build(&mut criterion);
    criterion.final_summary();
}
