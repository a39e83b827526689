//! Exchanges with partners 1, 2, 4, ... away, which follow the summation tree at any number of ranks.
//!
//! The usual remedy for the ranks beyond a power of two, folding their vectors into others' first, changes the
//! bracketing. Here the group is instead padded *up* to a power of two. Each empty role is a *ghost*: it contributes
//! nothing, but passes on what it hears. It is played by the member half the width below it, which is also its partner
//! in the last exchange. So there are log P rounds, and no rank plays more than two roles.
//!
//! ```text
//! role        0  1  2  3 | 4  5  6  7        six members: ((0 1) (2 3)) (4 5)
//! played by   0  1  2  3 | 4  5  2  3
//! ```

use super::Group;
use super::group::strides;
use super::shares::{rescale, sharer};
use crate::placement::Placement;
use crate::schedule::{Builder, Span, Tree};
use std::ops::Range;

/// A group padded to a power of two.
#[derive(Clone, Copy)]
pub(super) struct Butterfly<'a> {
    group: Group<'a>,
    /// The number of roles.
    pub(super) width: u32,
}

/// A role that this rank plays.
struct Role {
    index: u32,
    /// Where its partial result is, if it has one yet.
    held: Option<Span>,
    /// Where it puts the next.
    work: Span,
}

/// 1 if the team has ghosts, each of which needs a vector of scratch, else 0.
pub(super) fn ghost_vectors(placement: &Placement) -> u64 {
    (!placement.size().is_power_of_two()).into()
}

impl<'a> Butterfly<'a> {
    pub(super) fn new(group: Group<'a>) -> Self {
        Self { group, width: group.size().next_power_of_two() }
    }

    pub(super) fn is_ghost(self, role: u32) -> bool {
        role >= self.group.size()
    }

    /// The member that plays a role.
    pub(super) fn player(self, role: u32) -> u32 {
        if self.is_ghost(role) { role - self.width / 2 } else { role }
    }

    /// Under recursive halving, the blocks out of `blocks` that a role looks after once it speaks for `roles` roles.
    ///
    /// The nearest partner comes first, so the role's *lowest* bit picks a half, the next a quarter, and so on.
    pub(super) fn share(self, role: u32, roles: u32, blocks: u32) -> Range<u32> {
        let part = reverse(role, roles);
        rescale(part..part + 1, roles, blocks)
    }

    /// The blocks that a member is left with after recursive halving: its own role's, and its ghost's.
    pub(super) fn last_share(self, member: u32, blocks: u32) -> Range<u32> {
        let half = self.width / 2;
        self.share(member, if self.is_ghost(member ^ half) { half } else { self.width }, blocks)
    }

    /// The member whose [`Self::last_share`] has `block`.
    pub(super) fn holder(self, block: u32, blocks: u32) -> u32 {
        self.player(reverse(sharer(block, self.width, blocks), self.width))
    }

    /// Reduces the members' `input` into `work`: with `halving` only each one's [`Self::last_share`], else all of it.
    pub(super) fn reduce(self, builder: &mut Builder, input: Span, work: Span, halving: bool) {
        let (group, me, half) = (self.group, self.group.index(), self.width / 2);
        let share = |role, roles| if halving { self.share(role, roles, input.blocks) } else { 0..input.blocks };
        let mut roles = vec![Role { index: me, held: Some(input), work }];
        if group.size() == 1 {
            builder.copy(input, work);
        } else if self.is_ghost(me ^ half) {
            roles.push(Role { index: me ^ half, held: None, work: builder.scratch([input]) });
        }

        for stride in strides(self.width, 2) {
            if stride > 1 {
                builder.end_round();
            }
            if let [Role { held: Some(left), .. }, Role { held: Some(right), .. }] = roles[..]
                && stride == half
            {
                let [left, right, into] = [left, right, work].map(|span| span.slice(share(me, half)));
                return builder.reduce(Tree::local(left).join(Tree::local(right)), into);
            }
            let partner = |role: &Role| group.rank(self.player(role.index ^ stride));
            for role in &roles {
                let given = share(role.index ^ stride, 2 * stride);
                if let Some(held) = role.held.filter(|_| !given.is_empty()) {
                    builder.send(held.slice(given), [partner(role)]);
                }
            }
            // A partner that speaks only for ghosts has nothing to send.
            for role in roles.iter_mut().filter(|role| !self.is_ghost((role.index ^ stride) / stride * stride)) {
                let (kept, theirs) = (share(role.index, 2 * stride), Tree::peer(partner(role)));
                let sum = match role.held.map(|held| Tree::local(held.slice(kept.clone()))) {
                    Some(ours) if role.index & stride == 0 => ours.join(theirs),
                    Some(ours) => theirs.join(ours),
                    None => theirs,
                };
                if !kept.is_empty() {
                    builder.reduce(sum, role.work.slice(kept));
                }
                role.held = Some(role.work);
            }
        }
    }
}

/// The bits of `number` below `width`, a power of two, in reverse.
fn reverse(number: u32, width: u32) -> u32 {
    number.reverse_bits().unbounded_shr(u32::BITS - width.ilog2())
}
