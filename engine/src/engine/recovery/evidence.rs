//! Finding out that a rank for which an agreement waits is lost.

use super::letter::{Body, Letter};
use super::state::Wait;
use crate::agreement::Reason;
use crate::engine::Engine;
use crate::engine::standstill::PATIENCE;
use allhands_coll::shape::Rank;
use std::time::Duration;

/// How long the agreement of a team that has failed waits for a rank before it first probes it.
const FIRST_PROBE: Duration = Duration::from_millis(10);
/// How much longer than its timeout a call may take to fail by it.
const GRACE: Duration = Duration::from_secs(3);

impl Engine {
    /// What this rank itself knows against a rank of a channel.
    pub(super) fn evidence(&self, index: usize, rank: Rank) -> Option<Reason> {
        let peer = self.channels[index].members.world_rank(rank);
        self.recovery.fenced.get(&peer).copied().or_else(|| match self.node().ranks().binary_search(&peer) {
            Ok(mate) => (!self.node().is_alive(mate)).then_some(Reason::Ended),
            Err(_) => {
                let link = self.devices.link.as_ref()?;
                link.loss(peer).map(|_| if link.is_cut_off(peer) { Reason::CutOff } else { Reason::Ended })
            }
        })
    }

    /// Counts ranks out of a team's agreement.
    pub(super) fn suspect(&mut self, team: u64, suspects: &[(Rank, Reason)]) {
        // A mate that has just ended may have counted this rank out first.
        self.read_letters();
        if let Some(open) = self.recovery.open.get_mut(&team) {
            suspects.iter().for_each(|&(rank, reason)| open.agreement.suspect(rank, reason));
        }
        self.attend_to_recovery();
    }

    /// Looks at the ranks that agreements wait for.
    #[cold]
    pub(in crate::engine) fn watch_agreements(&mut self, clock: Duration) {
        for team in self.recovery.open.keys().copied().collect::<Vec<_>>() {
            let Some(open) = self.recovery.open.get_mut(&team) else { continue };
            let (index, awaited) = (open.channel, open.agreement.awaited().to_vec());
            open.waits.retain(|rank, _| awaited.contains(rank));
            let suspects: Vec<(Rank, Reason)> = (awaited.into_iter())
                .filter_map(|rank| {
                    Some((rank, self.evidence(index, rank).or_else(|| self.ask_after(team, rank, clock))?))
                })
                .collect();
            if !suspects.is_empty() {
                self.probe_around(team, &suspects);
                self.suspect(team, &suspects);
            }
        }
    }

    /// Probes and asks an awaited rank when that is due, and says if it has been silent for too long.
    fn ask_after(&mut self, team: u64, rank: Rank, clock: Duration) -> Option<Reason> {
        let timeout = self.timeout_of(self.recovery.open.get(&team)?.channel).0;
        let open = self.recovery.open.get_mut(&team)?;
        let (channel, subject) =
            (&self.channels[open.channel], open.subject(team, &self.channels[open.channel].members, rank));
        let (peer, is_far) =
            (channel.members.world_rank(rank), !channel.members.placement.same_node(subject.from, rank));
        let new = Wait { last_probe: clock, has_probed: false, asked: None, is_busy: false, is_reported: false };
        let wait = open.waits.entry(rank).or_insert(new);
        let silence = clock - wait.asked.unwrap_or(clock);
        let is_over = |limit: Option<Duration>| limit.is_some_and(|limit| silence >= limit);
        let allowed = |timeout: Duration| {
            if wait.is_busy { timeout.saturating_add(timeout).saturating_add(GRACE) } else { timeout }
        };
        if is_over(timeout.map(allowed)) {
            return Some(Reason::Silent);
        }
        let report = (is_over(self.config.stall) && !std::mem::replace(&mut wait.is_reported, true)).then(|| {
            let (name, seconds) = (&channel.name, silence.as_secs_f64());
            format!("allhands: team {name} has waited {seconds:.1} s for rank {rank} (world rank {peer}) to call agree or shrink\n")
        });
        let is_urgent = !wait.has_probed && (channel.failure.is_some() || open.agreement.view().count() > 0);
        if clock >= wait.last_probe + if is_urgent { FIRST_PROBE } else { PATIENCE } {
            (wait.last_probe, wait.has_probed) = (clock, true);
            // A rank may hold a window for as long as it likes.
            if wait.asked.is_none() && !open.frees_window {
                wait.asked = Some(clock);
                self.post_letter(peer, &Letter::About(subject, Body::Question));
            }
            if is_far {
                self.probe(peer);
            }
        }
        report.into_iter().for_each(|report| self.report_stall(report));
        None
    }

    /// Probes the ranks that are likely to be lost with `suspects`, since finding them one after another could take a
    /// link's timeout each: their node mates, and the next roots if this rank may be the one that is cut off.
    fn probe_around(&mut self, team: u64, suspects: &[(Rank, Reason)]) {
        let Some(open) = self.recovery.open.get(&team) else { return };
        let (members, view) = (self.channels[open.channel].members.clone(), open.agreement.view());
        let placement = &members.placement;
        let cut_off = view.gone().filter(|it| it.1 == Reason::CutOff).count();
        let mates = suspects.iter().filter(|it| it.1 != Reason::Silent).flat_map(|it| placement.node_mates(it.0));
        let ranks = mates.copied().chain(view.living(placement.size()).take(2 * cut_off));
        let far: Vec<Rank> = ranks.filter(|&rank| !placement.same_node(rank, members.rank)).collect();
        far.into_iter().for_each(|rank| self.probe(members.world_rank(rank)));
    }
}
