//! `examples/survivor`, run as real processes.

use crate::support::{ALLHANDS, Finished, assert_mentions};
use crate::{job, lines};

fn survive(nodes: &str, kills: &[&str]) -> Finished {
    let program = std::path::Path::new(ALLHANDS).with_file_name("examples/survivor");
    assert!(program.exists(), "run `cargo test --workspace`, or first `cargo build --workspace --examples`");
    let mut command = vec![program.to_str().unwrap(), "--grid", "20", "--iterations", "70"];
    kills.iter().for_each(|kill| command.extend(["--kill", kill]));
    job(nodes).program(&command)
}

#[test]
fn the_checksum_does_not_depend_on_who_dies() {
    let alone = survive("a", &[]);
    let residual: f64 = lines(&alone, "70 iterations, ended on 1 ranks, relative residual ")[0].parse().unwrap();
    assert!(residual < 1e-10, "{alone}");
    let cases: [(&str, &[&str], usize); 5] = [
        ("aaaaaaa", &[], 7),
        ("aaaaa", &["2@0", "0@25", "1@69"], 2),
        // A rank and its partner, so that the checkpoint is lost.
        ("aaaa", &["1@45", "3@45"], 2),
        ("aabb", &["0@30", "1@30"], 2),
        ("abc", &["1@21", "0@22"], 1),
    ];
    for (nodes, kills, left) in cases {
        let finished = survive(nodes, kills);
        assert_eq!(lines(&finished, "").last(), lines(&alone, "").last(), "{finished}");
        assert_mentions(&finished.stdout, &[&format!("ended on {left} ranks"), "\nchecksum "]);
    }
}

#[test]
fn a_kill_that_cannot_happen_is_refused() {
    survive("aa", &["2@5"]).failed_with(&["--kill 2@5", "2 ranks"]);
    survive("a", &["0:5"]).failed_with(&["such as 2@50"]);
    survive("aa", &["0@5", "1@5"]).failed_with(&["was killed"]);
}
