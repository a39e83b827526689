//! Saying who is missing from a call that has stood still for long, and giving up on it.
//!
//! The ranks that are missing cannot take part in choosing a reporter, so a waiting rank *claims* the report and takes
//! a census. Whoever has seen a claim makes none, and of claims that cross, the lowest rank's stands.

use super::message::{Answer, Question};
use crate::engine::channel::Channel;
use crate::engine::standstill::{Census, LOOK_INTERVAL, Limit, Look};
use crate::engine::{ChannelId, Engine};
use crate::executor::Need;
use crate::{Error, ErrorKind};
use allhands_coll::shape::Rank;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::time::Duration;

/// How long ranks of other nodes have to answer.
const CENSUS_TIME: Duration = Duration::from_millis(300);
/// The most ranks whose host and pid are looked up, and the most that are listed at all.
const MAX_IDENTIFIED: usize = 16;
const MAX_LISTED: usize = 256;

impl Channel {
    /// Takes note that `rank` offers to report the stall of call `number`.
    pub(super) fn note_claim(&mut self, rank: Rank, number: u64) {
        let (is_new, own) = (self.watch.claims.insert(rank, number) != Some(number), self.members.rank);
        // Eager senders stand still in later calls than their receivers, so any fresh claim is about this stall.
        if let Some(standstill) = self.watch.standstill.as_mut().filter(|_| is_new) {
            standstill.is_reported = true;
            standstill.census.iter_mut().for_each(|census| census.is_outranked |= rank < own);
        }
    }

    pub(super) fn count_answer(&mut self, rank: Rank, answer: &Answer) {
        if let Some(census) = self.watch.standstill.as_mut().and_then(|it| it.census.as_mut()) {
            census.entered.insert(rank, answer.entered);
            census.awaited.extend(answer.awaited.iter().filter(|&&it| it < self.members.placement.size()));
        }
    }
}

impl Engine {
    /// Sets how long a team's calls and messages may stand still on this rank, in place of `ALLHANDS_TIMEOUT`.
    pub fn set_timeout(&mut self, team: ChannelId, timeout: Duration) {
        self.channels[team.0].watch.timeout = Some(timeout);
    }

    /// A channel's timeout, and what errors call it.
    pub(in crate::engine) fn timeout_of(&self, index: usize) -> (Option<Duration>, &'static str) {
        match self.channels.get(index).and_then(|channel| channel.watch.timeout) {
            None => (self.config.timeout, "ALLHANDS_TIMEOUT"),
            own => (own, "the team's timeout"),
        }
    }

    pub(super) fn look_for_stall(&mut self, index: usize, needs: &[Need], look: Look) {
        let waited = look.waited;
        let claims: Vec<_> = self.mates(index).filter_map(|(rank, it)| Some((rank, it?.claimed()?))).collect();
        // At the end all channels close at once, and the first speaks for them.
        let is_first_to_close = || self.listed.iter().min() == Some(&index);
        let is_in_background = self.channels[index].is_in_background();
        let stall = self.config.stall.filter(|_| !is_in_background || self.watch.is_finishing && is_first_to_close());
        let timeout = self.timeout_of(index).0.filter(|_| !is_in_background || self.watch.is_finishing);

        let channel = &mut self.channels[index];
        let number = channel.standstill().mark.0;
        claims.into_iter().for_each(|(rank, number)| channel.note_claim(rank, number));
        if look.is_first {
            channel.standstill().is_reported = channel.watch.claims.values().any(|&claimed| claimed == number);
        }
        // A census of other nodes costs a message to each rank, so higher ranks leave lower ones time to be first.
        let spans_nodes = channel.members.placement.nodes().len() > 1;
        let turn = if spans_nodes { LOOK_INTERVAL * (channel.members.rank + 1).ilog2() } else { Duration::ZERO };
        let standstill = channel.standstill();
        if let Some(census) = standstill.census.take_if(|census| waited >= census.end) {
            self.end_census(index, number, needs, &census);
        } else if standstill.census.is_none()
            && let Some(limit) = standstill.limit(waited.saturating_sub(turn), stall, timeout)
        {
            self.begin_census(index, number, waited, matches!(limit, Limit::Stall));
        }
    }

    fn begin_census(&mut self, index: usize, number: u64, waited: Duration, is_claim: bool) {
        let channel = &mut self.channels[index];
        if is_claim {
            channel.notes().claim(number);
            channel.watch.claims.insert(channel.members.rank, number);
            channel.standstill().is_reported = true;
        }
        let far: Vec<Rank> = (0..channel.members.placement.size()).filter(|&it| channel.is_far(it)).collect();
        let end = if far.is_empty() { waited } else { waited + CENSUS_TIME };
        let (id, entered, awaited) = (channel.id(), BTreeMap::new(), BTreeSet::new());
        channel.standstill().census = Some(Census { end, is_claim, is_outranked: false, entered, awaited });
        for rank in far {
            self.question(
                index,
                rank,
                Question { channel: id, number, offer: None, claim: is_claim.then_some(number) },
            );
        }
    }

    fn end_census(&mut self, index: usize, number: u64, needs: &[Need], census: &Census) {
        if census.is_claim && census.is_outranked {
            return;
        }
        let (culprit, finding) = self.finding(index, number, needs, census);
        let channel = &self.channels[index];
        let (timeout, source) = self.timeout_of(index);
        let limit = if census.is_claim { self.config.stall } else { timeout };
        let (seconds, run) = (limit.unwrap_or_default().as_secs_f64(), &channel.queue[0].run);
        let call = format!("{}, {}", channel.describe(number), run.signature);
        if census.is_claim {
            self.report_stall(format!("allhands: {call}, has waited {seconds} s and waits on. {finding}\n"));
        } else {
            let text = format!("{call}: gave up after {seconds} s, as {source} asks. {finding}");
            let blame = |error: Error, rank| error.blaming(channel.world_rank(rank));
            self.poison(index, culprit.into_iter().fold(Error::new(ErrorKind::Timeout, text), blame));
        }
    }

    pub(in crate::engine) fn report_stall(&mut self, report: String) {
        // A closed stderr is no reason to fail a call.
        _ = std::io::stderr().write_all(report.as_bytes());
        self.watch.last_stall_report = Some(report);
        crate::engine::interim::print_interim_report("stalled");
    }

    /// The first rank that holds a call up, and a sentence about them all.
    fn finding(&self, index: usize, number: u64, needs: &[Need], census: &Census) -> (Option<Rank>, String) {
        let channel = &self.channels[index];
        let mates = self.mates(index).map(|(rank, history)| (rank, history.map_or(0, |it| it.entered())));
        let entered: BTreeMap<Rank, u64> = mates.chain(census.entered.clone()).collect();
        let awaited: BTreeSet<Rank> = needs.iter().map(|need| need.rank).chain(census.awaited.clone()).collect();
        let others = (0..channel.members.placement.size()).filter(|&it| it != channel.members.rank);
        let silent: BTreeSet<Rank> = others.filter(|rank| !entered.contains_key(rank)).collect();

        // A rank of another node answers only from inside the library. Where some ranks may finish before others have
        // entered, its silence counts against it only if somebody waits for it, or nothing else explains the stall.
        let needs_everyone = channel.queue[0].run.signature.collective().is_some_and(|it| {
            use allhands_coll::shape::Collective::{Exscan, Scan};
            !it.is_rooted() && !matches!(it, Scan | Exscan)
        });
        let mut absent: BTreeSet<Rank> = entered.iter().filter(|it| *it.1 <= number).map(|it| *it.0).collect();
        absent.extend(silent.iter().filter(|rank| needs_everyone || awaited.contains(rank)));
        if absent.is_empty() {
            absent.clone_from(&silent);
        }
        if !absent.is_empty() {
            let doubt = if absent.is_disjoint(&silent) { "" } else { ", or not answering" };
            return (absent.first().copied(), format!("Not entered{doubt}: {}", self.name_ranks(index, &absent)));
        }
        let is_waiting = |rank: &Rank| {
            let mut mates = self.mates(index);
            *rank == channel.members.rank
                || census.entered.contains_key(rank)
                || mates.any(|(mate, history)| mate == *rank && history.and_then(|it| it.pinned()) >= Some(number))
        };
        let idle: BTreeSet<Rank> = self.mates(index).map(|(rank, _)| rank).filter(|it| !is_waiting(it)).collect();
        let idle = if idle.is_disjoint(&awaited) { idle } else { &idle & &awaited };
        let (ranks, state) =
            if idle.is_empty() { (awaited, "It waits for") } else { (idle, "Stopped, or busy outside the library:") };
        (ranks.first().copied(), format!("Every rank has entered it. {state} {}", self.name_ranks(index, &ranks)))
    }

    /// `rank 2 (host node17, pid 4711), rank 3 (host node17, pid 4712)`.
    fn name_ranks(&self, index: usize, ranks: &BTreeSet<Rank>) -> String {
        let name = |(position, &rank): (usize, &Rank)| {
            let peer = self.channels[index].world_rank(rank);
            let launcher = self.watch.launcher.as_ref().filter(|_| position < MAX_IDENTIFIED);
            let identity = launcher.and_then(|launcher| launcher.identity(peer).ok());
            let world = (peer.0 != rank).then(|| format!("world rank {peer}"));
            let details: Vec<_> =
                world.into_iter().chain(identity.map(|it| format!("host {}, pid {}", it.host, it.pid))).collect();
            if details.is_empty() { format!("rank {rank}") } else { format!("rank {rank} ({})", details.join(", ")) }
        };
        let mut names: Vec<String> = ranks.iter().take(MAX_LISTED).enumerate().map(name).collect();
        names.extend((ranks.len() > MAX_LISTED).then(|| format!("and {} more", ranks.len() - MAX_LISTED)));
        if names.is_empty() { "the network".to_owned() } else { names.join(", ") }
    }

    /// What this rank last printed about a stall.
    pub fn take_stall_report(&mut self) -> Option<String> {
        self.watch.last_stall_report.take()
    }
}
