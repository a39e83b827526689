//! The block with which `allhands check` ends: what someone who reads a bug report would ask first.

use crate::internal::Internal;
use crate::words::describe;
use allhands::Team;
use allhands_coll::placement::Seat;
use allhands_kernels::reduce::InstructionSet;
use allhands_transport::settings::Environment;
use anyhow::Result;
use rustix::process::{Resource, getrlimit};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// How far apart two ranks are, in the order of [`level`].
const LEVELS: [&str; 4] = ["in a cache", "in a socket", "in a node", "between nodes"];
const SHORT_BYTES: usize = 8;
/// Long enough to be cut into pieces for several NICs.
const LONG_BYTES: usize = 1 << 20;

/// Every rank calls this. The lines are rank 0's to print.
pub(super) fn lines(world: &Team, quick: bool) -> Result<Vec<String>> {
    let runtime = world.engine_team().runtime();
    let system = rustix::system::uname();
    let [kernel, machine] = [system.release(), system.machine()].map(|text| text.to_string_lossy());
    let launcher = runtime.launcher().map_or("none", |launcher| launcher.kind());
    let mut rows = vec![
        (
            "version".to_owned(),
            format!("allhands {}, {} kernels", env!("CARGO_PKG_VERSION"), InstructionSet::best().name()),
        ),
        ("system".to_owned(), format!("Linux {kernel} on {machine}, {}", libraries())),
        ("job".to_owned(), format!("{}, launcher {launcher}", describe(world))),
        ("settings".to_owned(), settings()?),
    ];
    let pairs = pairs(world);
    // A few ranks stand for all, so that the block is short at any size.
    for rank in BTreeSet::from_iter(pairs.iter().flatten().flatten().copied().chain([0])) {
        let mut text = this_rank(world).into_bytes();
        let mut length = [text.len()];
        world.bcast(&mut length, rank)?;
        text.resize(length[0], 0);
        world.bcast(&mut text, rank)?;
        rows.extend(String::from_utf8_lossy(&text).lines().map(|line| (format!("rank {rank}"), line.to_owned())));
    }
    let time = Duration::from_millis(if quick { 20 } else { 300 });
    for (name, ranks) in LEVELS.into_iter().zip(pairs) {
        let Some(ranks @ [first, second]) = ranks else { continue };
        let mut seconds = [0.0; 2];
        if let Some(pair) = world.subset(&ranks)? {
            seconds = [one_way(&pair, SHORT_BYTES, time)?, one_way(&pair, LONG_BYTES, time)?];
        }
        world.bcast(&mut seconds, first)?;
        let (latency, bandwidth) = (seconds[0] * 1e6, LONG_BYTES as f64 / seconds[1] / 1e6);
        let figures = format!("latency {latency:.2} us at 8 B, bandwidth {bandwidth:.1} MB/s at 1 MiB");
        rows.push((name.to_owned(), format!("{figures} (ranks {first} and {second})")));
    }
    let rows = rows.into_iter().map(|(name, value)| format!("{name:<14} {value}"));
    Ok(["".to_owned(), "--- For a bug report, paste from here to the end ---".to_owned()]
        .into_iter()
        .chain(rows)
        .collect())
}

fn level(one: Seat, other: Seat) -> usize {
    let differs = [one.cache != other.cache, one.package != other.package, one.node != other.node];
    differs.iter().rposition(|&differs| differs).map_or(0, |level| level + 1)
}

/// Two ranks for each level that the job has.
fn pairs(world: &Team) -> [Option<[usize; 2]>; LEVELS.len()] {
    let placement = &world.engine_team().members().placement;
    let mut ranks = Vec::from_iter((0..placement.size()).map(|rank| (placement.seat(rank), rank as usize)));
    ranks.sort_by_key(|(seat, _)| (seat.node, seat.package, seat.cache));
    let mut pairs = [None; LEVELS.len()];
    for (&(one, first), &(other, second)) in ranks.iter().zip(&ranks[1..]) {
        pairs[level(one, other)].get_or_insert([first, second]);
    }
    pairs
}

/// Half the median time in which a pair broadcasts so many bytes there and back, over about `time`.
fn one_way(pair: &Team, bytes: usize, time: Duration) -> Result<f64> {
    // Short trips are timed together, since reading the clock takes about as long as one.
    let (mut data, trips) = (vec![1_u8; bytes], if bytes == SHORT_BYTES { 16 } else { 1 });
    let mut sample = || {
        let start = Instant::now();
        (0..2 * trips).try_for_each(|turn| pair.bcast(&mut data, turn % 2))?;
        anyhow::Ok(start.elapsed().as_secs_f64() / (2 * trips) as f64)
    };
    // The first makes the connections and the plans.
    sample()?;
    let (start, mut samples, mut goes_on) = (Instant::now(), Vec::new(), [1_u8]);
    while goes_on == [1] {
        samples.push(sample()?);
        goes_on = [(start.elapsed() < time).into()];
        pair.bcast(&mut goes_on, 1)?;
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}

/// Its host and limits, and a line for each of its NICs.
fn this_rank(world: &Team) -> String {
    let limit = |resource, unit: u64, name| {
        getrlimit(resource).current.map_or("unlimited".to_owned(), |limit| format!("{}{name}", limit / unit))
    };
    let processors = allhands_topology::affinity().map_or_else(|error| error.to_string(), |set| set.to_string());
    let runtime = world.engine_team().runtime();
    let (can_pull, is_crowded) = runtime.with(|engine| (engine.node().can_pull(), engine.node().is_crowded()));
    let mut text = format!(
        "host {}, processors {processors}{}, single copy {}, locked memory {}, open files {}",
        rustix::system::uname().nodename().to_string_lossy(),
        if is_crowded { " (fewer than ranks)" } else { "" },
        if can_pull { "on" } else { "off" },
        limit(Resource::Memlock, 1024, " KiB"),
        limit(Resource::Nofile, 1, ""),
    );
    for nic in runtime.nics() {
        text += &format!("\ndevice {}: {}\ndevice {0}: {}", nic.name, nic.reason, nic.details);
    }
    text
}

/// The files of the libraries that this process has loaded, whose names end in their versions.
fn libraries() -> String {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let names = maps.lines().filter_map(|line| line.rsplit('/').next());
    let stems = ["libibverbs.", "libmlx", "libfabric.", "libpmix.", "libhwloc."];
    let names = BTreeSet::from_iter(names.filter(|name| stems.iter().any(|stem| name.starts_with(stem))));
    format!("with [{}]", Vec::from_iter(names).join(", "))
}

/// Those that are set.
fn settings() -> Result<String> {
    let mut environment = Environment::from_process();
    allhands_engine::team::Settings::read(&mut environment)?;
    let set = environment.in_force().iter().filter(|setting| setting.is_set);
    let set = Vec::from_iter(set.map(|setting| format!("{}={:?}", setting.name, setting.value)));
    Ok(if set.is_empty() { "all defaults".to_owned() } else { set.join(" ") })
}
