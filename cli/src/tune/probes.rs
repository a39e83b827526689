//! Which call shows which figure, and the figures for which the model gives the measured times.

use std::fmt;
use std::sync::Arc;

use allhands_coll::placement::Placement;
use allhands_coll::selection::{Conditions, Distance, Hop, Machine, Policy, Selector};
use allhands_coll::shape::{Collective, Collective::*, Shape};
use anyhow::{Error, Result};

const LONG_BYTES: usize = 512 << 10;
const SHORTEST_PULL_BYTES: usize = 16 << 10;
/// Each figure shows a little in the other probes too, so all are solved for several times over.
const PASSES: usize = 8;
const BISECTIONS: usize = 24;

/// The least and the most that a time may be, in nanoseconds, and the most and the least for a rate.
const TIMES: (f64, f64) = (1.0, 1e9);
const RATES: (f64, f64) = (1e3, 1e-2);

/// A key of the tuning file.
#[derive(Clone, Copy)]
pub(super) struct Figure {
    pub(super) table: &'static str,
    pub(super) key: &'static str,
}

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.table, self.key)
    }
}

impl Figure {
    /// Its fastest and its slowest value.
    fn bounds(self) -> (f64, f64) {
        if self.key.ends_with("_ns") { TIMES } else { RATES }
    }

    /// What to tell the user of a value that is a bound and no measurement.
    pub(super) fn warning(self, value: f64) -> Option<String> {
        let (fastest, slowest) = self.bounds();
        let is_near = |bound: f64| (value / bound - 1.0).abs() < 1e-3;
        let cause = match (is_near(fastest), is_near(slowest)) {
            (true, _) => "faster than the other figures allow",
            (_, true) => "slower than the model can express",
            _ => return None,
        };
        Some(format!(
            "{self} could not be measured and is clamped to {value}: its calls were {cause}; if the machine was busy, \
             tune again when it is idle"
        ))
    }
}

type Field = Box<dyn Fn(&mut Machine) -> &mut f64>;
type HopField = fn(&mut Machine) -> &mut Hop;

/// A call whose time depends mostly on one figure.
pub(super) struct Probe {
    pub(super) figure: Figure,
    pub(super) ranks: Vec<usize>,
    pub(super) collective: Collective,
    pub(super) bytes: usize,
    placement: Placement,
    field: Field,
}

/// The probes for rank 0 alone, and with its first peer at each distance.
pub(super) fn plan(world: &Placement, can_pull: bool) -> Vec<Probe> {
    let mut probes = Vec::new();
    let mut add = |table, key, ranks: &[u32], collective, bytes, field: Field| {
        let placement = Placement::new(ranks.iter().map(|&rank| world.seat(rank)));
        let ranks = ranks.iter().map(|&rank| rank as usize).collect();
        probes.push(Probe { figure: Figure { table, key }, ranks, collective, bytes, placement, field });
    };
    const RATE: &str = "gigabytes_per_second";
    add("core", "call_ns", &[0], Barrier, 0, Box::new(|it| &mut it.core.call_ns));
    add("core", "step_ns", &[0], Allreduce, 8, Box::new(|it| &mut it.core.step_ns));
    add("core", RATE, &[0], Allreduce, LONG_BYTES, Box::new(|it| &mut it.core.gigabytes_per_second));

    let distances: [(Distance, &str, HopField); 4] = [
        (Distance::Cache, "cache", |it| &mut it.cache),
        (Distance::Package, "package", |it| &mut it.package),
        (Distance::Node, "node", |it| &mut it.node),
        (Distance::Network, "network", |it| &mut it.network),
    ];
    for (distance, table, hop) in distances {
        let Some(peer) = (1..world.size()).find(|&peer| Distance::between(world, 0, peer) == distance) else {
            continue;
        };
        let pair = &[0, peer];
        add(table, "overhead_ns", pair, Bcast, 8, Box::new(move |it| &mut hop(it).overhead_ns));
        add(table, "latency_ns", pair, Barrier, 0, Box::new(move |it| &mut hop(it).latency_ns));
        add(table, RATE, pair, Allreduce, LONG_BYTES, Box::new(move |it| &mut hop(it).gigabytes_per_second));
    }
    if let Some(&mate) = world.node_mates(0).get(1).filter(|_| can_pull) {
        add("pull", "overhead_ns", &[0, mate], Alltoall, SHORTEST_PULL_BYTES, Box::new(|it| &mut it.pull.overhead_ns));
        add("pull", RATE, &[0, mate], Alltoall, LONG_BYTES, Box::new(|it| &mut it.pull.gigabytes_per_second));
    }
    probes
}

/// Each probe's figure, given the nanoseconds that its call took under this policy.
pub(super) fn fit(
    probes: &[Probe],
    times: &[f64],
    policy: Arc<Policy>,
    conditions: Conditions,
) -> Result<Vec<(Figure, f64)>> {
    let mut model = policy.model(&conditions);
    for (index, probe) in std::iter::repeat_n(probes.iter().enumerate(), PASSES).flatten() {
        let measured = times[index];
        let Probe { collective, bytes, ref placement, ref field, .. } = *probe;
        // Short broadcasts follow each other without a wait, so they show the overhead and no latency. The barrier that
        // comes next pays it twice, which bounds it where the sender does most of the work, as with TCP.
        if collective == Bcast {
            let core = model.machine.core;
            *field(&mut model.machine) =
                (measured.min(times[index + 1] / 2.0) - core.call_ns - core.step_ns).max(TIMES.0);
            continue;
        }
        let shape = Shape::new(collective);
        let mut selector = Selector::new(policy.clone(), conditions.clone());
        let choice = selector.choose(&shape, placement, Some(bytes)).map_err(Error::msg)?;
        let (mut fast, mut slow) = probe.figure.bounds();
        for _ in 0..BISECTIONS {
            let middle = f64::sqrt(fast * slow);
            *field(&mut model.machine) = middle;
            let modelled = model.nanoseconds(choice, &shape, placement, bytes).map_err(Error::msg)?;
            *(if modelled < measured { &mut fast } else { &mut slow }) = middle;
        }
    }
    Ok(probes
        .iter()
        .map(|probe| (probe.figure, (*(probe.field)(&mut model.machine) * 100.0).round() / 100.0))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use allhands_engine::engine::Config;

    /// The keys of the figures that are warned of, when every call takes this long.
    fn clamped(nanoseconds: f64) -> Vec<&'static str> {
        let probes = plan(&Placement::of_nodes([0, 0]), false);
        let conditions = Conditions { network: None, crowded: false, can_pull: false, peer_budget: None };
        let figures = fit(&probes, &vec![nanoseconds; probes.len()], Config::default().policy, conditions).unwrap();
        figures.into_iter().filter(|(figure, value)| figure.warning(*value).is_some()).map(|(it, _)| it.key).collect()
    }

    #[test]
    fn a_figure_that_ends_at_a_bound_is_warned_of() {
        let clamped = clamped(500.0);
        assert!(clamped.contains(&"overhead_ns") && clamped.contains(&"gigabytes_per_second"), "{clamped:?}");
        assert!(!clamped.contains(&"call_ns"), "{clamped:?}");
    }
}
