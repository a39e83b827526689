//! Windows and registered buffers, on real processes and on the simulated link.

mod processes;
mod simulated;
#[path = "../support/mod.rs"]
mod support;
#[path = "../../src/check/trial.rs"]
mod trial;
#[path = "../../src/check/windows.rs"]
mod windows;
