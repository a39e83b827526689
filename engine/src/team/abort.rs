//! Ending a job at once.

use crate::engine::print_interim_report;
use allhands_transport::job::Launcher;
use std::io::Write;

/// Ends this process, and has the launcher end the others. It touches no engine, so any thread may call it at any time.
pub fn abort(launcher: Option<&Launcher>, status: i32) -> ! {
    // The launcher may kill this process as soon as it is told, so what the program has printed goes out first.
    _ = std::io::stdout().flush();
    // SAFETY: null stands for all of C's streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    print_interim_report("aborted");
    // Only the low byte reaches a shell, and an abort must never look like success.
    let status = if status as u8 == 0 { 1 } else { status };
    launcher.inspect(|launcher| launcher.abort(status));
    // SAFETY: it has no precondition. Exit handlers are skipped, because they may wait for other ranks.
    unsafe { libc::_exit(status) }
}
