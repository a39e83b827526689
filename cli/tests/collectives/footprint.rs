//! What start-up costs in a job of 1,024 nodes of 128 ranks.
//!
//! One real rank, on real libfabric, joins a job whose other ranks are played by its launcher or its allgather. They say
//! what it says, but for the host that they run on. It is rank 0, which does the most.

use crate::resources::{memory, shared};
use crate::support::{Internal, Job};
use allhands::{Op, Team};
use allhands_coll::shape::Collective;
use allhands_engine::call::{Call, Reduction};
use allhands_kernels::reduce::Datatype;
use allhands_transport::bootstrap::pmi::Line;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const RANKS_PER_NODE: usize = 128;
const FULL_SIZE: usize = 1024 * RANKS_PER_NODE;

/// The barriers or allgathers so far.
static BARRIERS: AtomicUsize = AtomicUsize::new(0);

/// The start of the name by which hosts are told apart.
fn own_host() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap()[..8].to_owned()
}

/// The real rank has a node to itself.
fn host_of(rank: usize) -> String {
    if rank == 0 { own_host() } else { format!("{:08x}", rank.div_ceil(RANKS_PER_NODE)) }
}

fn join_by_allgather(ranks: usize) -> allhands::Result<Team> {
    let own_host = own_host();
    allhands::Options::new().init_with(0, ranks, |own, all| {
        BARRIERS.fetch_add(1, Relaxed);
        let is_roll_call = own.starts_with(bytemuck::cast_slice(&[0, ranks as u32]));
        let host_at = own.windows(own_host.len()).position(|bytes| bytes == own_host.as_bytes());
        for (rank, block) in all.chunks_mut(own.len()).enumerate() {
            block.copy_from_slice(own);
            if is_roll_call {
                block[..4].copy_from_slice(&(rank as u32).to_ne_bytes());
            } else if let Some(at) = host_at {
                block[at..][..own_host.len()].copy_from_slice(host_of(rank).as_bytes());
            }
        }
        Ok::<(), String>(())
    })
}

fn join_by_launcher(ranks: usize) -> allhands::Result<Team> {
    let (ours, theirs) = UnixStream::pair().unwrap();
    // SAFETY: the only other thread is the harness's, which waits for this one.
    unsafe {
        std::env::set_var("PMI_FD", theirs.into_raw_fd().to_string());
        std::env::set_var("PMI_SIZE", ranks.to_string());
    }
    std::thread::spawn(move || serve(&ours));
    allhands::init()
}

fn serve(mut socket: &UnixStream) {
    let hex = |text: String| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    let (mut values, own_host) = (HashMap::new(), hex(own_host()));
    for request in BufReader::new(socket).lines().map(Result::unwrap) {
        let line = Line::parse(request.as_bytes()).unwrap();
        // A key ends in its rank and the number of a piece.
        let key = line.get("key").map(|key| key.rsplitn(3, '-').collect::<Vec<_>>());
        let (name, rank) =
            key.map(|key| (format!("{} {}", key[2], key[0]), key[1].parse().unwrap())).unwrap_or_default();
        let reply = match line.command() {
            "init" => "response_to_init".to_owned(),
            "get_maxes" => "maxes vallen_max=1024".to_owned(),
            "get_my_kvsname" => "my_kvsname kvsname=test".to_owned(),
            "put" => (values.insert(name, line.get("value").unwrap().to_owned()), "put_result".to_owned()).1,
            "get" => format!("get_result value={}", values[&name].replace(&own_host, &hex(host_of(rank)))),
            "barrier_in" => (BARRIERS.fetch_add(1, Relaxed), "barrier_out".to_owned()).1,
            other => panic!("start-up has no use for {other}"),
        };
        socket.write_all(format!("cmd={reply}\n").as_bytes()).unwrap();
    }
}

/// The rank's peak in KiB, its node's KiB, and its barriers.
fn measure(by: &str, ranks: usize) -> [usize; 3] {
    let job = Job::new(1).set("ALLHANDS_TRANSPORT", "ofi:tcp").set("ALLHANDS_DEVICE", "lo");
    let finished = job.set("BY", by).set("RANKS", &ranks.to_string()).run(|| {
        let ranks = std::env::var("RANKS").unwrap().parse().unwrap();
        let before = memory("RssAnon");
        let world =
            if std::env::var("BY").unwrap() == "launcher" { join_by_launcher } else { join_by_allgather }(ranks)?;
        let team = world.engine_team();
        assert_eq!((world.size(), team.members().placement.nodes().len()), (ranks, 1 + ranks / RANKS_PER_NODE));
        for collective in [Collective::Barrier, Collective::Bcast, Collective::Allreduce] {
            let reduction = Reduction::Builtin(Datatype::F64, Op::Sum);
            let call = Call { element_bytes: 8, count: 1, reduction, ..Call::new(collective) };
            team.runtime().with(|engine| engine.choice(team.channel(), &call))?;
        }
        let last = team.runtime().launcher().unwrap().identity(allhands_transport::WorldRank(ranks as u32 - 1))?;
        assert_eq!(last.pid, std::process::id());
        // Code is left out, which all processes of a host share.
        let peak = memory("VmHWM") - memory("RssFile") + memory("VmPTE") - before;
        println!("measured {peak} {} {}", shared(), BARRIERS.load(Relaxed));
        // Leaving would wait for the others.
        std::mem::forget(world);
        Ok(())
    });
    let line = finished.stdout.lines().find_map(|line| line.strip_prefix("measured ")).unwrap();
    let figures: Vec<usize> = line.split(' ').map(|figure| figure.parse().unwrap()).collect();
    println!(
        "{by:>9}, {ranks:>6} ranks: {} KiB a rank, {} KiB a node, {} barriers",
        figures[0], figures[1], figures[2]
    );
    figures.try_into().unwrap()
}

#[test]
fn a_rank_takes_32_mib_at_most_and_a_node_64_more_and_the_barriers_do_not_grow() {
    for by in ["allgather", "launcher"] {
        let [small, .., full] = [1 << 10, 1 << 13, 1 << 15, FULL_SIZE].map(|ranks| measure(by, ranks));
        assert!(small[0] < full[0] && full[0] <= 32 << 10 && full[1] <= 64 << 10, "{by}: {full:?}");
        assert_eq!(small[2], full[2], "{by}: the barriers");
    }
}
