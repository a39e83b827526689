//! The stencil and the particles, run as real processes. Each compares its own result with a serial run's.

#[path = "support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::path::Path;
use support::{ALLHANDS, Finished, Job, assert_mentions};

fn run(job: Job, example: &str, arguments: &[&str]) -> Finished {
    let program = Path::new(ALLHANDS).with_file_name("examples").join(example);
    assert!(program.exists(), "run `cargo test --workspace`, or first `cargo build --workspace --examples`");
    job.program(&[&[program.to_str().unwrap()], arguments].concat())
}

/// The output on 1 to 8 ranks of one node and then on several nodes, which must all end with the same checksum.
fn same_bits_everywhere(example: &str, arguments: &[&str]) -> Vec<String> {
    let jobs = (1..=8).map(Job::new).chain([Job::on("AB"), Job::on("AABBCA")]);
    let outputs: Vec<String> = jobs.map(|job| run(job, example, arguments).succeeded().stdout).collect();
    outputs.iter().for_each(|output| assert_mentions(output, &["equal the serial run's", "\nchecksum "]));
    let checksums: BTreeSet<_> = outputs.iter().map(|output| output.lines().last()).collect();
    assert_eq!(checksums.len(), 1, "{outputs:#?}");
    outputs
}

#[test]
fn the_stencil_gives_the_same_bits_on_any_number_of_ranks() {
    let outputs = same_bits_everywhere("stencil", &["--side", "11", "--steps", "20"]);
    assert_mentions(&outputs[7], &["1331 cells on a grid of [2, 2, 2]"]);
    run(Job::new(3), "stencil", &["--side", "2"]).failed_with(&["a larger --side"]);
}

#[test]
fn the_particles_give_the_same_bits_on_any_number_of_ranks() {
    let outputs = same_bits_everywhere("particles", &["--particles", "3000", "--steps", "20"]);
    assert_eq!(outputs.iter().rposition(|output| output.contains("after 0 migrations")), Some(0), "{outputs:#?}");
    run(Job::new(3), "particles", &["--particles", "1"]).succeeded();
}
