//! Rounds of start-up in which one rank's failure, or a difference between ranks, becomes everyone's error.
//!
//! Two versions must be able to refuse each other, so the envelope, the verdict and the terms keep their encoding.

use crate::bootstrap::{Distinct, Rounds, decode, encode, garbled};
use crate::settings::{Environment, Scope};
use crate::{Error, Result, WorldRank};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// What a rank hands in: a digest of its terms, and its encoded card or its failure.
type Envelope = (u64, std::result::Result<Vec<u8>, Failure>);

/// An encoded decision, nothing if the digests differ, or the error for all.
type Verdict = std::result::Result<Option<Vec<u8>>, Failure>;

/// What all ranks must share, by name: the meaning that is compared, and how to say it.
#[derive(Serialize, Deserialize)]
pub(super) struct Terms(BTreeMap<String, (String, String)>);

const VERSION: &str = "the version of allhands";

impl Terms {
    pub(super) fn new(environment: &Environment, agreed: &[(&str, String)], segment_bytes: usize) -> Self {
        let built_in =
            [(VERSION, env!("CARGO_PKG_VERSION").to_owned()), ("the segment size", segment_bytes.to_string())];
        let given =
            built_in.iter().chain(agreed).map(|(name, value)| (name.to_string(), (value.clone(), value.clone())));
        let shared = environment.in_force().iter().filter(|setting| setting.scope == Scope::Shared).map(|setting| {
            let text = if setting.is_set { format!("{:?}", setting.value) } else { "it unset".to_owned() };
            (setting.name.clone(), (setting.meaning.clone(), text))
        });
        Self(given.chain(shared).collect())
    }

    /// FNV-1a, because the standard hasher may change with the compiler.
    fn digest(&self) -> u64 {
        let meanings: Vec<_> = self.0.iter().map(|(name, (meaning, _))| (name, meaning)).collect();
        let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        encode(&meanings).iter().fold(0xcbf2_9ce4_8422_2325, step)
    }

    /// Names the first difference. A version explains every other difference, and a setting what follows from it.
    fn compare(all: &Distinct<Self>) -> Error {
        let names: BTreeSet<&str> = all.values.iter().flat_map(|terms| terms.0.keys()).map(String::as_str).collect();
        let (settings, others) = names.into_iter().partition::<Vec<_>, _>(|name| name.starts_with("ALLHANDS_"));
        for name in [VERSION].into_iter().chain(settings).chain(others) {
            let meaning = |terms: &Self| terms.0.get(name).map(|(meaning, _)| meaning.clone());
            let text = |terms: &Self| terms.0.get(name).map_or("none", |(_, text)| text).to_owned();
            let first = &all.values[0];
            if let Some((rank, odd)) = all.iter().enumerate().find(|(_, terms)| meaning(terms) != meaning(first)) {
                return differ(name, &text(first), rank, &text(odd));
            }
        }
        garbled()
    }
}

pub(super) fn differ(name: &str, first: &str, odd_rank: usize, odd: &str) -> Error {
    Error::Setting(format!(
        "ranks differ in {name}: world rank 0 has {first}, world rank {odd_rank} has {odd}; make it the same on all"
    ))
}

/// Runs one round, whose outcome is the same on every rank unless the launcher itself fails.
///
/// Only a digest of the terms travels, unless they differ. A card has two parts: see [`Rounds::decide`].
pub(super) fn agree<First, Second, Decision>(
    rounds: &mut Rounds,
    round: &'static str,
    terms: &Terms,
    card: Result<(First, Second)>,
    judge: impl FnOnce(Distinct<First>, Distinct<Second>) -> Result<Decision>,
) -> Result<Decision>
where
    First: Serialize + DeserializeOwned,
    Second: Serialize + DeserializeOwned,
    Decision: Serialize + DeserializeOwned,
{
    let second = card.as_ref().map(|(_, second)| encode(second)).unwrap_or_default();
    let envelope: Envelope = (terms.digest(), card.map(|(first, _)| encode(&first)).map_err(Failure::from));
    let verdict = rounds.decide(round, [encode(&envelope), second], |[envelopes, seconds]| {
        let judge = |firsts| judge(firsts, seconds.try_map(|bytes| decode(&bytes))?);
        let decision = open(envelopes).and_then(|firsts| firsts.map(judge).transpose());
        encode::<Verdict>(&decision.map(|decision| decision.as_ref().map(encode)).map_err(Failure::from))
    })?;
    let failure: Failure = match decode::<Verdict>(&verdict)? {
        Ok(Some(decision)) => return decode(&decision),
        Ok(None) => decode(&rounds.decide("terms", [encode(terms)], |[all]| {
            let all = all.try_map(|terms| decode(&terms));
            encode(&Failure::from(all.map_or_else(|error| error, |all| Terms::compare(&all))))
        })?)?,
        Err(failure) => failure,
    };
    // Every rank has this error, so the launcher need not take this one's end for a crash.
    let _ = rounds.archive.finish();
    Err(failure.into())
}

/// Everyone's cards, or nothing if their terms differ.
fn open<Card: DeserializeOwned>(envelopes: Distinct<Vec<u8>>) -> Result<Option<Distinct<Card>>> {
    let envelopes: Distinct<Envelope> = envelopes.try_map(|bytes| decode(&bytes))?;
    let failures = || envelopes.iter().enumerate().filter_map(|(rank, (_, card))| Some((rank, card.as_ref().err()?)));
    // A rank that fails looks lost to its neighbours, and its own error says more than theirs.
    if let Some((rank, failure)) = failures().min_by_key(|(_, failure)| matches!(failure, Failure::Lost(..))) {
        let mut failure = failure.clone();
        let others = failures().filter(|(_, other)| **other == failure).count() - 1;
        if let Failure::Setting(text) | Failure::Unavailable(text) | Failure::Launcher(text) | Failure::System(text) =
            &mut failure
            && others + 1 < envelopes.iter().len()
        {
            let more = if others > 0 { format!(" and {others} more") } else { String::new() };
            *text = format!("on world rank {rank}{more}: {text}");
        }
        return Err(failure.into());
    }
    if envelopes.values.iter().any(|(digest, _)| *digest != envelopes.values[0].0) {
        return Ok(None);
    }
    envelopes.try_map(|(_, card)| decode(&card?)).map(Some)
}

/// An [`Error`] on its way between ranks.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Failure {
    Setting(String),
    Unavailable(String),
    Launcher(String),
    System(String),
    Lost(u32, String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Setting(text) => Self::Setting(text),
            Error::Unavailable(text) => Self::Unavailable(text),
            Error::Launcher(text) => Self::Launcher(text),
            Error::System(text) => Self::System(text),
            Error::Lost { peer, reason } => Self::Lost(peer.0, reason),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Setting(text) => Self::Setting(text),
            Failure::Unavailable(text) => Self::Unavailable(text),
            Failure::Launcher(text) => Self::Launcher(text),
            Failure::System(text) => Self::System(text),
            Failure::Lost(peer, reason) => Self::Lost { peer: WorldRank(peer), reason },
        }
    }
}
