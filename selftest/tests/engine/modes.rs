//! Entry and exit *all*, for every algorithm, with one rank delayed.

use crate::{PATIENCE, faults, force, is_over, open, settle, simulate, start};
use allhands_coll::shape::{Collective, Mode};
use allhands_engine::call::ROOT_BYSTANDER;
use allhands_engine::engine::Config;
use allhands_engine::team::Team;
use allhands_selftest::{Case, Effort, Trial};

/// How many steps the others get ahead of the delayed rank.
const LEAD: usize = 150;

/// The cases that `holds` rejects.
fn broken(holds: fn(&[Team], &Case, usize) -> bool, entry: Mode, exit: Mode) -> Vec<String> {
    let mut broken = Vec::new();
    for (seed, nodes, first_group) in [(0, "AAA", None), (1, "ABBAB", None), (2, "ABCD", None), (3, "AABAB", Some(2))] {
        let job = simulate(seed, nodes, faults(seed), &Config::default().minimal());
        let team = open(&job, &(0..nodes.len() as u32).collect::<Vec<_>>(), first_group, 1);
        let effort = Effort { sizes_per_algorithm: 2, max_bytes: 2048 };
        for mut case in Collective::ALL.into_iter().flat_map(|it| allhands_selftest::cases(&team[0], it, seed, effort))
        {
            (case.shape.entry, case.shape.exit) = (entry, exit);
            force(&team, &case);
            if !holds(&team, &case, case.seed as usize % team.len()) {
                broken.push(format!("{nodes}: {case}"));
            }
        }
        settle(&job);
    }
    broken
}

/// Every buffer is rewritten just before the last rank enters, which spoils whatever was read or written earlier.
fn moves_nothing_early(team: &[Team], case: &Case, delayed: usize) -> bool {
    let mut trials: Vec<_> = team.iter().map(|rank| Trial::new(case, rank.members(), 0)).collect();
    let others = || (0..team.len()).filter(|&rank| rank != delayed);
    let mut call_ids = vec![None; team.len()];
    others().for_each(|rank| call_ids[rank] = start(&team[rank], &mut trials[rank]));
    let all_are_over =
        |call_ids: &[_]| team.iter().zip(call_ids).filter(|(rank, it)| !is_over(rank, **it)).count() == 0;
    (0..LEAD).for_each(|_| _ = all_are_over(&call_ids));
    trials.iter_mut().for_each(|trial| trial.refill(1));
    call_ids[delayed] = start(&team[delayed], &mut trials[delayed]);
    assert!((0..PATIENCE).any(|_| all_are_over(&call_ids)), "{case} is stuck");
    trials.iter().all(|trial| trial.verify().is_ok())
}

/// At the moment when the first rank's call is over, every rank's output is whole.
fn lets_nobody_out_early(team: &[Team], case: &Case, delayed: usize) -> bool {
    let mut trials: Vec<_> = team.iter().map(|rank| Trial::new(case, rank.members(), 0)).collect();
    // A bystander of an inter-team has no data, so nobody need wait for it.
    let is_bystander = trials[delayed].with_call(|call| call.shape.root == ROOT_BYSTANDER);
    let (mut call_ids, mut over, mut verdict) = (vec![None; team.len()], vec![false; team.len()], None);
    for step in 0..PATIENCE {
        for rank in (0..team.len()).filter(|&rank| rank != delayed || step >= LEAD && step % 8 == 0) {
            let call_id = *call_ids[rank].get_or_insert_with(|| start(&team[rank], &mut trials[rank]));
            over[rank] = is_over(&team[rank], call_id);
            if over[rank] {
                let has_waited = step >= LEAD || is_bystander;
                verdict.get_or_insert_with(|| has_waited && trials.iter().all(|trial| trial.verify().is_ok()));
            }
        }
        if over.iter().all(|&is_over| is_over) {
            return verdict == Some(true);
        }
    }
    panic!("{case} is stuck");
}

#[test]
fn entry_all_moves_no_data_before_the_last_rank_enters() {
    assert_eq!(broken(moves_nothing_early, Mode::All, Mode::Mine), [""; 0]);
    assert!(broken(moves_nothing_early, Mode::Mine, Mode::Mine).len() > 100, "the test cannot tell the modes apart");
}

#[test]
fn exit_all_lets_nobody_return_before_all_data_has_moved() {
    assert_eq!(broken(lets_nobody_out_early, Mode::Mine, Mode::All), [""; 0]);
    assert!(broken(lets_nobody_out_early, Mode::Mine, Mode::Mine).len() > 100, "the test cannot tell the modes apart");
}
