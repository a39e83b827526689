//! Every value of `ALLHANDS_COPY`, between real processes.

use crate::pass;
use crate::support::{Internal, Job};
use allhands_coll::shape::Collective;
use allhands_engine::way::Way;
use allhands_selftest::{Buffers, Case, Effort};

#[test]
fn every_way_passes_the_self_test_on_every_kind_of_memory() {
    for (name, _) in Way::ALL {
        Job::new(3).set("ALLHANDS_COPY", &format!(" {} ", name.to_uppercase())).run(|| {
            let world = allhands::init()?;
            let (team, effort) = (world.engine_team(), Effort { sizes_per_algorithm: 1, ..Effort::QUICK });
            for collective in Collective::ALL {
                // The simulated job tries every algorithm, so every third will do here.
                for case in allhands_selftest::cases(team, collective, 1, effort).into_iter().step_by(3) {
                    let long = Case { count: 50_000 / case.element.bytes, ..case };
                    pass(&world, &Case { buffers: Buffers::Own, ..long });
                    pass(&world, &Case { buffers: Buffers::Allocated, ..long });
                }
                if !collective.reduces() {
                    pass(&world, &Case { buffers: Buffers::WithGaps, ..Case::new(collective, 100_000, 1) });
                }
            }
            // Long enough for the writer to take its half of a split.
            pass(&world, &Case::new(Collective::Bcast, 8 << 20, 1));
            let (way, used) = team.runtime().with(|engine| (engine.config().copy.unwrap(), engine.ways_used()));
            assert!(used[way as usize] > 0 && used[way as usize] == used.iter().sum::<u64>(), "{way:?}: {used:?}");
            Ok(())
        });
    }
}
