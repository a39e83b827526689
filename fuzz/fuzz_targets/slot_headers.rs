//! A slot whose stamp is right and whose other words are anything must not send its reader outside the slot, and no
//! acknowledgement must send a writer outside its lane or its ring.
#![no_main]

use allhands_transport::shm::ring::{ACKS_AT, Found, Geometry, Label, Location, MAX_INLINE, SLOTS_AT, Words, Writer};
use std::sync::atomic::Ordering;

/// A lane of two ranks, in which every slot and the acknowledgements start with these words.
struct Repeated([u64; 8]);

fn assert_in_lane(offset: usize) {
    assert!((SLOTS_AT..ACKS_AT + 2 * 8).contains(&offset) && offset.is_multiple_of(8));
}

impl Words for Repeated {
    fn load(&self, offset: usize, _: Ordering) -> u64 {
        assert_in_lane(offset);
        self.0[offset / 8 % 8]
    }

    fn store(&self, offset: usize, _: u64, _: Ordering) {
        assert_in_lane(offset);
    }
}

libfuzzer_sys::fuzz_target!(|input: ([u64; 8], u64, u32, u32, u8)| {
    let (words, slot, bytes, rest, shift) = input;
    let geometry = Geometry { ring_bytes: 256 << (shift % 11), ..Geometry::default() };
    let bytes = bytes as usize % (geometry.ring_bytes + 1);
    let (lane, total) = (Repeated(words), bytes + rest as usize);
    let label = Label { slot, stamp: words[0], bytes, total };
    // The numbers of every other location are the reader's to check.
    if let Found::Piece(Location::Slot, _) = geometry.look(&lane, &label) {
        assert!(bytes <= MAX_INLINE);
    }
    let (mut writer, lanes) = (Writer::new(geometry), [Some(Repeated(words)), None]);
    writer.start(&lane, 1, 2);
    for _ in 0..4 {
        let Some(reservation) = writer.reserve_ring(&lanes, &label, geometry.ring_bytes) else { break };
        assert!(reservation.position + bytes <= geometry.ring_bytes);
        writer.publish(&lane, &label, reservation, Location::Ring(reservation.position as u64), &[0]);
    }
});
