//! Making grids and graphs, and asking about them.

use crate::arguments::{Out, array, required};
use crate::boundary::enter;
use crate::handles::Handle;
use crate::objects::{Member, NO_NEIGHBOR};
use crate::teams::make;
use allhands_coll::placement::Neighbours;
use allhands_engine::team::MAX_DEGREE;
use allhands_engine::{Error, Result};
use std::ffi::c_int;

/// # Safety
/// As for [`array`].
unsafe fn list<'a>(name: &str, start: *const c_int, count: usize) -> Result<&'a [c_int]> {
    if count > MAX_DEGREE {
        return Err(Error::argument(format_args!("`{name}` has {count} entries, and may have {MAX_DEGREE}")));
    }
    // SAFETY: the caller's promise.
    unsafe { array(name, start, count) }
}

fn widen(name: &str, number: c_int) -> Result<usize> {
    usize::try_from(number).map_err(|_| Error::argument(format_args!("`{name}` has the negative entry {number}")))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_team_grid(
    team: Handle,
    sizes: *const c_int,
    periodic: *const c_int,
    axes: usize,
    made: Out<Handle>,
) -> c_int {
    make(team, made, |team| {
        // SAFETY: the header's contract.
        let (sizes, periodic) = unsafe { (list("sizes", sizes, axes)?, list("periodic", periodic, axes)?) };
        let sizes = sizes.iter().map(|&size| widen("sizes", size)).collect::<Result<Vec<_>>>()?;
        team.grid(&sizes, &Vec::from_iter(periodic.iter().map(|&flag| flag != 0))).map(Some)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_team_graph(
    team: Handle,
    sources: *const c_int,
    source_count: usize,
    destinations: *const c_int,
    destination_count: usize,
    made: Out<Handle>,
) -> c_int {
    let ranks = |name, start, count| -> Result<Vec<Option<usize>>> {
        // SAFETY: the header's contract.
        let ranks = unsafe { list(name, start, count) }?;
        ranks.iter().map(|&rank| (rank != NO_NEIGHBOR).then(|| widen(name, rank)).transpose()).collect()
    };
    make(team, made, |team| {
        team.graph(&ranks("sources", sources, source_count)?, &ranks("destinations", destinations, destination_count)?)
            .map(Some)
    })
}

fn ask(team: Handle, question: impl FnOnce(&Neighbours) -> Result<()>) -> c_int {
    enter(|| team.with(|member: &Member| question(member.team.members().require_neighbours()?)))
}

/// # Safety
/// `start` is null, or has room for the numbers.
unsafe fn fill(start: *mut c_int, numbers: impl Iterator<Item = c_int>) {
    for (index, number) in numbers.enumerate().take_while(|_| !start.is_null()) {
        // SAFETY: the caller's promise.
        unsafe { start.add(index).write_unaligned(number) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn ah_team_degrees(team: Handle, source_count: Out<usize>, destination_count: Out<usize>) -> c_int {
    ask(team, |neighbours| {
        *required("source_count", source_count)? = neighbours.sources.len();
        *required("destination_count", destination_count)? = neighbours.destinations.len();
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_team_neighbors(team: Handle, sources: *mut c_int, destinations: *mut c_int) -> c_int {
    ask(team, |neighbours| {
        for (start, ranks) in [(sources, &neighbours.sources), (destinations, &neighbours.destinations)] {
            // SAFETY: the header's contract.
            unsafe { fill(start, ranks.iter().map(|rank| rank.map_or(NO_NEIGHBOR, |rank| rank as c_int))) };
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_team_coordinates(team: Handle, coordinates: *mut c_int) -> c_int {
    ask(team, |neighbours| {
        let places =
            neighbours.coordinates.as_ref().ok_or_else(|| Error::argument("the team is a graph, and no grid"))?;
        required("coordinates", (!coordinates.is_null() || places.is_empty()).then_some(()))?;
        // SAFETY: the header's contract.
        unsafe { fill(coordinates, places.iter().map(|&place| place as c_int)) };
        Ok(())
    })
}
