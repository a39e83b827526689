//! Choices, and `ALLHANDS_ALGORITHM`.

use super::{blocks, conditions, policy, selector};
use allhands_coll::algorithms::Variant;
use allhands_coll::placement::Placement;
use allhands_coll::selection::{Conditions, MAX_CHUNK, MAX_SCRATCH, Policy, Selector};
use allhands_coll::shape::{Collective, Collective::*, Order, Shape};
use std::sync::Arc;

fn forcing(text: &str) -> Selector {
    selector(policy(text).unwrap())
}

#[test]
fn every_choice_can_run_and_does_not_depend_on_the_root_or_on_earlier_calls() {
    let mut random = fastrand::Rng::with_seed(4);
    let shared = Arc::new(Policy::default());
    for _ in 0..12 {
        let (ranks, nodes) = (random.u32(1..20), random.u32(1..5));
        let placement = Placement::of_nodes((0..ranks).map(|_| random.u32(..nodes)));
        let conditions = Conditions { crowded: random.bool(), can_pull: random.bool(), ..conditions() };
        let mut veteran = Selector::new(shared.clone(), conditions.clone());
        for _ in 0..40 {
            let collective = random.choice(Collective::ALL).unwrap();
            let shape = Shape { order: random.choice([Order::Fixed, Order::Any]).unwrap(), ..Shape::new(collective) };
            let bytes = (!collective.has_private_counts()).then(|| random.usize(..1 << 33) >> random.u32(..34));
            let rooted = Shape { root: if collective.is_rooted() { random.u32(..ranks) } else { 0 }, ..shape };
            let choice = veteran.choose(&rooted, &placement, bytes).unwrap();
            assert_eq!(Selector::new(Arc::default(), conditions.clone()).choose(&shape, &placement, bytes), Ok(choice));

            assert_eq!(choice.variant.applies(&rooted, &placement), Ok(()));
            assert!(choice.chunk <= MAX_CHUNK && choice.chunk.is_multiple_of(64));
            assert!(!choice.pull || (conditions.can_pull && !collective.reduces()));
            if collective.is_vector() {
                let scratch = choice.variant.scratch_bound(&rooted, &placement);
                assert!(
                    scratch <= 1 || scratch.saturating_mul(bytes.map_or(u64::MAX, |bytes| bytes as u64)) <= MAX_SCRATCH
                );
            }
        }
    }
}

#[test]
fn an_inter_team_is_served_whatever_is_forced() {
    for placement in [blocks(2, 3).with_first_group(2), blocks(8, 8).with_first_group(20)] {
        for collective in [Barrier, Bcast, Reduce, Allreduce, Gatherv, Scatter, Allgatherv, Alltoall] {
            let shape = Shape::new(collective);
            let choice = forcing("bcast=tree-eager").choose(&shape, &placement, None).unwrap();
            assert_eq!(choice.variant.applies(&shape, &placement), Ok(()));
        }
    }
}

#[test]
fn an_inter_team_obeys_its_own_algorithms() {
    let choice = forcing("bcast=inter-tree").choose(&Shape::new(Bcast), &blocks(1, 4).with_first_group(2), None);
    assert_eq!(choice.unwrap().variant.name(), "inter-tree");
}

#[test]
fn forced_settings_are_obeyed() {
    let (placement, shape) = (blocks(2, 3), Shape::new(Allgather));
    let mut selector = forcing("allgather=knomial:3,chunk=128,pull=on");
    let choice = selector.choose(&shape, &placement, Some(1 << 20)).unwrap();
    assert_eq!((choice.variant.to_string().as_str(), choice.chunk, choice.pull), ("knomial:3", 128, true));
    assert!(!selector.choose(&Shape::new(Allreduce), &placement, Some(1 << 20)).unwrap().pull);

    assert!(choice.is_pull_wished);
    assert!(!forcing("allgather=ring").choose(&shape, &placement, Some(1 << 20)).unwrap().is_pull_wished);

    let ring = Variant::parse(Allgather, "ring").unwrap();
    selector.force(Allgather, Some(ring));
    assert_eq!(selector.choose(&shape, &placement, Some(1 << 20)).unwrap().variant, ring);
    selector.force(Allgather, None);
    assert_eq!(selector.choose(&shape, &placement, Some(1 << 20)), Ok(choice));
}

#[test]
fn forcing_a_reordering_algorithm_on_ordered_floats_is_an_error() {
    let (mut selector, placement) = (forcing("allreduce=ring"), blocks(1, 5));
    let any = Shape { order: Order::Any, ..Shape::new(Allreduce) };
    assert_eq!(selector.choose(&any, &placement, Some(64)).unwrap().variant.name(), "ring");
    let error = selector.choose(&Shape::new(Allreduce), &placement, Some(64)).unwrap_err();
    assert!(error.contains("ALLHANDS_ORDER") && error.contains("allreduce=ring out of ALLHANDS_ALGORITHM"), "{error}");
}

#[test]
fn spelling_does_not_change_the_digest_but_meaning_does() {
    let digest = |text| policy(text).unwrap().digest();
    let clean = digest("allgather=knomial:3,bcast=tree-eager,chunk=16k,pull=off");
    assert_eq!(digest(" Broadcast = Tree_Eager ; PULL=no, AllGather=KNOMIAL: 3,\r\nchunk = 16 KiB,"), clean);
    assert_ne!(digest("allgather=knomial:4,bcast=tree-eager,chunk=16k,pull=off"), clean);
    assert_eq!(digest(" "), Policy::default().digest());
}

#[test]
fn mistakes_name_their_mend() {
    for (text, mend) in [
        ("ring", "such as allgather=knomial:3"),
        ("bcast=flat allgather=ring", "with commas between them"),
        ("allgater=ring", "choose from barrier"),
        ("bcast=ring", "choose from flat"),
        ("chunk=100", "a multiple of 64"),
        ("chunk=1m", "to 256k"),
        ("pull=maybe", "on, or else"),
        ("bcast=flat,bcast=tree-eager", "keep one"),
    ] {
        let error = policy(text).unwrap_err();
        assert!(error.contains(mend), "{error}");
    }
}
