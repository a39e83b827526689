//! Going on after a failure.

use crate::arguments::{Out, required};
use crate::boundary::enter;
use crate::handles::{self, Handle};
use crate::objects::Member;
use std::ffi::c_int;

#[unsafe(no_mangle)]
extern "C" fn ah_agree(team: Handle, succeeded: c_int, everywhere: Out<c_int>) -> c_int {
    enter(|| {
        let everywhere = required("everywhere", everywhere)?;
        *everywhere = 0;
        *everywhere = team.with(|member: &Member| member.team.agree(succeeded != 0))?.into();
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_team_shrink(team: Handle, made: Out<Handle>, lost: *mut c_int, count: Out<c_int>) -> c_int {
    enter(|| {
        let made = required("made", made)?;
        *made = Handle::NULL;
        handles::check_room()?;
        let (team, ranks) = team.with(|member: &Member| member.team.shrink())?;
        *made = Member { team, is_world: false }.into_handle();
        for (index, &rank) in ranks.iter().enumerate().filter(|_| !lost.is_null()) {
            // SAFETY: the header's contract.
            unsafe { lost.add(index).write_unaligned(rank as c_int) };
        }
        count.into_iter().for_each(|count| *count = ranks.len() as c_int);
        Ok(())
    })
}
