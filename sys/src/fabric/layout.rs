//! The C compiler checks the bindings against the installed headers.

use super::*;
use crate::compiler::confirm;
use std::mem::offset_of;

/// Each listed field's offset and, for a structure that we allocate, its size: in C, and as Rust computes it.
macro_rules! assertions {
    ($($sized:literal $name:ident { $($field:ident)* })*) => {{
        let mut claims = Vec::new();
        $(
            if $sized {
                claims.push((format!("sizeof(struct {})", stringify!($name)), size_of::<$name>()));
            }
            $(claims.push((
                format!("offsetof(struct {}, {})", stringify!($name), stringify!($field).trim_end_matches('_')),
                offset_of!($name, $field),
            ));)*
        )*
        claims
    }};
}

#[test]
fn layouts_match_the_c_headers() {
    let claims = assertions! {
        false fi_info { next caps mode addr_format src_addrlen src_addr tx_attr rx_attr ep_attr domain_attr fabric_attr nic }
        false fi_tx_attr { op_flags size }
        false fi_rx_attr { mode size }
        false fi_ep_attr { type_ max_msg_size }
        false fi_domain_attr { name threading data_progress resource_mgmt av_type mr_mode mr_key_size cq_data_size }
        false fi_fabric_attr { name prov_name }
        false fid_nic { bus_attr }
        false fi_bus_attr { bus_type attr }
        true fi_pci_attr { domain_id bus_id device_id function_id }
        true fi_av_attr { type_ count }
        true fi_cq_attr { size format wait_obj }
        true fi_context2 {}
        true fi_cq_data_entry { op_context flags len data }
        false fi_cq_err_entry { op_context flags err err_data err_data_size }
        true fi_msg { msg_iov desc iov_count addr context data }
        true fi_msg_rma { msg_iov desc iov_count addr rma_iov rma_iov_count context data }
        true fi_rma_iov { addr len key }
        true fid { ops }
        false fid_fabric { ops }
        false fid_domain { ops mr }
        false fid_av { ops }
        false fid_cq { ops }
        false fid_ep { cm msg rma atomic }
        false fid_mr { mem_desc key }
        false fi_ops { close bind control }
        false fi_ops_fabric { domain }
        false fi_ops_domain { av_open cq_open endpoint }
        false fi_ops_av { insert }
        false fi_ops_cq { read readerr }
        false fi_ops_mr { reg }
        false fi_ops_cm { getname }
        false fi_ops_msg { recv sendmsg }
        false fi_ops_rma { readmsg writemsg }
        false fi_ops_atomic { readwrite compwrite readwritevalid compwritevalid }
    };
    confirm(include_str!("../../headers/fabric.h"), "", &claims).unwrap_or_else(|complaint| panic!("{complaint}"));
}

#[test]
fn loading_leaves_signal_handlers_alone() {
    let handlers = || SavedHandlers::new().0.iter().map(|(_, action)| action.sa_sigaction).collect::<Vec<_>>();
    let before = handlers();
    Library::open().unwrap();
    assert_eq!(handlers(), before);
}
