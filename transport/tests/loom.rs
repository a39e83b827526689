//! The slot protocol of `shm::ring` under loom, which tries every interleaving and every stale value that the memory
//! model allows. Payloads are cells that report a data race. The ring has one slot or two, and its tickets wrap.

use allhands_transport::shm::ring::{self, Found, Geometry, HEADER_BYTES, Label, Location, Words, Writer};
use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed};

const INLINE: usize = 8;
const IN_RING: usize = 200;
/// These stand for the ring, and for the writer's own buffer.
const RING_AT: usize = usize::MAX - 1;
const LENT_AT: usize = usize::MAX;
const LENT: Location = Location::Lent { address: 4096, ready: IN_RING as u64, is_split: false };

/// Which access is made `Relaxed`: in the writer's lane or in a reader's, and with which ordering in the protocol.
type Weakness = Option<(Owner, Ordering)>;

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Writer,
    Reader,
}

struct Lane {
    words: BTreeMap<usize, AtomicU64>,
    weakened: Option<Ordering>,
}

impl Lane {
    fn new(owner: Owner, weakness: Weakness, offsets: impl Iterator<Item = usize>) -> Self {
        let weakened = weakness.filter(|weakness| weakness.0 == owner).map(|weakness| weakness.1);
        Self { words: offsets.map(|offset| (offset, AtomicU64::new(0))).collect(), weakened }
    }

    fn order(&self, order: Ordering) -> Ordering {
        if self.weakened == Some(order) { Relaxed } else { order }
    }
}

impl Words for Lane {
    fn load(&self, offset: usize, order: Ordering) -> u64 {
        self.words[&offset].load(self.order(order))
    }

    fn store(&self, offset: usize, value: u64, order: Ordering) {
        self.words[&offset].store(value, self.order(order));
    }
}

/// Where a lane acknowledges the pieces of writer number `writer`.
fn acknowledgement(writer: usize) -> usize {
    struct Probe(Cell<usize>);
    impl Words for Probe {
        fn load(&self, _: usize, _: Ordering) -> u64 {
            unreachable!("acknowledging only stores")
        }

        fn store(&self, offset: usize, _: u64, _: Ordering) {
            self.0.set(offset);
        }
    }
    let probe = Probe(Cell::new(0));
    ring::acknowledge(&probe, writer, 0);
    probe.0.get()
}

/// A piece's length, whether it is lent, and its readers.
type Piece = (usize, bool, &'static [u32]);

fn label(number: u64, (bytes, ..): Piece) -> Label {
    Label { slot: number.wrapping_sub(2), stamp: 100 + number, bytes, total: bytes }
}

fn of(lanes: &[Option<Lane>], rank: usize) -> &Lane {
    lanes[rank].as_ref().unwrap()
}

fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => loom::thread::yield_now(),
        }
    }
}

/// Rank 0 publishes the pieces, and every reader must find its own, whole.
fn model(slots: usize, pieces: &'static [Piece], weakness: Weakness) {
    let geometry = Geometry { slots, ring_bytes: 256, rings: 1, first_ticket: 0u64.wrapping_sub(256) };
    let ranks = 1 + *pieces.iter().flat_map(|piece| piece.2).max().unwrap() as usize;
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let slots = || (0..slots as u64).map(|slot| geometry.slot_offset(slot));
        let lane = |rank| {
            let offsets =
                slots().flat_map(|at| (0..6).map(move |word| at + 8 * word)).chain((0..ranks).map(acknowledgement));
            Some(Lane::new(if rank == 0 { Owner::Writer } else { Owner::Reader }, weakness, offsets))
        };
        let lanes: Rc<[Option<Lane>]> = (0..ranks).map(lane).collect();
        let places = slots().map(|at| at + HEADER_BYTES).chain([RING_AT, LENT_AT]);
        let data: Rc<BTreeMap<_, _>> = Rc::new(places.map(|at| (at, UnsafeCell::new(0))).collect());
        let writer = &mut Writer::new(geometry);
        (0..ranks).rev().for_each(|rank| writer.start(of(&lanes, rank), rank, ranks));

        let start_reader = |reader: usize| {
            let (lanes, data) = (lanes.clone(), data.clone());
            loom::thread::spawn(move || {
                for (number, &piece) in (0..).zip(pieces).filter(|(_, piece)| piece.2.contains(&(reader as u32))) {
                    let label = label(number, piece);
                    let (at, ticket) = until(|| match geometry.look(of(&lanes, 0), &label) {
                        Found::Nothing => None,
                        Found::Piece(Location::Slot, ticket) => {
                            Some((geometry.slot_offset(label.slot) + HEADER_BYTES, ticket))
                        }
                        Found::Piece(Location::Ring(0), ticket) => Some((RING_AT, ticket)),
                        Found::Piece(LENT, ticket) => Some((LENT_AT, ticket)),
                        Found::Piece(..) | Found::WrongLength(_) => panic!("violation: the header is stale"),
                    });
                    // SAFETY: the cell panics before it hands out a pointer that races.
                    assert_eq!(data[&at].with(|cell| unsafe { *cell }), label.stamp, "violation: the data is stale");
                    ring::acknowledge(of(&lanes, reader), 0, ticket);
                }
            });
        };

        for (number, &piece @ (_, is_lent, readers)) in (0..).zip(pieces) {
            // Loom never finishes with three threads that spin, so several readers start after the first piece.
            if number == u64::from(ranks > 2) {
                (1..ranks).for_each(&start_reader);
            }
            let label = label(number, piece);
            let (at, location) = match label.is_inline() {
                _ if is_lent => (LENT_AT, LENT),
                true => (geometry.slot_offset(label.slot) + HEADER_BYTES, Location::Slot),
                false => (RING_AT, Location::Ring(0)),
            };
            let reservation = until(|| match at {
                RING_AT => writer.reserve_ring(&lanes, &label, geometry.ring_bytes),
                _ => writer.reserve_slot(&lanes, &label),
            });
            // SAFETY: the cell panics before it hands out a pointer that races.
            let write = |at, value| data[&at].with_mut(|cell| unsafe { *cell = value });
            write(at, label.stamp);
            writer.publish(of(&lanes, 0), &label, reservation, location, readers);
            if is_lent {
                until(|| writer.has_been_read(&lanes, reservation.ticket).then_some(()));
                write(LENT_AT, 0);
            }
        }
    });
}

const ONE_SLOT_TWICE: &[Piece] = &[(INLINE, false, &[1]), (INLINE, false, &[1])];

#[test]
fn a_slot_is_reused_only_after_it_was_read() {
    model(1, &[(INLINE, false, &[1]), (IN_RING, false, &[1]), (INLINE, false, &[1])], None);
    model(1, ONE_SLOT_TWICE, None);
}

#[test]
fn the_data_ring_is_reused_only_after_it_was_read() {
    model(2, &[(IN_RING, false, &[1]), (IN_RING, false, &[1]), (INLINE, false, &[1])], None);
}

#[test]
fn lent_memory_is_taken_back_only_after_it_was_read() {
    model(2, &[(IN_RING, true, &[1]), (IN_RING, true, &[1])], None);
}

#[test]
fn the_writer_waits_for_every_reader_of_a_piece() {
    model(1, &[(INLINE, false, &[1, 2]), (INLINE, false, &[])], None);
}

#[test]
#[should_panic(expected = "violation")]
fn the_stamp_needs_its_release() {
    model(1, ONE_SLOT_TWICE, Some((Owner::Writer, Ordering::Release)));
}

#[test]
#[should_panic(expected = "violation")]
fn the_stamp_needs_its_acquire() {
    model(1, ONE_SLOT_TWICE, Some((Owner::Writer, Ordering::Acquire)));
}

#[test]
#[should_panic(expected = "violation")]
fn the_acknowledgement_needs_its_release() {
    model(1, ONE_SLOT_TWICE, Some((Owner::Reader, Ordering::Release)));
}

#[test]
#[should_panic(expected = "violation")]
fn the_acknowledgement_needs_its_acquire() {
    model(1, ONE_SLOT_TWICE, Some((Owner::Reader, Ordering::Acquire)));
}
