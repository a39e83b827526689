//! The real engine on a simulated job of 16,384 ranks: every collective, checked, with what planning it costs a rank.
//!
//! Run with `cargo bench -p allhands-selftest --bench scale`, which needs 17 GiB. Arguments after `--` give
//! another number of nodes, the ranks on each, and the collectives.

#[path = "../tests/support/counting.rs"]
mod counting;
#[path = "../tests/support/large.rs"]
mod large;

use allhands_coll::shape::Collective;
use large::Large;
use std::ffi::c_int;

/// With a fixed threshold, glibc maps scratch afresh, and what no call touches takes no memory.
const M_MMAP_THRESHOLD: c_int = -3;

unsafe extern "C" {
    fn mallopt(parameter: c_int, value: c_int) -> c_int;
}

/// A line of the kernel's account of this process.
fn status(key: &str) -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().to_owned()
}

fn main() {
    let (numbers, names): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).filter(|word| word != "--bench").partition(|word| word.parse::<u32>().is_ok());
    let [nodes, each] = [(0, 512), (1, 32)].map(|(at, usual)| numbers.get(at).map_or(usual, |it| it.parse().unwrap()));
    let named: Vec<Collective> = names.iter().map(|name| name.parse().unwrap()).collect();

    // SAFETY: it only sets a figure of the allocator's.
    unsafe { mallopt(M_MMAP_THRESHOLD, 200 << 10) };
    let large = Large::new(nodes, each);
    println!(
        "{nodes} nodes of {each} ranks. Planning is in microseconds of processor time, and memory in KiB a rank.\n"
    );
    println!("| collective | algorithm | planning, rank 0 | planning, median | memory, median | memory, most |");
    println!("| --- | --- | ---: | ---: | ---: | ---: |");
    for collective in Collective::ALL.into_iter().filter(|it| named.is_empty() || named.contains(it)) {
        let (variant, mut costs) = large.run(collective);
        let (first, middle) = (costs[0].planning.as_micros(), costs.len() / 2);
        let planning = costs.select_nth_unstable_by_key(middle, |cost| cost.planning).1.planning.as_micros();
        costs.sort_unstable_by_key(|cost| cost.bytes);
        let [median, most] = [middle, costs.len() - 1].map(|at| costs[at].bytes / 1024);
        println!("| {collective} | `{variant}` | {first} | {planning} | {median} | {most} |");
    }
    println!("\nNo rank sent to more than {} ranks of other nodes.", large.most_peers());
    println!("The whole simulation had at most {} in memory.", status("VmHWM:"));
}
