//! What rank 0 prints at the end of a comparison.

use super::estimate::{Estimate, MIN_SAMPLES, Row, Table};
use super::turns::Side;
use crate::operation::{Bytes, Operation};
use crate::routing::pass::{ANY_SIZE, Entry, PassList};

/// A whole job's figures. Times are in nanoseconds.
pub(crate) struct Summary {
    pub(crate) table: Table,
    pub(crate) ranks: u32,
    /// From the end of `MPI_Init` to `MPI_Finalize`.
    pub(crate) elapsed: f64,
    /// What the layer added to `MPI_Init`.
    pub(crate) overhead: f64,
    /// The mean rank's time in the compared calls, waiting included.
    pub(crate) inside: f64,
    /// Rank 0's calls that took no turns.
    pub(crate) uncompared: u64,
    /// What was left to the host already.
    pub(crate) passed: PassList,
}

impl Summary {
    /// The time that the job would save with the layer alone, and its time with the host alone. None if the rows that
    /// have too few samples hold most of the cost.
    pub(crate) fn gain(&self) -> Option<(Estimate, f64)> {
        let ranks = f64::from(self.ranks);
        let (mut gain, mut on_host) = (Estimate { value: -self.overhead, margin: 0.0 }, self.elapsed);
        let (mut known, mut unknown) = (0.0, 0.0);
        for row in self.table.0.values() {
            let Some(saving) = row.saving() else {
                unknown += row.total_cost() / ranks;
                continue;
            };
            known += row.total_cost() / ranks;
            gain = gain.plus(row.weights.iter().sum::<f64>() / ranks, saving);
            on_host += row.weights[Side::Layer as usize] / ranks * saving.value;
        }
        (known > unknown).then_some((Estimate { margin: gain.margin + unknown, ..gain }, on_host))
    }

    /// What was passed on already, and what the layer loses at beyond doubt.
    pub(crate) fn pass_list(&self) -> PassList {
        let loses = |saving: Estimate| saving.value + saving.margin < 0.0;
        let mut list = self.passed.clone();
        for operation in Operation::all() {
            let rows = self.table.0.range((operation, 0)..=(operation, u8::MAX)).map(|(_, row)| row);
            let rows: Vec<(&Row, Estimate)> = rows.filter_map(|row| Some((row, row.saving()?))).collect();
            let mut add = |sizes| list.add(Entry { operation, form: None, sizes });
            if !operation.has_shared_size() {
                let add_row = |sum: Estimate, (row, saving): &(&Row, _)| sum.plus(row.weights.iter().sum(), *saving);
                if loses(rows.iter().fold(Estimate::default(), add_row)) {
                    add(ANY_SIZE);
                }
                continue;
            }
            // A range reaches over the sizes that have no verdict to the next row that loses, or to either end.
            for (index, (row, _)) in rows.iter().enumerate().filter(|(_, (_, saving))| loses(*saving)) {
                let most = match rows.get(index + 1) {
                    Some((next, saving)) if loses(*saving) => next.sizes[0],
                    Some(_) => row.sizes[1],
                    None => u64::MAX,
                };
                add([if index == 0 { 0 } else { row.sizes[0] }, most]);
            }
        }
        list
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        let (rows, ranks) = (&self.table.0, self.ranks);
        let calls: u64 = rows.values().map(|row| row.calls).sum();
        let mut lines = vec![format!("compared {calls} calls between the layer and the host MPI on {ranks} ranks")];
        if !rows.is_empty() {
            lines.push(columns(["collective", "bytes", "calls", "host us", "layer us", "the layer is"]));
        }
        lines.extend(rows.iter().map(|(&(operation, _), row)| describe(operation, row)));
        if self.uncompared > 0 {
            let which = "non-blocking or persistent, or on an intercommunicator or a single rank";
            lines.push(format!("not compared: {} calls of rank 0 that were {which}", self.uncompared));
        }
        let cost = (rows.values().map(Row::total_cost).sum::<f64>() / f64::from(ranks)).min(self.inside);
        lines.push(format!(
            "the compared calls took {:.1}% of the job's {:.3} s, and {:.1}% without the waits for late ranks",
            100.0 * self.inside / self.elapsed,
            self.elapsed / 1e9,
            100.0 * cost / self.elapsed
        ));
        lines.push(self.verdict());
        lines.push(format!("to hand back what loses: ALLHANDS_PASS={}", self.pass_list()));
        lines
    }

    fn verdict(&self) -> String {
        let Some((Estimate { value, margin }, on_host)) = self.gain() else {
            let needed = 2 * MIN_SAMPLES;
            return format!("cannot tell whether the layer helps: too few calls; each kind and size needs {needed}");
        };
        let advice = match value {
            _ if value.abs() <= margin => "no clear difference",
            0.0.. => "the layer helps",
            _ => "the layer does not help",
        };
        format!(
            "estimated gain for the whole job: {:+.1}% +/- {:.1}% ({:+.3} s, after {:.3} s of start-up): {advice}",
            100.0 * value / on_host,
            100.0 * margin / on_host,
            value / 1e9,
            self.overhead / 1e9
        )
    }
}

fn describe(operation: Operation, row: &Row) -> String {
    let sizes = match row.sizes {
        [least, most] if least == most => Bytes(least).to_string(),
        [least, most] => format!("{}-{}", Bytes(least), Bytes(most)),
    };
    let [host, layer] = row.costs().map(|cost| cost.map_or("-".to_owned(), |it| format!("{:.2}", it.value / 1e3)));
    let verdict = match row.saving() {
        None => "(too few calls)",
        Some(saving) if saving.value.abs() <= saving.margin => "not clearly different",
        Some(saving) if saving.value > 0.0 => "faster",
        Some(_) => "slower",
    };
    columns([operation.name(), &sizes, &row.calls.to_string(), &host, &layer, verdict])
}

fn columns([name, sizes, calls, host, layer, verdict]: [&str; 6]) -> String {
    format!("{name:<20} {sizes:>13} {calls:>10} {host:>10} {layer:>10}  {verdict}")
}
