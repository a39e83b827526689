//! Particles fly through a periodic square, and are pushed away from where it is crowded.
//!
//! Each rank owns one strip of the square. After every step it sends the particles that have left its strip to their
//! new owners. A fast one may cross several strips, so no rank knows who will send to it: a sparse exchange.
//!
//! ```text
//! allhands run -n 6 target/release/examples/particles
//! ```
//!
//! It fails unless every particle has the bits that a serial loop gives, so any number of ranks prints one checksum.

use allhands::{AnyBitPattern, InPlace, Op, Team};
use clap::Parser;
use std::collections::BTreeMap;
use std::error::Error;

/// Moves particles between ranks, and checks the result against a serial run
#[derive(Parser)]
struct Arguments {
    /// How many there are
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(..=100_000_000))]
    particles: u32,
    /// How often every particle moves
    #[arg(long, default_value_t = 100)]
    steps: usize,
}

/// The crowding is counted in this many bins along each axis.
const BINS: usize = 64;

type Crowding = [[u32; BINS]; 2];

#[derive(Clone, Copy, Debug, AnyBitPattern)]
struct Particle {
    /// From 0 to 1.
    position: [f64; 2],
    velocity: [f64; 2],
    number: u32,
}

impl Particle {
    /// They start in one half of the square, so that the first ranks are crowded and the last ones empty.
    fn new(number: u32) -> Self {
        let scatter = |irrational: f64| (f64::from(number) * irrational.sqrt()).fract();
        let speed = if number.is_multiple_of(100) { 0.8 } else { 0.02 };
        let velocity = [5.0, 7.0].map(|irrational| speed * (scatter(irrational) - 0.5));
        Self { position: [0.5 * scatter(2.0), scatter(3.0)], velocity, number }
    }

    /// Which of so many equal strips along an axis it is in.
    fn strip(&self, axis: usize, strips: usize) -> usize {
        (self.position[axis] * strips as f64) as usize % strips
    }

    fn advance(&mut self, crowding: &Crowding, particles: u32) {
        for (axis, counts) in crowding.iter().enumerate() {
            let bin = self.strip(axis, BINS);
            let excess = f64::from(counts[(bin + BINS - 1) % BINS]) - f64::from(counts[(bin + 1) % BINS]);
            self.velocity[axis] += 0.05 * excess / f64::from(particles);
            self.position[axis] = (self.position[axis] + self.velocity[axis]).rem_euclid(1.0);
        }
    }

    fn bits(&self) -> [u64; 5] {
        let ([x, y], [u, v]) = (self.position.map(f64::to_bits), self.velocity.map(f64::to_bits));
        [self.number.into(), x, y, u, v]
    }
}

/// Whole numbers, so that their sums do not depend on which rank has which particle.
fn count(particles: &[Particle]) -> Crowding {
    let mut crowding = [[0; BINS]; 2];
    for (axis, counts) in crowding.iter_mut().enumerate() {
        particles.iter().for_each(|particle| counts[particle.strip(axis, BINS)] += 1);
    }
    crowding
}

/// Hands every particle to the rank that owns its strip, and returns how many have left this one.
fn migrate(world: &Team, mine: &mut Vec<Particle>) -> allhands::Result<usize> {
    let owner = |particle: &Particle| particle.strip(0, world.size());
    let (mut leaving, before) = (BTreeMap::<usize, Vec<Particle>>::new(), mine.len());
    for particle in mine.extract_if(.., |particle| owner(particle) != world.rank()) {
        leaving.entry(owner(&particle)).or_default().push(particle);
    }
    let left = before - mine.len();
    mine.extend(world.sparse_exchange(leaving)?.into_iter().flat_map(|(_sender, arrived)| arrived));
    Ok(left)
}

/// This rank's particles at the end, and how many have left it on the way.
fn fly(world: &Team, &Arguments { particles, steps }: &Arguments) -> allhands::Result<(Vec<Particle>, usize)> {
    let mut mine: Vec<Particle> = (0..particles).skip(world.rank()).step_by(world.size()).map(Particle::new).collect();
    migrate(world, &mut mine)?;
    let mut left = 0;
    for _ in 0..steps {
        let mut crowding = count(&mine);
        world.allreduce(InPlace, crowding.as_flattened_mut(), Op::Sum)?;
        mine.iter_mut().for_each(|particle| particle.advance(&crowding, particles));
        left += migrate(world, &mut mine)?;
    }
    Ok((mine, left))
}

fn fly_serially(&Arguments { particles, steps }: &Arguments) -> Vec<Particle> {
    let mut all: Vec<Particle> = (0..particles).map(Particle::new).collect();
    for _ in 0..steps {
        let crowding = count(&all);
        all.iter_mut().for_each(|particle| particle.advance(&crowding, particles));
    }
    all
}

fn main() -> Result<(), Box<dyn Error>> {
    let (arguments, world) = (Arguments::parse(), allhands::init()?);
    let (mine, left) = fly(&world, &arguments)?;
    let migrations = world.allreduce_value(left, Op::Sum)?;
    let Some(by_rank) = world.gather_vecs(&mine, 0)? else { return Ok(()) };

    if !(0..).zip(&by_rank).all(|(rank, theirs)| theirs.iter().all(|it| it.strip(0, world.size()) == rank)) {
        return Err("a rank holds a particle that is not in its strip".into());
    }
    let mut all: Vec<_> = by_rank.iter().flatten().map(Particle::bits).collect();
    all.sort_unstable();
    if !all.iter().copied().eq(fly_serially(&arguments).iter().map(Particle::bits)) {
        return Err("the particles differ from the serial run's".into());
    }
    println!("{} particles equal the serial run's, after {migrations} migrations", all.len());
    println!("checksum {:016x}", all.iter().flatten().fold(0, |sum: u64, &bits| sum.rotate_left(7).wrapping_add(bits)));
    Ok(())
}
