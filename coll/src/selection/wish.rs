//! What a user may settle about a choice, and the text of `ALLHANDS_ALGORITHM`.

use super::MAX_CHUNK;
use crate::algorithms::Variant;
use crate::shape::Collective;
use allhands_parse::{parse_bytes, parse_flag};
use std::collections::BTreeMap;

/// The parts of a choice that are settled before anything is priced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Wish {
    pub variant: Option<Variant>,
    pub chunk: Option<usize>,
    pub pull: Option<bool>,
}

/// The meaning of `ALLHANDS_ALGORITHM`.
#[derive(Clone, Debug, Default)]
pub struct Forced {
    pub(super) variants: BTreeMap<Collective, Variant>,
    pub(super) chunk: Option<usize>,
    pub(super) pull: Option<bool>,
}

impl Forced {
    /// Parses the variable's text.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut forced = Self::default();
        for entry in text.split([',', ';', '\n']).map(str::trim).filter(|entry| !entry.is_empty()) {
            let Some((name, value)) = entry.split_once('=').filter(|(_, value)| !value.contains('=')) else {
                return Err(format!(
                    "expected entries such as allgather=knomial:3, with commas between them, not {entry:?}"
                ));
            };
            let name = name.trim().to_lowercase();
            let differs = match name.as_str() {
                "chunk" => replace(&mut forced.chunk, parse_chunk(value)?),
                "pull" => replace(&mut forced.pull, parse_flag(value).map_err(|reason| format!("pull: {reason}"))?),
                _ => {
                    let collective = name.parse()?;
                    let variant = Variant::parse(collective, value)?;
                    forced.variants.insert(collective, variant).is_some_and(|earlier| earlier != variant)
                }
            };
            if differs {
                return Err(format!("{name} is given two different values: keep one"));
            }
        }
        Ok(forced)
    }
}

/// Returns whether the place held another value.
fn replace<T: Copy + PartialEq>(place: &mut Option<T>, value: T) -> bool {
    place.replace(value).is_some_and(|earlier| earlier != value)
}

pub(super) fn parse_chunk(text: &str) -> Result<usize, String> {
    let chunk = parse_bytes(text).map_err(|reason| format!("chunk: {reason}"))?;
    if (64..=MAX_CHUNK).contains(&chunk) && chunk.is_multiple_of(64) {
        return Ok(chunk);
    }
    Err(format!("a chunk is a multiple of 64 bytes, from 64 to {}k, not {chunk}", MAX_CHUNK >> 10))
}
