//! How a waiter spends its time: spin, then yield, then sleep.

use std::time::{Duration, Instant};

/// A waiter looks around after every this many yields.
const YIELDS_PER_LOOK: u32 = 8;
/// How long a waiter that has a core to itself polls before it starts to yield. It is short because another
/// job may be sharing the core after all.
const SPIN_FOR: Duration = Duration::from_micros(10);
const LONG: Duration = Duration::from_millis(1);
/// How long a waiter yields before it starts to sleep.
const YIELD_FOR: Duration = Duration::from_millis(10);
/// A sleep is this fraction of the wait so far, so that it lengthens no wait by much.
const SLEEP_DIVISOR: u32 = 128;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// One wait in which nothing has moved.
pub(crate) struct Backoff {
    is_crowded: bool,
    yields: u32,
    since: Option<Instant>,
    waited: Duration,
}

impl Backoff {
    /// Where ranks outnumber cores, the peer cannot move until this rank yields, so it yields at once.
    #[inline(always)]
    pub(crate) fn new(is_crowded: bool) -> Self {
        Self { is_crowded, yields: 0, since: None, waited: Duration::ZERO }
    }

    /// Whether the wait has gone on for long enough to yield.
    #[inline(always)]
    pub(super) fn is_yielding(&self) -> bool {
        self.yields > 0
    }

    /// Whether the wait has gone on for so long that a little more delay does not matter.
    pub(super) fn is_long(&self) -> bool {
        self.waited >= LONG
    }

    /// How long the wait has gone on, if that is long enough to sleep.
    pub(super) fn settled(&self) -> Option<Duration> {
        Some(self.waited).filter(|&waited| waited >= YIELD_FOR)
    }

    /// Passes the time until the next poll. Now and then it returns the time, for the waiter to look around.
    pub(crate) fn pause(&mut self, may_sleep: bool) -> Option<Instant> {
        if may_sleep && self.waited >= YIELD_FOR {
            std::thread::sleep(LONGEST_SLEEP.min(self.waited / SLEEP_DIVISOR));
        } else if self.is_crowded || self.waited >= SPIN_FOR {
            std::thread::yield_now();
            self.yields = self.yields.wrapping_add(1);
            if !self.yields.is_multiple_of(YIELDS_PER_LOOK) {
                return None;
            }
        } else {
            self.read_clock();
            return None;
        }
        Some(self.read_clock())
    }

    fn read_clock(&mut self) -> Instant {
        let now = Instant::now();
        self.waited = now - *self.since.get_or_insert(now);
        now
    }
}
