//! Which algorithm serves a call, and in what pieces.
//!
//! A forced algorithm comes first, then the tuning file's rules, then the cheapest candidate of the [`Model`]. A
//! choice depends only on what the whole team agrees on, so the ranks make it alike without a message.

mod estimate;
mod fabrics;
mod machine;
mod model;
mod outline;
mod peers;
mod picks;
mod policy;
mod pricer;
mod sample;
mod search;
mod setting;
mod timeline;
mod trace;
mod tuning;
mod wish;

pub use fabrics::Fabric;
pub use machine::{Core, Distance, Hop, LaneSizes, Machine};
pub use model::{Candidate, Model};
pub use peers::far_peers;
pub use policy::Policy;
pub use pricer::Price;
pub use trace::{Trace, TracedMessage, TracedRound};
pub use tuning::Tuning;
pub use wish::Forced;

use crate::algorithms::Variant;
use crate::placement::Placement;
use crate::shape::{Collective, Shape};
use policy::{Choices, Question};
use std::sync::{Arc, PoisonError};

/// The longest piece.
pub const MAX_CHUNK: usize = 256 << 10;
/// The shortest piece that is worth a system call to save a copy.
pub const MIN_PULL: usize = 16 << 10;
/// The scratch that the engine grants a call.
pub const MAX_SCRATCH: u64 = 4 << 20;

/// The pieces of a neighbourhood collective.
const NEIGHBOURHOOD_CHUNK: usize = 16 << 10;

/// Assumed: a user's operator needs a copy of one operand, and is a loop over single elements where a kernel has vectors.
const USER_OPERATOR_SLOWDOWN: f64 = 6.0;

/// What a team's ranks know about their job. It must be the same on all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Conditions {
    /// The transport between nodes: `verbs`, `ofi:tcp`, `simulated` and so on.
    pub network: Option<String>,
    /// Whether ranks outnumber cores, so that each dependent hop costs a context switch and total work counts.
    pub crowded: bool,
    /// Whether ranks of a node may read each other's memory.
    pub can_pull: bool,
    /// To how many ranks of other nodes a rank can be connected at once, if the network has a limit.
    pub peer_budget: Option<u32>,
}

/// How a call is to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The algorithm.
    pub variant: Variant,
    /// The longest piece, in bytes: a multiple of 64, and at most [`MAX_CHUNK`]. Unless pulling was wished, it suits
    /// the ring.
    pub chunk: usize,
    /// Whether long pieces inside a node are read straight from the sender's buffer.
    pub pull: bool,
    /// Whether the user asked for that value of `pull`. If not, it is the model's guess, which a measurement overrules.
    pub is_pull_wished: bool,
}

/// A choice, less its algorithm.
#[derive(Clone, Copy, Debug)]
struct Transfer {
    chunk: usize,
    pull: bool,
}

/// Chooses for one team, by looking up what all teams of its process that are seated alike have chosen.
#[derive(Clone, Debug)]
pub struct Selector {
    policy: Arc<Policy>,
    conditions: Conditions,
    forced: Vec<(Collective, Variant)>,
    /// Found at the first call.
    choices: Option<Arc<Choices>>,
}

impl Selector {
    /// A selector that has priced nothing yet.
    pub fn new(policy: Arc<Policy>, conditions: Conditions) -> Self {
        Self { policy, conditions, forced: Vec::new(), choices: None }
    }

    /// Forces an algorithm over the policy's head, or with `None` takes that back. All ranks must do the same.
    pub fn force(&mut self, collective: Collective, variant: Option<Variant>) {
        self.forced.retain(|forced| forced.0 != collective);
        self.forced.extend(variant.map(|variant| (collective, variant)));
    }

    /// How a call is to run. `placement` must be the same every time.
    ///
    /// `bytes` is the vector of an elementwise collective, and otherwise the largest block. It is `None` where the
    /// ranks do not all know it. Neither the root nor the modes matter, and all sizes of a [`size_class`] run alike
    /// unless a rule parts them. An inter-team ignores rules, and forced algorithms that cannot serve it.
    ///
    /// # Errors
    ///
    /// If the forced algorithm cannot serve the call.
    pub fn choose(&mut self, shape: &Shape, placement: &Placement, bytes: Option<usize>) -> Result<Choice, String> {
        self.choose_for(shape, placement, bytes, false)
    }

    /// The same for a call that may reduce by a user's operator, which makes it pay sooner to share out the arithmetic.
    pub fn choose_for(
        &mut self,
        shape: &Shape,
        placement: &Placement,
        bytes: Option<usize>,
        has_user_operator: bool,
    ) -> Result<Choice, String> {
        let Shape { collective, order, .. } = *shape;
        let forced = self.forced.iter().find(|forced| forced.0 == collective).map(|forced| forced.1);
        let wish = self.policy.wish(shape, placement, bytes, forced)?;
        if collective.is_neighbourhood() {
            return Ok(self.along_edges(collective, placement, wish));
        }
        let shape = Shape { order, ..Shape::new(collective) };
        let question = Question { collective, order, size_class: bytes.map(size_class), wish, has_user_operator };
        let search = || {
            let mut model = self.policy.model(&self.conditions);
            model.machine.core.gigabytes_per_second /= if has_user_operator { USER_OPERATOR_SLOWDOWN } else { 1.0 };
            model.choose_with(&shape, placement, question.size_class, wish)
        };
        if placement.is_inter() {
            return search();
        }
        let choices = self.choices.get_or_insert_with(|| self.policy.choices(&self.conditions, placement));
        let mut choices = choices.lock().unwrap_or_else(PoisonError::into_inner);
        match choices.get(&question) {
            Some(&choice) => Ok(choice),
            None => search().inspect(|&choice| _ = choices.insert(question, choice)),
        }
    }

    /// A rank knows only its own edges and counts, so nothing is priced. Pieces are short enough for a ring to hold
    /// one for each of several neighbours, unless the network makes every piece dear.
    fn along_edges(&self, collective: Collective, placement: &Placement, wish: wish::Wish) -> Choice {
        let is_tcp = placement.nodes().len() > 1
            && Fabric::of_transport(self.conditions.network.as_deref().unwrap_or_default()).name == "tcp";
        Choice {
            variant: wish.variant.unwrap_or_else(|| crate::algorithms::variants(collective, placement)[0]),
            chunk: wish.chunk.unwrap_or(if is_tcp { MAX_CHUNK } else { NEIGHBOURHOOD_CHUNK }),
            pull: wish.pull.unwrap_or(false),
            is_pull_wished: wish.pull.is_some(),
        }
    }
}

/// The size at which a call of `bytes` is priced: the next power of two, from 32 bytes to 1 GiB.
pub fn size_class(bytes: usize) -> usize {
    bytes.clamp(32, 1 << 30).next_power_of_two()
}
