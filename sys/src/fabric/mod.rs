//! libfabric, opened at run time.
//!
//! The library exports only discovery and `fi_fabric`. Every other call is a jump through an object's table.

#[allow(missing_docs, non_camel_case_types, clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings {
    use super::opaque::*;
    use libc::iovec;
    include!("bindings.rs");
}
#[cfg(test)]
mod layout;

pub use bindings::*;

use crate::symbol::symbol;
use libloading::os::unix::{Library as Handle, RTLD_LOCAL, RTLD_NOW};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::{fmt, mem, ptr};

/// What the tables mention and the transport never touches.
#[allow(missing_docs, non_camel_case_types)]
pub mod opaque {
    macro_rules! opaque {
        ($($name:ident)*) => { $(#[repr(C)] pub struct $name([u8; 0]);)* };
    }
    opaque!(fi_atomic_attr fi_av_set_attr fi_cntr_attr fi_collective_attr fi_eq_attr fi_ioc fi_mr_attr fi_msg_atomic);
    opaque!(fi_ops_collective fi_ops_ep fi_ops_tagged fi_device_attr fi_link_attr fi_poll_attr fi_wait_attr);
    opaque!(fid_av_set fid_cntr fid_eq fid_mc fid_pep fid_poll fid_stx fid_wait);
    pub type fi_collective_op = std::ffi::c_uint;
}

/// A release of libfabric, or of its interface: the major and the minor number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u16, pub u16);

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

/// The first interface whose layouts [`Library::open`] binds.
const OLDEST: Version = Version(1, 9);

/// It has the same layouts, and below it EFA leaves its hardware's RDMA off.
const PREFERRED: Version = Version(1, 18);

const FILE: &str = "libfabric.so.1";

/// Why libfabric cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "cannot load {FILE}: {0}; install libfabric 1.9 or later (package libfabric1 on Debian and Ubuntu, libfabric \
     elsewhere), or add its folder to LD_LIBRARY_PATH"
)]
pub struct LoadError(String);

/// The exported functions, as their manual pages describe them. The library is never unloaded.
#[allow(missing_docs)]
pub struct Library {
    pub version: Version,
    pub fi_getinfo:
        unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int,
    pub fi_freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub fi_dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub fi_fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    pub fi_strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Library {
    /// Loads the library and its providers, and leaves the program's signal handlers as they were.
    pub fn open() -> Result<Self, LoadError> {
        let _handlers = SavedHandlers::new();
        // SAFETY: libfabric's initialisers ask nothing of the caller.
        let handle = unsafe { Handle::open(Some(FILE), RTLD_NOW | RTLD_LOCAL) };
        let handle = handle.map_err(|cause| LoadError(cause.to_string()))?.into_raw();
        // SAFETY: each field has the type that the header gives that version of the symbol.
        let library = unsafe {
            let fi_version: unsafe extern "C" fn() -> u32 =
                symbol(handle, "fi_version", "FABRIC_1.0").map_err(LoadError)?;
            let version = fi_version();
            Self {
                version: Version((version >> 16) as u16, version as u16),
                fi_getinfo: symbol(handle, "fi_getinfo", "FABRIC_1.3").map_err(LoadError)?,
                fi_freeinfo: symbol(handle, "fi_freeinfo", "FABRIC_1.3").map_err(LoadError)?,
                fi_dupinfo: symbol(handle, "fi_dupinfo", "FABRIC_1.3").map_err(LoadError)?,
                fi_fabric: symbol(handle, "fi_fabric", "FABRIC_1.1").map_err(LoadError)?,
                fi_strerror: symbol(handle, "fi_strerror", "FABRIC_1.0").map_err(LoadError)?,
            }
        };
        // The first query loads the providers. One for a version from the future does nothing else.
        let mut none = ptr::null_mut();
        // SAFETY: null stands for no node, service or hints, and freeing an empty list is allowed.
        unsafe {
            (library.fi_getinfo)(u32::MAX, ptr::null(), ptr::null(), 0, ptr::null(), &mut none);
            (library.fi_freeinfo)(none);
        }
        Ok(library)
    }

    /// The interface to ask for, as `fi_getinfo` takes it.
    pub fn interface(&self) -> u32 {
        let Version(major, minor) = if self.version >= PREFERRED { PREFERRED } else { OLDEST };
        u32::from(major) << 16 | u32::from(minor)
    }

    /// The text of a status of either sign.
    pub fn describe(&self, status: isize) -> String {
        // SAFETY: any number gives a static string.
        unsafe { CStr::from_ptr((self.fi_strerror)(status.unsigned_abs() as c_int)) }.to_string_lossy().into_owned()
    }
}

/// Puts the handlers back when dropped. Merely loading the PSM providers' libraries takes over six signals.
struct SavedHandlers(Vec<(c_int, libc::sigaction)>);

impl SavedHandlers {
    fn new() -> Self {
        Self((1..=libc::SIGSYS).map(|signal| (signal, Self::current(signal))).collect())
    }

    fn current(signal: c_int) -> libc::sigaction {
        // SAFETY: zeros are a valid action, and without a new action the call only reads.
        unsafe {
            let mut action = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action
        }
    }
}

impl Drop for SavedHandlers {
    fn drop(&mut self) {
        for (signal, action) in &self.0 {
            if Self::current(*signal).sa_sigaction != action.sa_sigaction {
                // SAFETY: this action was in force a moment ago.
                unsafe { libc::sigaction(*signal, action, ptr::null_mut()) };
            }
        }
    }
}
