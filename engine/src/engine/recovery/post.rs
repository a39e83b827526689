//! Carrying letters: by mail inside a node, and as control messages between nodes.

use super::letter::{Body, Letter, Subject, TAG};
use crate::agreement::{Message, Reason};
use crate::engine::Engine;
use crate::engine::channel::Phase;
use allhands_transport::WorldRank;

/// The most letters that are kept for agreements which this rank has not entered. Each has a few from each neighbour.
const MAX_EARLY_LETTERS: usize = 1 << 16;

impl Engine {
    /// Polling reports a dead peer or a dead endpoint, so the link's errors need no handling here.
    pub(super) fn post_letter(&mut self, peer: WorldRank, letter: &Letter) {
        let fragments = self.recovery.assembly.cut(letter);
        if let Ok(mate) = self.node().ranks().binary_search(&peer) {
            self.recovery.backlog.extend(fragments.into_iter().map(|fragment| (mate, fragment)));
            self.send_backlog();
        } else {
            fragments.iter().for_each(|fragment| _ = self.devices.link().send_other(peer, fragment));
            _ = self.devices.link().drain();
            // A network may try to reach a dead rank for ever, unless it is asked to look.
            if matches!(letter, Letter::CountedOut(_) | Letter::About(_, Body::Message(Message::CountOut(_)))) {
                self.probe(peer);
            }
        }
    }

    pub(super) fn send_backlog(&mut self) {
        for (mate, fragment) in std::mem::take(&mut self.recovery.backlog) {
            match self.devices.lanes.send_mail(mate, &fragment) {
                Ok(false) if self.node().is_alive(mate) && !self.is_fenced(self.node().ranks()[mate]) => {
                    self.recovery.backlog.push((mate, fragment));
                    self.recovery.has_work = true;
                }
                Ok(_) => {}
                Err(error) => return self.fail_all(&error.into()),
            }
        }
    }

    /// Whether all letters will arrive even if this rank leaves the library.
    pub(super) fn has_posted_all(&self) -> bool {
        self.recovery.backlog.is_empty() && self.devices.link.as_ref().is_none_or(|link| link.has_sent_all())
    }

    /// Takes a control message if it is a letter, or if either end has been counted out. Says whether it did.
    pub(in crate::engine) fn intercept(&mut self, peer: WorldRank, bytes: &[u8]) -> bool {
        if bytes.first() == Some(&TAG) {
            self.take_fragment(peer, bytes);
            return true;
        }
        self.turn_away(peer)
    }

    fn take_fragment(&mut self, peer: WorldRank, fragment: &[u8]) {
        let recovery = &mut self.recovery;
        recovery.inbox.extend(recovery.assembly.add(peer, fragment).map(|letter| (peer, letter)));
        recovery.has_work = true;
    }

    /// Reads all letters that have come, and says whether there were any.
    pub(super) fn read_letters(&mut self) -> bool {
        if self.devices.lanes.has_mail() {
            match self.devices.lanes.take_mail() {
                Ok(mail) => mail.iter().for_each(|(mate, bytes)| self.take_fragment(self.node().ranks()[*mate], bytes)),
                Err(error) => self.fail_all(&error.into()),
            }
        }
        let letters = std::mem::take(&mut self.recovery.inbox);
        let has_read = !letters.is_empty();
        for (peer, letter) in letters {
            match letter {
                Letter::About(subject, body) if !self.turn_away(peer) => self.read_letter(peer, subject, body),
                Letter::CountedOut(reason) if !self.is_fenced(peer) => self.leave_job(Some(reason)),
                Letter::Withdrawn(reason) => self.fence(&[(peer, reason)]),
                Letter::About(..) | Letter::CountedOut(_) => {}
            }
        }
        has_read
    }

    fn read_letter(&mut self, peer: WorldRank, subject: Subject, body: Body) {
        let reply = |body| Letter::About(Subject { from: subject.to, to: subject.from, ..subject }, body);
        if let Some(open) = self.recovery.open.get_mut(&subject.team).filter(|open| open.serial == subject.serial) {
            let members = &self.channels[open.channel].members;
            let size = members.placement.size();
            if subject.from >= size || members.world_rank(subject.from) != peer {
                return tracing::warn!(%peer, "a letter from outside its team was dropped");
            }
            if let Some(wait) = open.waits.get_mut(&subject.from) {
                if body == Body::Busy { wait.is_busy = true } else { wait.asked = None }
            }
            match body {
                Body::Message(message) if message.fits(size) => open.agreement.receive(subject.from, message),
                Body::Question => self.post_letter(peer, &reply(Body::Answer)),
                Body::Message(_) | Body::Answer | Body::Busy => {}
            }
            return;
        }
        let wants_answer = matches!(&body, Body::Message(it) if it.wants_answer()) || body == Body::Question;
        match self.standing_answer(subject) {
            Some(answer) if wants_answer => self.post_letter(peer, &reply(Body::Message(answer))),
            None if self.recovery.early.len() < MAX_EARLY_LETTERS => {
                if body == Body::Question {
                    self.post_letter(peer, &reply(Body::Busy));
                }
                self.recovery.early.push((peer, Letter::About(subject, body)));
            }
            _ => {}
        }
    }

    /// What this rank has to say about an agreement that is not open here, unless it may yet enter it.
    fn standing_answer(&mut self, subject: Subject) -> Option<Message> {
        let record = self.recovery.records.get(&subject.team);
        match record.and_then(|record| Some((record.ended.checked_sub(subject.serial)?, record.last.as_ref()?))) {
            Some((1, (outcome, _))) => return Some(outcome.answer()),
            // A later one has ended without the asker.
            Some((2.., _)) => return Some(Message::CountOut(Reason::Silent)),
            _ => {}
        }
        let has_left = match self.channels.iter_mut().find(|(_, channel)| channel.id() == subject.team) {
            _ if self.watch.is_finishing || self.recovery.failure.is_some() => true,
            Some((_, channel)) => {
                // The sender may know of a failure for which this rank still waits in a call.
                channel.watch.standstill.iter_mut().for_each(|standstill| standstill.hurry());
                channel.phase == Phase::Closing && !subject.frees_window
            }
            // Every rank of a window has opened its channel.
            None => subject.frees_window || record.is_some_and(|record| record.is_freed),
        };
        has_left.then_some(Message::Resign(Reason::Left))
    }
}
