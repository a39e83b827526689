//! Whether a host's ports reach each other.
//!
//! Their addresses do not tell: separate InfiniBand subnets often keep the default prefix, and separate IP subnets may
//! or may not be routed. So the rank sends itself datagrams between them. A wrong "no" costs only speed.

use super::address::{Address, route};
use super::bounds::POLL_BATCH;
use super::datagram::Datagrams;
use super::nic::Nic;
use super::port::Choice;
use super::survey::Devices;
use super::work::Work;
use crate::network::{Options, Remote};
use allhands_sys::verbs::{IBV_WC_SUCCESS, ibv_wc};
use std::time::Duration;

/// How many datagrams must be lost, and the pause after each. A switch takes microseconds.
const ATTEMPTS: usize = 32;
const PAUSE: Duration = Duration::from_millis(1);

struct End {
    // Dropped before the NIC.
    datagrams: Datagrams,
    nic: Nic,
}

/// Whether the first port and each of the others reach each other. Ports that will not open are left out.
pub(super) fn ports_meet(devices: &Devices, choices: &[Choice], options: &Options) -> bool {
    let mut ends = choices.iter().filter_map(|choice| {
        let nic = Nic::open(devices, choice.clone(), 0).ok()?;
        Some(End { datagrams: Datagrams::new(&nic, options.job_key).ok()?, nic })
    });
    let Some(mut first) = ends.next() else { return true };
    ends.all(|mut other| first.reaches(&mut other) && other.reaches(&mut first))
}

impl End {
    fn reaches(&mut self, other: &mut Self) -> bool {
        let number = other.datagrams.queue_pair.number();
        let address = Address::new(&other.nic.choice, number, 0, Remote::default(), "");
        let Ok(route) = route(&self.nic.choice, &address) else { return false };
        let message = fastrand::u64(..).to_ne_bytes();
        for _ in 0..ATTEMPTS {
            if self.datagrams.send(&self.nic, &route, number, &message).is_err() {
                return false;
            }
            std::thread::sleep(PAUSE);
            self.has_heard(&message);
            if other.has_heard(&message) {
                return true;
            }
        }
        false
    }

    /// Takes the completions that are there.
    fn has_heard(&mut self, message: &[u8]) -> bool {
        let (mut batch, mut has_heard) = ([ibv_wc::default(); POLL_BATCH], false);
        // SAFETY: the batch has room for as many as are asked for.
        let count =
            unsafe { (self.nic.driver.poll_cq)(self.nic.completions.raw(), POLL_BATCH as i32, batch.as_mut_ptr()) };
        for completion in batch[..count.max(0) as usize].iter().filter(|it| it.status == IBV_WC_SUCCESS) {
            match Work::decode(completion.wr_id) {
                Work::GreetingSend(slot) => self.datagrams.sent(slot),
                Work::GreetingReceive(buffer) => {
                    // SAFETY: the receive has completed, and is posted again only afterwards.
                    has_heard |= unsafe { self.datagrams.received(buffer, completion.byte_len) } == message;
                    _ = self.datagrams.listen(&self.nic, buffer);
                }
                Work::Send { .. } | Work::Receive(_) => {}
            }
        }
        has_heard
    }
}
