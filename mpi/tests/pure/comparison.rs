//! The arithmetic of `ALLHANDS_COMPARE`, on scripted times.

use crate::compare::estimate::{Sample, Table, Visit, cost, mean_cost};
use crate::compare::summary::Summary;
use crate::compare::turns::{Side, mix, turn};
use crate::named;
use crate::routing::pass::PassList;

fn visit([entered, left]: [i64; 2]) -> Visit {
    Visit { call: 0, operation: named("bcast"), side: Side::Host, ranks: 2, bytes: 8, calls: 1, entered, left }
}

/// Enters calls on two ranks, of which one is up to a millisecond late. `took` gives a call's cost from its number.
fn script(table: &mut Table, name: &str, bytes: u64, calls: u64, took: impl Fn(Side, u64) -> i64) {
    for number in 0..calls {
        let (side, late) = (turn(bytes, number).side, (mix(7, number) % 1_000_000) as i64);
        let left = late + took(side, number);
        table.add_call(&[0, late].map(|entered| Visit {
            operation: named(name),
            side,
            bytes,
            ..visit([entered, left])
        }));
    }
}

fn constant(host: i64, layer: i64) -> impl Fn(Side, u64) -> i64 {
    move |side, _| if side == Side::Host { host } else { layer }
}

fn summary(table: Table) -> Summary {
    Summary { table, ranks: 2, elapsed: 1e9, overhead: 0.0, inside: 6e8, uncompared: 0, passed: PassList::default() }
}

#[test]
fn the_wait_for_a_late_rank_is_no_cost() {
    // All wait for the last.
    assert_eq!(cost(&[[0, 1030], [500, 1020], [1000, 1010]].map(visit)), 30);
    // A root that leaves before the others come has waited for nobody.
    assert_eq!(cost(&[[0, 40], [1000, 1010]].map(visit)), 40);
    // One rank waits for the root, and a third comes after both have left.
    assert_eq!(cost(&[[500, 510], [0, 525], [9000, 9005]].map(visit)), 25);
}

#[test]
fn turns_are_even_and_samples_few() {
    let turns: Vec<_> = (0..1 << 20).map(|number| turn(3, number)).collect();
    for end in [16, 1000, 1 << 11, 1 << 20] {
        assert_eq!(turns[..end].iter().filter(|it| it.side == Side::Host).count(), end / 2);
    }
    assert_eq!(turns.iter().filter(|it| it.is_sample).count(), 1024 + 10 * 512);
    // A program that alternates two calls does not give one of them to one side.
    let on_host = turns[..1000].iter().step_by(2).filter(|it| it.side == Side::Host).count();
    assert!((200..300).contains(&on_host), "{on_host}");
    // Nor do communicators that make one call each.
    assert!((450..550).contains(&(0..1000).filter(|&seed| turn(seed, 0).side == Side::Host).count()));
}

#[test]
fn the_gain_is_of_the_time_that_the_host_alone_would_take() {
    let mut table = Table::default();
    script(&mut table, "allreduce", 8, 1000, constant(500_000, 100_000));
    script(&mut table, "bcast", 1 << 20, 100, constant(1_000_000, 2_000_000));
    let summary = Summary { overhead: 1e7, ..summary(table) };
    // The host alone: 1 s + 500 * 0.4 ms - 50 * 1 ms. The saving: 1000 * 0.4 ms - 100 * 1 ms - 10 ms.
    assert_eq!(
        summary.lines(),
        [
            "compared 1100 calls between the layer and the host MPI on 2 ranks",
            "collective                   bytes      calls    host us   layer us  the layer is",
            "bcast                         1MiB        100    1000.00    2000.00  slower",
            "allreduce                        8       1000     500.00     100.00  faster",
            "the compared calls took 60.0% of the job's 1.000 s, and 45.0% without the waits for late ranks",
            "estimated gain for the whole job: +25.2% +/- 0.0% (+0.290 s, after 0.010 s of start-up): the layer helps",
            "to hand back what loses: ALLHANDS_PASS=bcast",
        ]
    );
}

#[test]
fn a_sample_counts_for_its_calls_and_a_first_slow_call_for_nothing() {
    let mut samples = [[100.0, 1.0], [200.0, 3.0]].repeat(4);
    samples.push([50_000.0, 1.0]);
    let samples: Vec<Sample> = samples.into_iter().map(|[cost, weight]| Sample { cost, weight }).collect();
    assert_eq!(mean_cost(&samples).unwrap().value, 175.0);
}

#[test]
fn the_interval_holds_the_truth_19_times_in_20() {
    let holds = |&seed: &u64| {
        let mut table = Table::default();
        script(&mut table, "scan", 8, 40, |side, number| {
            constant(900, 700)(side, 0) + (mix(seed, number) % 600) as i64
        });
        let (gain, _) = summary(table).gain().unwrap();
        (gain.value - 40.0 * 200.0).abs() <= gain.margin
    };
    let held = (0..1000).filter(holds).count();
    assert!((930..=980).contains(&held), "{held}");
}

#[test]
fn too_few_calls_tell_nothing() {
    let mut table = Table::default();
    let cannot_tell = |table| summary(table).lines().iter().any(|line| line.starts_with("cannot tell"));
    assert!(cannot_tell(Table::default()));
    // Many cheap calls do not make up for a few that hold the time.
    script(&mut table, "barrier", 0, 1000, constant(200, 100));
    script(&mut table, "alltoall", 1 << 24, 15, constant(1_000_000, 9_000_000));
    let summary = summary(table);
    assert!(summary.lines()[3].ends_with("(too few calls)"));
    assert_eq!(summary.pass_list(), PassList::default());
    assert!(cannot_tell(summary.table));
}

#[test]
fn the_pass_line_covers_what_loses_and_parses() {
    let (wins, loses) = (constant(200, 100), constant(100, 200));
    let mut table = Table::default();
    for (name, bytes) in [("bcast", 8), ("gather", 1 << 20), ("scan", 8), ("scan", 1 << 20), ("alltoallv", 8)] {
        script(&mut table, name, bytes, 20, &wins);
    }
    for (name, bytes) in [("bcast", 1 << 16), ("bcast", 1 << 22), ("gather", 24), ("scan", 1024), ("scan", 3000)] {
        script(&mut table, name, bytes, 20, &loses);
    }
    script(&mut table, "alltoallv", 1 << 20, 100, &loses);
    // This difference is within the noise.
    script(&mut table, "reduce", 8, 20, |side, number| constant(100, 101)(side, 0) + (number / 2 % 2 * 90) as i64);
    let summary = Summary { passed: PassList::parse("barrier").unwrap(), ..summary(table) };
    let line = summary.lines().pop().unwrap();
    let (_, list) = line.split_once("ALLHANDS_PASS=").unwrap();
    assert_eq!(list, "barrier,bcast:64KiB-,gather:0-24,alltoallv,scan:1KiB-3000");
    assert_eq!(PassList::parse(list), Ok(summary.pass_list()));
}
