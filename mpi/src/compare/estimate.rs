//! From the moments at which ranks entered and left calls to what each side costs. Times are in nanoseconds.

use super::turns::{Side, size_class};
use crate::operation::Operation;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// With fewer samples on either side, a row has no verdict.
pub(crate) const MIN_SAMPLES: usize = 8;
/// A sample is left out if it took this many times as long as nine in ten do: it set something up, or lost its core.
const OUTLIER_FACTOR: f64 = 3.0;

/// One rank's part in a sampled call.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Visit {
    /// The same on all ranks of the call, and different for every other call.
    pub(crate) call: u64,
    pub(crate) operation: Operation,
    pub(crate) side: Side,
    pub(crate) ranks: u32,
    pub(crate) bytes: u64,
    /// How many calls it stands for: itself, and those up to the next sample of its series.
    pub(crate) calls: u64,
    pub(crate) entered: i64,
    pub(crate) left: i64,
}

/// What a call cost without the wait for late ranks. A rank can have been waiting for any rank that came before it
/// left, so its time counts from the last of those arrivals. The call is as slow as its slowest rank.
pub(crate) fn cost(visits: &[Visit]) -> i64 {
    let mut arrivals: Vec<i64> = visits.iter().map(|visit| visit.entered).collect();
    arrivals.sort_unstable();
    let after_last_arrival = |visit: &Visit| {
        let last = arrivals[..arrivals.partition_point(|&arrival| arrival <= visit.left)].last();
        last.map_or(0, |arrival| visit.left - arrival)
    };
    visits.iter().map(after_last_arrival).max().unwrap_or(0)
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) cost: f64,
    /// The calls that it stands for, times their ranks.
    pub(crate) weight: f64,
}

/// All calls of one collective and size class. The arrays are indexed by [`Side`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    /// The least and the greatest.
    pub(crate) sizes: [u64; 2],
    pub(crate) calls: u64,
    /// The calls that each side made, times their ranks.
    pub(crate) weights: [f64; 2],
    pub(crate) samples: [Vec<Sample>; 2],
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Table(pub(crate) BTreeMap<(Operation, u8), Row>);

impl Table {
    /// Enters a call, given the visits of all its ranks.
    pub(crate) fn add_call(&mut self, visits: &[Visit]) {
        let Visit { operation, side, calls, ranks, .. } = visits[0];
        let bytes = visits.iter().map(|visit| visit.bytes).max().unwrap_or(0);
        let weight = calls as f64 * f64::from(ranks);
        let mut row = Row { sizes: [bytes; 2], calls, weights: [0.0; 2], samples: Default::default() };
        row.weights[side as usize] = weight;
        row.samples[side as usize].push(Sample { cost: cost(visits) as f64, weight });
        self.add_row((operation, size_class(bytes)), row);
    }

    pub(crate) fn add_row(&mut self, key: (Operation, u8), row: Row) {
        let Some(sum) = self.0.get_mut(&key) else { return drop(self.0.insert(key, row)) };
        sum.sizes = [sum.sizes[0].min(row.sizes[0]), sum.sizes[1].max(row.sizes[1])];
        sum.calls += row.calls;
        for (side, samples) in row.samples.into_iter().enumerate() {
            sum.weights[side] += row.weights[side];
            sum.samples[side].extend(samples);
        }
    }
}

/// A figure, and the half width of its 95% confidence interval.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimate {
    pub(crate) value: f64,
    pub(crate) margin: f64,
}

impl Estimate {
    /// Adds a multiple of an independent estimate.
    pub(crate) fn plus(self, factor: f64, other: Self) -> Self {
        Self { value: self.value + factor * other.value, margin: self.margin.hypot(factor * other.margin) }
    }
}

/// The mean cost of a call. Its margin is infinite if there are too few samples.
pub(crate) fn mean_cost(samples: &[Sample]) -> Option<Estimate> {
    let mut costs: Vec<f64> = samples.iter().map(|sample| sample.cost).collect();
    costs.sort_unstable_by(f64::total_cmp);
    let limit = OUTLIER_FACTOR * costs[costs.len().checked_sub(1)? * 9 / 10];
    let kept = || samples.iter().filter(|sample| sample.cost <= limit);
    let (count, weight) = (kept().count() as f64, kept().map(|it| it.weight).sum::<f64>());
    let value = kept().map(|it| it.weight * it.cost).sum::<f64>() / weight;
    if samples.len() < MIN_SAMPLES {
        return Some(Estimate { value, margin: f64::INFINITY });
    }
    let squares: f64 = kept().map(|it| (it.weight / weight * (it.cost - value)).powi(2)).sum();
    // Within 2% of Student's t for 6 degrees of freedom and more.
    let quantile = 1.96 + 2.8 / (count - 1.0);
    Some(Estimate { value, margin: quantile * (squares * count / (count - 1.0)).sqrt() })
}

impl Row {
    pub(crate) fn costs(&self) -> [Option<Estimate>; 2] {
        self.samples.each_ref().map(|samples| mean_cost(samples))
    }

    /// What the layer saves on one call, unless there are too few samples to tell.
    pub(crate) fn saving(&self) -> Option<Estimate> {
        let [host, layer] = self.costs();
        Some(host?.plus(-1.0, layer?)).filter(|saving| saving.margin.is_finite())
    }

    /// What the calls cost, summed over their ranks.
    pub(crate) fn total_cost(&self) -> f64 {
        self.costs().iter().zip(self.weights).map(|(cost, weight)| cost.map_or(0.0, |cost| cost.value * weight)).sum()
    }
}
