//! A lane's life under loom: being found, handing its ring on, failing, and being used again.

mod model;

use allhands_transport::shm::header::{self, FAILED_AT, ID_AT, NEXT_AT, OPEN_AT};
use allhands_transport::shm::pair;
use allhands_transport::shm::ring::{self, ACKS_AT, Found, Geometry, Label, Location, Words, Writer};
use model::{Memory, check, race};
use std::sync::atomic::Ordering::Relaxed;

/// Channels whose lanes are in one chain.
const CHANNELS: [u64; 3] = [header::CHAINS as u64, 2 * header::CHAINS as u64, 3 * header::CHAINS as u64];

/// A rank's table and two lanes. The table's cell stands for where the second lane's shelf is.
#[derive(Clone)]
struct Directory {
    table: Memory,
    lanes: [Memory; 2],
}

fn lane() -> Memory {
    Memory::new([ID_AT, NEXT_AT, OPEN_AT, FAILED_AT])
}

impl Directory {
    fn new() -> Self {
        Self { table: Memory::new([0]), lanes: [lane(), lane()] }
    }

    fn open(&self, number: usize, id: u64) {
        if number == 1 {
            self.table.write(1);
        }
        self.lanes[number].write(id);
        header::list(&self.table, &self.lanes[number], number, id);
    }

    fn unlist(&self, number: usize, id: u64) {
        header::unlist(self.table.clone(), number, id, |number| self.lanes[number].clone());
    }

    /// A lane that is found is ready, and a shelf that is reached is known.
    fn find(&self, id: u64) -> bool {
        let lane = |number: usize| {
            assert!(number == 0 || self.table.read() == 1);
            Ok(self.lanes[number].clone())
        };
        header::find(&self.table, id, 2, lane).unwrap().inspect(|lane| assert_eq!(lane.read(), id)).is_some()
    }
}

#[test]
fn a_lane_is_found_ready_or_not_at_all_while_its_chain_changes() {
    let grows = || {
        let owner = |it: Directory| (0..2).for_each(|number| it.open(number, CHANNELS[number]));
        race(Directory::new(), owner, |it| _ = it.find(CHANNELS[0]));
    };
    // The finder may stand on a lane that moves, and so be led to one that was made since.
    let moves = || {
        let directory = Directory::new();
        directory.open(0, CHANNELS[0]);
        let owner = |it: Directory| {
            it.open(1, CHANNELS[1]);
            it.unlist(0, CHANNELS[0]);
            it.open(0, CHANNELS[2]);
            assert!(!it.find(CHANNELS[0]) && it.find(CHANNELS[1]) && it.find(CHANNELS[2]));
        };
        race(directory, owner, |it| _ = it.find(CHANNELS[1]) | it.find(CHANNELS[2]));
    };
    // The head of the chain then names a lane that the finder has not heard of.
    let shrinks = || {
        let owner = |it: Directory| {
            it.open(1, CHANNELS[1]);
            it.open(0, CHANNELS[0]);
            it.unlist(0, CHANNELS[0]);
        };
        race(Directory::new(), owner, |it| _ = it.find(CHANNELS[1]));
    };
    check(7, &[grows, moves, shrinks]);
}

#[test]
fn a_lane_is_used_again_only_after_its_reader_has_closed() {
    check(
        2,
        &[|| {
            let (written, readers) = (lane(), lane());
            header::open(&readers, CHANNELS[0]);
            let reader = |(written, own): (Memory, Memory)| {
                assert_eq!(written.read(), 0);
                header::close(&own);
            };
            race((written, readers), reader, |(own, readers)| {
                if header::is_closed(&readers, CHANNELS[0]) {
                    own.write(1);
                }
            });
        }],
    );
}

#[test]
fn a_lent_buffer_that_changed_is_known_to_have_been_taken_back() {
    // The buffer is a word, since its reader does race with the change. The cell stands for the notes on the failure.
    const BUFFER: usize = 64;
    check(
        4,
        &[|| {
            let lender = |lane: Memory| {
                lane.write(1);
                header::mark_failed(&lane);
                lane.store(BUFFER, 1, Relaxed);
            };
            race(Memory::new([FAILED_AT, BUFFER]), lender, |lane| {
                let has_changed = lane.load(BUFFER, Relaxed) == 1;
                assert!(if header::has_failed(&lane) { lane.read() == 1 } else { !has_changed });
            });
        }],
    );
}

/// As in `Pool::find_ring`: the second lane takes the ring once the first one's last piece there has been read.
#[test]
fn a_ring_changes_lanes_only_after_it_was_read() {
    const GEOMETRY: Geometry = Geometry { slots: 1, ring_bytes: 256, rings: 1, first_ticket: 0 };
    const fn label(channel: usize) -> Label {
        Label { slot: 0, stamp: CHANNELS[channel], bytes: 200, total: 200 }
    }
    /// The ring, and each channel's lanes: the writer's and the reader's.
    type Shared = (Memory, [[Option<Memory>; 2]; 2]);

    fn writer((ring, channels): Shared) {
        let mut holder = None::<(Writer, u64)>;
        for (channel, lanes) in channels.iter().enumerate() {
            if holder.as_mut().is_some_and(|(holder, last)| !holder.has_been_read(&channels[0], *last)) {
                return;
            }
            let (mut writer, own) = (Writer::new(GEOMETRY), lanes[0].as_ref().unwrap());
            writer.start(own, 0, 2);
            let room = writer.reserve_ring(lanes, &label(channel), GEOMETRY.ring_bytes).unwrap();
            ring.write(CHANNELS[channel]);
            writer.publish(own, &label(channel), room, Location::Ring(0), &[1]);
            holder = Some((writer, room.ticket));
        }
    }
    fn reader((ring, channels): Shared) {
        for (channel, [theirs, own]) in channels.iter().enumerate() {
            if let Found::Piece(_, ticket) = GEOMETRY.look(theirs.as_ref().unwrap(), &label(channel)) {
                assert_eq!(ring.read(), CHANNELS[channel]);
                ring::acknowledge(own.as_ref().unwrap(), 0, ticket);
            }
        }
    }
    let model = || {
        let lane =
            || Some(Memory::new((0..4).map(|word| GEOMETRY.slot_offset(0) + 8 * word).chain([ACKS_AT, ACKS_AT + 8])));
        race((Memory::new([]), [[lane(), lane()], [lane(), lane()]]), writer, reader);
    };
    check(4, &[model]);
}

/// Its pieces then follow the slot protocol, which has models of its own. Its bell is only a hint, and needs no ordering.
#[test]
fn a_lane_for_messages_is_ready_when_its_reader_finds_it() {
    let model = || {
        let make = |table: Memory| {
            table.write(1);
            pair::list(&table, 0, 4096);
        };
        let find =
            |table: Memory| assert!(pair::find(&table, 0).is_none_or(|offset| offset == 4096 && table.read() == 1));
        race(Memory::new([ring::MAX_READERS / 8]), make, find);
    };
    check(2, &[model]);
}
