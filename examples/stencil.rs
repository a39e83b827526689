//! Heat spreads through a cube, by a seven-point stencil. The first axis wraps round, and the other walls are cold.
//!
//! The ranks form a three-dimensional grid, and each holds one block of the cube. At every step it sends its six faces
//! to its neighbours, updates its inner cells while they travel, and then the cells that need the halos.
//!
//! ```text
//! allhands run -n 6 target/release/examples/stencil
//! ```
//!
//! It fails unless every cell has the bits that a plain serial loop gives, so any number of ranks prints one checksum.

use allhands::{Call, Team};
use clap::Parser;
use std::array;
use std::error::Error;
use std::ops::Range;

/// Spreads heat through a cube, and checks the result against a serial run
#[derive(Parser)]
struct Arguments {
    /// The cells along each side of the cube
    #[arg(long, default_value_t = 48, value_parser = clap::value_parser!(u16).range(1..=512))]
    side: u16,
    /// How often every cell is updated
    #[arg(long, default_value_t = 100)]
    steps: usize,
}

const PERIODIC: [bool; 3] = [true, false, false];

type Point = [usize; 3];
type Region = [Range<usize>; 3];

fn points([xs, ys, zs]: Region) -> impl Iterator<Item = Point> {
    xs.flat_map(move |x| ys.clone().map(move |y| (x, y))).flat_map(move |(x, y)| zs.clone().map(move |z| [x, y, z]))
}

fn first_temperature([x, y, z]: Point) -> f64 {
    ((7 * x + 13 * y * y + 29 * z + x * z) % 101) as f64
}

/// `around(axis, is_above)` is the temperature of a neighbouring cell.
fn relax(own: f64, around: impl Fn(usize, bool) -> f64) -> f64 {
    0.4 * own + 0.1 * (0..3).map(|axis| around(axis, false) + around(axis, true)).sum::<f64>()
}

/// The number of ranks along each axis, as near to a cube as it can be.
fn arrange(ranks: usize) -> Point {
    let divisors = |number: usize| (1..=number).filter(move |&divisor| number.is_multiple_of(divisor));
    let shapes = divisors(ranks).flat_map(|x| divisors(ranks / x).map(move |y| [ranks / x / y, y, x]));
    shapes.min_by_key(|shape| shape.iter().sum::<usize>()).expect("1 divides every number")
}

/// One rank's cells. They count from 1 along each axis, and the layer around them is the halo.
struct Block {
    /// Where they lie in the cube.
    region: Region,
}

impl Block {
    fn length(&self, axis: usize) -> usize {
        self.region[axis].len()
    }

    fn stride(&self, axis: usize) -> usize {
        (axis + 1..3).map(|later| self.length(later) + 2).product()
    }

    /// Where the cells of a region lie in the block's array.
    fn indices(&self, region: Region) -> impl Iterator<Item = usize> {
        points(region).map(|point| (0..3).map(|axis| point[axis] * self.stride(axis)).sum())
    }

    /// The cells that lie at least `depth` layers inside the halo.
    fn inside(&self, depth: usize) -> Region {
        array::from_fn(|axis| depth..self.length(axis) + 2 - depth)
    }

    /// The six layers at a depth, in the order of a grid's neighbours: for each axis the lower, then the upper.
    fn faces(&self, depth: usize) -> Vec<Vec<usize>> {
        let face = |axis: usize, at: usize| {
            let mut region = self.inside(1);
            region[axis] = at..at + 1;
            self.indices(region).collect()
        };
        (0..3).flat_map(|axis| [face(axis, depth), face(axis, self.length(axis) + 1 - depth)]).collect()
    }
}

/// The final temperatures of this rank's cells.
fn spread(grid: &Team, block: &Block, steps: usize) -> allhands::Result<Vec<f64>> {
    let own: Vec<usize> = block.indices(block.inside(1)).collect();
    let inner: Vec<usize> = block.indices(block.inside(2)).collect();
    let outer: Vec<usize> = own.iter().copied().filter(|index| inner.binary_search(index).is_err()).collect();
    let counts: Vec<usize> = block.faces(0).iter().map(Vec::len).collect();
    let (halo, edge) = (block.faces(0).concat(), block.faces(1).concat());
    let strides: Point = array::from_fn(|axis| block.stride(axis));
    let update = |cells: &[f64], next: &mut [f64], indices: &[usize]| {
        for &index in indices {
            let around = |axis, is_above| cells[if is_above { index + strides[axis] } else { index - strides[axis] }];
            next[index] = relax(cells[index], around);
        }
    };

    let mut cells = vec![0.0; strides[0] * (block.length(0) + 2)];
    let mut next = cells.clone();
    own.iter().zip(points(block.region.clone())).for_each(|(&index, point)| cells[index] = first_temperature(point));
    // Nothing arrives from beyond a wall, so that part of the output stays cold.
    let faces = || vec![0.0; halo.len()];
    let mut exchange = grid.persist(Call::neighbor_alltoallv(faces(), &counts, faces(), &counts))?;
    for _ in 0..steps {
        exchange.input_mut()?.iter_mut().zip(&edge).for_each(|(sent, &index)| *sent = cells[index]);
        exchange.start()?;
        update(&cells, &mut next, &inner);
        exchange.output()?.iter().zip(&halo).for_each(|(&arrived, &index)| cells[index] = arrived);
        update(&cells, &mut next, &outer);
        std::mem::swap(&mut cells, &mut next);
    }
    Ok(own.iter().map(|&index| cells[index]).collect())
}

fn position([x, y, z]: Point, side: usize) -> usize {
    (x * side + y) * side + z
}

fn spread_serially(side: usize, steps: usize) -> Vec<f64> {
    let cube = || points([0..side, 0..side, 0..side]);
    (0..steps).fold(cube().map(first_temperature).collect(), |cells, _| {
        let around = |mut point: Point, axis: usize, is_above| {
            let is_at_wall = !PERIODIC[axis] && point[axis] == if is_above { side - 1 } else { 0 };
            point[axis] = (point[axis] + if is_above { 1 } else { side - 1 }) % side;
            if is_at_wall { 0.0 } else { cells[position(point, side)] }
        };
        cube().map(|point| relax(cells[position(point, side)], |axis, up| around(point, axis, up))).collect()
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let Arguments { side, steps } = Arguments::parse();
    let (side, world) = (usize::from(side), allhands::init()?);
    let shape = arrange(world.size());
    if shape.iter().any(|&ranks| ranks > side) {
        return Err(format!("a grid of {shape:?} ranks leaves some with no cells; give a larger --side").into());
    }
    let grid = world.grid(&shape, &PERIODIC)?;
    let place = grid.coordinates().expect("the team is a grid");
    let region = array::from_fn(|axis| place[axis] * side / shape[axis]..(place[axis] + 1) * side / shape[axis]);
    let block = Block { region };
    let cells = spread(&grid, &block, steps)?;

    let heat = grid.exact_sum(&cells)?;
    let positions: Vec<usize> = points(block.region).map(|point| position(point, side)).collect();
    let Some((positions, cells)) = grid.gather_vecs(&positions, 0)?.zip(grid.gather_vecs(&cells, 0)?) else {
        return Ok(());
    };
    let mut cube = vec![f64::NAN; side.pow(3)];
    positions.concat().into_iter().zip(cells.concat()).for_each(|(position, cell)| cube[position] = cell);
    let serial = spread_serially(side, steps);
    if let Some(wrong) = cube.iter().zip(&serial).position(|(cell, serial)| cell.to_bits() != serial.to_bits()) {
        return Err(format!("cell {wrong} is {}, but the serial run gives {}", cube[wrong], serial[wrong]).into());
    }
    println!("{} cells on a grid of {shape:?} ranks equal the serial run's, and hold {heat} of heat", cube.len());
    println!("checksum {:016x}", cube.iter().fold(0, |sum: u64, cell| sum.rotate_left(7).wrapping_add(cell.to_bits())));
    Ok(())
}
