//! The agreement alone, under seeded deaths, cut links and wrong suspicions, and its cost up to 4,096 ranks.
//!
//! `CAMPAIGN_RUNS` sets the number of runs and `CAMPAIGN_SEED` the first seed, so `CAMPAIGN_RUNS=1` replays one.

mod model;

use allhands_engine::agreement::{Decision, Message};
use fastrand::Rng;
use model::{Bug, Fault, Model};

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.trim().parse().expect("the variable holds a number"))
}

/// One to three deaths, and in half of the runs a cut link, a partition or a wrong suspicion as well. Returns whether
/// some rank decided.
fn run(seed: u64, bug: Bug) -> Result<bool, String> {
    let random = &mut Rng::with_seed(!seed);
    let size = if random.u8(..8) == 0 { random.u32(10..=64) } else { random.u32(2..10) };
    // The root and its successors are the likeliest victims.
    let rank = |random: &mut Rng| if random.bool() { random.u32(..size.min(3)) } else { random.u32(..size) };
    let mut faults: Vec<Fault> = (0..random.u32(1..=3).min(size - 1)).map(|_| Fault::Death(rank(random))).collect();
    match random.u8(..8) {
        0 => faults.push(Fault::Cut(rank(random), rank(random))),
        1 => faults.push(Fault::Partition(random.u32(1..size))),
        2 => faults.push(Fault::Impatience(rank(random))),
        3 => faults.extend([Fault::Cut(rank(random), rank(random)), Fault::Impatience(rank(random))]),
        _ => {}
    }
    let faults: Vec<(u32, Fault)> = faults.into_iter().map(|fault| (random.u32(..8 * size), fault)).collect();

    let mut model = Model::new(seed, size, bug);
    for step in 0.. {
        faults.iter().filter(|it| it.0 == step).for_each(|it| model.inflict(it.1));
        if !model.step() && step >= 8 * size {
            break;
        } else if step > 1000 * size {
            return Err(format!("seed {seed} never ends"));
        }
    }
    model.judge().map(|it| it.is_some()).map_err(|fault| format!("seed {seed}, {size} ranks, {faults:?}: {fault}"))
}

#[test]
fn survivors_never_disagree_and_never_hang() {
    let (first, runs) = (variable("CAMPAIGN_SEED", 0), variable("CAMPAIGN_RUNS", 100_000));
    let decided = (first..first + runs).filter(|&seed| run(seed, |message| message).unwrap()).count() as u64;
    println!("{runs} runs, of which {decided} left survivors with a decision");
    assert!(runs < 100 || decided > runs * 3 / 4, "too few runs come to a decision");
}

#[test]
fn the_campaign_catches_planted_bugs() {
    let bugs: [(&str, Bug); 3] = [
        ("the root decides before the others have accepted", |message| match message {
            (from, to, Message::Propose(view, _)) => (to, from, Message::Accept(view)),
            message => message,
        }),
        ("a later round proposes its own view, not what was accepted", |message| match message {
            (from, to, Message::Propose(view, it)) => {
                (from, to, Message::Propose(view.clone(), Decision { lost: view, ..it }))
            }
            message => message,
        }),
        ("a rank that is counted out is not told", |message| match message {
            (from, to, Message::CountOut(_)) => (from, to, Message::Begin(Default::default())),
            message => message,
        }),
    ];
    for (name, bug) in bugs {
        let caught = (0..100_000).find_map(|seed| run(seed, bug).err());
        println!("{name}: {}", caught.unwrap_or_else(|| panic!("nothing caught it when {name}")));
    }
}

/// Each doubling of the team may add only a constant to what its busiest rank sends, and to the steps taken.
#[test]
fn messages_grow_with_the_logarithm() {
    for (name, most_messages, most_steps) in [("nobody", 3, 4), ("the last", 4, 6), ("rank 0", 5, 6), ("three", 10, 6)]
    {
        for logarithm in [4, 6, 8, 10, 12] {
            let size = 1 << logarithm;
            let dead = match name {
                "nobody" => vec![],
                "the last" => vec![size - 1],
                "rank 0" => vec![0],
                _ => vec![0, size / 2, size - 1],
            };
            let mut model = Model::new(0, size, |message| message).without_exits();
            dead.iter().for_each(|&rank| model.inflict(Fault::Death(rank)));
            model.play_in_step();
            assert!(model.judge().unwrap().unwrap().lost.gone().map(|it| it.0).eq(dead));
            let (busiest, all) = (*model.sent.iter().max().unwrap(), model.sent.iter().sum::<usize>());
            let (mean, steps) = (all as f64 / f64::from(size), model.steps);
            println!("{size} ranks, {name} dead: {mean:.1} messages a rank, at most {busiest}, in {steps} steps");
            assert!(busiest <= most_messages * logarithm && steps <= most_steps * (logarithm + 1));
        }
    }
}
