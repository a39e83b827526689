//! `allhands bench`: what it prints and what it refuses. No test looks at how long anything took.

use std::process::{Command, Output};

const ALLHANDS: &str = env!("CARGO_BIN_EXE_allhands");

fn bench(job: &[&str], arguments: &[&str]) -> Output {
    let mut command = Command::new(ALLHANDS);
    command.args(["run", "--bind", "none"]).args(job).args([ALLHANDS, "bench"]).args(arguments).output().unwrap()
}

fn rows(output: &Output) -> Vec<Vec<String>> {
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8_lossy(&output.stdout);
    let mut lines = text.lines();
    assert_eq!(lines.next(), Some("collective,bytes,algorithm,transport,microseconds,floor_microseconds"));
    lines.map(|line| line.split(',').map(str::to_owned).collect()).collect()
}

#[test]
fn every_collective_is_checked_at_a_small_and_a_large_size() {
    let rows = rows(&bench(&["-n", "3"], &["--csv", "--min-bytes", "1k", "--max-bytes", "8 KiB"]));
    for collective in allhands_coll::shape::Collective::ALL.map(|collective| collective.name()) {
        let sizes: Vec<&str> = rows.iter().filter(|row| row[0] == collective).map(|row| &*row[1]).collect();
        assert_eq!(sizes, if collective == "barrier" { &["0"][..] } else { &["1024", "8192"] }, "{collective}");
    }
    for row in rows {
        assert_eq!((row.len(), &*row[3]), (6, "shm"));
        assert!(row[4].parse::<f64>().unwrap() > 0.0, "{row:?}");
    }
}

#[test]
fn the_neighbourhood_collectives_are_timed_on_a_ring() {
    let names = ["neighbor_alltoall", "ineighbor_alltoallv", "neighbor_allgather_init", "neighbor_allgatherv"];
    for ranks in ["1", "2", "3"] {
        let rows = rows(&bench(&["-n", ranks], &[&["--csv", "--max-bytes", "8"], &names[..]].concat()));
        assert_eq!(Vec::from_iter(rows.iter().map(|row| &*row[0])), names);
    }
}

#[test]
fn forms_and_mixed_transports_are_named() {
    let job = ["-n", "3", "--nodes", "2", "--transport", "ofi:tcp"];
    let rows = rows(&bench(&job, &["--csv", "--max-bytes", "8", "Allreduce", "iallreduce", "allreduce_init"]));
    let named: Vec<[&str; 2]> = rows.iter().map(|row| [&*row[0], &*row[3]]).collect();
    assert_eq!(named, ["allreduce", "iallreduce", "allreduce_init"].map(|name| [name, "shm+ofi:tcp"]));
}

#[test]
fn the_table_has_the_shape_of_the_job_the_bandwidth_and_the_spread() {
    let job = ["-n", "3", "--nodes", "2", "--transport", "ofi:tcp"];
    let output = bench(&job, &["--min-bytes", "64k", "--max-bytes", "64k", "allgather"]);
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains(": 3 ranks on 2 nodes over shm+ofi:tcp, 1 to 2 ranks a node\n"), "{output:?}");
    let mut lines = text.lines().filter(|line| !line.starts_with('#')).map(str::split_whitespace);
    let row: Vec<_> = lines.next().unwrap().zip(lines.next().unwrap()).collect();
    let cell = |name| row.iter().find(|it| it.0 == name).unwrap().1.trim_end_matches('%').parse::<f64>().unwrap();
    let (slowest, fastest) = (cell("microseconds"), cell("fastest_rank"));
    assert!((cell("GB/s") - 3.0 * 65536.0 / slowest / 1e3).abs() < 0.002, "{text}");
    assert!(fastest <= slowest && (cell("spread") - 100.0 * (1.0 - fastest / slowest)).abs() < 0.6, "{text}");
}

#[test]
fn bad_arguments_are_refused_with_the_mend() {
    for (arguments, mend) in
        [(&["alreduce"][..], "choose from barrier"), (&["--max-bytes", "64g"], "lower --max-bytes")]
    {
        let output = bench(&["-n", "1"], arguments);
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(mend), "{output:?}");
    }
}
