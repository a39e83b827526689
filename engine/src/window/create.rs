//! Making a window. Whatever one rank cannot do is an error on all, so that none goes on alone.

use super::{Handle, Member, Window};
use crate::engine::{Engine, Purpose};
use crate::team::Team;
use crate::traffic::{Part, Peer};
use crate::{Error, ErrorKind, Result};
use allhands_transport::network::Remote;
use allhands_transport::node::Extent;
use bytemuck::{Pod, Zeroable};
use std::sync::Arc;

/// What a rank tells the others about its part.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    bytes: u64,
    element_bytes: u64,
    extent: Extent,
    remote: Remote,
    number: u32,
    has_nic_atomics: u16,
    is_ready: u16,
}

impl Window {
    /// Makes a window to which this rank gives `count` zeroed elements. It is a collective call, in which the counts
    /// may differ.
    pub fn allocate(parent: &Team, count: usize, element_bytes: usize) -> Result<Self> {
        if parent.members().placement.is_inter() {
            return Err(Error::argument("an inter-team cannot have a window; use the team that it was made from"));
        }
        let team = parent.duplicate_for(Purpose::Window)?;
        let (runtime, members) = (team.runtime(), team.members());
        runtime.with(|engine| engine.name(team.channel()).push_str(" (window)"));

        let offer = runtime.with(|engine| offer(engine, &team, count.saturating_mul(element_bytes), element_bytes));
        let cards = team.gather_for(offer.as_ref().map_or(Card::zeroed(), |(card, _)| *card), Purpose::Window)?;
        let (card, own) = offer?;
        all_succeeded(&team, cards.iter().map(|card| card.is_ready != 0), "allocate its part of")?;
        if let Some(other) = cards.iter().position(|card| card.element_bytes != cards[0].element_bytes) {
            let (first, theirs) = (cards[0].element_bytes, cards[other].element_bytes);
            let cause = format!("a window's elements have {first} bytes on rank 0 and {theirs} on rank {other}");
            return Err(Error::new(ErrorKind::Mismatch, cause + "; all ranks must give the same type"));
        }

        let spans_nodes = members.placement.nodes().len() > 1;
        let has_nic_atomics = spans_nodes && cards.iter().all(|card| card.has_nic_atomics != 0);
        let mapped = runtime.with(|engine| {
            // A peer's first number is for rank 0, so this rank's is further on.
            let peers = cards.iter().map(|card| Peer::new(card.remote, card.number.wrapping_add(members.rank)));
            engine.traffic().0.introduce(card.number, peers.collect(), has_nic_atomics);
            map_mates(engine, &team, &cards, &own)
        });
        // This also keeps every rank's first transfer behind its target's introductions.
        let have_mapped = team.gather_for(u8::from(mapped.is_ok()), Purpose::Window)?;
        let mapped = mapped?;
        all_succeeded(&team, have_mapped.iter().map(|&it| it != 0), "map")?;

        let own_mate = members.mate(members.rank) as usize;
        let (number, is_over, is_recorded) = (card.number, false.into(), runtime.with(|engine| engine.is_recording()));
        Ok(Self(Arc::new(Handle {
            team,
            number,
            members: mapped,
            own,
            own_mate,
            spans_nodes,
            has_nic_atomics,
            is_over,
            next_signaller: 0.into(),
            is_recorded,
        })))
    }
}

/// Allocates this rank's part. From here on it is reclaimed with the team.
fn offer(engine: &mut Engine, team: &Team, bytes: usize, element_bytes: usize) -> Result<(Card, Part)> {
    let (members, node) = (team.members(), engine.node());
    let extent = node.allocate(Part::footprint(bytes, members.placement.node_mates(members.rank).len()))?;
    let exposed = node.map(node.index(), extent).map_err(Error::from).and_then(|mapping| {
        let part = Part { mapping: Arc::new(mapping), bytes };
        let channel = engine.identifier(team.channel());
        let (traffic, link) = engine.traffic();
        let link = link.filter(|_| members.placement.nodes().len() > 1);
        let has_nic_atomics = link.as_ref().is_some_and(|link| link.limits().atomics).into();
        let (number, remote) = traffic.expose(link, channel, members.world_ranks().collect(), part.clone(), extent)?;
        let (bytes, element_bytes) = (bytes as u64, element_bytes as u64);
        Ok((Card { bytes, element_bytes, extent, remote, number, has_nic_atomics, is_ready: 1 }, part))
    });
    exposed.inspect_err(|_| engine.node().release(extent))
}

fn map_mates(engine: &Engine, team: &Team, cards: &[Card], own: &Part) -> Result<Vec<Member>> {
    let (members, node) = (team.members(), engine.node());
    let mut all: Vec<Member> = cards
        .iter()
        .map(|card| Member { bytes: card.bytes as usize, near: None, taken: 0.into(), is_lost: false.into() })
        .collect();
    let mates = members.placement.node_mates(members.rank);
    for (mate, &rank) in mates.iter().enumerate() {
        let (Card { extent, .. }, member) = (cards[rank as usize], &mut all[rank as usize]);
        if extent.bytes != Part::footprint(member.bytes, mates.len()) as u64 {
            return Err(Error::new(ErrorKind::Mismatch, format_args!("rank {rank} misstated its part of a window")));
        }
        let index = node.ranks().binary_search(&members.world_rank(rank)).expect("seats name nodes");
        let mapping = if rank == members.rank { own.mapping.clone() } else { Arc::new(node.map(index, extent)?) };
        member.near = Some((Part { mapping, bytes: member.bytes }, mate));
    }
    Ok(all)
}

fn all_succeeded(team: &Team, mut outcomes: impl Iterator<Item = bool>, task: &str) -> Result<()> {
    let Some(rank) = outcomes.position(|has_succeeded| !has_succeeded) else { return Ok(()) };
    let cause = format!("rank {rank} could not {task} a window; its own error says why");
    Err(Error::new(ErrorKind::System, cause).blaming(team.members().world_rank(rank as u32)))
}
