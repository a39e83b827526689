//! PMIx, as offered by Open MPI's `mpirun` and `srun --mpi=pmix`.
//!
//! libpmix counts its initialisations, so this client can share it with an MPI in the same process. The MPI must start
//! first: Open MPI 5 fails to start once anything else has initialised libpmix.

use super::{Launched, Store};
use crate::{Error, Result, WorldRank};
use allhands_sys::pmix::{self, Library, pmix_info_t, pmix_proc_t, pmix_status_t, pmix_value_t};
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

struct Client {
    library: Library,
    own: pmix_proc_t,
}

pub(super) fn connect() -> Result<Launched> {
    let library = Library::open().map_err(|cause| {
        Error::Unavailable(format!(
            "the launcher speaks PMIx, but its library cannot be loaded ({cause}): install libpmix2, add the \
             launcher's own lib folder to LD_LIBRARY_PATH, or use `srun --mpi=pmi2`"
        ))
    })?;
    let mut client = Client { library, own: pmix_proc_t::default() };
    // SAFETY: the process name is writable, and no directives are passed.
    let status = unsafe { (client.library.init)(&mut client.own, null_mut(), 0) };
    client.check("connect to the launcher", status)?;
    let key = CStr::from_bytes_with_nul(pmix::PMIX_JOB_SIZE).expect("a C string");
    // SAFETY: `read` passes a value of the type asked for.
    let size = client.read(pmix::PMIX_RANK_WILDCARD, key, pmix::PMIX_UINT32, |value| unsafe { value.data.uint32 })?;
    Ok(Launched { rank: WorldRank(client.own.rank), size, store: Box::new(client) })
}

impl Client {
    fn check(&self, purpose: &str, status: pmix_status_t) -> Result<()> {
        if status == pmix::PMIX_SUCCESS as pmix_status_t {
            return Ok(());
        }
        // SAFETY: the library returns a static string for any status.
        let cause = unsafe { CStr::from_ptr((self.library.error_string)(status)) };
        Err(Error::Launcher(format!("PMIx cannot {purpose}: {}", cause.to_string_lossy())))
    }

    /// Fetches a value, and lets `take` have what it points to.
    fn read<T>(&self, rank: u32, key: &CStr, kind: u32, take: impl FnOnce(&pmix_value_t) -> T) -> Result<T> {
        let purpose = format!("read {key:?} of rank {rank}");
        let mut pointer = null_mut();
        // SAFETY: the name and the key outlive the call, and no directives are passed.
        let status =
            unsafe { (self.library.get)(&pmix_proc_t { rank, ..self.own }, key.as_ptr(), null(), 0, &mut pointer) };
        self.check(&purpose, status)?;
        // SAFETY: on success the pointer is null or a value from malloc, which is now ours.
        let taken = unsafe { pointer.as_ref() }.filter(|value| u32::from(value.type_) == kind).map(take);
        // SAFETY: as above, and nothing refers to it any more.
        unsafe { libc::free(pointer.cast()) };
        taken.ok_or_else(|| Error::Launcher(format!("PMIx cannot {purpose}: it has the wrong type")))
    }
}

fn own_key(key: &str) -> CString {
    CString::new(format!("allhands.{key}")).expect("rounds have plain names")
}

impl Store for Client {
    fn put(&mut self, key: &str, bytes: &[u8]) -> Result<()> {
        let mut value = pmix_value_t { type_: pmix::PMIX_BYTE_OBJECT as _, ..Default::default() };
        value.data.bo = pmix::pmix_byte_object_t { bytes: bytes.as_ptr().cast_mut().cast(), size: bytes.len() };
        // SAFETY: the library only copies the key and the bytes, which outlive the call.
        let status = unsafe { (self.library.put)(pmix::PMIX_GLOBAL as _, own_key(key).as_ptr(), &mut value) };
        self.check("publish a value", status)?;
        // SAFETY: the library is initialised.
        self.check("commit a value", unsafe { (self.library.commit)() })
    }

    fn fence(&mut self) -> Result<()> {
        // Collecting brings the values to each node's server, where they can be read even after their rank has died.
        let mut collect = pmix_info_t::default();
        collect.key.iter_mut().zip(pmix::PMIX_COLLECT_DATA).for_each(|(to, &from)| *to = from as _);
        collect.value.type_ = pmix::PMIX_BOOL as _;
        collect.value.data.flag = true;
        let everyone = pmix_proc_t { rank: pmix::PMIX_RANK_WILDCARD, ..self.own };
        // SAFETY: one name and one directive are passed, and both outlive the call.
        let status = unsafe { (self.library.fence)(&everyone, 1, &collect, 1) };
        self.check("wait for the other ranks", status).map_err(super::deserted)
    }

    fn get(&mut self, rank: WorldRank, key: &str) -> Result<Vec<u8>> {
        // SAFETY: the value is a byte object, whose bytes are null or from malloc, and ours to free.
        self.read(rank.0, &own_key(key), pmix::PMIX_BYTE_OBJECT, |value| unsafe {
            let pmix::pmix_byte_object_t { bytes, size } = value.data.bo;
            let copy =
                if bytes.is_null() { Vec::new() } else { std::slice::from_raw_parts(bytes.cast(), size).to_vec() };
            libc::free(bytes.cast());
            copy
        })
    }

    fn abort(&mut self, status: i32) {
        // SAFETY: the message is a C string, and no list of processes means all of them.
        unsafe { (self.library.abort)(status, c"allhands: a rank aborted the job".as_ptr(), null_mut(), 0) };
    }

    fn finish(&mut self) -> Result<()> {
        // SAFETY: this undoes the one initialisation, and the store is dropped afterwards.
        self.check("leave the job", unsafe { (self.library.finalize)(null(), 0) })
    }
}
