//! Waiting for the first of several requests.

use allhands_engine::any::{self, Running};
use allhands_engine::engine::Pending;
use allhands_engine::team::Team;

pub(crate) mod sealed {
    pub enum Progress<'a> {
        Over,
        Running(super::Running<'a>),
        /// A persistent call whose last run has been waited for.
        Idle,
    }

    pub trait Waitable {
        fn progress(&self) -> Progress<'_>;
    }
}

pub(crate) fn running(team: &Team, pending: Pending) -> sealed::Progress<'_> {
    sealed::Progress::Running(match pending {
        Pending::Call(call) => Running::Call(team, call),
        Pending::Message(id) => Running::Message(team, id),
    })
}

/// What [`wait_any`] can wait for: a [`Request`](crate::Request), a [`Persistent`](crate::Persistent) call or a
/// [`Transfer`](crate::Transfer), a reference to one, or an `Option` of one.
pub trait Waitable: sealed::Waitable {}
impl<W: sealed::Waitable> Waitable for W {}

impl<W: sealed::Waitable + ?Sized> sealed::Waitable for &mut W {
    fn progress(&self) -> sealed::Progress<'_> {
        (**self).progress()
    }
}

impl<W: sealed::Waitable> sealed::Waitable for Option<W> {
    fn progress(&self) -> sealed::Progress<'_> {
        self.as_ref().map_or(sealed::Progress::Idle, W::progress)
    }
}

/// Waits until one of the requests is over, and returns its index. Wait for that one to get its result, which takes no
/// time. Until then it stays over, and would be returned again.
///
/// It passes over `None`, and over a persistent call whose last run has been waited for. If that is all of them, it
/// returns `None`. For requests of different types, give a slice of `&mut dyn Waitable`.
///
/// ```
/// use allhands::{Call, wait_any};
///
/// allhands::simulate(3, |world| {
///     let mut requests: Vec<_> = (0..3).map(|from| world.start(Call::receive(vec![0usize], from, 0))).collect();
///     (0..3).try_for_each(|to| world.send(&[world.rank()], to, 0))?;
///     let mut sum = 0;
///     while let Some(index) = wait_any(&mut requests) {
///         let (_, values) = requests.swap_remove(index).wait()?;
///         sum += values[0];
///     }
///     assert_eq!(sum, 3);
///     Ok(())
/// });
/// ```
pub fn wait_any<W: Waitable>(requests: &mut [W]) -> Option<usize> {
    let (mut indices, mut running) = (Vec::with_capacity(requests.len()), Vec::with_capacity(requests.len()));
    for (index, request) in requests.iter().enumerate() {
        match request.progress() {
            sealed::Progress::Over => return Some(index),
            sealed::Progress::Running(it) => _ = (indices.push(index), running.push(it)),
            sealed::Progress::Idle => {}
        }
    }
    any::wait_any(&running).map(|position| indices[position])
}
