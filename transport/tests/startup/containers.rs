//! Namespaces and other users. These need root, and `ci/cluster/containers` runs them.

use crate::launcher::{as_child, assert_done, launch, launch_wrapping_last};
use crate::threads::start;
use crate::{greet, join};
use allhands_transport::job::Bootstrap;
use allhands_transport::settings::Environment;
use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketType, sockopt};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::OnceLock;

#[test]
#[ignore = "needs root"]
fn a_rank_in_another_container_is_on_another_node() {
    as_child(|_| {
        let job = join(Bootstrap::Launcher, Environment::from_process(), &[]).unwrap();
        greet(&job);
        assert_eq!(job.seats.iter().map(|seat| seat.node).collect::<Vec<_>>(), [0, 0, 1]);
        assert_eq!(job.network.unwrap().name(), "ofi:tcp");
    });
    for wrapper in ["unshare --pid --fork --mount-proc", "unshare --pid --fork", "unshare --ipc"] {
        let test = "containers::a_rank_in_another_container_is_on_another_node";
        assert_done(&launch_wrapping_last(test, 3, &[("ALLHANDS_TRANSPORT", "ofi:tcp")], wrapper));
    }
}

#[test]
#[ignore = "needs root"]
fn a_rank_that_may_not_read_its_peers_turns_pulling_off() {
    as_child(|_| {
        let job = join(Bootstrap::Launcher, Environment::from_process(), &[]).unwrap();
        greet(&job);
        assert_eq!((job.node.size(), job.node.can_pull()), (3, std::env::var_os("PULLS").is_some()));
    });
    let test = "containers::a_rank_that_may_not_read_its_peers_turns_pulling_off";
    assert_done(&launch(test, 3, &[("PULLS", "1")]));
    assert_done(&launch_wrapping_last(test, 3, &[], "unshare --user --map-root-user"));
}

/// Connects as `nobody` to each socket on which this process listens.
fn connect_as_stranger() -> Vec<OwnedFd> {
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap();
    let numbers = descriptors.map(|entry| entry.unwrap().file_name().to_str().unwrap().parse().unwrap());
    // SAFETY: the descriptors are only queried, so one that has been closed merely gives an error.
    let sockets = numbers.map(|number| unsafe { BorrowedFd::borrow_raw(number) });
    let listeners = sockets.filter(|socket| sockopt::socket_acceptconn(socket) == Ok(true));
    let addresses: Vec<SocketAddrUnix> =
        listeners.filter_map(|socket| net::getsockname(socket).ok()?.try_into().ok()).collect();
    let connect = |address| {
        let socket = net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None).unwrap();
        net::connect(&socket, address).unwrap();
        socket
    };
    std::thread::scope(|scope| {
        let stranger = scope.spawn(|| {
            rustix::thread::set_thread_uid(rustix::thread::Uid::from_raw(65534)).unwrap();
            addresses.iter().map(connect).collect()
        });
        stranger.join().unwrap()
    })
}

#[test]
#[ignore = "needs root"]
fn another_user_is_sent_away_unheard() {
    as_child(|_| {
        let strangers = OnceLock::new();
        let jobs = start(2, |rank, bootstrap| {
            let Bootstrap::Allgather { size, allgather, .. } = bootstrap else { unreachable!() };
            // After the first allgather both ranks listen, and neither has connected yet.
            let allgather = &mut |own: &[u8], all: &mut [u8]| {
                allgather(own, all).map(|()| _ = strangers.get_or_init(connect_as_stranger))
            };
            join(Bootstrap::Allgather { rank, size, allgather }, Environment::default(), &[])
        });
        // The strangers say nothing, so a leader that listened to them would still be waiting.
        assert!(jobs.iter().all(Result::is_ok));
        assert_eq!(strangers.get().unwrap().len(), 2);
        for stranger in strangers.get().unwrap() {
            assert!(matches!(
                net::recv(stranger, &mut [0], RecvFlags::empty()),
                Ok((0, _)) | Err(rustix::io::Errno::CONNRESET)
            ));
        }
    });
    assert_done(&launch("containers::another_user_is_sent_away_unheard", 1, &[]));
}
