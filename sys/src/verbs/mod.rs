//! libibverbs, opened at run time.
//!
//! Posting and polling are inline functions in C: they jump through [`ibv_context::ops`], and so do we.

#[allow(missing_docs, non_camel_case_types, non_upper_case_globals, clippy::undocumented_unsafe_blocks)]
mod bindings {
    use libc::{pthread_cond_t, pthread_mutex_t};

    pub type ibv_comp_channel = std::ffi::c_void;
    pub type ibv_wq = std::ffi::c_void;
    pub type ibv_mw = std::ffi::c_void;
    pub type ibv_mw_bind = std::ffi::c_void;
    pub type _compat_ibv_port_attr = std::ffi::c_void;

    include!("bindings.rs");
}
#[cfg(test)]
mod layout;

pub use bindings::*;

use crate::symbol::symbol;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

macro_rules! library {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The library's entry points, under their C names.
        #[allow(missing_docs)]
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            /// Absent before rdma-core 35.
            pub ibv_is_fork_initialized: Option<unsafe extern "C" fn() -> ibv_fork_status>,
            /// Absent before rdma-core 28.
            pub ibv_reg_mr_iova2: Option<unsafe extern "C" fn(*mut ibv_pd, *mut c_void, usize, u64, ibv_access_flags) -> *mut ibv_mr>,
        }

        impl Library {
            /// # Safety
            /// `handle` is libibverbs, and is never closed.
            unsafe fn resolve(handle: *mut c_void) -> Result<Self, String> {
                // SAFETY: each type is that of the declaration in verbs.h at this symbol version.
                unsafe {
                    Ok(Self {
                        $($name: symbol(handle, stringify!($name), "IBVERBS_1.1")?,)*
                        ibv_is_fork_initialized: symbol(handle, "ibv_is_fork_initialized", "IBVERBS_1.13").ok(),
                        ibv_reg_mr_iova2: symbol(handle, "ibv_reg_mr_iova2", "IBVERBS_1.8").ok(),
                    })
                }
            }
        }
    };
}

library! {
    fn ibv_fork_init() -> c_int;
    fn ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    fn ibv_free_device_list(*mut *mut ibv_device);
    fn ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    fn ibv_close_device(*mut ibv_context) -> c_int;
    fn ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    fn ibv_query_port(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    fn ibv_query_gid(*mut ibv_context, u8, c_int, *mut ibv_gid) -> c_int;
    fn ibv_query_pkey(*mut ibv_context, u8, c_int, *mut u16) -> c_int;
    fn ibv_get_async_event(*mut ibv_context, *mut ibv_async_event) -> c_int;
    fn ibv_ack_async_event(*mut ibv_async_event);
    fn ibv_event_type_str(ibv_event_type) -> *const c_char;
    fn ibv_wc_status_str(ibv_wc_status) -> *const c_char;
    fn ibv_alloc_pd(*mut ibv_context) -> *mut ibv_pd;
    fn ibv_dealloc_pd(*mut ibv_pd) -> c_int;
    fn ibv_reg_mr(*mut ibv_pd, *mut c_void, usize, ibv_access_flags) -> *mut ibv_mr;
    fn ibv_dereg_mr(*mut ibv_mr) -> c_int;
    fn ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut ibv_cq;
    fn ibv_destroy_cq(*mut ibv_cq) -> c_int;
    fn ibv_create_srq(*mut ibv_pd, *mut ibv_srq_init_attr) -> *mut ibv_srq;
    fn ibv_destroy_srq(*mut ibv_srq) -> c_int;
    fn ibv_create_qp(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    fn ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, ibv_qp_attr_mask) -> c_int;
    fn ibv_destroy_qp(*mut ibv_qp) -> c_int;
    fn ibv_create_ah(*mut ibv_pd, *mut ibv_ah_attr) -> *mut ibv_ah;
    fn ibv_destroy_ah(*mut ibv_ah) -> c_int;
}

/// Opens the library on first use. It stays loaded.
pub fn library() -> Result<&'static Library, &'static str> {
    static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
    let load = || {
        // SAFETY: libibverbs's initialisers have no preconditions.
        let opened = unsafe { libloading::os::unix::Library::new("libibverbs.so.1") };
        let handle = opened.map_err(|cause| cause.to_string())?.into_raw();
        // SAFETY: the handle was just leaked.
        unsafe { Library::resolve(handle) }
    };
    LIBRARY.get_or_init(load).as_ref().map_err(String::as_str)
}
