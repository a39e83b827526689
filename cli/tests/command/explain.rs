//! `allhands explain`.

use super::{Finished, allhands, finish};

fn explain(arguments: &str, variables: &[(&str, &str)]) -> Finished {
    finish(allhands(&["explain"]).args(arguments.split(' ')).envs(variables.iter().copied()))
}

fn shown(arguments: &str, variables: &[(&str, &str)]) -> String {
    let finished = explain(arguments, variables);
    assert_eq!(finished.status, Some(0), "{finished:?}");
    finished.stdout
}

/// The name and the microseconds of each priced candidate.
fn prices(text: &str) -> Vec<(&str, f64)> {
    let table = text.lines().skip_while(|line| !line.contains("microseconds")).take_while(|line| !line.is_empty());
    let rows = table.map(|line| line[2..].split_whitespace());
    rows.filter_map(|mut row| Some((row.next()?, row.next()?.parse().ok()?))).collect()
}

#[test]
fn the_winner_is_the_cheapest_candidate() {
    let text = shown("allreduce --ranks 12 --nodes 3 --bytes 64k", &[]);
    let prices = prices(&text);
    assert!(prices.len() > 5 && prices.is_sorted_by_key(|price| price.1), "{text}");
    assert!(text.contains(&format!("winner: {} in", prices[0].0)) && text.contains("modelled"), "{text}");
    assert_eq!(shown("AllReduce --ranks 12 --nodes 3 --bytes 64KiB --fabric InfiniBand_100", &[]), text);
}

#[test]
fn the_rounds_are_those_of_the_forced_algorithm() {
    let text = shown("allreduce --ranks 4", &[("ALLHANDS_ALGORITHM", "allreduce=recursive-doubling")]);
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("0 | 0 | <>1 | <>2 1 | 0 | <>0 | <>3"), "{text}");
    assert!(text.contains("as ALLHANDS_ALGORITHM or the tuning file asks"), "{text}");
}

#[test]
fn a_picture_has_an_arrow_for_each_message() {
    let picture = shown("bcast --ranks 8 --nodes 2 --svg", &[("ALLHANDS_ALGORITHM", "bcast=tree-eager")]);
    assert!(picture.starts_with("<svg ") && picture.trim_end().ends_with("</svg>"), "{picture}");
    assert_eq!((picture.matches("url(#near)").count(), picture.matches("url(#far)").count()), (6, 1));
}

#[test]
fn a_slower_fabric_costs_more_and_cites_its_figures() {
    let text = |fabric: &str| shown(&format!("barrier --ranks 64 --nodes 64 --fabric {fabric}"), &[]);
    let (fast, slow) = (text("infiniband-200"), text("efa"));
    assert!(prices(&slow)[0].1 > 3.0 * prices(&fast)[0].1 && slow.contains("https://"), "{fast}{slow}");
}

#[test]
fn a_million_ranks_are_explained_in_a_gibibyte() {
    let script = r#"ulimit -v 1048576 && exec "$0" explain allreduce --ranks 1048576 --nodes 8192"#;
    let program = env!("CARGO_BIN_EXE_allhands");
    let finished = finish(std::process::Command::new("/bin/sh").env_clear().args(["-c", script, program]));
    assert!(finished.stdout.contains("winner: ") && finished.stdout.contains("linear in"), "{finished:?}");
}

#[test]
fn every_collective_is_explained_down_to_one_rank_and_no_bytes() {
    for collective in allhands_coll::shape::Collective::ALL {
        for rest in ["--ranks 1 --bytes 0", "--ranks 7 --nodes 3 --bytes 8g"] {
            assert!(!prices(&shown(&format!("{collective} {rest}"), &[])).is_empty());
        }
    }
}

#[test]
fn mistakes_name_their_mend() {
    for (arguments, variables, mend) in [
        ("sum --ranks 4", &[][..], "choose from barrier"),
        ("bcast --ranks 0", &[], "1..=4194304"),
        ("bcast --ranks 4 --nodes 5", &[], "ranks of all nodes together"),
        ("bcast --ranks 1048576 --nodes 2", &[], "--nodes 1024 or more"),
        ("bcast --ranks 4 --bytes lots", &[], "such as 4096"),
        ("bcast --ranks 4 --fabric string", &[], "infiniband-100, infiniband-200"),
        ("allreduce --ranks 5", &[("ALLHANDS_ALGORITHM", "allreduce=ring")], "ALLHANDS_ORDER"),
        ("bcast --ranks 4", &[("ALLHANDS_ALGORITHM", "ring")], "ALLHANDS_ALGORITHM=\"ring\": expected entries"),
        ("bcast --ranks 4", &[("ALLHANDS_TUNING", "/nonexistent/tuning.toml")], "tuning.toml\": cannot read"),
        ("bcast --ranks 4", &[("ALLHANDS_TUNING", "/dev/zero")], "no regular file"),
        ("bcast --ranks 4", &[("ALLHANDS_TUNING", "/proc/self/exe")], "tuning file"),
        ("allreduce --ranks 5", &[("ALLHANDS_ODER", "any")], "the nearest is ALLHANDS_ORDER"),
    ] {
        let finished = explain(arguments, variables);
        assert!(
            finished.status != Some(0) && finished.stdout.is_empty() && finished.stderr.contains(mend),
            "{finished:?}"
        );
    }
}
