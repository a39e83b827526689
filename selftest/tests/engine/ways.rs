//! The ways in which a long message crosses a node, and the choice among them.

use crate::{SMALL, faults, force, forced, pass, settle, simulate, start};
use allhands_coll::shape::{Collective, Collective::*};
use allhands_engine::engine::Config;
use allhands_engine::team::Team;
use allhands_engine::way::Way;
use allhands_selftest::{Buffers, Case, Trial};
use std::cell::Cell;

fn ways_used(rank: &Team) -> [u64; Way::ALL.len()] {
    rank.runtime().with(|engine| engine.ways_used())
}

#[test]
fn every_way_passes_the_self_test_on_both_kinds_of_memory() {
    for (seed, (name, way)) in (0..).zip(Way::ALL) {
        for (nodes, buffers) in [("AAAA", Buffers::Own), ("AAA", Buffers::Allocated), ("ABAAB", Buffers::Own)] {
            let job = simulate(seed, nodes, faults(seed), &Config { copy: Some(way), ..Config::default().minimal() });
            let cases = |collective| allhands_selftest::cases(&job.ranks[0], collective, seed, SMALL);
            // Allocating is slow, and only a long message is read in place.
            let is_wanted = |case: &Case| buffers == Buffers::Own || case.count * case.element.bytes > 256;
            Collective::ALL
                .into_iter()
                .flat_map(cases)
                .filter(is_wanted)
                .for_each(|case| pass(&job.ranks, &Case { buffers, ..case }));
            settle(&job);
            let used = ways_used(&job.ranks[0]);
            assert!(used[way as usize] > 0 && used[way as usize] == used.iter().sum::<u64>(), "{name}: {used:?}");
        }
    }
}

/// A sender that copies its data to a ring is done at once. One that lends it has to wait for its reader.
#[test]
fn a_reduction_reads_the_librarys_memory_in_place() {
    for (buffers, is_lent) in [(Buffers::Own, false), (Buffers::Allocated, true)] {
        let job = simulate(0, "AA", faults(0), &Config { copy: Some(Way::Pull), ..Config::default() });
        let case = Case { buffers, ..forced(Reduce, "flat", 4096) };
        force(&job.ranks, &case);
        let mut trials = [0, 1].map(|rank| Trial::on(&case, &job.ranks[rank], 0).unwrap());
        assert_eq!(start(&job.ranks[1], &mut trials[1]).is_some(), is_lent);
        start(&job.ranks[0], &mut trials[0]);
        settle(&job);
        assert_eq!(trials.each_ref().map(Trial::verify), [Ok(()), Ok(())]);
    }
}

#[test]
fn the_choice_follows_a_change_of_winner() {
    const CALLS: usize = 1500;
    thread_local!(static NOW: Cell<u64> = const { Cell::new(1) });
    let job = simulate(0, "AA", faults(0), &Config { clock: || NOW.get(), ..Config::default() });
    let (case, [root, reader]) = (forced(Bcast, "flat", 256 << 10), [&job.ranks[0], &job.ranks[1]]);
    force(&job.ranks, &case);
    let mut trials = [root, reader].map(|rank| Trial::new(&case, rank.members(), 0));
    // First the winner gets slower, and then a loser gets faster while the winner stays as it is.
    let phases = [
        [100, 200, 200, 200, 200],
        [200, 200, 200, 100, 200],
        [200, 200, 50, 100, 200],
        [200, 200, 200, 200, 100],
        [200, 100, 200, 200, 200],
    ];
    for microseconds in phases {
        let mut call = || {
            let before = ways_used(root);
            start(reader, &mut trials[1]);
            start(root, &mut trials[0]);
            let way = (0..before.len()).find(|&way| ways_used(root)[way] > before[way]).expect("the call is long");
            NOW.set(NOW.get() + 1000 * microseconds[way]);
            settle(&job);
            microseconds[way]
        };
        let times: Vec<u64> = (0..CALLS).map(|_| call()).collect();
        let (late, best) = (&times[CALLS * 3 / 4..], microseconds.iter().min().unwrap());
        let wins = late.iter().filter(|&time| time == best).count();
        assert!(
            wins > late.len() * 3 / 4,
            "{microseconds:?}: the best way got {wins} of the last {} calls",
            late.len()
        );
    }
    assert_eq!(trials[1].verify(), Ok(()));
}
