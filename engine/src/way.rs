//! The ways in which a long message crosses a node, and choosing among them by their measured times.
//!
//! No one way wins everywhere: it depends on the processor, on the size and on where the ranks run at the moment. The
//! sender chooses and says so in each piece's slot, so ranks need not agree, and no bit of a result depends on it.

use allhands_transport::shm::ring::{MAX_RING_BYTES, ROTATED_RINGS};

/// How a long message gets to a node mate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Way {
    /// The sender copies it into a ring, and the receiver copies it out.
    #[default]
    Ring,
    /// The same through several rings in turn, so that the sender does not have to take each line from the receiver.
    Rotating,
    /// The same through one ring, but the sender's stores bypass its caches.
    Streaming,
    /// The receiver reads the sender's buffer: in place if the library allocated it, and else through the kernel.
    Pull,
    /// The receiver pulls one half while the sender pushes the other.
    Split,
}

impl Way {
    /// Every way, with its name in `ALLHANDS_COPY`.
    pub const ALL: [(&'static str, Self); 5] = [
        ("ring", Self::Ring),
        ("rotating", Self::Rotating),
        ("streaming", Self::Streaming),
        ("pull", Self::Pull),
        ("split", Self::Split),
    ];

    /// Whether the message stays in the sender's buffer.
    #[inline(always)]
    pub fn lends(self) -> bool {
        matches!(self, Self::Pull | Self::Split)
    }
}

/// The share of time that retrying one loser may cost.
const RETRY_BUDGET: f32 = 0.01;
/// The fewest calls between two trials of a loser, and the most.
const RETRY_INTERVAL: [f32; 2] = [24.0, 1024.0];
/// A winner whose time has changed by this share, and by several times its usual spread, may be a winner no more.
const CHANGE: f32 = 0.3;
const CHANGE_IN_SPREADS: f32 = 5.0;
/// A way that lost its first trial by less than this factor gets a second one soon.
const CLOSE: f32 = 1.5;
/// The fewest calls between two trials for those reasons.
const CHANGE_INTERVAL: u16 = 6;
/// The calls of a trial. The first finds the caches as another way left them.
const TRIAL_CALLS: u8 = 2;
/// A way that has to warm up rests for this many times as many calls, at the least.
const REST_PER_WARM_UP: u16 = 2;

#[derive(Clone, Copy, Debug, Default)]
struct Record {
    /// Nanoseconds a byte, or zero before the first trial.
    cost: f32,
    /// The calls since it was last used.
    idle: u16,
    /// How many calls of a trial it is still owed.
    owed: u8,
    /// Whether it has had more than its first trial, in which buffers and rings may have been new.
    is_confirmed: bool,
}

/// Chooses for the calls of one kind and size class.
#[derive(Clone, Copy, Debug)]
pub struct Chooser {
    records: [Record; Way::ALL.len()],
    /// How many ways, from the first on, are possible.
    ways: u8,
    winner: Way,
    /// The winner's cost when it last beat the others, and its latest sample.
    settled: f32,
    latest: f32,
    /// By what share one call's time usually differs from the last one's.
    spread: f32,
}

impl Chooser {
    /// One that tries the ways up to `last` in turn.
    pub fn new(last: Way) -> Self {
        let mut records = [Record { owed: TRIAL_CALLS, ..Record::default() }; Way::ALL.len()];
        // The first calls of a kind touch new memory, so the first way has two more before they count.
        records[0].owed += TRIAL_CALLS;
        // Rotation takes a millisecond to set up, so it has its first trial only once the plan has been used a lot.
        records[Way::Rotating as usize].owed = 0;
        Self { records, ways: last as u8 + 1, winner: Way::Ring, settled: 0.0, latest: 0.0, spread: 0.0 }
    }

    fn candidates(&self) -> impl Iterator<Item = Way> + use<> {
        Way::ALL.into_iter().take(self.ways.into()).map(|(_, way)| way)
    }

    /// The way for the next call.
    pub fn choose(&self) -> Way {
        let owed = |way: &Way| self.records[*way as usize].owed;
        // A trial that has begun comes first.
        let is_waiting = |way: &Way| owed(way) >= TRIAL_CALLS && self.records[*way as usize].idle > 0;
        self.candidates().filter(|way| owed(way) > 0).min_by_key(is_waiting).unwrap_or(self.winner)
    }

    /// Whether the next call is a trial.
    pub fn is_trying(&self) -> bool {
        self.candidates().any(|way| self.records[way as usize].owed > 0)
    }

    /// How many more calls a way's trial needs. The first lap through lines that have been idle says little of the next:
    /// it is slower for rotation, and faster for a ring that rotation has just reached.
    fn warm_up(&self, way: Way, bytes: usize) -> u8 {
        let lap = match (way, self.winner) {
            (Way::Rotating, _) => ROTATED_RINGS * MAX_RING_BYTES,
            (Way::Ring, Way::Rotating) => MAX_RING_BYTES,
            _ => 0,
        };
        (lap / bytes).min(128) as u8
    }

    /// Takes the time of a call that went `way`.
    pub fn learn(&mut self, way: Way, nanoseconds: u64, bytes: usize) {
        let sample = nanoseconds.max(1) as f32 / bytes as f32;
        // Whatever else the machine does only adds time, so a slow call counts only if the one before was slow too.
        let previous = std::mem::replace(&mut self.latest, sample);
        let filtered = sample.min(previous);
        self.records.iter_mut().for_each(|record| record.idle = record.idle.saturating_add(1));
        let (warm_up, record) = (self.warm_up(way, bytes), &mut self.records[way as usize]);
        let (was_idle, was_on_trial) = (std::mem::take(&mut record.idle) > 1, record.owed > 0);
        if was_idle && record.owed == TRIAL_CALLS {
            record.owed += warm_up;
        }
        record.owed = record.owed.saturating_sub(1);
        if !was_idle && !was_on_trial {
            self.spread += ((sample - previous).abs() / sample.max(previous) - self.spread) / 8.0;
        }
        match (was_on_trial, record.owed) {
            (true, 0) => record.cost = if was_idle { sample } else { filtered },
            // The noisier the times are, the more of them count.
            (false, _) if !was_idle => record.cost += (filtered - record.cost) / (2.0 + 20.0 * self.spread),
            _ => return,
        }

        let cost = |way: &Way| self.records[*way as usize].cost;
        let tried = self.candidates().filter(|way| cost(way) > 0.0);
        self.winner = tried.min_by(|one, other| cost(one).total_cmp(&cost(other))).unwrap_or(way);
        let best = cost(&self.winner);
        if was_on_trial {
            self.settled = best;
        }
        let has_changed =
            best.max(self.settled) / best.min(self.settled) > 1.0 + CHANGE.max(CHANGE_IN_SPREADS * self.spread);
        for loser in self.candidates().filter(|&it| it != self.winner) {
            let warm_up = self.warm_up(loser, bytes);
            let rest = REST_PER_WARM_UP * u16::from(warm_up);
            let record = &mut self.records[loser as usize];
            // The worse a way was, the more rarely it is retried.
            let interval = f32::from(TRIAL_CALLS + warm_up) * (record.cost / best - 1.0) / RETRY_BUDGET;
            let is_due = f32::from(record.idle) >= interval.clamp(RETRY_INTERVAL[0], RETRY_INTERVAL[1]);
            let is_doubtful = has_changed || !record.is_confirmed && record.cost < best * CLOSE;
            if record.owed == 0 && record.idle >= rest && (is_due || is_doubtful && record.idle >= CHANGE_INTERVAL) {
                (record.owed, record.is_confirmed) = (TRIAL_CALLS, record.cost > 0.0);
            }
        }
    }
}
