//! Conjugate gradients that outlive their ranks, and end with the same bits as if none had died.
//!
//! The work is done in stages. Each starts from a checkpoint and ends with the next, of which a partner keeps a copy.
//! The ranks then agree on whether it succeeded everywhere. If not, they shrink the team and do the stage again. Every
//! dot product is exact, so no bit depends on how many ranks are left.
//!
//!     allhands run --keep-going -n 4 survivor --kill 2@50 --kill 0@130

mod checkpoint;
mod spread;

use allhands::{InPlace, Op, Team};
use checkpoint::{Checkpoint, Unknown};
use clap::Parser;
use spread::{Exchange, share};
use std::error::Error;
use std::process::ExitCode;

/// The iterations from one checkpoint to the next.
const STAGE: usize = 20;

/// Solves a Poisson problem while ranks die
#[derive(Parser)]
struct Arguments {
    /// Kill the process of this rank, as numbered at the start, when it comes to this iteration; may be repeated
    #[arg(long, value_name = "RANK@ITERATION", value_parser = parse_kill)]
    kill: Vec<(usize, usize)>,
    /// The side of the square grid
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=20_000))]
    grid: u16,
    /// How many iterations to do
    #[arg(long, default_value_t = 300)]
    iterations: usize,
}

fn parse_kill(text: &str) -> Result<(usize, usize), String> {
    let number = |text: &str| text.trim().parse().ok();
    let pair = text.split_once('@').and_then(|(rank, iteration)| number(rank).zip(number(iteration)));
    pair.ok_or_else(|| "expected a rank and an iteration, such as 2@50".to_owned())
}

struct Solver {
    side: usize,
    iterations: usize,
    /// The iteration at which this process dies.
    last_iteration: Option<usize>,
}

impl Solver {
    /// Goes on from a checkpoint to the next. Also returns the squared residual and the checksum there.
    fn stage(&self, team: &Team, from: &Checkpoint) -> allhands::Result<(Checkpoint, f64, u64)> {
        let (side, count) = (self.side, self.side * self.side);
        let own = share(count, team.rank(), team.size());
        let first = Unknown { value: 0.0, residual: 1.0, direction: 1.0 };
        let (start, mut unknowns) = from.restore(team, count)?.unwrap_or_else(|| (0, vec![first; own.len()]));
        let near = own.start.saturating_sub(side)..count.min(own.end + side);
        let (halo, mut directions) = (Exchange::new(team, &own, &near)?, vec![0.0; near.len()]);
        let norm = |unknowns: &[Unknown]| {
            let residuals: Vec<f64> = unknowns.iter().map(|it| it.residual).collect();
            team.exact_dot(&residuals, &residuals)
        };

        let (end, mut squared) = (self.iterations.min(start + STAGE), norm(&unknowns)?);
        for iteration in start..end {
            if self.last_iteration == Some(iteration) {
                // SAFETY: it has no preconditions.
                unsafe { libc::raise(libc::SIGKILL) };
            }
            let mine: Vec<f64> = unknowns.iter().map(|it| it.direction).collect();
            halo.run(team, &mine, &mut directions)?;
            let image: Vec<f64> = own.clone().map(|at| laplacian(at, side, |at| directions[at - near.start])).collect();
            let step = quotient(squared, team.exact_dot(&mine, &image)?);
            for (unknown, image) in unknowns.iter_mut().zip(image) {
                unknown.value += step * unknown.direction;
                unknown.residual -= step * image;
            }
            let previous = std::mem::replace(&mut squared, norm(&unknowns)?);
            unknowns.iter_mut().for_each(|it| it.direction = it.residual + quotient(squared, previous) * it.direction);
        }

        let hash =
            |(at, it): (usize, &Unknown)| it.value.to_bits().wrapping_mul(2 * at as u64 + 1).rotate_left(at as u32);
        let mut checksum = [own.zip(&unknowns).map(hash).fold(0, u64::wrapping_add)];
        team.allreduce(InPlace, &mut checksum, Op::Sum)?;
        Ok((Checkpoint::take(team, count, end, unknowns)?, squared, checksum[0]))
    }
}

/// The five-point stencil at one point, with zeros beyond the grid.
fn laplacian(at: usize, side: usize, value: impl Fn(usize) -> f64) -> f64 {
    let (row, column) = (at / side, at % side);
    let before = [(row > 0).then(|| at - side), (column > 0).then(|| at - 1)];
    let after = [(column + 1 < side).then_some(at + 1), (row + 1 < side).then_some(at + side)];
    before.into_iter().chain(after).flatten().fold(4.0 * value(at), |sum, other| sum - value(other))
}

/// A small grid is solved exactly before the iterations are over.
fn quotient(above: f64, below: f64) -> f64 {
    if below == 0.0 { 0.0 } else { above / below }
}

fn run(Arguments { kill, grid, iterations }: Arguments) -> Result<(), Box<dyn Error>> {
    let mut team = allhands::init()?;
    if let Some((rank, iteration)) = kill.iter().find(|it| it.0 >= team.size() || it.1 >= iterations) {
        let limits = format!("there are {} ranks and {iterations} iterations, both counted from 0", team.size());
        return Err(format!("--kill {rank}@{iteration} would never happen: {limits}").into());
    }
    let last_iteration = kill.iter().filter(|it| it.0 == team.rank()).map(|it| it.1).min();
    let (solver, mut checkpoint) = (Solver { side: grid.into(), iterations, last_iteration }, Checkpoint::default());
    let mut names: Vec<usize> = (0..team.size()).collect();
    loop {
        let attempt = solver.stage(&team, &checkpoint);
        if team.agree(attempt.is_ok())? {
            let (squared, checksum);
            (checkpoint, squared, checksum) = attempt?;
            if checkpoint.iteration == iterations {
                if team.rank() == 0 {
                    let (ranks, residual) = (team.size(), squared.sqrt() / f64::from(grid));
                    println!("{iterations} iterations, ended on {ranks} ranks, relative residual {residual:.3e}");
                    println!("checksum {checksum:016x}");
                }
                return Ok(());
            }
            continue;
        }
        let lost;
        (team, lost) = team.shrink()?;
        if lost.is_empty() {
            return Err(attempt.err().map_or("another rank failed".into(), Into::into));
        }
        let mut lost: Vec<usize> = lost.into_iter().rev().map(|rank| names.remove(rank)).collect();
        lost.reverse();
        if team.rank() == 0 {
            println!("lost ranks {lost:?} after iteration {}; {} go on", checkpoint.iteration, team.size());
        }
    }
}

fn main() -> ExitCode {
    run(Arguments::parse()).inspect_err(|error| eprintln!("survivor: {error}")).map_or(ExitCode::FAILURE, |()| 0.into())
}
