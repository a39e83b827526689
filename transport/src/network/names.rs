//! The names of providers and devices.

/// The name that `typed` is a slip of the fingers away from.
pub(super) fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = names.into_iter().map(|name| (strsim::damerau_levenshtein(typed, name), name));
    scored.filter(|(distance, name)| 2 * distance <= name.len()).min().map(|(_, name)| name)
}

/// The kernel's RDMA devices.
pub(super) fn rdma_devices() -> Vec<String> {
    let entries = std::fs::read_dir("/sys/class/infiniband").into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}
