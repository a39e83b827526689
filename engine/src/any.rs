//! Waiting for the first of several requests, of any kind.

use crate::engine::{CallId, ChannelId, Pending};
use crate::message::MessageId;
use crate::team::{Backoff, Team};
use crate::window::{self, Window};
use smallvec::SmallVec;
use std::sync::Arc;

/// Something that has been started.
#[derive(Clone, Copy)]
pub enum Running<'a> {
    /// A collective, with its team or its persistent call's.
    Call(&'a Team, CallId),
    /// A message.
    Message(&'a Team, MessageId),
    /// A put or a get.
    Transfer(&'a Window, window::Pending),
}

impl<'a> Running<'a> {
    fn on_channel(self) -> Option<(&'a Team, Pending)> {
        match self {
            Self::Call(team, call) => Some((team, Pending::Call(call))),
            Self::Message(team, id) => Some((team, Pending::Message(id))),
            Self::Transfer(..) => None,
        }
    }

    fn test(self) -> bool {
        match self {
            Self::Call(team, call) => team.test(call).is_some(),
            Self::Message(team, id) => team.runtime().test(|engine| engine.is_message_over(id)),
            Self::Transfer(window, pending) => window.test(pending).is_some(),
        }
    }
}

/// Waits until one of them is over, and returns its index. Its outcome is left to be taken. `None` if there are none.
pub fn wait_any(running: &[Running]) -> Option<usize> {
    let first = running.first()?.on_channel().map(|(team, _)| team.runtime());
    let of_first = |it: &Running| {
        let (team, pending) = it.on_channel()?;
        Arc::ptr_eq(team.runtime(), first?).then_some((team.channel(), pending))
    };
    let pending: Option<SmallVec<[(ChannelId, Pending); 32]>> = running.iter().map(of_first).collect();
    if let Some((runtime, all)) = first.zip(pending) {
        return Some(
            runtime.wait_for(&all, |engine| all.iter().position(|&(channel, it)| engine.is_over(channel, it))),
        );
    }
    // A window watches its own waits, and another job has another engine.
    let mut backoff = Backoff::new(false);
    loop {
        if let Some(index) = running.iter().position(|it| it.test()) {
            return Some(index);
        }
        backoff.pause(true);
    }
}
