//! What rank 0 prints.

use super::timing::{SAMPLES, Timing};
use crate::internal::Internal;
use crate::words::{counted, describe, transport};
use allhands::{Op, Team};
use anyhow::Result;
use std::io::{self, Write};

/// Scripts rely on these, and `--csv` prints no others.
const CSV_COLUMNS: [&str; 6] = ["collective", "bytes", "algorithm", "transport", "microseconds", "floor_microseconds"];
const OTHER_COLUMNS: [&str; 3] = ["GB/s", "fastest_rank", "spread"];

/// One subject at one size.
pub(super) struct Row<'a> {
    pub(super) name: &'a str,
    /// Those of the vector, or of a block.
    pub(super) bytes: usize,
    /// How many times that a rank's larger buffer holds.
    pub(super) blocks: usize,
    pub(super) algorithm: &'a str,
    pub(super) timing: Timing,
    pub(super) floor: Option<f64>,
}

pub(super) struct Table {
    is_csv: bool,
    is_printer: bool,
    transport: String,
}

impl Table {
    /// Prints the header. Every rank calls this.
    pub(super) fn start(world: &Team, is_csv: bool) -> Result<Self> {
        let table = Self { is_csv, is_printer: world.rank() == 0, transport: transport(world) };
        let is_crowded = world.engine_team().runtime().with(|engine| engine.node().is_crowded());
        let is_crowded = world.allreduce_value(is_crowded, Op::Or)?;
        if table.is_printer && !is_csv {
            let mut out = io::stdout();
            writeln!(out, "# allhands {}: {}, {}", env!("CARGO_PKG_VERSION"), describe(world), seating(world))?;
            if is_crowded {
                writeln!(out, "# Ranks outnumber processors, so these times are mostly the scheduler's.")?;
            }
            writeln!(out, "# microseconds: a call on the slowest rank, as the median of {SAMPLES} samples")?;
            writeln!(out, "# GB/s: a rank's larger buffer, over that time")?;
            writeln!(out, "# spread: how much less time the fastest rank took")?;
        }
        table.line(CSV_COLUMNS, OTHER_COLUMNS)?;
        Ok(table)
    }

    pub(super) fn row(&self, Row { name, bytes, blocks, algorithm, timing, floor }: Row) -> io::Result<()> {
        let micro = |seconds: f64| format!("{:.3}", seconds * 1e6);
        let none = || if self.is_csv { "" } else { "-" }.to_owned();
        let Timing { slowest, fastest } = timing;
        let bandwidth = (bytes > 0).then(|| format!("{:.3}", (bytes * blocks) as f64 / slowest / 1e9));
        let spread = fastest.map(|fastest| format!("{:.0}%", 100.0 * (1.0 - fastest / slowest)));
        let [floor, bandwidth, fastest, spread] =
            [floor.map(micro), bandwidth, fastest.map(micro), spread].map(|cell| cell.unwrap_or_else(none));
        self.line(
            [name, &bytes.to_string(), algorithm, &self.transport, &micro(slowest), &floor],
            [&bandwidth, &fastest, &spread],
        )
    }

    fn line(&self, cells: [&str; 6], [bandwidth, fastest, spread]: [&str; 3]) -> io::Result<()> {
        let [name, bytes, algorithm, transport, time, floor] = cells;
        match self.is_csv {
            _ if !self.is_printer => Ok(()),
            true => writeln!(io::stdout(), "{}", cells.join(",")),
            false => writeln!(
                io::stdout(),
                "{name:25} {bytes:>10}  {algorithm:28} {transport:13} {time:>12} {floor:>19} {bandwidth:>9} \
                 {fastest:>13} {spread:>7}"
            ),
        }
    }
}

/// `4 ranks a node`, or `3 to 4 ranks a node`.
fn seating(world: &Team) -> String {
    let nodes = world.engine_team().members().placement.nodes();
    let (fewest, most) =
        nodes.iter().fold((usize::MAX, 0), |(fewest, most), node| (node.len().min(fewest), node.len().max(most)));
    let range = if fewest < most { format!("{fewest} to ") } else { String::new() };
    format!("{range}{} a node", counted(most, "rank"))
}
