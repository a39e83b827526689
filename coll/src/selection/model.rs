//! The cost model: every algorithm's price for a call, and a call's course.

use super::picks::Picks;
use super::pricer::{Basis, Price, Pricer, UNKNOWN_BYTES, first_nodes};
use super::sample::Sample;
use super::search;
use super::timeline::Timeline;
use super::wish::Wish;
use super::{Choice, Conditions, Fabric, LaneSizes, Machine, Trace, Transfer};
use crate::algorithms::{Variant, variants};
use crate::placement::Placement;
use crate::shape::Shape;

/// The cost model.
#[derive(Clone, Debug)]
pub struct Model {
    /// The machine's figures.
    pub machine: Machine,
    /// A team of up to this many ranks is priced from all their schedules, and a larger one from a sample.
    pub whole_up_to: u32,
    lanes: LaneSizes,
    is_crowded: bool,
    can_pull: bool,
    is_tcp: bool,
    peer_budget: Option<u32>,
}

/// An algorithm, and what the model makes of it.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The algorithm.
    pub variant: Variant,
    /// Its price, or why it is out of the question.
    pub price: Result<Price, String>,
}

impl Model {
    /// A model of this machine under these conditions.
    pub fn new(machine: Machine, lanes: LaneSizes, conditions: &Conditions) -> Self {
        let Conditions { crowded: is_crowded, can_pull, peer_budget, ref network } = *conditions;
        let is_tcp = Fabric::of_transport(network.as_deref().unwrap_or_default()).name == "tcp";
        Self { machine, whole_up_to: 12, lanes, is_crowded, can_pull, is_tcp, peer_budget }
    }

    /// Every algorithm for a call, the best first. `bytes` is as for [`super::Selector::choose`].
    pub fn candidates(&self, shape: &Shape, placement: &Placement, bytes: Option<usize>) -> Vec<Candidate> {
        let pricer = Pricer::new(self.basis(), shape, placement, bytes, Wish::default());
        let candidate = |variant| Candidate { variant, price: pricer.admits(variant).map(|()| pricer.price(variant)) };
        let mut candidates: Vec<_> = variants(shape.collective, placement).into_iter().map(candidate).collect();
        candidates.sort_by_key(|candidate| candidate.price.as_ref().map(Price::key).map_err(drop));
        candidates
    }

    /// The price of one algorithm.
    pub fn price(&self, variant: Variant, shape: &Shape, placement: &Placement, bytes: usize) -> Result<Price, String> {
        variant.applies(shape, placement)?;
        Ok(Pricer::new(self.basis(), shape, placement, Some(bytes), Wish::default()).price(variant))
    }

    /// The same from the algorithm's outline, which takes next to no time.
    pub fn estimate(&self, variant: Variant, shape: &Shape, placement: &Placement, bytes: usize) -> Price {
        Pricer::new(self.basis(), shape, placement, Some(bytes), Wish::default()).estimate(variant).0
    }

    /// The time of a call that runs exactly so.
    pub fn nanoseconds(
        &self,
        choice: Choice,
        shape: &Shape,
        placement: &Placement,
        bytes: usize,
    ) -> Result<f64, String> {
        choice.variant.applies(shape, placement)?;
        let wish = Wish { variant: None, chunk: Some(choice.chunk), pull: Some(choice.pull) };
        Ok(Pricer::new(self.basis(), shape, placement, Some(bytes), wish).price(choice.variant).nanoseconds)
    }

    /// The course of a call, as if its scratch had no bound.
    pub fn trace(&self, choice: Choice, shape: &Shape, placement: &Placement, bytes: Option<usize>) -> Trace {
        let Choice { variant, chunk, pull, .. } = choice;
        let pricer = Pricer::new(self.basis(), shape, placement, bytes, Wish::default());
        let part = first_nodes(placement).filter(|part| variant.is_linear() && variant.applies(shape, part).is_ok());
        let played = part.as_ref().unwrap_or(placement);
        let sample = Sample::new(Picks::new(variant, shape, played, self.whole_up_to), played);
        let (bytes, parts) = (bytes.unwrap_or(UNKNOWN_BYTES[0]) as f64, sample.parts().into());
        let timeline = Timeline::play(&sample, pricer.setting(bytes, parts, 1.0, Transfer { chunk, pull }));
        Trace::new(&sample, &timeline, played.size())
    }

    /// The model's own choice for a call. `bytes` is as for [`super::Selector::choose`].
    pub fn choose(&self, shape: &Shape, placement: &Placement, bytes: Option<usize>) -> Result<Choice, String> {
        self.choose_with(shape, placement, bytes, Wish::default())
    }

    pub(super) fn choose_with(
        &self,
        shape: &Shape,
        placement: &Placement,
        bytes: Option<usize>,
        wish: Wish,
    ) -> Result<Choice, String> {
        let choice = search::choose(&Pricer::new(self.basis(), shape, placement, bytes, wish));
        choice.ok_or_else(|| format!("no algorithm serves {} on this kind of team", shape.collective))
    }

    fn basis(&self) -> Basis<'_> {
        let Self { ref machine, ref lanes, whole_up_to, is_crowded, can_pull, is_tcp, peer_budget } = *self;
        Basis { machine, lanes, whole_up_to, is_crowded, can_pull, is_tcp, peer_budget }
    }
}
