//! The `allhands` command.

fn main() -> std::process::ExitCode {
    allhands_cli::main(&Vec::from_iter(std::env::args_os()))
}
