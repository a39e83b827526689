//! What a rank knows about each peer that it has had to do with.

use super::address::{Address, Route};
use super::delivery::Delivery;
use super::queue_pair::QueuePair;
use super::send_queue::SendQueue;
use std::time::{Duration, Instant};

pub(super) enum State {
    /// There is no queue pair: none has been needed, none could be spared yet, or it has been closed.
    Idle,
    /// This end does not know the other.
    Unpaired,
    /// This end takes the peer's packets, and does not know whether the peer takes ours.
    Paired,
    Connected,
    /// This end takes the peer's packets, finishes its own requests and starts no more.
    Closing,
    Lost(String),
}

pub(super) struct Connection {
    pub(super) state: State,
    pub(super) queue_pair: Option<QueuePair>,
    pub(super) control_buffers: u32,
    /// Whether the peer is in [`super::Verbs::withholding`].
    pub(super) withholds_tokens: bool,
    /// Whether the peer has said farewell, or is known to have ended. A farewell is no loss
    /// until this rank needs more from it.
    pub(super) departed: bool,
    pub(super) sends: SendQueue,
    pub(super) delivery: Delivery,
    /// Absent if the peer was cut off before it was known.
    pub(super) contact: Option<(Address, Route)>,
    /// How many connections to the peer have been closed. Greetings about earlier ones are stale.
    pub(super) generation: u32,
    /// When the state was entered.
    pub(super) since: Instant,
    /// Present while the peer is in [`super::Verbs::greeting`].
    pub(super) timer: Option<Timer>,
    /// Whether this rank has something to send, and so keeps greeting.
    pub(super) wanted: bool,
    /// The peer's queue pair, while its request waits for one of ours.
    pub(super) offer: Option<u32>,
    /// Present from the decision to close until the queue pair is gone.
    pub(super) close: Option<Close>,
    pub(super) greeting_failures: Failures,
    pub(super) pairing_failures: Failures,
}

pub(super) struct Timer {
    pub(super) due: Instant,
    pub(super) pause: Duration,
}

pub(super) struct Close {
    /// The polls for which callers may still use the connection.
    pub(super) polls_left: u8,
    /// The generation that follows, once the peer is known to have finished.
    pub(super) next_generation: Option<u32>,
}

/// A run of attempts in which the kernel did not find the peer's host.
#[derive(Default)]
pub(super) struct Failures(Option<(Instant, u8)>);

impl Failures {
    /// Time alone is no evidence, because this rank may have spent it outside the library.
    const FEWEST: u8 = 3;

    /// Adds one, and says whether the link now counts as cut.
    pub(super) fn add(&mut self, link_timeout: Duration) -> bool {
        let (first, count) = self.0.get_or_insert_with(|| (Instant::now(), 0));
        *count = count.saturating_add(1);
        *count >= Self::FEWEST && first.elapsed() >= link_timeout
    }
}

impl Connection {
    pub(super) fn enter(&mut self, state: State) {
        // Callers ask again for as long as they are refused.
        self.wanted &= matches!(state, State::Unpaired | State::Paired);
        (self.state, self.since) = (state, Instant::now());
    }

    #[inline]
    pub(super) fn uses(&self, queue_pair: u32) -> bool {
        self.queue_pair.as_ref().is_some_and(|ours| ours.number() == queue_pair)
    }

    /// Nothing may be sent after that, because the peer may have destroyed its end.
    pub(super) fn has_said_close(&self) -> bool {
        matches!(self.state, State::Closing) && self.sends.len() == 0
    }

    /// Whether this end may have requests under way.
    #[inline]
    pub(super) fn is_sending(&self) -> bool {
        matches!(self.state, State::Connected | State::Closing)
    }
}

/// A pointer for each rank of the job, and the rest only for the peers in use.
pub(super) struct Connections(Vec<Option<Box<Connection>>>);

impl Connections {
    pub(super) fn new(ranks: u32) -> Self {
        Self((0..ranks).map(|_| None).collect())
    }

    pub(super) fn ranks(&self) -> u32 {
        self.0.len() as u32
    }

    #[inline]
    pub(super) fn get(&mut self, peer: u32) -> Option<&mut Connection> {
        self.0.get_mut(peer as usize)?.as_deref_mut()
    }

    pub(super) fn find(&self, peer: u32) -> Option<&Connection> {
        self.0.get(peer as usize)?.as_deref()
    }

    #[inline]
    pub(super) fn known(&mut self, peer: u32) -> &mut Connection {
        self.get(peer).expect("a connection is never forgotten")
    }

    pub(super) fn get_or_add(&mut self, peer: u32) -> &mut Connection {
        self.0[peer as usize].get_or_insert_with(|| {
            Box::new(Connection {
                state: State::Idle,
                queue_pair: None,
                control_buffers: 0,
                withholds_tokens: false,
                departed: false,
                sends: SendQueue::new(),
                delivery: Delivery::default(),
                contact: None,
                generation: 0,
                since: Instant::now(),
                timer: None,
                wanted: false,
                offer: None,
                close: None,
                greeting_failures: Failures::default(),
                pairing_failures: Failures::default(),
            })
        })
    }

    pub(super) fn matching(&self, test: impl Fn(&Connection) -> bool) -> Vec<u32> {
        (0..).zip(&self.0).filter(|(_, slot)| slot.as_deref().is_some_and(&test)).map(|(peer, _)| peer).collect()
    }
}
