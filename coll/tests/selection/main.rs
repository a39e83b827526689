//! The cost model, the selector and the settings that steer them.

mod figures;
mod model;
mod scale;
mod search;
mod selector;
mod tuning;

use allhands_coll::placement::Placement;
use allhands_coll::selection::{Conditions, Forced, LaneSizes, Policy, Selector, Tuning};
use std::sync::Arc;

/// `nodes` nodes of `each` consecutive ranks.
fn blocks(nodes: u32, each: u32) -> Placement {
    Placement::of_nodes((0..nodes * each).map(|rank| rank / each))
}

fn conditions() -> Conditions {
    Conditions { network: Some("verbs".to_owned()), can_pull: true, ..Conditions::default() }
}

fn policy(text: &str) -> Result<Policy, String> {
    Ok(Policy::new(Forced::parse(text)?, Tuning::default(), LaneSizes::default()))
}

fn selector(policy: Policy) -> Selector {
    Selector::new(Arc::new(policy), conditions())
}
