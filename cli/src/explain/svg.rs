//! The winner's rounds as a picture: a row for each rank, with modelled time running to the right.

use std::collections::BTreeMap;
use std::io::{self, Write};

use allhands_coll::selection::Distance;

use super::Explanation;

const MAX_ROWS: usize = 128;
/// Bounds the rounds of a row, and ten times as many arrows.
const MAX_ROUNDS: usize = 400;
const WIDTH: f64 = 960.0;
const LEFT: f64 = 90.0;
const RIGHT: f64 = WIDTH - 40.0;
const TOP: f64 = 84.0;
const ROW: f64 = 24.0;
const TICKS: u32 = 5;
const NEAR: &str = "#0072b2";
const FAR: &str = "#d55e00";

pub(super) fn write(output: &mut impl Write, explanation: &Explanation) -> io::Result<()> {
    let Explanation { title, placement, choice, trace, .. } = explanation;
    let ranks = &trace.ranks[..trace.ranks.len().min(MAX_ROWS)];
    let middles: BTreeMap<_, _> =
        (0..).zip(ranks).map(|(row, rank)| (rank.0, TOP + ROW * (f64::from(row) + 0.5))).collect();
    let end = ranks.iter().filter_map(|(_, rounds)| rounds.last()).fold(1.0, |end, round| round.time.end.max(end));
    let x = |time: f64| LEFT + (RIGHT - LEFT) * time / end;
    let bottom = TOP + ROW * ranks.len() as f64;

    let size = format!(r#"width="{WIDTH}" height="{0}" viewBox="0 0 {WIDTH} {0}""#, bottom + 48.0);
    writeln!(output, r#"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">"#)?;
    for (id, colour) in [("near", NEAR), ("far", FAR)] {
        let frame = r#"markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto""#;
        writeln!(output, r#"<marker id="{id}" {frame}><path d="M0 0L7 3L0 6z" fill="{colour}"/></marker>"#)?;
    }
    writeln!(output, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    writeln!(output, r#"<text x="12" y="24" font-size="16">{title}: {}</text>"#, choice.variant)?;
    writeln!(
        output,
        r#"<text x="12" y="44">Bars are rounds. Arrows are first pieces, <tspan fill="{NEAR}">in a node</tspan> or <tspan fill="{FAR}">between nodes</tspan>.</text>"#
    )?;
    if ranks.len() < placement.size() as usize {
        let (shown, played) = (ranks.len(), trace.team_size);
        writeln!(output, r#"<text x="12" y="62">{shown} ranks are shown, of the algorithm on {played}.</text>"#)?;
    }

    for (rank, rounds) in ranks {
        let middle = middles[rank];
        if placement.seat(*rank).node % 2 == 1 {
            writeln!(output, r##"<rect y="{}" width="{WIDTH}" height="{ROW}" fill="#f4f4f4"/>"##, middle - ROW / 2.0)?;
        }
        writeln!(output, r#"<text x="{}" y="{}" text-anchor="end">rank {rank}</text>"#, LEFT - 8.0, middle + 4.0)?;
        for (round, shade) in rounds.iter().take(MAX_ROUNDS).zip(["#c4ccd4", "#98a4b0"].iter().cycle()) {
            let (left, top) = (x(round.time.start), middle - 4.0);
            let width = x(round.time.end) - left;
            writeln!(output, r#"<rect x="{left:.1}" y="{top}" width="{width:.1}" height="8" fill="{shade}"/>"#)?;
        }
    }
    let shown = trace.messages.iter().filter_map(|hop| Some((hop, middles.get(&hop.from)?, middles.get(&hop.to)?)));
    for (message, from, to) in shown.take(10 * MAX_ROUNDS) {
        let (id, colour) = if message.distance == Distance::Network { ("far", FAR) } else { ("near", NEAR) };
        let (sent, read) = (x(message.time.start), x(message.time.end));
        writeln!(output, r#"<path d="M{sent:.1} {from}L{read:.1} {to}" stroke="{colour}" marker-end="url(#{id})"/>"#)?;
    }

    writeln!(output, r#"<path d="M{LEFT} {bottom}H{RIGHT}" stroke="black"/><g text-anchor="middle">"#)?;
    for time in (0..=TICKS).map(|tick| end * f64::from(tick) / f64::from(TICKS)) {
        writeln!(output, r#"<text x="{:.1}" y="{}">{:.2}</text>"#, x(time), bottom + 16.0, time / 1e3)?;
    }
    writeln!(output, r#"<text x="{}" y="{}">modelled microseconds</text></g></svg>"#, x(end / 2.0), bottom + 36.0)
}
