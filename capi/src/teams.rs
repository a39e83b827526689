//! Asking about teams, making them and freeing them.

use crate::arguments::{Out, array, constant, required};
use crate::boundary::enter;
use crate::handles::{self, Handle};
use crate::objects::Member;
use allhands_engine::team::{Level, Team};
use allhands_engine::{Error, Result};
use std::ffi::{CStr, c_char, c_int};

const NO_COLOUR: i64 = -1;

fn ask(team: Handle, name: &str, answer: Out<c_int>, question: impl FnOnce(allhands::Team) -> usize) -> c_int {
    enter(|| {
        *required(name, answer)? = team.with(|member: &Member| Ok(question(member.safe())))? as c_int;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_team_rank(team: Handle, rank: Out<c_int>) -> c_int {
    ask(team, "rank", rank, |team| team.rank())
}

#[unsafe(no_mangle)]
extern "C" fn ah_team_size(team: Handle, size: Out<c_int>) -> c_int {
    ask(team, "size", size, |team| team.size())
}

#[unsafe(no_mangle)]
extern "C" fn ah_team_remote_size(team: Handle, size: Out<c_int>) -> c_int {
    ask(team, "size", size, |team| team.remote_size().unwrap_or(0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_team_set_name(team: Handle, name: *const c_char) -> c_int {
    enter(|| {
        // SAFETY: the header's contract.
        let name = required("name", (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }))?;
        team.with(|member: &Member| Ok(member.safe()))?.set_name(&name.to_string_lossy());
        Ok(())
    })
}

pub(crate) fn make(team: Handle, made: Out<Handle>, construct: impl FnOnce(&Team) -> Result<Option<Team>>) -> c_int {
    enter(|| {
        let made = required("made", made)?;
        *made = Handle::NULL;
        handles::check_room()?;
        if let Some(team) = team.with(|parent: &Member| construct(&parent.team))? {
            *made = Member { team, is_world: false }.into_handle();
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_team_duplicate(team: Handle, made: Out<Handle>) -> c_int {
    make(team, made, |team| team.duplicate().map(Some))
}

#[unsafe(no_mangle)]
extern "C" fn ah_team_split(team: Handle, colour: i64, key: i64, made: Out<Handle>) -> c_int {
    make(team, made, |team| match colour {
        ..NO_COLOUR => Err(Error::argument(format_args!("the colour is {colour}; give 0 or more, or AH_NO_COLOUR"))),
        _ => team.split(colour.try_into().ok(), key),
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_team_split_by(team: Handle, level: c_int, made: Out<Handle>) -> c_int {
    let levels = [Level::Node, Level::Package, Level::Cache];
    make(team, made, |team| team.split_by(constant(level, 1, &levels, "an AH_LEVEL_")?).map(Some))
}

/// # Safety
/// As for [`array`].
unsafe fn listed(team: &Team, name: &str, ranks: *const c_int, count: usize) -> Result<Vec<usize>> {
    let size = team.members().size();
    if count > size {
        return Err(Error::argument(format_args!("`{name}` lists {count} ranks, but the team has {size}")));
    }
    let widen = |&rank| usize::try_from(rank).map_err(|_| Error::argument(format_args!("`{name}` lists rank {rank}")));
    // SAFETY: the caller's promise.
    unsafe { array(name, ranks, count) }?.iter().map(widen).collect()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_team_subset(team: Handle, ranks: *const c_int, count: usize, made: Out<Handle>) -> c_int {
    // SAFETY: the header's contract.
    make(team, made, |team| team.select(&unsafe { listed(team, "ranks", ranks, count) }?, None))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_team_inter(
    team: Handle,
    first: *const c_int,
    first_count: usize,
    second: *const c_int,
    second_count: usize,
    made: Out<Handle>,
) -> c_int {
    // SAFETY: the header's contract.
    make(team, made, |team| unsafe {
        team.select(&listed(team, "first", first, first_count)?, Some(&listed(team, "second", second, second_count)?))
    })
}

fn end(team: Out<Handle>, close: impl FnOnce(&Team) -> Result<()>) -> c_int {
    enter(|| {
        let team = required("team", team)?;
        let outcome = team.with(|member: &Member| match member.is_world {
            true => Err(Error::argument("the team that ah_init made ends with ah_finalize")),
            false => Ok(close(&member.team)),
        })?;
        team.remove();
        outcome
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_team_free(team: Out<Handle>) -> c_int {
    end(team, Team::close)
}

#[unsafe(no_mangle)]
extern "C" fn ah_team_release(team: Out<Handle>) -> c_int {
    end(team, |_| Ok(()))
}
