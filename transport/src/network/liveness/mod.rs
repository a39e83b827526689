//! Evidence that a peer is dead, which libfabric never gives and verbs gives only once connected.
//!
//! Each rank holds two TCP ports, and never looks at either. It listens on the *process port*, so its kernel refuses a
//! connection there only once the process is gone. It does not listen on the *host port*, so its kernel refuses every
//! connection there. A *question* dials both:
//!
//! | process port | host port | means |
//! | --- | --- | --- |
//! | refuses | | the process is gone |
//! | connects | | it exists |
//! | silent | refuses | it exists, and its backlog is full |
//! | silent | silent | the link is cut, if that lasts |
//!
//! The kernel does all the answering. So a rank that computes, is stopped in a debugger or has no descriptor left stays
//! alive however many ask, and they cost it no thread and no descriptor.

mod ports;

use crate::{Error, Result, WorldRank};
use ports::{Answer, Listener, Ports, Question};
use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::time::{Duration, Instant};

/// The shortest time between two questions to one peer.
const REST: Duration = Duration::from_millis(100);

/// How long a question waits for its answer.
const PATIENCE: Duration = Duration::from_secs(1);

/// The questions that may be open at once. Each takes two descriptors.
const MAX_QUESTIONS: usize = 64;

/// Why a peer counts as dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    ProcessGone,
    LinkCut,
}

/// A peer that is being asked, or was a moment ago.
struct Watch {
    ports: Ports,
    /// How long questions have gone unanswered. The time between them does not count, since this rank may have been away.
    silence: Duration,
    /// Whether it has been probed since its last question began.
    is_wanted: bool,
}

pub(super) struct Liveness {
    listener: Option<Listener>,
    /// Each is in one of the three lists below.
    watches: BTreeMap<WorldRank, Watch>,
    due: VecDeque<WorldRank>,
    asked: Vec<(WorldRank, Question)>,
    /// With the time of the answer, oldest first.
    resting: VecDeque<(WorldRank, Instant)>,
    pub(super) link_timeout: Duration,
}

impl Liveness {
    /// Opens the two ports on `host`, or else on the address by which other hosts most likely know this one. Also
    /// returns what a peer needs in order to [watch](Liveness::watch) this rank, in at most 72 bytes.
    pub(super) fn listen(host: Option<IpAddr>, link_timeout: Duration) -> Result<(Self, String)> {
        let listener = Listener::open(host).map_err(|cause| Error::refused("listen for liveness checks", cause))?;
        let (published, (watches, due, asked, resting)) = (listener.ports.to_string(), Default::default());
        Ok((Self { listener: Some(listener), watches, due, asked, resting, link_timeout }, published))
    }

    /// Makes this rank look dead.
    pub(super) fn close(&mut self) {
        (self.listener, self.watches, self.due, self.asked, self.resting) = Default::default();
    }

    /// Whether [`Liveness::check`] has something to do.
    pub(super) fn is_watching(&self) -> bool {
        !self.watches.is_empty()
    }

    /// Asks after a peer until it answers or is found dead.
    pub(super) fn watch(&mut self, peer: WorldRank, published: &str) {
        if let Some(watch) = self.watches.get_mut(&peer) {
            watch.is_wanted = true;
        } else if let Some(ports) = Ports::parse(published) {
            self.watches.insert(peer, Watch { ports, silence: Duration::ZERO, is_wanted: true });
            self.due.push_back(peer);
            self.ask();
        } else {
            tracing::debug!("cannot check that world rank {peer} lives: {published:?} names no ports");
        }
    }

    /// Returns the deaths that have come to light.
    pub(super) fn check(&mut self) -> Vec<(WorldRank, Evidence)> {
        let (mut deaths, patience) = (Vec::new(), PATIENCE.min(self.link_timeout));
        self.asked.retain_mut(|(peer, question)| {
            let Some(answer) = question.answer(patience) else { return true };
            let watch = self.watches.get_mut(peer).expect("only watched peers are asked");
            watch.silence = if answer == Answer::Silence { watch.silence + patience } else { Duration::ZERO };
            match answer {
                Answer::Gone => deaths.push((*peer, Evidence::ProcessGone)),
                Answer::Silence if watch.silence >= self.link_timeout => deaths.push((*peer, Evidence::LinkCut)),
                Answer::Silence => self.due.push_back(*peer),
                Answer::Exists => self.resting.push_back((*peer, Instant::now())),
            }
            false
        });
        deaths.iter().for_each(|(peer, _)| _ = self.watches.remove(peer));
        while let Some(&(peer, _)) = self.resting.front().filter(|(_, since)| since.elapsed() >= REST) {
            self.resting.pop_front();
            if self.watches[&peer].is_wanted {
                self.due.push_back(peer);
            } else {
                self.watches.remove(&peer);
            }
        }
        self.ask();
        deaths
    }

    fn ask(&mut self) {
        let Some(listener) = &mut self.listener else { return };
        while self.asked.len() < MAX_QUESTIONS
            && let Some(peer) = self.due.pop_front()
        {
            let watch = self.watches.get_mut(&peer).expect("only watched peers are due");
            watch.is_wanted = false;
            match listener.ask(&watch.ports) {
                Some(question) => self.asked.push((peer, question)),
                // It waits for the descriptors of an open question.
                None if crate::descriptors::shortage().is_some() && !self.asked.is_empty() => {
                    return self.due.push_front(peer);
                }
                // What keeps this rank from asking says nothing about the peer.
                None => self.resting.push_back((peer, Instant::now())),
            }
        }
        if self.asked.is_empty() {
            listener.restock();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_millis(200);

    fn listen() -> (Liveness, String) {
        Liveness::listen(Some([127, 0, 0, 1].into()), TIMEOUT).unwrap()
    }

    /// Asks after one process under the names of many ranks, until every question is settled.
    fn ask_as(ranks: u32, asker: &mut Liveness, published: &str) -> Vec<(WorldRank, Evidence)> {
        (0..ranks).for_each(|rank| asker.watch(WorldRank(rank), published));
        let mut deaths = Vec::new();
        while asker.is_watching() {
            assert!(asker.asked.len() <= MAX_QUESTIONS);
            std::thread::sleep(Duration::from_millis(1));
            deaths.extend(asker.check());
        }
        deaths
    }

    #[test]
    fn a_rank_that_does_nothing_lives_through_more_questions_than_any_backlog_holds() {
        let ((mut asker, _), (mut busy, published)) = (listen(), listen());
        assert_eq!(ask_as(5000, &mut asker, &published), []);
        busy.close();
        let deaths = ask_as(100, &mut asker, &published);
        assert!(deaths.len() > 90 && deaths.iter().all(|(_, evidence)| *evidence == Evidence::ProcessGone));
    }

    #[test]
    fn the_published_address_is_numeric() {
        let published = Liveness::listen(None, TIMEOUT).unwrap().1;
        assert!(Ports::parse(&published).is_some() && published.len() <= 72, "{published}");
    }

    /// As when every host has a bridge for its containers at the same address.
    #[test]
    fn this_host_does_not_answer_for_another_that_has_the_same_address() {
        let ((mut asker, _), (_, published)) = (listen(), listen());
        let mut elsewhere = Ports::parse(&published).unwrap();
        elsewhere.stack ^= 1;
        assert_eq!(ask_as(1, &mut asker, &elsewhere.to_string()), []);
    }
}
