//! The time of a call from its outline.

use super::Distance::Network;
use super::outline::{Outline, Overlap, Stage, Traffic};
use super::setting::Setting;

/// The times of one stage.
struct Times {
    first_piece: f64,
    later_pieces: f64,
    /// How long a rank on the path keeps its core, with its switches where that is shared.
    busy: f64,
}

impl Outline {
    pub(super) fn nanoseconds(&self, setting: &Setting) -> f64 {
        let core = &setting.machine.core;
        let copied = self.copied_blocks * setting.block_bytes;
        let copying = (self.copies * core.step_ns + setting.copy_ns(copied))
            .max(setting.memory_ns(self.touched_blocks * setting.block_bytes));
        let copying = copying + setting.walk_ns(self.viewed_blocks);
        let (mut path, mut pipeline, mut crossing_blocks) = (copying, 0.0f64, 0.0);
        let mut busy = copying + self.waits * core.switch_ns;
        for stage in self.stages.iter().filter(|stage| stage.first.read.all() > 0.0) {
            if stage.is_words {
                // These come once, however many slices follow.
                let times = stage.times(&setting.of_words());
                path += stage.times * (times.first_piece + times.later_pieces) / setting.slices;
                busy += stage.times * stage.share_of_ranks * times.busy / setting.slices;
                continue;
            }
            let times = stage.times(setting);
            if stage.overlap != Overlap::Pipeline {
                path += std::mem::take(&mut pipeline);
            }
            path += stage.times * times.first_piece;
            match stage.overlap {
                Overlap::None | Overlap::Ends => path += stage.times * times.later_pieces,
                Overlap::FirstOfPipeline | Overlap::Pipeline => pipeline = pipeline.max(times.later_pieces),
            }
            crossing_blocks += stage.times * stage.crossing * stage.blocks;
            busy += stage.times * stage.share_of_ranks * times.busy;
        }
        setting.call_ns(path + pipeline, crossing_blocks, || busy)
    }

    /// The blocks of its longest message.
    pub(super) fn longest(&self) -> f64 {
        self.stages.iter().fold(0.0, |most: f64, stage| most.max(stage.blocks))
    }

    /// About how many operations the average rank has.
    pub(super) fn operations(&self) -> f64 {
        let messages = |stage: &Stage| stage.first.written.all() + stage.first.read.all();
        self.copies + self.stages.iter().map(|stage| stage.times * stage.share_of_ranks * messages(stage)).sum::<f64>()
    }
}

impl Stage {
    fn times(&self, setting: &Setting) -> Times {
        let (machine, (count, bytes, is_pulled)) = (setting.machine, setting.cut(self.blocks));
        let step = machine.core.step_ns;
        let [near, far] = [self.near, Network].map(|distance| setting.end_ns(distance, bytes, is_pulled, 0.0));
        let near_read = near + if is_pulled { setting.pull_ns(bytes) } else { 0.0 };
        let [memory_to_write, memory_to_read] = self.touched.map(|times| setting.memory_ns(times * bytes));
        let writing = |it: &Traffic| {
            (it.written.near * (step + near) + it.written.far * (step + far)).max(it.written.all() * memory_to_write)
        };
        let reading = |it: &Traffic| {
            let steps = if self.is_folded { step + 0.25 * setting.copy_ns(bytes) } else { it.read.all() * step };
            let results = if self.is_folded { 1.0 } else { it.read.all() };
            (steps + it.read.near * near_read + it.read.far * far).max(results * memory_to_read)
        };
        let wire = setting.wire_ns(bytes);

        let first = &self.first;
        let distance = if first.read.far + first.written.far > 0.0 { Network } else { self.near };
        let (written, read) = (writing(first), reading(first));
        let (one_written, one_read) = (written / first.written.all().max(1.0), read / first.read.all());
        let on_cores = match self.overlap {
            Overlap::None => written + read,
            _ => (written + one_read).max(one_written + read),
        };
        let on_nic = one_written + first.through_nic * wire + if self.is_folded { read } else { one_read };
        let mut first_piece = setting.flight_ns(distance) + on_nic.max(on_cores + first.through_nic.min(1.0) * wire);
        if distance == Network && bytes > setting.eager_bytes {
            first_piece += machine.network.overhead_ns + machine.network.latency_ns;
        } else if distance != Network {
            first_piece += setting.spreading_ns(self.near, self.caches);
        }
        // A lender's round lasts until it has heard that its pieces were read.
        if is_pulled && distance != Network && self.overlap == Overlap::None {
            first_piece += setting.flight_ns(distance) + machine.pull.latency_ns;
        }

        let later = &self.later;
        let in_ring = if is_pulled { 0.0 } else { bytes };
        let slowdown = setting.ring_slowdown(later.written.near * in_ring);
        let core = match self.overlap {
            Overlap::Ends => (writing(later) * slowdown).max(reading(later)),
            _ => (writing(later) + reading(later)) * slowdown,
        };
        // However many ranks are at the other end, each of them does its part too.
        let fan = first.written.all().max(first.read.all()).max(self.fan);
        let work = if self.overlap == Overlap::None { written + read } else { fan * (one_written + one_read) };
        let switches = 2.0 * fan * in_ring / setting.ring_bytes() * machine.core.switch_ns;
        Times {
            first_piece,
            later_pieces: (count - 1.0) * core.max(later.through_nic * wire),
            busy: count * (work + switches),
        }
    }
}
