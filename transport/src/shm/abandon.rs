//! Getting back the lanes of channels that have failed.
//!
//! No barrier shows that their pieces have been read, and a mate that has not heard of the failure may still take one.
//! So such a lane keeps its ring, its spilled pieces and its notes until every mate has closed its own lane, or died.

use super::{Lane, Lanes, header, is_closed};

impl Lanes {
    /// Gives up the lane of a channel that has failed.
    pub fn abandon(&mut self, lane: Lane) {
        self.abandoned.push_front(lane);
        self.recycle_abandoned(1);
    }

    /// Looks at up to `tries` abandoned lanes, in turn.
    #[cold]
    pub(super) fn recycle_abandoned(&mut self, tries: usize) {
        for _ in 0..self.abandoned.len().min(tries) {
            let mut lane = self.abandoned.pop_front().expect("the loop counted it");
            if self.is_deserted(&mut lane) {
                lane.state_mut().is_open = false;
                self.pool.give_back(lane.state_mut());
                self.recycle(lane);
            } else {
                self.abandoned.push_back(lane);
            }
        }
    }

    /// Closes a lane once all its living mates have been found, and says whether they have all closed theirs.
    fn is_deserted(&self, lane: &mut Lane) -> bool {
        let (mates, state) = (lane.state().mates.len(), lane.state_mut());
        let is_dead = |rank: u32| !self.node().is_alive(rank as usize);
        let is_found = |mate| matches!(state.view(mate, &self.directory), Ok(Some(_))) || is_dead(state.mates[mate]);
        if !(0..mates).all(is_found) {
            return false;
        }
        header::close(&state.own);
        state.views.iter().zip(&state.mates).all(|(view, &rank)| is_closed(view, state.id) || is_dead(rank))
    }
}
