//! What the user has said about selection: `ALLHANDS_ALGORITHM` and the tuning file.

use super::pricer::unsliced_scratch;
use super::wish::{Forced, Wish};
use super::{Choice, Conditions, Fabric, LaneSizes, MAX_SCRATCH, Model, Tuning, size_class};
use crate::algorithms::Variant;
use crate::placement::Placement;
use crate::shape::{Collective, Order, Shape};
use rustc_hash::FxHashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

/// For how many seatings the choices are kept. Beyond that the oldest go, though not from the teams that use them.
const MAX_SEATINGS: usize = 64;

/// All that a choice depends on, besides the team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Question {
    pub collective: Collective,
    pub order: Order,
    pub size_class: Option<usize>,
    pub wish: Wish,
    pub has_user_operator: bool,
}

/// The choices made so far for one seating.
pub(super) type Choices = Mutex<FxHashMap<Question, Choice>>;

/// The settings that steer selection in a process, and the choices that have been made under them.
#[derive(Debug, Default)]
pub struct Policy {
    forced: Forced,
    tuning: Tuning,
    lanes: LaneSizes,
    /// By [seating](Placement::seating_number), the oldest first.
    choices: Mutex<Vec<(u64, Conditions, Arc<Choices>)>>,
}

impl Policy {
    /// The policy of a process whose transports have such lanes.
    pub fn new(forced: Forced, tuning: Tuning, lanes: LaneSizes) -> Self {
        Self { forced, tuning, lanes, choices: Mutex::default() }
    }

    /// A short text that is equal on ranks whose policies mean the same.
    pub fn digest(&self) -> String {
        let mut hasher = DefaultHasher::new();
        format!("{:?} {:?}", self.forced, self.tuning).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }

    /// The cost model for a job, with the tuning file's figures over the built-in ones.
    pub fn model(&self, conditions: &Conditions) -> Model {
        let fabric = Fabric::of_transport(conditions.network.as_deref().unwrap_or_default());
        Model::new(self.tuning.machine(&fabric), self.lanes, conditions)
    }

    /// This policy with the given figures for the network, whatever the tuning file says.
    pub fn with_fabric(&self, fabric: &Fabric) -> Self {
        Self::new(self.forced.clone(), self.tuning.with_fabric(fabric), self.lanes)
    }

    /// The sizes b, ascending, such that a rule may treat b − 1 and b bytes differently.
    pub fn boundaries(&self) -> Vec<usize> {
        self.tuning.boundaries()
    }

    pub(super) fn wish(
        &self,
        shape: &Shape,
        placement: &Placement,
        bytes: Option<usize>,
        forced: Option<Variant>,
    ) -> Result<Wish, String> {
        let Forced { ref variants, chunk, pull } = self.forced;
        let collective = shape.collective;
        let forced = forced.or(variants.get(&collective).copied()).filter(|it| it.is_inter() == placement.is_inter());
        if placement.is_inter() {
            let variant = forced.filter(|variant| variant.applies(shape, placement).is_ok());
            return Ok(Wish { variant, chunk, pull });
        }
        if let Some(variant) = forced {
            variant.applies(shape, placement).map_err(|reason| {
                format!("{reason}; force another algorithm, or take {collective}={variant} out of ALLHANDS_ALGORITHM")
            })?;
        }
        let serves = |variant: Variant| {
            variant.applies(shape, placement).is_ok()
                && unsliced_scratch(variant, shape, placement, bytes.map(size_class)) <= MAX_SCRATCH
        };
        let mut rules = self.tuning.wishes(collective, placement.size(), bytes);
        let rule = rules.find(|rule| rule.variant.is_none_or(serves)).unwrap_or_default();
        Ok(Wish { variant: forced.or(rule.variant), chunk: chunk.or(rule.chunk), pull: pull.or(rule.pull) })
    }

    /// The choices that a team shares with all that are seated alike.
    pub(super) fn choices(&self, conditions: &Conditions, placement: &Placement) -> Arc<Choices> {
        let mut known = self.choices.lock().unwrap_or_else(PoisonError::into_inner);
        let seating = placement.seating_number();
        if let Some((.., choices)) = known.iter().find(|known| known.0 == seating && known.1 == *conditions) {
            return choices.clone();
        }
        if known.len() == MAX_SEATINGS {
            known.remove(0);
        }
        let choices = Arc::<Choices>::default();
        known.push((seating, conditions.clone(), choices.clone()));
        choices
    }
}
