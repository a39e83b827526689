//! The names of providers and devices.

use allhands_topology::devices_of_class;

/// The name that `typed` is a slip of the fingers away from.
pub(super) fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = names.into_iter().map(|name| (strsim::damerau_levenshtein(typed, name), name));
    scored.filter(|(distance, name)| 2 * distance <= name.len()).min().map(|(_, name)| name)
}

/// The kernel's RDMA devices.
pub(super) fn rdma_devices() -> Vec<String> {
    devices_of_class("infiniband").into_iter().map(|device| device.name).collect()
}

/// libfabric's providers that are made for a device of this host, best first. Its verbs are slow or absent.
pub(super) fn native_providers() -> Vec<&'static str> {
    let rdma = devices_of_class("infiniband");
    let has_driver = |driver| rdma.iter().any(|device| device.driver == driver);
    let (has_slingshot, has_omni_path) = (!devices_of_class("cxi").is_empty(), has_driver("hfi1"));
    let all = [("cxi", has_slingshot), ("efa", has_driver("efa")), ("opx", has_omni_path), ("psm2", has_omni_path)];
    all.into_iter().filter_map(|(provider, is_present)| is_present.then_some(provider)).collect()
}
