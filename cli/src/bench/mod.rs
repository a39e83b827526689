//! `allhands bench`: times collectives beside the machine's floor.

mod floor;
mod messages;
mod subject;
mod table;
mod timing;
mod window;

use crate::internal::Internal;
use allhands::Team;
use allhands_coll::algorithms::{Variant, variants};
use allhands_coll::shape::{Collective, Holds, Shape};
use allhands_engine::call::{Blocks, Call, Irregular, Reduction};
use allhands_transport::settings::parse_bytes;
use anyhow::{Result, ensure};
use floor::Floor;
use messages::Traffic;
use std::process::ExitCode;
use subject::{Form, Subject};
use table::{Row, Table};
use timing::{Case, Timing};
use window::Access;

/// The most that one rank's buffer may take.
const MAX_BUFFER_BYTES: usize = 4 << 30;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What to time, by MPI's names: allreduce, iallreduce for its non-blocking form, allreduce_init for its
    /// persistent one; neighbor_alltoall and its kin, on a periodic ring; sparse_exchange; or pingpong,
    /// pingpong_any, put or get, between the first rank and the last [default: every collective, blocking]
    #[arg(value_name = "COLLECTIVE", value_parser = parse_subject)]
    subjects: Vec<Choice>,
    /// The smallest vector, or block of a rank
    #[arg(long, value_name = "B", default_value = "8", value_parser = parse_bytes)]
    min_bytes: usize,
    /// The largest; sizes grow eightfold up to it
    #[arg(long, value_name = "B", default_value = "2MiB", value_parser = parse_bytes)]
    max_bytes: usize,
    /// After the default algorithm, time every other in alternating samples
    #[arg(long)]
    every_algorithm: bool,
    /// Print comma-separated values, without the header lines, the bandwidth and the spread
    #[arg(long)]
    csv: bool,
}

#[derive(Clone, Copy)]
enum Choice {
    Collective(Collective, Form),
    Window(Access),
    Messages(Traffic),
}

fn parse_subject(text: &str) -> Result<Choice, String> {
    let name = text.trim().to_lowercase();
    if let Some(access) = [Access::Put, Access::Get].into_iter().find(|access| access.labels().0 == name) {
        return Ok(Choice::Window(access));
    }
    let letters = |name: &str| name.replace(['-', '_'], "");
    if let Some(traffic) = Traffic::ALL.into_iter().find(|traffic| letters(traffic.labels().0) == letters(&name)) {
        return Ok(Choice::Messages(traffic));
    }
    let (stem, form) = match (name.strip_prefix('i'), name.strip_suffix("_init")) {
        (_, Some(stem)) => (stem, Form::Persistent),
        (Some(stem), _) => (stem, Form::NonBlocking),
        _ => (&*name, Form::Blocking),
    };
    let plain = stem.replace('-', "_").replace("neighbour", "neighbor");
    let collective = match Collective::NEIGHBOURHOOD.into_iter().find(|collective| collective.name() == plain) {
        Some(collective) => collective,
        None => stem.parse().or_else(|_| text.parse())?,
    };
    Ok(Choice::Collective(collective, form))
}

pub(crate) fn main(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { min_bytes, max_bytes, .. } = arguments;
    ensure!((8..=max_bytes).contains(&min_bytes), "--min-bytes must be at least 8, and --max-bytes at least that");
    let world = allhands::init()?;
    let (mut collectives, mut others) = (Vec::new(), Vec::new());
    for &choice in &arguments.subjects {
        match choice {
            Choice::Collective(collective, form) => collectives.push((collective, form)),
            other => others.push(other),
        }
    }
    if arguments.subjects.is_empty() {
        collectives = Collective::ALL.map(|collective| (collective, Form::Blocking)).into();
    }
    let blocks_of = |collective: Collective| match collective.buffers(true, true, false).contains(&Some(Holds::Many)) {
        true if collective.is_neighbourhood() => 2,
        true => world.size(),
        false => 1,
    };
    let blocks = collectives.iter().map(|it| blocks_of(it.0)).max().unwrap_or(1);
    ensure!(
        max_bytes <= MAX_BUFFER_BYTES / blocks,
        "a rank's buffer may take 4 GiB; lower --max-bytes to {}",
        MAX_BUFFER_BYTES / blocks
    );

    let table = Table::start(&world, arguments.csv)?;
    let (team, mut floor) = (world.grid(&[world.size()], &[true])?, Floor::new(&world)?);
    let sizes = std::iter::successors(Some(min_bytes), |&bytes| (bytes < max_bytes).then(|| max_bytes.min(bytes * 8)));
    for group in collectives.chunk_by(|one, other| one.0 == other.0) {
        let (collective, blocks) = (group[0].0, blocks_of(group[0].0));
        for count in sizes.clone().map(|bytes| bytes / 8).take(if collective == Collective::Barrier { 1 } else { !0 }) {
            let count = if collective == Collective::Barrier { 0 } else { count };
            let mut subjects =
                group.iter().map(|it| Subject::new(&team, collective, it.1, count)).collect::<Result<Vec<_>, _>>()?;
            let default = default_algorithm(&team, collective, count)?;
            let cases = cases(&team, &subjects, arguments.every_algorithm);
            let (timings, floor) = timing::measure((&world, &team), &mut subjects, &cases, count * 8, floor.as_mut())?;
            team.engine_team().runtime().with(|engine| engine.force(team.engine_team().channel(), collective, None));
            for (case, timing) in cases.iter().zip(timings) {
                let name = subjects[case.subject].form.name(collective);
                let algorithm = &case.forced.unwrap_or(default).to_string();
                table.row(Row { name: &name, bytes: count * 8, blocks, algorithm, timing, floor })?;
            }
        }
    }
    for choice in others {
        for count in sizes.clone().map(|bytes| bytes / 8) {
            let ((name, algorithm), (seconds, floor)) = match choice {
                Choice::Window(it) => (it.labels(), window::measure(&world, it, count, floor.as_mut())?),
                Choice::Messages(it) => (it.labels(), messages::measure(&world, it, count, floor.as_mut())?),
                Choice::Collective(..) => unreachable!("those were timed above"),
            };
            table.row(Row {
                name,
                bytes: count * 8,
                blocks: 1,
                algorithm,
                timing: Timing::of_a_pair(seconds),
                floor,
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn cases(team: &Team, subjects: &[Subject], every_algorithm: bool) -> Vec<Case> {
    let placement = &team.engine_team().members().placement;
    let mut cases = Vec::new();
    for (index, subject) in subjects.iter().enumerate() {
        cases.push(Case { subject: index, forced: None });
        // A persistent call keeps the algorithm that it was made with.
        if every_algorithm && subject.form != Form::Persistent {
            let applies = |variant: &Variant| variant.applies(&Shape::new(subject.collective), placement).is_ok();
            let forced = variants(subject.collective, placement).into_iter().filter(applies);
            cases.extend(forced.map(|variant| Case { subject: index, forced: Some(variant) }));
        }
    }
    cases
}

fn default_algorithm(team: &Team, collective: Collective, count: usize) -> Result<Variant> {
    let counts = vec![count; team.engine_team().members().blocks(collective)?[1]];
    let [input, output] = collective.buffers(true, true, false).map(|holds| match holds {
        Some(Holds::Many) => Blocks::Each { counts: &counts, displacements: None },
        _ => Blocks::Equal(count),
    });
    let irregular = Irregular { input, output };
    let call = Call {
        element_bytes: 8,
        count,
        irregular: collective.is_vector().then_some(&irregular),
        reduction: Reduction::Builtin(allhands_kernels::reduce::Datatype::F64, allhands::Op::Sum),
        ..Call::new(collective)
    };
    Ok(team.engine_team().runtime().with(|engine| engine.choice(team.engine_team().channel(), &call))?.variant)
}
