//! An explanation as text.

use std::collections::BTreeMap;
use std::io::{self, Write};

use allhands_coll::selection::{Candidate, Choice, Hop, TracedRound};
use allhands_coll::shape::Rank;

use super::{Explanation, size};

const MAX_ROWS: usize = 16;
const MAX_COLUMNS: usize = 6;
/// How many runs of ranks a cell lists.
const MAX_RUNS: usize = 3;

pub(super) fn write(output: &mut impl Write, explanation: &Explanation) -> io::Result<()> {
    let Explanation { title, placement, machine, fabric, candidates, choice, .. } = explanation;
    writeln!(output, "{title}\nAll times are modelled, not measured.\n")?;
    writeln!(output, "shared memory: {}", figures(&machine.cache))?;
    writeln!(output, "a node's memory: {} GB/s", machine.memory_gigabytes_per_second)?;
    if placement.nodes().len() > 1 {
        let rate = machine.nic_million_messages_per_second;
        writeln!(output, "network: {}, {rate} million messages a second", figures(&machine.network))?;
        match fabric {
            Some(fabric) => writeln!(output, "  preset {}: {}", fabric.name, fabric.source)?,
            None => writeln!(output, "  from the tuning file")?,
        }
    }

    let width = candidates.iter().map(|candidate| candidate.variant.to_string().len()).fold(9, usize::max);
    writeln!(output, "\n  {:width$}  {:>14}  pieces", "algorithm", "microseconds")?;
    let mut refused: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for Candidate { variant, price } in candidates {
        match price {
            Ok(price) => {
                let estimated = if price.is_estimated { "; estimated, not played" } else { "" };
                let wide = if price.is_too_wide { "; a last resort, as it needs many lanes" } else { "" };
                let (mark, time) = (if *variant == choice.variant { '*' } else { ' ' }, price.nanoseconds / 1e3);
                writeln!(output, "{mark} {variant:width$}  {time:14.3}  {}{estimated}{wide}", pieces(&price.choice))?;
            }
            Err(reason) => {
                let reason = reason.strip_prefix(&format!("{variant} ")).unwrap_or(reason);
                refused.entry(reason).or_default().push(variant.to_string());
            }
        }
    }
    for (reason, names) in refused {
        writeln!(output, "\nrefused: {}\n  {reason}", names.join(", "))?;
    }
    let is_best = candidates
        .first()
        .is_some_and(|best| best.price.as_ref().is_ok_and(|best| best.choice.variant == choice.variant));
    let why = match explanation.is_wished {
        true => ", as ALLHANDS_ALGORITHM or the tuning file asks",
        false if is_best => "",
        false => ", the best that the library finds in the time that it takes to choose",
    };
    writeln!(output, "\nwinner: {} in pieces of {}{why}\n", choice.variant, pieces(choice))?;
    rounds(output, explanation)
}

fn figures(hop: &Hop) -> String {
    format!("latency {} ns, overhead {} ns, {} GB/s", hop.latency_ns, hop.overhead_ns, hop.gigabytes_per_second)
}

fn pieces(choice: &Choice) -> String {
    size(choice.chunk) + if choice.pull { ", pulled" } else { "" }
}

/// A row for each rank, and a column for each of its rounds.
fn rounds(output: &mut impl Write, Explanation { placement, trace, .. }: &Explanation) -> io::Result<()> {
    let most_rounds = trace.ranks.iter().map(|(_, rounds)| rounds.len()).max().unwrap_or(0);
    let columns = most_rounds.min(MAX_COLUMNS);
    let heads = ["rank".to_owned(), "node".to_owned()].into_iter();
    let mut rows = vec![heads.chain((1..=columns).map(|round| format!("round {round}"))).collect::<Vec<_>>()];
    for (rank, rounds) in trace.ranks.iter().step_by(trace.ranks.len().div_ceil(MAX_ROWS)) {
        let mut row = vec![rank.to_string(), placement.seat(*rank).node.to_string()];
        row.extend(rounds.iter().take(columns).map(cell));
        row.extend((rounds.len() > columns).then(|| format!("and {} more", rounds.len() - columns)));
        rows.push(row);
    }

    writeln!(output, "Each rank's rounds (<N reads from rank N, >N sends to it):")?;
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(String::len).max().unwrap_or(0);
    for row in &rows {
        let cells: Vec<_> = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
        writeln!(output, "  {}", cells.join(" | ").trim_end())?;
    }
    if trace.team_size < placement.size() {
        writeln!(output, "This is the same algorithm on the first {} ranks.", trace.team_size)?;
    }
    if rows.len() - 1 < trace.team_size as usize {
        writeln!(output, "{} of {} ranks are shown.", rows.len() - 1, trace.team_size)?;
    }
    Ok(())
}

fn cell(round: &TracedRound) -> String {
    match (&round.senders[..], &round.readers[..]) {
        ([], []) => "local".to_owned(),
        (senders, []) => format!("<{}", runs(senders)),
        ([], readers) => format!(">{}", runs(readers)),
        (senders, readers) if senders == readers => format!("<>{}", runs(senders)),
        (senders, readers) => format!("<{} >{}", runs(senders), runs(readers)),
    }
}

/// Ascending ranks as `1-3,8`.
fn runs(ranks: &[Rank]) -> String {
    let runs: Vec<_> = ranks.chunk_by(|rank, next| rank + 1 == *next).collect();
    let words = runs.iter().take(MAX_RUNS).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let rest = (runs.len() > MAX_RUNS).then(|| format!("..({} ranks)", ranks.len()));
    words.chain(rest).collect::<Vec<_>>().join(",")
}
