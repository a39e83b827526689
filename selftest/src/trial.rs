//! One rank's buffers and arguments for a case.

use super::buffer::Buffer;
use super::reference::{Contents, Reference};
use super::{Buffers, Case};
use allhands_coll::shape::{Collective::*, Shape};
use allhands_engine::call::{Blocks, Call, Irregular, ROOT_BYSTANDER, ROOT_SELF, Reduction, UserOperator};
use allhands_engine::engine::{Members, mix};
use allhands_engine::team::Team;
use fastrand::Rng;
use std::sync::Arc;

/// One rank's part in a case: its buffers, filled, and what they must hold afterwards.
pub struct Trial<'a> {
    case: Case,
    members: &'a Members,
    in_place: bool,
    operator: Arc<dyn UserOperator>,
    input: Buffer,
    output: Buffer,
    sent: Contents,
    expected: Contents,
}

impl<'a> Trial<'a> {
    /// Makes the buffers, with the data of run number `run`. They are never the library's: see [`Trial::on`].
    pub fn new(case: &Case, members: &'a Members, run: u64) -> Self {
        let Shape { collective, root, .. } = case.shape;
        // A bcast has one buffer anyway.
        let in_place = collective == Bcast || case.in_place && (!collective.is_rooted() || root == members.rank);
        let (sent, expected) = Reference { case, members, run }.contents();
        let mut random = Rng::with_seed(mix(case.seed, members.rank.into()));
        let mut buffer = |contents| {
            let has_gaps = case.buffers == Buffers::WithGaps && random.u8(..4) > 0;
            let (lists, displaces) = (collective.is_vector(), collective != ReduceScatter);
            Buffer::new(contents, case.element.bytes, lists, displaces, has_gaps, &mut random)
        };
        let (input, output) = match (&sent, &expected) {
            _ if !in_place => (buffer(&sent), buffer(&expected)),
            (Contents::Many(_), _) | (_, Contents::Nothing) => (buffer(&Contents::Nothing), buffer(&sent)),
            _ => (buffer(&Contents::Nothing), buffer(&expected)),
        };
        let operator = Arc::new(case.element);
        let mut trial = Self { case: *case, members, in_place, operator, input, output, sent, expected };
        trial.fill();
        trial
    }

    /// As [`Trial::new`], but the team's job allocates the buffers if the case asks for that.
    pub fn on(case: &Case, team: &'a Team, run: u64) -> allhands_engine::Result<Self> {
        let mut trial = Self::new(case, team.members(), run);
        if case.buffers == Buffers::Allocated {
            trial.input.storage.allocate(team)?;
            trial.output.storage.allocate(team)?;
        }
        Ok(trial)
    }

    /// The bytes of the output. The call must be over.
    pub fn output(&self) -> Vec<u8> {
        self.output.storage.read()
    }

    /// Puts another run's data in the same buffers.
    pub fn refill(&mut self, run: u64) {
        (self.sent, self.expected) = Reference { case: &self.case, members: self.members, run }.contents();
        self.fill();
    }

    fn fill(&mut self) {
        match (&self.sent, &self.expected) {
            _ if !self.in_place => {
                self.input.fill(&self.sent, 0);
                self.output.fill(&Contents::Nothing, 0);
            }
            (Contents::One(_), Contents::Many(_)) => self.output.fill(&self.sent, self.members.rank as usize),
            _ => self.output.fill(&self.sent, 0),
        }
    }

    /// Passes the call to `drive`. Its buffers stay where they are for as long as the trial lives.
    pub fn with_call<R>(&mut self, drive: impl FnOnce(&Call) -> R) -> R {
        let Case { shape, element, count, .. } = self.case;
        let (input, output, partners) = (self.input.memory(), self.output.memory(), self.members.partners());
        let root = match shape.root {
            _ if !shape.collective.is_rooted() => 0,
            root if partners.contains(&root) => root - partners.start,
            root if root == self.members.rank => ROOT_SELF,
            _ => ROOT_BYSTANDER,
        };
        let (read, written) = (self.input.blocks(), self.output.blocks());
        let either = |one: Option<_>, other| one.or(other).unwrap_or(Blocks::Equal(count));
        let blocks = Irregular { input: either(read, written), output: either(written, read) };
        let is_regular = [blocks.input, blocks.output] == [Blocks::Equal(count); 2];
        drive(&Call {
            patterns: [&self.input, &self.output].map(|it| it.storage.pattern.as_ref()),
            shape: Shape { root, ..shape },
            in_place: self.in_place && shape.collective != Bcast,
            input,
            output,
            element_bytes: element.bytes,
            count,
            irregular: (!is_regular).then_some(&blocks),
            reduction: match element.builtin {
                _ if !shape.collective.reduces() => Reduction::None,
                Some((datatype, operator)) => Reduction::Builtin(datatype, operator),
                None => Reduction::User(&self.operator),
            },
        })
    }

    /// Demands the right output, an unchanged input and untouched guards. The call must be over.
    pub fn verify(&self) -> Result<(), String> {
        let is_only_read = match self.case.shape.collective {
            Scatter | Scatterv => true,
            _ => matches!(self.expected, Contents::Nothing),
        };
        let output = if self.in_place && is_only_read { &self.sent } else { &self.expected };
        self.output.verify(output).map_err(|fault| format!("in the output, {fault}"))?;
        if self.in_place && matches!(self.case.shape.collective, ReduceScatterBlock | ReduceScatter) {
            self.output.verify_beyond(output, &self.sent).map_err(|fault| format!("in the output, {fault}"))?;
        }
        let input = if self.in_place { &Contents::Nothing } else { &self.sent };
        self.input.verify(input).map_err(|fault| format!("in the input, {fault}"))
    }
}
