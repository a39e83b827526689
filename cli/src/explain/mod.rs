//! `allhands explain`: what the library would choose for a call, and why.

mod svg;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use allhands_coll::placement::Placement;
use allhands_coll::selection::{Candidate, Choice, Conditions, Fabric, Machine, Selector, Trace, size_class};
use allhands_coll::shape::{Collective, Shape};
use allhands_engine::engine::Config;
use allhands_engine::team::Settings;
use allhands_transport::settings::{Environment, parse_bytes, parse_word};
use anyhow::ensure;

use crate::words::counted;

const MAX_RANKS: u32 = 1 << 22;
const MAX_RANKS_PER_NODE: u32 = 1024;
const DEFAULT_RANKS_PER_NODE: u32 = 128;
/// Up to this size a picture shows every rank.
const DRAWN_WHOLE: u32 = 32;

#[derive(clap::Args)]
#[command(after_help = "Nothing is run. ALLHANDS_ALGORITHM, ALLHANDS_ORDER and ALLHANDS_TUNING act as in a job.")]
pub(crate) struct Arguments {
    /// The collective, under MPI's name: allreduce, bcast, reduce_scatter_block...
    collective: Collective,
    /// The size of the team
    #[arg(long, value_name = "P", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_RANKS)))]
    ranks: u32,
    /// The nodes, which get equal runs of ranks [default: one for every 128 ranks]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    nodes: Option<u32>,
    /// The size of the vector, or of one rank's block, such as 64k
    #[arg(long, value_name = "B", default_value = "8", value_parser = parse_bytes)]
    bytes: usize,
    /// The network: infiniband-100, infiniband-200, slingshot, efa or tcp [default: the tuning file's, or the first]
    #[arg(long, value_name = "PRESET", value_parser = parse_fabric)]
    fabric: Option<Fabric>,
    /// Print the winner's rounds as an SVG picture, and nothing else
    #[arg(long)]
    svg: bool,
}

/// All that is shown.
struct Explanation {
    /// The call, in words.
    title: String,
    placement: Placement,
    machine: Machine,
    /// The preset whose figures the network has.
    fabric: Option<Fabric>,
    candidates: Vec<Candidate>,
    choice: Choice,
    /// Whether the settings changed the choice.
    is_wished: bool,
    trace: Trace,
}

pub(crate) fn main(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let explanation = explain(&arguments)?;
    let mut output = io::BufWriter::new(io::stdout().lock());
    if arguments.svg { svg::write(&mut output, &explanation) } else { text::write(&mut output, &explanation) }?;
    output.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn explain(arguments: &Arguments) -> anyhow::Result<Explanation> {
    let Arguments { collective, ranks, nodes, bytes, fabric, .. } = *arguments;
    let nodes = nodes.unwrap_or(ranks.div_ceil(DEFAULT_RANKS_PER_NODE));
    ensure!(nodes <= ranks, "{ranks} ranks cannot fill {nodes} nodes: --ranks counts the ranks of all nodes together");
    let fewest = ranks.div_ceil(MAX_RANKS_PER_NODE);
    ensure!(nodes >= fewest, "explain takes up to {MAX_RANKS_PER_NODE} ranks a node: give --nodes {fewest} or more");
    let node_of = |rank| (u64::from(rank) * u64::from(nodes) / u64::from(ranks)) as u32;
    let placement = Placement::of_nodes((0..ranks).map(node_of));

    let mut environment = Environment::from_process();
    let Config { policy, order, .. } = Settings::read(&mut environment)?.engine;
    environment.reject_misspelt()?;
    let policy = fabric.map(|fabric| Arc::new(policy.with_fabric(&fabric))).unwrap_or(policy);
    // TCP differs in more than its figures: it pins no memory, and cuts pieces itself.
    let network = fabric.filter(|fabric| fabric.name == "tcp").map(|_| "ofi:tcp".to_owned());
    let conditions = Conditions { network, can_pull: true, ..Conditions::default() };
    let mut model = policy.model(&conditions);

    let shape = Shape { order, ..Shape::new(collective) };
    let bytes = (!collective.has_private_counts()).then_some(bytes);
    let mut selector = Selector::new(policy, conditions);
    let choice = selector.choose(&shape, &placement, bytes).map_err(anyhow::Error::msg)?;
    let modelled = model.choose(&shape, &placement, bytes.map(size_class)).ok();
    let is_wished = modelled != Some(Choice { is_pull_wished: false, ..choice });
    let candidates = model.candidates(&shape, &placement, bytes.map(size_class));
    model.whole_up_to = DRAWN_WHOLE;
    let trace = model.trace(choice, &shape, &placement, bytes.map(size_class));

    let data = match bytes {
        _ if collective == Collective::Barrier => String::new(),
        None => " of sizes that no rank knows in full (priced as 1 KiB a block)".to_owned(),
        Some(bytes) => {
            let unit = if collective.is_elementwise() { "" } else { " a block" };
            let class = size_class(bytes);
            let priced = if class == bytes { String::new() } else { format!(" (priced as {})", size(class)) };
            format!(" of {}{unit}{priced}", size(bytes))
        }
    };
    let title =
        format!("{collective}{data}, {} on {}", counted(ranks as usize, "rank"), counted(nodes as usize, "node"));
    let fabric = Fabric::ALL.into_iter().find(|fabric| fabric.hop == model.machine.network);
    Ok(Explanation { title, placement, machine: model.machine, fabric, candidates, choice, is_wished, trace })
}

fn parse_fabric(text: &str) -> Result<Fabric, String> {
    parse_word(&text.trim().replace(['_', ' '], "-"), &Fabric::ALL.map(|fabric| (fabric.name, fabric)))
}

/// A size in the largest unit that divides it.
fn size(bytes: usize) -> String {
    let mut units = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter();
    let (shift, unit) = units.find(|(shift, _)| bytes > 0 && bytes.trailing_zeros() >= *shift).unwrap_or((0, "B"));
    format!("{} {unit}", bytes >> shift)
}
