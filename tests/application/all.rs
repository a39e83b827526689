//! The Rust interface as a program meets it: in a crate whose only dependency is `allhands`, under plain `cargo test`.

mod buffers;
mod serialized;
mod simulate;
mod values;

/// One rank, one node, and several nodes.
const JOBS: [&str; 3] = ["A", "AAA", "ABAAB"];

#[track_caller]
fn assert_mentions(message: impl std::fmt::Display, parts: &[&str]) {
    let text = message.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "one of {parts:?} is missing from: {text}");
}
