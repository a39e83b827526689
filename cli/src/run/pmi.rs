//! The launcher's side of PMI-1: a key-value store and a barrier, one line of `key=value` words each way.

use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use allhands_transport::bootstrap::pmi::{Line, MAX_LINE_BYTES, OWN_STORE, counted_out_key, desertion};

const MAX_NAME_BYTES: usize = 256;
const MAX_KEY_BYTES: usize = 64;
const MAX_VALUE_BYTES: usize = 1024;

/// The store holds this many values for each rank of the job.
const MAX_VALUES_PER_RANK: usize = 16 << 10;

/// Something that the supervisor must act on.
pub(super) enum Incident {
    Abort {
        rank: usize,
        code: i32,
    },
    Garbled {
        rank: usize,
        reason: String,
    },
    /// A barrier has failed because this rank is gone.
    Deserted {
        rank: usize,
    },
}

struct Client {
    socket: Option<UnixStream>,
    /// The start of a request whose end has not come.
    received: Vec<u8>,
}

pub(super) struct Server {
    clients: Vec<Client>,
    store_name: String,
    store: HashMap<String, String>,
    /// The ranks in the barrier.
    waiting: Vec<usize>,
    /// The first rank to have left, after which no barrier can complete.
    departed: Option<usize>,
    desertion_reported: bool,
    incidents: Vec<Incident>,
}

impl Server {
    /// Takes a non-blocking socket to each rank.
    pub(super) fn new(sockets: Vec<UnixStream>) -> Self {
        // MPICH learns from this key that all ranks share a node.
        let placement = ("PMI_process_mapping".to_owned(), format!("(vector,(0,1,{}))", sockets.len()));
        Self {
            clients: sockets.into_iter().map(|socket| Client { socket: Some(socket), received: Vec::new() }).collect(),
            store_name: format!("{OWN_STORE}{}", std::process::id()),
            store: HashMap::from([placement]),
            waiting: Vec::new(),
            departed: None,
            desertion_reported: false,
            incidents: Vec::new(),
        }
    }

    /// Each rank's socket, while it is open.
    pub(super) fn sockets(&self) -> Vec<Option<BorrowedFd<'_>>> {
        self.clients.iter().map(|client| client.socket.as_ref().map(AsFd::as_fd)).collect()
    }

    /// Whether the survivors have said that they go on without a rank.
    pub(super) fn is_counted_out(&self, rank: usize) -> bool {
        self.store.contains_key(&counted_out_key(rank))
    }

    pub(super) fn take_incidents(&mut self) -> Vec<Incident> {
        std::mem::take(&mut self.incidents)
    }

    /// Answers what a rank has sent, without waiting.
    pub(super) fn serve(&mut self, rank: usize) {
        if let Err(reason) = self.answer_requests(rank) {
            self.incidents.push(Incident::Garbled { rank, reason });
            self.clients[rank] = Client { socket: None, received: Vec::new() };
            self.depart(rank);
        }
    }

    /// Notes that a rank will enter no more barriers.
    pub(super) fn depart(&mut self, rank: usize) {
        self.departed.get_or_insert(rank);
        self.settle_barrier();
    }

    fn answer_requests(&mut self, rank: usize) -> Result<(), String> {
        let client = &mut self.clients[rank];
        let Some(socket) = &mut client.socket else { return Ok(()) };
        let mut buffer = [0; MAX_LINE_BYTES];
        match socket.read(&mut buffer) {
            Ok(count @ 1..) => client.received.extend_from_slice(&buffer[..count]),
            Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            // The barrier fails only when the rank is reaped, so that its status precedes those that it causes.
            _ => client.socket = None,
        }
        while let Some(end) = self.clients[rank].received.iter().position(|&byte| byte == b'\n') {
            let line: Vec<u8> = self.clients[rank].received.drain(..=end).collect();
            self.answer(rank, &line)?;
        }
        if self.clients[rank].received.len() > MAX_LINE_BYTES {
            return Err(format!("a line is longer than {MAX_LINE_BYTES} bytes"));
        }
        Ok(())
    }

    fn answer(&mut self, rank: usize, line: &[u8]) -> Result<(), String> {
        let line = Line::parse(line).map_err(|cause| cause.to_string())?;
        let required = |name| line.get(name).ok_or_else(|| format!("a request has no {name}="));
        let reply = match line.command() {
            "init" => {
                let code = if required("pmi_version")? == "1" { 0 } else { -1 };
                format!("response_to_init pmi_version=1 pmi_subversion=1 rc={code}")
            }
            "get_maxes" => {
                format!("maxes kvsname_max={MAX_NAME_BYTES} keylen_max={MAX_KEY_BYTES} vallen_max={MAX_VALUE_BYTES}")
            }
            "get_appnum" => "appnum appnum=0".to_owned(),
            "get_universe_size" => format!("universe_size size={}", self.clients.len()),
            "get_my_kvsname" => format!("my_kvsname kvsname={}", self.store_name),
            "put" => match self.put(required("kvsname")?, required("key")?, required("value")?) {
                Ok(()) => "put_result rc=0 msg=success".to_owned(),
                Err(reason) => format!("put_result rc=-1 msg={reason}"),
            },
            "get" => match (required("kvsname")? == self.store_name, self.store.get(required("key")?)) {
                (true, Some(value)) => format!("get_result rc=0 msg=success value={value}"),
                (true, None) => "get_result rc=-1 msg=key_not_found value=unknown".to_owned(),
                (false, _) => "get_result rc=-1 msg=kvsname_not_found value=unknown".to_owned(),
            },
            "barrier_in" if self.waiting.contains(&rank) => return Err("it entered one barrier twice".to_owned()),
            "barrier_in" => {
                self.waiting.push(rank);
                self.settle_barrier();
                return Ok(());
            }
            "abort" => {
                let code = line.get("exitcode").and_then(|code| code.parse().ok()).unwrap_or(1);
                self.incidents.push(Incident::Abort { rank, code });
                return Ok(());
            }
            "finalize" => {
                self.depart(rank);
                "finalize_ack".to_owned()
            }
            other => return Err(format!("this launcher does not serve the command {other:?}")),
        };
        self.reply(rank, &reply);
        Ok(())
    }

    fn put(&mut self, store_name: &str, key: &str, value: &str) -> Result<(), &'static str> {
        if store_name != self.store_name {
            Err("kvsname_not_found")
        } else if key.len() > MAX_KEY_BYTES {
            Err("key_too_long")
        } else if value.len() > MAX_VALUE_BYTES {
            Err("value_too_long")
        } else if self.store.len() >= MAX_VALUES_PER_RANK * self.clients.len() {
            Err("store_is_full")
        } else {
            self.store.insert(key.to_owned(), value.to_owned());
            Ok(())
        }
    }

    fn settle_barrier(&mut self) {
        let reply = match self.departed {
            None if self.waiting.len() == self.clients.len() => "barrier_out".to_owned(),
            Some(rank) if !self.waiting.is_empty() => {
                if !std::mem::replace(&mut self.desertion_reported, true) {
                    self.incidents.push(Incident::Deserted { rank });
                }
                format!("barrier_out rc=-1 msg={}", desertion(rank))
            }
            _ => return,
        };
        std::mem::take(&mut self.waiting).into_iter().for_each(|rank| self.reply(rank, &reply));
    }

    fn reply(&mut self, rank: usize, reply: &str) {
        let Some(socket) = &self.clients[rank].socket else { return };
        let line = format!("cmd={reply}\n");
        // A rank awaits each reply before its next request, so the socket always has room. A dead rank's error
        // needs no handling here: it is about to be reaped.
        if rustix::io::write(socket, line.as_bytes()) == Err(rustix::io::Errno::AGAIN) {
            self.incidents.push(Incident::Garbled { rank, reason: "it does not read its replies".to_owned() });
            self.clients[rank].socket = None;
        }
    }
}
