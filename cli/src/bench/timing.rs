//! Timing several cases in alternating samples, since a virtual machine's speed drifts from one second to the next.

use super::floor::Floor;
use super::subject::Subject;
use crate::internal::Internal;
use allhands::{Op, Team};
use allhands_coll::algorithms::Variant;
use anyhow::{Result, bail};
use std::hint::black_box;
use std::time::Instant;

/// Blocks up to this size run back to back. Larger ones are rewritten before each call, and read within its time.
pub(super) const SMALL_BYTES: usize = 4096;
pub(super) const SAMPLES: usize = 15;
pub(super) const SAMPLE_SECONDS: f64 = 1e-3;

/// A subject under one algorithm.
pub(super) struct Case {
    /// An index into the subjects.
    pub(super) subject: usize,
    pub(super) forced: Option<Variant>,
}

/// The seconds of a call.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// On the rank where it took longest.
    pub(super) slowest: f64,
    /// On the rank where it took least, if every rank has a time of its own.
    pub(super) fastest: Option<f64>,
}

impl Timing {
    /// Compares every rank's own seconds.
    pub(super) fn across(world: &Team, seconds: f64) -> Result<Self> {
        Ok(Self { slowest: slowest(world, seconds)?, fastest: Some(world.allreduce_value(seconds, Op::Min)?) })
    }

    /// Two ranks that take turns have one time between them.
    pub(super) fn of_a_pair(seconds: f64) -> Self {
        Self { slowest: seconds, fastest: None }
    }

    /// The sample in which the slowest rank took its median time.
    pub(super) fn median(mut samples: Vec<Self>) -> Self {
        samples.sort_by(|one, other| one.slowest.total_cmp(&other.slowest));
        samples[samples.len() / 2]
    }
}

/// The seconds of the slowest rank.
pub(super) fn slowest(world: &Team, seconds: f64) -> Result<f64> {
    Ok(world.allreduce_value(seconds, Op::Max)?)
}

pub(super) fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn check(world: &Team, subject: &mut Subject, root: usize, round: usize) -> Result<()> {
    if let Some(index) = subject.first_wrong(root, round)? {
        bail!(
            "{} gave a wrong result on rank {}, first at element {index}",
            subject.form.name(subject.collective),
            world.rank()
        );
    }
    Ok(())
}

/// The mean seconds of a call. A large result is checked after every call, a small one after every sample.
fn sample(world: &Team, subject: &mut Subject, bytes: usize, calls: usize, round: usize) -> Result<Timing> {
    let (roots, mut spent) = (subject.roots, 0.0);
    if bytes <= SMALL_BYTES {
        for root in 0..roots {
            subject.spoil(root)?;
            subject.fill(root, round)?;
            subject.call(root)?;
            check(world, subject, root, round)?;
        }
        world.barrier()?;
        let (start, mut root) = (Instant::now(), 0);
        // Rotating the root makes each call depend on the one before.
        for _ in 0..calls {
            subject.call(root)?;
            root = if root + 1 == roots { 0 } else { root + 1 };
        }
        spent = start.elapsed().as_secs_f64();
        // Each bcast has passed on what the one before it delivered.
        if subject.collective != allhands_coll::shape::Collective::Bcast {
            check(world, subject, (calls - 1) % roots, round)?;
        }
    } else {
        for call in 0..calls {
            let (root, round) = (call % roots, round + call);
            subject.fill(root, round)?;
            world.barrier()?;
            let start = Instant::now();
            subject.call(root)?;
            black_box(subject.result(root)?.iter().step_by(8).fold(0, |all, element| all ^ element.to_bits()));
            spent += start.elapsed().as_secs_f64();
            // Checking would take a shared core from a rank that is still being timed.
            world.barrier()?;
            check(world, subject, root, round)?;
        }
    }
    Timing::across(world, spent / calls as f64)
}

/// The median seconds of each case, and of the floor. `world` keeps the ranks in step, and `team` is the subjects'.
pub(super) fn measure(
    (world, team): (&Team, &Team),
    subjects: &mut [Subject],
    cases: &[Case],
    bytes: usize,
    mut floor: Option<&mut Floor>,
) -> Result<(Vec<Timing>, Option<f64>)> {
    let collective = subjects[0].collective;
    let mut run = |case: &Case, calls, round| {
        if cases.iter().any(|case| case.forced.is_some()) {
            let team = team.engine_team();
            team.runtime().with(|engine| engine.force(team.channel(), collective, case.forced));
            // Forcing forgets the plans, so make them again outside the timing.
            let roots = subjects[case.subject].roots;
            (0..roots).try_for_each(|root| subjects[case.subject].call(root))?;
        }
        sample(world, &mut subjects[case.subject], bytes, calls, round)
    };
    let mut calls = Vec::new();
    for case in cases {
        run(case, 2, 0)?;
        calls.push(((SAMPLE_SECONDS / run(case, 4, 5)?.slowest) as usize).clamp(2, 2000));
    }
    let (mut seconds, mut floors) = (vec![Vec::new(); cases.len()], Vec::new());
    for round in 0..SAMPLES {
        for index in (0..cases.len()).map(|turn| (turn + round) % cases.len()) {
            seconds[index].push(run(&cases[index], calls[index], round)?);
        }
        if let Some(floor) = &mut floor {
            world.barrier()?;
            floors.push(slowest(world, floor.sample(collective.is_rooted()))?);
        }
    }
    Ok((seconds.into_iter().map(Timing::median).collect(), floor.map(|_| median(floors))))
}
