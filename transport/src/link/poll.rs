//! Polling the network, and doing what its events ask for.

use super::eager::{Incoming, Outgoing};
use super::wire::{self, Control, Signal};
use super::{EdgeId, Link, OTHER_TOKEN};
use crate::network::{Event, Token};
use crate::{Result, WorldRank};

impl Link {
    /// Polls the network, and says whether anything happened.
    pub fn poll(&mut self) -> Result<bool> {
        if let Some(error) = self.error.take() {
            return Err(error);
        } else if !self.owing.is_empty() {
            self.pay_credits()?;
        }
        self.network.poll(&mut self.events)?;
        let happened = !self.events.is_empty();
        // Arrivals are noted first, since a call is mostly waiting for one, and mostly there is nothing else.
        let mut is_plain = self.outbox.is_empty() && self.backlog.is_empty();
        for index in 0..self.events.len() {
            is_plain &= if let Event::Signal(bits) = self.events[index] { self.take_signal(bits) } else { false };
        }
        if is_plain {
            self.events.clear();
        } else {
            self.attend()?;
        }
        Ok(happened)
    }

    /// Polls on behalf of a call that has no way to take an error, and says whether it may go on as it is: it may not
    /// if the next [`Link::poll`] will fail, or a layer above has news.
    pub fn poll_quietly(&mut self) -> bool {
        if let Err(error) = self.poll() {
            self.error = Some(error);
        }
        self.is_quiet()
    }

    /// Whether no error and no news for a layer above is waiting.
    #[inline]
    pub fn is_quiet(&self) -> bool {
        self.error.is_none() && self.others.is_empty()
    }

    /// Notes the arrival of a piece, unless the signal belongs to a layer above.
    #[inline(always)]
    fn take_signal(&mut self, bits: u32) -> bool {
        match Signal::decode(bits) {
            Signal::Eager { edge: number, unit } => {
                if let Some(edge) = self.edges.get_mut(number as usize)
                    && let Some(header) = edge.incoming.as_mut().and_then(|lane| lane.arrive(unit as usize))
                {
                    edge.outgoing.credit(header.credit);
                    self.note_arrival(EdgeId(number as usize));
                }
            }
            Signal::Bulk(landing) => {
                if let Some(landing) = self.landings.get_mut(landing as usize) {
                    landing.has_arrived = true;
                }
            }
            Signal::Other(_) => return false,
        }
        true
    }

    /// Handles the other events, and offers the network again what it refused.
    #[inline(never)]
    fn attend(&mut self) -> Result<()> {
        let mut events = std::mem::take(&mut self.events);
        for event in events.drain(..) {
            self.handle(event)?;
        }
        self.events = events;
        for _ in 0..self.outbox.len() {
            let (peer, bytes) = self.outbox.pop_front().expect("the loop counted it");
            self.offer_control(peer, &bytes)?;
        }
        for _ in 0..self.backlog.len() {
            let transfer = self.backlog.pop_front().expect("the loop counted it");
            self.edges[self.transfers[transfer].edge.0].unsettled -= 1;
            self.offer(transfer)?;
        }
        if !self.draining.is_empty() {
            self.free_drained();
        }
        self.network.flush()
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Signal(bits) => {
                if let Signal::Other(bits) = Signal::decode(bits) {
                    self.others.push(Event::Signal(bits));
                }
            }
            Event::Done(Token(token)) | Event::Abandoned(Token(token)) if token & OTHER_TOKEN == 0 => {
                self.retire(token as usize);
            }
            Event::Control { peer, bytes } if bytes.first() == Some(&wire::OTHER) => {
                self.others.push(Event::Control { peer, bytes: bytes[1..].into() });
            }
            Event::Control { peer, bytes } if bytes.first() == Some(&wire::EARLY) => self.take_early(peer, &bytes)?,
            Event::Control { peer, bytes } => match Control::decode(&bytes) {
                Some((channel, control)) => self.obey(peer, channel, control)?,
                None => self.lose(peer, "it sent a malformed control message".to_owned()),
            },
            Event::Lost { peer, reason } => self.lose(peer, reason),
            Event::Done(_) | Event::Abandoned(_) => self.others.push(event),
        }
        Ok(())
    }

    fn obey(&mut self, peer: WorldRank, channel: u64, control: Control) -> Result<()> {
        // A request or a grant may come before this rank has made the channel; a credit may come after it closed it.
        let id = match (control, self.names.get(&(channel, peer))) {
            (Control::Stop(counts), _) => return self.take_stop(peer, channel, counts),
            _ if self.is_late(channel, peer) => return Ok(()),
            (_, Some(&id)) => id,
            (Control::WantLane(_) | Control::Grant(_), None) => self.edge(channel, peer)?,
            (Control::Lane { .. } | Control::Credit(_), None) => return Ok(()),
        };
        let (edge, first) = (&mut self.edges[id.0], self.geometry.first_position);
        match (control, &edge.outgoing) {
            (Control::WantLane(bytes), _) if edge.incoming.is_none() => {
                let ring = self.pool.take(self.network.as_mut(), bytes as usize)?;
                let answer = Control::Lane { edge: id.0 as u32, ring: ring.remote() };
                edge.incoming = Some(Incoming::new(ring, first));
                self.statistics.lane_bytes += bytes;
                self.send_about(id, answer)?;
            }
            (Control::Lane { edge: number, ring }, &Outgoing::Requested(lane_bytes)) => {
                edge.outgoing = Outgoing::Open { edge: number, ring, lane_bytes, written: first, consumed: first };
            }
            (Control::Credit(count), _) => edge.outgoing.credit(count),
            (Control::Grant(grant), _) => edge.grants.push(grant),
            _ => self.lose(peer, "it sent a control message out of turn".to_owned()),
        }
        Ok(())
    }
}
