//! The engine's settings and bounds.

use crate::way::Way;
use allhands_coll::selection::{Forced, LaneSizes, MAX_SCRATCH, MIN_PULL, Policy, Tuning};
use allhands_coll::shape::Order;
use allhands_transport::settings::{Environment, Scope, parse_flag, parse_number, parse_seconds, parse_word};
use allhands_transport::{link, shm};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const MAX_TUNING_BYTES: u64 = 64 << 10;

/// What is fixed when a rank starts. All but the settings are the same on every rank, and only tests change them.
#[derive(Clone)]
pub struct Config {
    /// How algorithms are chosen.
    pub policy: Arc<Policy>,
    /// [`Order::Any`] frees every reduction from the summation tree that an operator does not need.
    pub order: Order,
    /// Whether every call compares its arguments across the team before it moves data.
    pub strict: bool,
    /// How long a call stands still before the ranks that it lacks are reported.
    pub stall: Option<Duration>,
    /// How long a call stands still before it fails.
    pub timeout: Option<Duration>,
    /// Whether rank 0 prints a summary at the end.
    pub report: bool,
    /// The folder for each rank's timeline.
    pub trace: Option<PathBuf>,
    /// A timeline takes no more events once it is this long.
    pub trace_bytes: usize,
    /// The way of all long messages inside a node. Without it, the fastest is found by measuring.
    pub copy: Option<Way>,
    /// The teams and persistent calls that may be open at once.
    pub max_channels: usize,
    /// A call that would need more scratch runs on one slice of its data after another.
    pub scratch_bytes: usize,
    /// The longest piece, whatever selection asks for.
    pub max_chunk: usize,
    /// The shortest message that is long: it is timed, and may be lent to its readers.
    pub min_pull: usize,
    /// The largest network lane, a power of two.
    pub max_lane_bytes: usize,
    /// The instructions that the plans of a small team may hold between them. Each 1,024 ranks add as many.
    pub cached_ops: usize,
    /// Where the slots of a new lane are counted from.
    pub first_slot: u64,
    /// Whether short instructions take the specialised copies of the step function. No result may depend on it.
    pub specialises: bool,
    /// Nanoseconds, by a clock that a node's ranks share.
    pub clock: fn() -> u64,
    /// The lanes in shared memory.
    pub node: shm::ring::Geometry,
    /// The lanes between nodes.
    pub link: link::Geometry,
}

impl Default for Config {
    fn default() -> Self {
        Self::read(&mut Environment::default()).expect("the defaults are valid")
    }
}

impl Config {
    /// Reads the engine's variables.
    pub fn read(environment: &mut Environment) -> allhands_transport::Result<Self> {
        let orders = [("fixed", Order::Fixed), ("any", Order::Any)];
        let ways: Vec<_> = [("auto", None)].into_iter().chain(Way::ALL.map(|(name, way)| (name, Some(way)))).collect();
        let teams = |text: &str| match parse_number(text)? {
            count @ 1..=0x10_0000 => Ok(count),
            _ => Err("expected 1 to 1048576".to_owned()),
        };
        let span = |text: &str| match parse_seconds(text)? {
            Some(Duration::ZERO) => Err("expected more than zero, or never".to_owned()),
            span => Ok(span),
        };
        Ok(Self {
            policy: Arc::new(read_policy(environment)?),
            order: environment.get("ALLHANDS_ORDER", Scope::Shared, "fixed", |text| parse_word(text, &orders))?,
            strict: environment.get("ALLHANDS_STRICT", Scope::Shared, "0", parse_flag)?,
            stall: environment.get("ALLHANDS_STALL", Scope::Local, "60", span)?,
            timeout: environment.get("ALLHANDS_TIMEOUT", Scope::Local, "never", span)?,
            report: environment.get("ALLHANDS_REPORT", Scope::Shared, "0", parse_flag)?,
            trace: environment.optional("ALLHANDS_TRACE", Scope::Local, |text| Ok(PathBuf::from(text)))?,
            max_channels: environment.get("ALLHANDS_MAX_TEAMS", Scope::Shared, "4096", teams)?,
            copy: environment.get("ALLHANDS_COPY", Scope::Shared, "auto", |text| parse_word(text, &ways))?,
            trace_bytes: 32 << 20,
            scratch_bytes: MAX_SCRATCH as usize,
            max_chunk: shm::ring::MAX_RING_BYTES,
            min_pull: MIN_PULL,
            max_lane_bytes: link::wire::MAX_LANE_BYTES,
            cached_ops: 1 << 13,
            first_slot: 0,
            specialises: true,
            clock: monotonic_nanoseconds,
            node: shm::ring::Geometry::default(),
            link: link::Geometry::default(),
        })
    }

    /// Reads a tuning file.
    pub fn read_tuning(path: &Path) -> Result<Tuning, String> {
        // Opening a pipe would wait for a writer, and only one rank could read it.
        if path.metadata().is_ok_and(|file| !file.is_file()) {
            return Err("it is no regular file; name the file that `allhands tune` wrote".to_owned());
        }
        let mut text = String::new();
        std::fs::File::open(path).and_then(|file| file.take(MAX_TUNING_BYTES + 1).read_to_string(&mut text)).map_err(
            |cause| format!("cannot read the tuning file ({cause}); it is UTF-8 text, as `allhands tune` writes it"),
        )?;
        if text.len() as u64 > MAX_TUNING_BYTES {
            return Err(format!("a tuning file has at most {} KiB: is this the right file?", MAX_TUNING_BYTES >> 10));
        }
        Tuning::parse(&text)
    }

    /// Every ring at its least depth and every counter about to wrap, so that small tests reach every path.
    pub fn minimal(self) -> Self {
        Self {
            scratch_bytes: 4096,
            max_chunk: 256,
            min_pull: 200,
            max_lane_bytes: 512,
            cached_ops: 16,
            first_slot: u64::MAX - 2,
            node: shm::ring::Geometry { slots: 1, ring_bytes: 256, rings: 1, first_ticket: 0u64.wrapping_sub(1024) },
            link: link::Geometry { spare_bytes: 0, first_position: 0u64.wrapping_sub(1024) },
            ..self
        }
    }

    /// The length of a rank's shared segment.
    pub fn segment_bytes(&self) -> usize {
        shm::segment_bytes(self.max_channels)
    }
}

/// Reads `ALLHANDS_ALGORITHM`, and the file that `ALLHANDS_TUNING` names.
fn read_policy(environment: &mut Environment) -> allhands_transport::Result<Policy> {
    let forced = environment.get("ALLHANDS_ALGORITHM", Scope::Shared, "", Forced::parse)?;
    // Nodes may keep the file in different places: the policy's digest compares what it says.
    let tuning = environment.optional("ALLHANDS_TUNING", Scope::Local, |path| Config::read_tuning(Path::new(path)))?;
    let lanes = LaneSizes {
        beside_stamp: 64 - shm::ring::HEADER_BYTES,
        in_slot: shm::ring::MAX_INLINE,
        short: shm::ring::MAX_SHORT_BYTES,
        ring: shm::ring::MAX_RING_BYTES,
        eager: |ranks, is_pinned| link::eager_limit(link::lane_bytes(ranks as usize, is_pinned)),
    };
    Ok(Policy::new(forced, tuning.unwrap_or_default(), lanes))
}

fn monotonic_nanoseconds() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
