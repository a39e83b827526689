//! `allhands check`: every algorithm at 1 to 9 ranks, on shared memory, on TCP and on both.

use crate::support::{ALLHANDS, Job, assert_mentions};

const TWO_SOCKETS: &str = "package:2 l3:2 core:2 pu:1";

/// Checks a job with a rank for each letter, which names its node.
fn check(nodes: &str, settings: &[(&str, &str)], options: &[&str]) {
    let job = settings.iter().fold(Job::on(nodes), |job, (name, value)| job.set(name, value));
    let seed = nodes.bytes().map(u64::from).sum::<u64>().to_string();
    let report = job.program(&[&[ALLHANDS, "check", "--seed", &seed], options].concat()).succeeded().stdout;
    let distinct = (b'A'..=b'Z').filter(|letter| nodes.as_bytes().contains(letter)).count();
    let transport = match distinct {
        1 => "over shm,",
        _ if distinct == nodes.len() => "over ofi:tcp,",
        _ => "over shm+ofi:tcp,",
    };
    assert_eq!(report.contains("no transport was checked"), nodes.len() == 1, "{report}");
    let (ranks, nodes) = (format!(": {} rank", nodes.len()), format!("on {distinct} node"));
    assert_mentions(&report, &[&ranks, &nodes, transport, "\nexscan ", "\nneighbourhoods ", "sections passed"]);
}

#[test]
fn on_shared_memory() {
    (1..=9).for_each(|ranks| check(&"A".repeat(ranks), &[], &["--quick"]));
}

#[test]
fn on_tcp() {
    ["AB", "ABC", "ABCDE"].into_iter().for_each(|nodes| check(nodes, &[], &["--quick"]));
}

#[test]
fn on_both_with_two_sockets() {
    for nodes in ["AAABBBB", "ABBAABAB"] {
        check(nodes, &[("ALLHANDS_TOPOLOGY", TWO_SOCKETS)], &["--quick"]);
    }
}

#[test]
fn with_other_settings() {
    check("AAA", &[("ALLHANDS_SINGLE_COPY", "off"), ("ALLHANDS_ORDER", "any")], &["--quick"]);
    check("AAA", &[("ALLHANDS_ALGORITHM", "pull=on,chunk=16k")], &["--quick"]);
    check("ABA", &[("ALLHANDS_OFI_SIGNAL", "send")], &["--quick"]);
}

#[test]
#[ignore = "slow; ci/cluster/collectives runs it"]
fn on_the_other_rank_counts() {
    for nodes in ["ABCD", "ABCDEF", "ABCDEFG", "ABCDEFGH", "ABCDEFGHI", "AABB", "ABBAB", "ABCABC", "AAAABBBCC"] {
        check(nodes, &[], &["--quick"]);
    }
}

#[test]
#[ignore = "slow; ci/cluster/collectives runs it"]
fn at_every_size() {
    ["AA", "AAA", "AB", "ABA"].into_iter().for_each(|nodes| check(nodes, &[], &[]));
}
