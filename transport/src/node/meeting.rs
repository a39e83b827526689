//! How the ranks of a node come to hold each other's memory.
//!
//! Each sends its descriptor to the node's first rank, the *leader*, which sends the whole set back. The sockets have
//! abstract names, so no file is left behind. Anyone can connect to such a name, so both ends ask the kernel who is at
//! the other before a descriptor moves.

use super::memory::{Heap, MemoryFile, whole_pages};
use super::{Member, Node, read_process};
use crate::{Error, Result, WorldRank};
use bytemuck::{Pod, Zeroable};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};

/// Descriptors in one message. Each is acknowledged before the next, because those in flight count against a limit
/// that all of a user's processes share.
const BATCH: usize = 64;

/// How long the leader waits before it checks that the missing ranks are still coming.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// What travels beside a rank's descriptor.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Greeting {
    job_key: u64,
    rank: u32,
    pid: u32,
    token_address: u64,
    token: u64,
}

/// All that a rank needs in order to meet its node, gathered while a failure can still be told to the others.
pub(crate) struct Meeting {
    name: u64,
    segment_bytes: usize,
    file: MemoryFile,
    /// Only the leader accepts on it. On any rank, it is open for as long as that rank still means to take part.
    listener: OwnedFd,
    socket: OwnedFd,
    token: Arc<u64>,
}

/// A node whose ranks have yet to agree on pulling.
pub(crate) struct Met {
    pub(crate) node: Node,
    greetings: Vec<Greeting>,
    /// Peers read this until all have agreed.
    _token: Arc<u64>,
}

impl Meeting {
    /// `name` and `token` are random.
    pub(crate) fn prepare(segment_bytes: usize, name: u64, token: u64) -> Result<Self> {
        let file = MemoryFile::create(whole_pages(segment_bytes)?)?;
        let listener = socket(SocketFlags::NONBLOCK)?;
        net::bind(&listener, &address(name))
            .and_then(|()| net::listen(&listener, i32::MAX))
            .map_err(|cause| Error::refused("listen for the node's other ranks", cause))?;
        let socket = socket(SocketFlags::empty())?;
        Ok(Self { name, segment_bytes, file, listener, socket, token: Arc::new(token) })
    }

    /// What other ranks need in order to find this one.
    pub(crate) fn name(&self) -> u64 {
        self.name
    }

    /// Meets the other `ranks`. If one fails or dies here, the others get [`Error::Lost`].
    pub(crate) fn hold(
        self,
        job_key: u64,
        ranks: &[WorldRank],
        index: usize,
        name_of: &dyn Fn(WorldRank) -> Result<u64>,
    ) -> Result<Met> {
        let (pid, token_address) = (std::process::id(), Arc::as_ptr(&self.token) as u64);
        let own = Greeting { job_key, rank: ranks[index].0, pid, token_address, token: *self.token };
        let (greetings, mut files) =
            if index == 0 { self.lead(own, ranks, name_of)? } else { self.follow(own, ranks, name_of(ranks[0])?)? };
        // The duplicate is closed first: closing it later would drop the claim.
        files[index] = self.file;
        files[index].claim()?;
        let member = |(greeting, file): (&Greeting, MemoryFile)| {
            let segment = file.map_segment(0, self.segment_bytes)?;
            let is_here = greeting.pid == pid;
            Ok(Member { pid: greeting.pid, is_here, is_dead: false.into(), file: Arc::new(file), segment })
        };
        let node = Node {
            index,
            ranks: ranks.into(),
            members: greetings.iter().zip(files).map(member).collect::<Result<_>>()?,
            segment_bytes: self.segment_bytes,
            heap: Arc::new(Mutex::new(Heap::new(whole_pages(self.segment_bytes)?))),
            can_pull: false,
            is_crowded: false,
        };
        Ok(Met { node, greetings, _token: self.token })
    }

    fn lead(
        &self,
        own: Greeting,
        ranks: &[WorldRank],
        name_of: &dyn Fn(WorldRank) -> Result<u64>,
    ) -> Result<(Vec<Greeting>, Vec<MemoryFile>)> {
        let followers = &ranks[1..];
        let mut arrivals: Vec<Option<(Greeting, MemoryFile, OwnedFd)>> = followers.iter().map(|_| None).collect();
        while let Some(missing) = arrivals.iter().position(Option::is_none) {
            let Some(connection) = self.accept()? else {
                check_coming(followers[missing], name_of(followers[missing])?)?;
                continue;
            };
            // A rank that hangs up early is found missing in a later turn.
            if let Some((greetings, mut files)) = receive(&connection, 1)?
                && let [greeting] = greetings[..]
                && greeting.job_key == own.job_key
                && let Ok(place) = followers.binary_search(&WorldRank(greeting.rank))
            {
                arrivals[place] = Some((greeting, files.remove(0), connection));
            }
        }
        let duplicate =
            rustix::io::fcntl_dupfd_cloexec(&self.file.0, 0).map_err(|cause| Error::refused(SHARE, cause))?;
        let (mut greetings, mut files, mut connections) = (vec![own], vec![MemoryFile(duplicate.into())], Vec::new());
        for (greeting, file, connection) in arrivals.into_iter().flatten() {
            greetings.push(greeting);
            files.push(file);
            connections.push(connection);
        }
        for (&peer, connection) in followers.iter().zip(&connections) {
            for (greetings, files) in greetings.chunks(BATCH).zip(files.chunks(BATCH)) {
                send(connection, peer, bytemuck::cast_slice(greetings), files)?;
                if !matches!(retry_on_intr(|| net::recv(connection, &mut [0], RecvFlags::empty())), Ok((1, _))) {
                    return Err(left(peer));
                }
            }
        }
        Ok((greetings, files))
    }

    fn follow(&self, own: Greeting, ranks: &[WorldRank], name: u64) -> Result<(Vec<Greeting>, Vec<MemoryFile>)> {
        let leader = ranks[0];
        retry_on_intr(|| net::connect(&self.socket, &address(name))).map_err(|cause| broken(leader, cause))?;
        if !is_same_user(&self.socket) {
            return Err(Error::system(SHARE, format_args!("world rank {leader} belongs to another user")));
        }
        send(&self.socket, leader, bytemuck::bytes_of(&own), std::slice::from_ref(&self.file))?;
        let (mut greetings, mut files) = (Vec::new(), Vec::new());
        for batch in ranks.chunks(BATCH) {
            let (more_greetings, more_files) = receive(&self.socket, batch.len())?.ok_or_else(|| left(leader))?;
            greetings.extend(more_greetings);
            files.extend(more_files);
            send(&self.socket, leader, &[1], &[])?;
        }
        Ok((greetings, files))
    }

    /// The next connection from this user, unless none comes for a while.
    fn accept(&self) -> Result<Option<OwnedFd>> {
        let mut listener = [PollFd::new(&self.listener, PollFlags::IN)];
        match poll(&mut listener, Some(&PATIENCE)).and_then(|_| net::accept_with(&self.listener, SocketFlags::CLOEXEC))
        {
            Ok(connection) => Ok(Some(connection).filter(is_same_user)),
            Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => Ok(None),
            Err(cause) => Err(Error::refused(SHARE, cause)),
        }
    }
}

impl Met {
    /// Whether this rank finds every peer's token by a cross-process read. Yama, seccomp and user namespaces may
    /// refuse that for some pairs and not for others.
    pub(crate) fn prove_pull(&self) -> bool {
        self.greetings.iter().all(|peer| {
            let mut token = !peer.token;
            // SAFETY: `token` is eight writable bytes that nothing else uses.
            let outcome = unsafe { read_process(peer.pid, peer.token_address, (&raw mut token).cast(), 8) };
            outcome.is_ok() && token == peer.token
        })
    }
}

const SHARE: &str = "share memory with the node's other ranks";

fn socket(flags: SocketFlags) -> Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags | SocketFlags::CLOEXEC, None)
        .map_err(|cause| Error::refused(SHARE, cause))
}

fn address(name: u64) -> SocketAddrUnix {
    SocketAddrUnix::new_abstract_name(format!("allhands-{name:016x}").as_bytes()).expect("the name is short")
}

fn check_coming(peer: WorldRank, name: u64) -> Result<()> {
    match net::connect(socket(SocketFlags::NONBLOCK)?, &address(name)) {
        Err(Errno::CONNREFUSED) => Err(left(peer)),
        _ => Ok(()),
    }
}

fn is_same_user(connection: &OwnedFd) -> bool {
    // Not rustix's call, whose result cannot hold the zero pid of a process in another namespace.
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: `peer` is writable for `length` bytes.
    let status = unsafe {
        libc::getsockopt(
            connection.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut length,
        )
    };
    status == 0 && peer.uid == rustix::process::geteuid().as_raw()
}

fn send(connection: &OwnedFd, peer: WorldRank, bytes: &[u8], files: &[MemoryFile]) -> Result<()> {
    let descriptors: Vec<BorrowedFd> = files.iter().map(|file| file.0.as_fd()).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(BATCH))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(files.is_empty() || control.push(SendAncillaryMessage::ScmRights(&descriptors)), "a batch fits");
    retry_on_intr(|| net::sendmsg(connection, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL))
        .map(drop)
        .map_err(|cause| broken(peer, cause))
}

/// Exactly `count` greetings with their files, or nothing if the peer hung up or sent something else.
fn receive(connection: &OwnedFd, count: usize) -> Result<Option<(Vec<Greeting>, Vec<MemoryFile>)>> {
    let mut greetings = vec![Greeting::zeroed(); count];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(BATCH))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut data = [IoSliceMut::new(bytemuck::cast_slice_mut(&mut greetings))];
    let message = match retry_on_intr(|| net::recvmsg(connection, &mut data, &mut control, RecvFlags::CMSG_CLOEXEC)) {
        Ok(message) => message,
        Err(Errno::CONNRESET) => return Ok(None),
        Err(cause) => return Err(Error::refused(SHARE, cause)),
    };
    let mut files = Vec::new();
    for part in control.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = part {
            files.extend(descriptors.map(|descriptor| MemoryFile(descriptor.into())));
        }
    }
    // The kernel drops the descriptors that it has no numbers for, and says only this.
    if message.flags.contains(ReturnFlags::CTRUNC) {
        return Err(Error::refused(SHARE, Errno::MFILE));
    }
    Ok((message.bytes == count * size_of::<Greeting>() && files.len() == count).then_some((greetings, files)))
}

fn left(peer: WorldRank) -> Error {
    Error::Lost { peer, reason: "it left while its node was being set up".to_owned() }
}

fn broken(peer: WorldRank, cause: Errno) -> Error {
    match cause {
        Errno::CONNREFUSED | Errno::CONNRESET | Errno::PIPE => left(peer),
        _ => Error::refused(SHARE, cause),
    }
}
