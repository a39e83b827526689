//! Plays a sample's schedules against a clock.
//!
//! Each operation has two times: when its first piece is done, and when its last is. First pieces queue for the rank's
//! core and NIC. The rest stream behind them at the pace of the round's busiest resource, but never ahead of their
//! operands. A sender outside the sample is taken to enter its round together with the receiver.
//!
//! The only arithmetic is `+ - * /` and comparison, which IEEE 754 fixes, so all ranks get the same bits.

use super::Distance;
use super::sample::{Sample, Task};
use super::setting::{Setting, through_ring};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// What one piece of a task costs, and when it was done.
#[derive(Clone, Copy, Default)]
struct Timing {
    count: f64,
    bytes: f64,
    core_ns: f64,
    /// Its time on the NIC, for each network message.
    wire_ns: f64,
    is_pulled: bool,
    /// Whether the sender's round lasts until the readers have it all.
    holds_round: bool,
    /// How many things must happen before it can start.
    awaited: usize,
    first: f64,
    last: f64,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    start: f64,
    end: f64,
    /// Its tasks that are not done, and the readers that it waits for.
    open: usize,
    /// The time between two pieces of a task.
    pace_ns: f64,
}

/// When a rank's resources are next free.
#[derive(Clone, Copy, Default)]
struct Clocks {
    core: f64,
    incoming: f64,
    outgoing: f64,
}

/// A call that has been played.
pub(super) struct Timeline<'a> {
    sample: &'a Sample,
    setting: Setting<'a>,
    pieces: Vec<Timing>,
    rounds: Vec<Progress>,
    clocks: Vec<Clocks>,
    /// Times are never negative, so their bits sort as they do.
    ready: BinaryHeap<Reverse<(u64, usize)>>,
}

impl<'a> Timeline<'a> {
    /// Plays a call that all ranks enter at time zero.
    pub(super) fn play(sample: &'a Sample, setting: Setting<'a>) -> Self {
        let (pieces, rounds) = (Vec::with_capacity(sample.tasks.len()), vec![Progress::default(); sample.rounds.len()]);
        let clocks = vec![Clocks::default(); sample.actors.len()];
        let mut timeline = Self { sample, setting, pieces, rounds, clocks, ready: BinaryHeap::new() };
        timeline.price_pieces();
        for actor in sample.actors.iter().filter(|actor| !actor.rounds.is_empty()) {
            timeline.open_round(actor.rounds.start, 0.0);
        }
        while let Some(Reverse((ready, index))) = timeline.ready.pop() {
            timeline.run(index, f64::from_bits(ready));
        }
        debug_assert!(timeline.rounds.iter().all(|round| round.open == 0), "the modelled call does not finish");
        timeline
    }

    /// When the last rank leaves the call.
    pub(super) fn nanoseconds(&self) -> f64 {
        let path = self.rounds.iter().fold(0.0, |latest: f64, round| latest.max(round.end));
        self.setting.call_ns(path, self.sample.picks.crossing_blocks, || self.busy_ns())
    }

    /// When a round starts and ends.
    pub(super) fn round(&self, round: usize) -> std::ops::Range<f64> {
        self.rounds[round].start..self.rounds[round].end
    }

    /// When a task's first piece is done.
    pub(super) fn first_piece(&self, task: usize) -> f64 {
        self.pieces[task].first
    }

    fn price_pieces(&mut self) {
        let sample = self.sample;
        for task in &sample.tasks {
            let setting = if task.is_words { self.setting.of_words() } else { self.setting };
            let (count, bytes, may_pull) = setting.cut(task.blocks);
            let is_pulled = may_pull && !task.followed && task.output != Some(Distance::Network);
            let holds_round = match task.output {
                None => false,
                Some(Distance::Network) => bytes > self.setting.eager_bytes,
                Some(_) => is_pulled || task.blocks * setting.block_bytes > self.setting.ring_bytes(),
            };
            let wire_ns = sample.picks.nic_share * self.setting.wire_ns(bytes);
            let awaited = 1 + task.after.len() + task.seen_inputs().count();
            self.pieces.push(Timing { count, bytes, wire_ns, is_pulled, holds_round, awaited, ..Timing::default() });
        }
        for (index, task) in sample.tasks.iter().enumerate() {
            self.pieces[index].core_ns = self.core_time(task, &self.pieces[index]);
            self.rounds[task.round].open += 1;
            for (_, from) in task.seen_inputs().filter(|&(_, from)| self.pieces[from].holds_round) {
                self.rounds[sample.tasks[from].round].open += 1;
            }
        }
    }

    fn core_time(&self, task: &Task, piece: &Timing) -> f64 {
        let setting = &self.setting;
        let end_of_message = |distance, is_pulled, prepared| setting.end_ns(distance, piece.bytes, is_pulled, prepared);
        // A writer takes the lines of a short piece beforehand, which saves time only if that is all that it sends.
        let is_lone = piece.count == 1.0 && self.sample.actors[self.sample.rounds[task.round].actor].node_messages == 1;
        let prepared_bytes = if is_lone { piece.bytes.min(self.setting.lanes.short as f64) } else { 0.0 };
        let mut time = setting.machine.core.step_ns
            + setting.walk_ns(task.viewed / piece.count)
            + task.output.map_or(0.0, |distance| end_of_message(distance, piece.is_pulled, prepared_bytes));
        for &(distance, from) in &task.inputs {
            let is_pulled = distance != Distance::Network
                && from.map_or(piece.is_pulled, |from| self.pieces[from as usize].is_pulled);
            time += end_of_message(distance, is_pulled, 0.0);
            if is_pulled {
                time += setting.pull_ns(piece.bytes);
            }
        }
        // Writing a message includes reading one operand for it.
        let local = (task.local_inputs - if task.output.is_some() { 1.0 } else { 0.0 }).max(0.0);
        // Local operands stream in while the core waits for a peer's.
        let overlap = if task.inputs.is_empty() { 1.0 } else { 0.25 };
        let touched = piece.bytes * (task.local_inputs + if task.output.is_none() { 1.0 } else { 0.0 });
        (time + overlap * setting.copy_ns(piece.bytes) * local)
            .max(setting.memory_ns(touched * self.sample.picks.memory_share))
    }

    fn open_round(&mut self, round: usize, start: f64) {
        let tasks = self.sample.rounds[round].tasks.clone();
        let (mut core, mut incoming, mut outgoing, mut most_pieces) = (0.0, 0.0, 0.0, 1.0f64);
        for index in tasks.clone() {
            let (task, piece) = (&self.sample.tasks[index], &self.pieces[index]);
            core += (piece.count - 1.0) * piece.core_ns;
            incoming += (piece.count - 1.0) * piece.wire_ns * task.far_inputs;
            outgoing += (piece.count - 1.0) * if task.output == Some(Distance::Network) { piece.wire_ns } else { 0.0 };
            most_pieces = most_pieces.max(piece.count - 1.0);
        }
        let in_ring = |&index: &usize| {
            self.sample.tasks[index].output.is_some_and(|distance| distance != Distance::Network)
                && !self.pieces[index].is_pulled
        };
        let ring_load: f64 = tasks.clone().filter(in_ring).map(|index| self.pieces[index].bytes).sum();
        core *= self.setting.ring_slowdown(ring_load);
        let progress = &mut self.rounds[round];
        (progress.start, progress.pace_ns) = (start, core.max(incoming).max(outgoing) / most_pieces);
        self.clocks[self.sample.rounds[round].actor] = Clocks { core: start, incoming: start, outgoing: start };
        tasks.for_each(|index| self.release(index));
    }

    /// Notes that one of the things that a task waits for has happened.
    fn release(&mut self, index: usize) {
        self.pieces[index].awaited -= 1;
        if self.pieces[index].awaited > 0 {
            return;
        }
        let (task, piece) = (&self.sample.tasks[index], &self.pieces[index]);
        let start = self.rounds[task.round].start;
        let mut ready = task.after.iter().fold(start, |latest, &other| latest.max(self.pieces[other as usize].first));
        for &(distance, from) in &task.inputs {
            let hop = self.setting.machine.hop(distance);
            let mut sent =
                from.map_or_else(|| start + self.unseen_send(distance, piece), |from| self.pieces[from as usize].first);
            if distance == Distance::Network && piece.bytes > self.setting.eager_bytes {
                sent = sent.max(start + hop.overhead_ns + hop.latency_ns + self.unseen_send(distance, piece));
            }
            // However early it was written, its reader misses the cache once it looks.
            if distance != Distance::Network {
                ready = ready.max(start + hop.latency_ns / 2.0);
            }
            let caches = from.map_or(1, |from| self.sample.tasks[from as usize].caches);
            ready =
                ready.max(sent + self.setting.flight_ns(distance) + self.setting.spreading_ns(distance, caches.into()));
        }
        self.ready.push(Reverse((ready.to_bits(), index)));
    }

    /// How long a rank outside the sample takes to get a piece on its way.
    fn unseen_send(&self, distance: Distance, piece: &Timing) -> f64 {
        let machine = self.setting.machine;
        let data = match distance {
            Distance::Network => piece.wire_ns + piece.bytes / machine.core.gigabytes_per_second,
            _ if piece.is_pulled => 0.0,
            _ => through_ring(machine.hop(distance), piece.bytes),
        };
        machine.core.step_ns + machine.hop(distance).overhead_ns + data
    }

    fn run(&mut self, index: usize, ready: f64) {
        let sample = self.sample;
        let (task, piece) = (&sample.tasks[index], self.pieces[index]);
        let clocks = &mut self.clocks[sample.rounds[task.round].actor];
        let mut arrived = ready;
        if task.far_inputs > 0.0 {
            clocks.incoming = (clocks.incoming + piece.wire_ns * task.far_inputs).max(ready);
            arrived = clocks.incoming;
        }
        clocks.core = clocks.core.max(arrived) + piece.core_ns;
        let (mut first, mut own_ns) = (clocks.core, piece.core_ns);
        if task.output == Some(Distance::Network) {
            clocks.outgoing = clocks.outgoing.max(first) + piece.wire_ns;
            (first, own_ns) = (clocks.outgoing, own_ns + piece.wire_ns);
        }

        let mut last = first + (piece.count - 1.0) * self.rounds[task.round].pace_ns;
        for &other in &task.after {
            last = last.max(self.pieces[other as usize].last + own_ns);
        }
        for (distance, from) in task.seen_inputs() {
            last = last.max(self.pieces[from].last + self.setting.flight_ns(distance) + own_ns);
        }
        (self.pieces[index].first, self.pieces[index].last) = (first, last);

        task.dependents.iter().for_each(|&dependent| self.release(dependent as usize));
        for (distance, from) in task.seen_inputs() {
            if let Timing { holds_round: true, is_pulled, .. } = self.pieces[from] {
                let answer = self.setting.flight_ns(distance) + self.setting.machine.pull.latency_ns;
                let unread =
                    if distance == Distance::Network { 1.0 } else { self.setting.ring_bytes() / piece.bytes.max(1.0) };
                let freed = if is_pulled { last + answer } else { last - unread * own_ns };
                self.close(sample.tasks[from].round, freed);
            }
        }
        self.close(task.round, last);
    }

    /// Notes that one of the things that keep a round open is over at `time`.
    fn close(&mut self, round: usize, time: f64) {
        let progress = &mut self.rounds[round];
        progress.end = progress.end.max(time);
        progress.open -= 1;
        if progress.open == 0 && self.sample.actors[self.sample.rounds[round].actor].rounds.contains(&(round + 1)) {
            let end = progress.end;
            self.open_round(round + 1, end);
        }
    }

    /// How long the average rank keeps a core that it shares: its work, and a switch whenever it must wait.
    fn busy_ns(&self) -> f64 {
        let sample = self.sample;
        let mut total: f64 = self.pieces.iter().map(|piece| piece.count * piece.core_ns).sum();
        for round in &sample.rounds {
            let (mut waits, mut in_ring) = (0.0, 0.0);
            for (task, piece) in sample.tasks[round.tasks.clone()].iter().zip(&self.pieces[round.tasks.clone()]) {
                if !task.inputs.is_empty() || piece.holds_round {
                    waits = 1.0;
                }
                if !piece.is_pulled && (task.output.is_some() || !task.inputs.is_empty()) {
                    in_ring += piece.count * piece.bytes;
                }
            }
            total += (waits + in_ring / self.setting.ring_bytes()) * self.setting.machine.core.switch_ns;
        }
        total / sample.actors.len() as f64
    }
}
