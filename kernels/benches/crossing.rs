//! The kernels on data that crosses cores. One thread fills a block and sends it through a ring, and the other receives
//! and reads it. The ways alternate, because the distance between a virtual machine's cores changes from second to
//! second. Each figure is the receiver's median time in microseconds.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

use allhands_kernels::copy::{self, InstructionSet};
use allhands_kernels::pack::Pattern;
use allhands_kernels::reduce::{Datatype, Operator, kernel};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const BLOCKS: [usize; 5] = [512, 4 << 10, 32 << 10, 256 << 10, 2 << 20];
const SLOT: usize = 16 << 10;
const SLOTS: usize = 16;
const SAMPLES: usize = 21;

/// Moves `bytes` between a slot and a thread's buffer, at an offset in the block.
type Move = Box<dyn Fn(*mut u8, *mut u8, usize, usize) + Sync>;

struct Way {
    name: String,
    send: Move,
    receive: Move,
    /// The bytes of a buffer for each byte of the block.
    spread: usize,
}

#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

impl Counter {
    fn await_count(&self, count: usize) {
        while self.0.load(Acquire) < count {
            spin_loop();
        }
    }
}

#[derive(Default)]
struct Ring {
    address: usize,
    entered: [Counter; 2],
    passed: [Counter; 2],
}

/// Room for the largest block with its gaps, `shift` bytes past the start of a page.
fn memory(shift: usize) -> *mut u8 {
    let start = vec![0x3c_u8; 2 * BLOCKS[4] + 8192].leak().as_mut_ptr();
    start.wrapping_add(start.align_offset(4096) + shift)
}

fn ways() -> Vec<Way> {
    // SAFETY: `time` passes a slot and a buffer that hold the bytes.
    let send = |copy: copy::Copy| -> Move { Box::new(move |slot, own, at, n| unsafe { copy(own.add(at), slot, n) }) };
    // SAFETY: as above.
    let take = |copy: copy::Copy| -> Move { Box::new(move |slot, own, at, n| unsafe { copy(slot, own.add(at), n) }) };
    let way = |name: &str, send, receive| Way { name: name.to_owned(), send, receive, spread: 1 };
    let memcpy = std::ptr::copy_nonoverlapping;
    let mut ways = vec![way("memcpy", send(memcpy), take(memcpy))];
    for set in InstructionSet::available() {
        ways.push(way(set.name, send(set.ordinary), take(set.ordinary)));
        ways.push(way(&format!("{}, streaming", set.name), send(set.streaming), take(set.ordinary)));
    }
    let sum = kernel(Datatype::F64, Operator::Sum).expect("doubles have a sum");
    for (name, shift) in [("sum, aligned target", 48), ("sum, unaligned target", 0)] {
        let operand = memory(2048 + 16 + shift).expose_provenance();
        // SAFETY: as above, and the operand is as long as a buffer.
        let add = move |slot: *mut u8, own: *mut u8, at, n| unsafe {
            sum(own.add(at + shift), slot, std::ptr::with_exposed_provenance(operand + at), n)
        };
        ways.push(way(name, send(copy::ordinary()), Box::new(add)));
    }
    let runs = |bytes| (format!("runs of {bytes}"), Pattern::bytes(bytes).with_extent(2 * bytes as isize));
    let fields = Pattern::join([(0, Pattern::bytes(4)), (8, Pattern::bytes(24))], 40).expect("it is small");
    for (name, pattern) in [4, 8, 16, 64, 1024].map(runs).into_iter().chain([("two fields".to_owned(), fields)]) {
        let same = pattern.clone();
        // SAFETY: as above, and no pattern is more than half gaps.
        let pack = Box::new(move |slot, own: *mut u8, at, n| unsafe { pattern.pack(own, at, slot, n) });
        // SAFETY: as above.
        let unpack = Box::new(move |slot: *mut u8, own, at, n| unsafe { same.unpack(slot, own, at, n) });
        ways.push(Way { spread: 2, ..way(&name, pack, unpack) });
    }
    ways
}

/// One block's microseconds, for the sender on side 0 or the receiver on side 1.
fn time(ring: &Ring, side: usize, way: &Way, own: *mut u8, bytes: usize) -> f64 {
    let turn = ring.entered[side].0.load(Acquire) + 1;
    // SAFETY: the buffer is this thread's, and has room for the gaps.
    let lines = || unsafe { std::slice::from_raw_parts_mut(own, way.spread * bytes) }.iter_mut().step_by(64);
    if side == 0 {
        lines().for_each(|byte| *byte = turn as u8);
    }
    ring.entered[side].0.store(turn, Release);
    ring.entered[1 - side].await_count(turn);
    let start = Instant::now();
    for (piece, at) in (ring.passed[side].0.load(Acquire)..).zip((0..bytes).step_by(SLOT)) {
        ring.passed[1 - side].await_count(if side == 0 { (piece + 1).saturating_sub(SLOTS) } else { piece + 1 });
        let slot = std::ptr::with_exposed_provenance_mut(ring.address + piece % SLOTS * SLOT);
        [&way.send, &way.receive][side](slot, own, at, bytes.min(SLOT));
        ring.passed[side].0.store(piece + 1, Release);
    }
    black_box(lines().take(side * bytes).fold(0, |all, byte| all ^ *byte));
    start.elapsed().as_secs_f64() * 1e6
}

/// The medians for each block and way.
fn run(ring: &Ring, side: usize, processor: usize, ways: &[Way]) -> [Vec<f64>; 5] {
    let mut only = CpuSet::new();
    only.set(processor);
    sched_setaffinity(None, &only).expect("the process may run there");
    // As `malloc` aligns it.
    let own = memory(1024 + 16);
    BLOCKS.map(|bytes| {
        let calls = (BLOCKS[3] / bytes).clamp(1, 32);
        let mut samples = vec![Vec::new(); ways.len()];
        for index in (0..SAMPLES).flat_map(|_| 0..ways.len()) {
            let mean = || (0..calls).map(|_| time(ring, side, &ways[index], own, bytes)).sum::<f64>() / calls as f64;
            let [_warming, counted] = [mean(), mean()];
            samples[index].push(counted);
        }
        samples.iter_mut().map(|times| *times.select_nth_unstable_by(SAMPLES / 2, f64::total_cmp).1).collect()
    })
}

fn main() {
    let allowed = sched_getaffinity(None).expect("a process can read its affinity");
    let processors: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&processor| allowed.is_set(processor)).collect();
    let [first, .., last] = processors[..] else { panic!("this benchmark needs two processors") };
    let (ring, ways) = (Ring { address: memory(0).expose_provenance(), ..Ring::default() }, ways());
    let medians = std::thread::scope(|scope| {
        scope.spawn(|| run(&ring, 0, first, &ways));
        run(&ring, 1, last, &ways)
    });
    println!("{:24}{}", "bytes", BLOCKS.map(|bytes| format!("{bytes:10}")).concat());
    for (index, way) in ways.iter().enumerate() {
        println!("{:24}{}", way.name, medians.each_ref().map(|block| format!("{:10.2}", block[index])).concat());
    }
}
