//! An open port: its protection domain, its one completion queue, and registration.

use super::address::Route;
use super::bounds::{ENDPOINT_LOCKED_BYTES, OTHER_COMPLETIONS};
use super::handle::{Handle, check, text};
use super::port::Choice;
use super::survey::Devices;
use crate::network::Access;
use crate::{Error, Result};
use allhands_sys::verbs::*;
use rustix::process::{Resource, getrlimit};
use std::ffi::c_int;
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;

/// The most gets and atomics in flight on a connection that is asked of a NIC.
const MAX_READS: c_int = 16;

/// Soft-RoCE renews its count of retries only when a whole request gets through, so a few dropped packets in one long
/// write look like a dead peer. Its writes are cut into pieces of this many packets.
const SOFT_ROCE_PACKETS: usize = 8;
const SOFT_ROCE_VENDOR: u32 = 0xff_ffff;

/// The driver's entry points on the data path.
pub(super) struct Driver {
    pub(super) post_send: unsafe extern "C" fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int,
    pub(super) post_recv: unsafe extern "C" fn(*mut ibv_qp, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int,
    pub(super) post_srq_recv: unsafe extern "C" fn(*mut ibv_srq, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int,
    pub(super) poll_cq: unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int,
}

/// An asynchronous event, already acknowledged.
pub(super) enum Alarm {
    /// The queue pair with this number has failed.
    QueuePair(u32, String),
    PortActive(bool),
    Fatal(String),
}

pub(super) struct Nic {
    pub(super) library: &'static Library,
    pub(super) driver: Driver,
    pub(super) choice: Choice,
    /// The vendor's numbers and the firmware's version.
    pub(super) model: String,
    /// What all users of the device share.
    pub(super) max_queue_pairs: usize,
    /// The receives for which the completion queue has room.
    pub(super) receives: usize,
    pub(super) atomics: bool,
    pub(super) reads: u8,
    /// The longest write that should be one request.
    pub(super) piece_bytes: usize,
    pub(super) completions: Handle<ibv_cq>,
    pub(super) domain: Handle<ibv_pd>,
    context: Handle<ibv_context>,
}

impl Nic {
    pub(super) fn open(devices: &Devices, choice: Choice, receives: usize) -> Result<Self> {
        let library = devices.library;
        let (context, attributes) = devices.open(&choice.port.device).map_err(refused("open the device"))?;
        let operations = &context.ops;
        let (Some(post_send), Some(post_recv), Some(post_srq_recv), Some(poll_cq)) =
            (operations.post_send, operations.post_recv, operations.post_srq_recv, operations.poll_cq)
        else {
            return Err(Error::Unavailable("its driver cannot post to a shared receive queue".into()));
        };
        // SAFETY: the context keeps its descriptor open.
        rustix::io::ioctl_fionbio(unsafe { BorrowedFd::borrow_raw(context.async_fd) }, true)
            .map_err(|cause| Error::system("watch the device's events", cause))?;
        // SAFETY: the context is open, and is dropped after what is made from it.
        let domain = unsafe { Handle::new((library.ibv_alloc_pd)(context.raw()), library.ibv_dealloc_pd) }
            .map_err(refused("make a protection domain"))?;
        let room = (attributes.max_cqe as usize).saturating_sub(OTHER_COMPLETIONS);
        let receives = receives.min(attributes.max_srq_wr as usize).min(room);
        let entries = (OTHER_COMPLETIONS + receives) as c_int;
        // SAFETY: likewise.
        let completions = unsafe {
            let queue = (library.ibv_create_cq)(context.raw(), entries, null_mut(), null_mut(), 0);
            Handle::new(queue, library.ibv_destroy_cq)
        }
        .map_err(refused("make a completion queue"))?;
        let piece_bytes = match attributes.vendor_id {
            SOFT_ROCE_VENDOR => SOFT_ROCE_PACKETS * (128 << choice.port.mtu),
            _ => choice.port.max_message as usize,
        };
        // SAFETY: the version is a C string.
        let firmware = unsafe { text(attributes.fw_ver.as_ptr()) };
        Ok(Self {
            library,
            model: format!(
                "vendor {:#x}, part {}, firmware {firmware:?}",
                attributes.vendor_id, attributes.vendor_part_id
            ),
            max_queue_pairs: attributes.max_qp as usize,
            receives,
            piece_bytes,
            driver: Driver { post_send, post_recv, post_srq_recv, poll_cq },
            choice,
            atomics: attributes.atomic_cap != IBV_ATOMIC_NONE,
            reads: attributes.max_qp_rd_atom.min(attributes.max_qp_init_rd_atom).min(MAX_READS) as u8,
            completions,
            domain,
            context,
        })
    }

    /// # Safety
    /// The memory stays mapped, and this NIC open, while the registration lives.
    pub(super) unsafe fn register(
        &self,
        start: *mut u8,
        bytes: usize,
        rights: ibv_access_flags,
    ) -> Result<Handle<ibv_mr>> {
        let (domain, rights) = (self.domain.raw(), rights | IBV_ACCESS_LOCAL_WRITE);
        // SAFETY: the caller's promise.
        unsafe {
            // Only the newer call takes relaxed ordering. It drops that wish where the kernel does not know it.
            let region = match self.library.ibv_reg_mr_iova2 {
                Some(register) => register(domain, start.cast(), bytes, start as u64, rights),
                None => (self.library.ibv_reg_mr)(domain, start.cast(), bytes, rights & !IBV_ACCESS_RELAXED_ORDERING),
            };
            Handle::new(region, self.library.ibv_dereg_mr)
        }
        .map_err(|cause| explain(&format!("register {} KiB with the NIC", bytes.div_ceil(1024)), &cause, bytes))
    }

    pub(super) fn remote_rights(&self, access: Access) -> ibv_access_flags {
        let atomic = if self.atomics { IBV_ACCESS_REMOTE_ATOMIC } else { 0 };
        match access {
            Access::Local => 0,
            Access::RemoteWrite => IBV_ACCESS_REMOTE_WRITE,
            Access::RemoteAll => IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | atomic,
        }
    }

    pub(super) fn address_vector(&self, route: &Route) -> ibv_ah_attr {
        let grh = route.global.map(|global| ibv_global_route {
            dgid: ibv_gid { raw: global.gid.octets() },
            flow_label: 0,
            sgid_index: global.source_index,
            hop_limit: global.hop_limit,
            traffic_class: global.traffic_class,
        });
        ibv_ah_attr {
            is_global: grh.is_some().into(),
            grh: grh.unwrap_or_default(),
            dlid: route.lid,
            sl: route.service_level,
            port_num: self.choice.port.number,
            ..Default::default()
        }
    }

    /// Takes the next asynchronous event that matters. This is a system call.
    pub(super) fn next_alarm(&self) -> Option<Alarm> {
        let mut event = ibv_async_event::default();
        // SAFETY: the event's type says which member of its union is set, and what that points to cannot be destroyed
        // before the acknowledgement.
        unsafe {
            loop {
                check((self.library.ibv_get_async_event)(self.context.raw(), &mut event)).ok()?;
                let name = text((self.library.ibv_event_type_str)(event.event_type));
                let alarm = match event.event_type {
                    IBV_EVENT_QP_FATAL | IBV_EVENT_QP_REQ_ERR | IBV_EVENT_QP_ACCESS_ERR => {
                        Some(Alarm::QueuePair((*event.element.qp).qp_num, name))
                    }
                    IBV_EVENT_PORT_ACTIVE | IBV_EVENT_PORT_ERR => (event.element.port_num
                        == c_int::from(self.choice.port.number))
                    .then_some(Alarm::PortActive(event.event_type == IBV_EVENT_PORT_ACTIVE)),
                    IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR | IBV_EVENT_DEVICE_FATAL => Some(Alarm::Fatal(name)),
                    _ => None,
                };
                (self.library.ibv_ack_async_event)(&mut event);
                if alarm.is_some() {
                    return alarm;
                }
            }
        }
    }

    /// What a failed completion says.
    pub(super) fn describe(&self, completion: &ibv_wc) -> String {
        // SAFETY: the library returns a static string for any status.
        let status = unsafe { text((self.library.ibv_wc_status_str)(completion.status)) };
        let meaning = match completion.status {
            IBV_WC_RETRY_EXC_ERR => "it has died or its link is cut",
            IBV_WC_REM_ACCESS_ERR => "it refused an access outside its registered memory",
            _ => "the connection failed",
        };
        format!("{meaning} ({}: {status}, vendor code {:#x})", self.choice.port, completion.vendor_err)
    }
}

/// Turns the failure of a call that may pin a queue's memory into an error.
pub(super) fn refused(purpose: &str) -> impl Fn(io::Error) -> Error {
    move |cause| explain(purpose, &cause, 0)
}

/// The same for making a queue pair, of which the device may also have none left.
pub(super) fn refused_queue_pair(purpose: &str, nic: &Nic) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let hint =
            format!(" (other programs may have used up the device's {} queue pairs, max_qp)", nic.max_queue_pairs);
        let hint = if cause.raw_os_error() == Some(libc::ENOMEM) { &hint } else { "" };
        explain(&format!("{purpose}{hint}"), &cause, 0)
    }
}

/// Names the locked-memory limit where it can be the cause: the system only says that memory is short.
fn explain(purpose: &str, cause: &io::Error, bytes: usize) -> Error {
    let short = matches!(cause.raw_os_error(), Some(libc::ENOMEM | libc::EPERM | libc::EAGAIN));
    let Some(limit) = getrlimit(Resource::Memlock).current.filter(|_| short) else {
        return Error::system(purpose, cause);
    };
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let pinned = status.lines().find_map(|line| line.strip_prefix("VmPin:")?.split_whitespace().next()?.parse().ok());
    let need = (pinned.unwrap_or(0usize) + bytes.div_ceil(1024)).max(ENDPOINT_LOCKED_BYTES / 1024);
    Error::System(format!(
        "cannot {purpose}: {cause}. The locked-memory limit is {} KiB and this rank needs about {need} KiB; raise \
         it with `ulimit -l unlimited`, or under Slurm with LimitMEMLOCK=infinity in slurmd's service and \
         PropagateResourceLimitsExcept=MEMLOCK in slurm.conf",
        limit / 1024
    ))
}
