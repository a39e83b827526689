//! From a program over blocks to instructions over marks.

use super::marks::{Listing, Recipe, Sum, sums_of};
use super::size::Sides;
use super::views::{LENGTHS, TALLY, VIEW, Views};
use super::{Far, Instruction, Local, Lowered, Mark, Operands, Source, Target};
use crate::members::Members;
use allhands_coll::schedule::{Buffer, Op, Program, Route, Span};
use allhands_coll::shape::{Holds, Rank};
use rustc_hash::FxHashMap;

/// Until all boundaries are known, marks of scratch are counted from this.
const SCRATCH: Mark = 1 << 31;

struct Lowering<'a> {
    program: &'a Program,
    members: &'a Members,
    sides: Sides,
    is_listed: bool,
    width: usize,
    /// The marks so far, in order and by what they stand for.
    boundaries: Vec<u32>,
    sums: Vec<Sum>,
    boundary_marks: FxHashMap<u32, Mark>,
    scratch_marks: FxHashMap<(u32, u32), Mark>,
    /// For each scratch buffer, the first block and the mark of each run, and of its end.
    runs: Vec<Vec<(u32, Mark)>>,
}

pub(super) fn lower(program: Program, members: &Members, sides: Sides, is_listed: bool) -> Lowered {
    let (boundaries, sums, boundary_marks, scratch_marks, runs) = Default::default();
    let width = Listing::of(sides.collective, members).width;
    let mut lowering = Lowering {
        program: &program,
        members,
        sides,
        is_listed,
        width,
        boundaries,
        sums,
        boundary_marks,
        scratch_marks,
        runs,
    };
    let end = lowering.lay_out_scratch();
    let mut instructions: Box<[Instruction]> = program.ops.iter().map(|op| lowering.instruction(op)).collect();
    if end != 0 {
        lowering.sum(end, [0, 0]);
    }

    let Lowering { boundaries, mut sums, .. } = lowering;
    let given = if is_listed { sums_of(2, width) } else { 1 };
    let settle =
        |mark: &mut Mark| *mark = mark.checked_sub(SCRATCH).map_or(*mark, |it| it + (given + boundaries.len()) as Mark);
    sums.iter_mut().for_each(|sum| settle(&mut sum.base));
    let mut reply = program.slots;
    for instruction in instructions.iter_mut().rev() {
        instruction.extent.iter_mut().for_each(settle);
        for (source, _) in &mut instruction.terms {
            if let Source::Local(local) = source {
                settle(&mut local.offset);
            }
        }
        match &mut instruction.target {
            Target::Local(local) => settle(&mut local.offset),
            Target::Near(message) => reply = message.number,
            Target::Far(_) => {}
        }
        instruction.reply = reply;
        instruction.operands = match *instruction.terms {
            [(one, _)] => Operands::One(one),
            [(left, _), (right, _)] => Operands::Two(left, right),
            _ => Operands::Many,
        };
    }

    let far_target = |it: &Instruction| if let Target::Far(far) = it.target { Some(far) } else { None };
    let far_targets: Box<[Far]> = instructions.iter().filter_map(far_target).collect();
    let reads =
        |is_wanted: fn(&Source) -> bool| instructions.iter().flat_map(|it| &it.terms).any(|it| is_wanted(&it.0));
    let (reads_near, reads_far) =
        (reads(|it| matches!(it, Source::Near(..))), reads(|it| matches!(it, Source::Far(_))));
    let last_reader = instructions.iter().rev().find_map(|it| it.readers.last().copied());
    let is_independent = |it: &&Instruction| match (it.operands, it.target) {
        (_, Target::Local(Local { buffer: 2, .. })) => false,
        (operands, _) => matches!(operands, Operands::One(Source::Local(Local { buffer: 0 | 1, .. }))),
    };
    let last_send = instructions.iter().rposition(|it| !matches!(it.target, Target::Local(_)));
    let parts = if sides.collective.is_elementwise() { program.parts as usize } else { 1 };
    let views = Views::of(&program, members.rank, &members.placement);
    Lowered {
        recipe: Recipe { given, boundaries: boundaries.into(), parts, sums: sums.into() },
        uses_node: reads_near || last_reader.is_some(),
        uses_network: reads_far || !far_targets.is_empty(),
        independent: instructions.iter().take_while(|it| views.is_none() && is_independent(it)).count(),
        sends_end: if views.is_some() { usize::MAX } else { last_send.map_or(0, |last| last + 1) },
        views,
        only_sends: !reads_near && !reads_far,
        instructions,
        program,
        far_targets,
        last_reader,
    }
}

impl Lowering<'_> {
    /// Puts the scratch buffers end to end, and returns the mark of the last one's end.
    fn lay_out_scratch(&mut self) -> Mark {
        let mut end = 0;
        for runs in &self.program.scratch {
            let mut starts = vec![(0, end)];
            for &run in runs {
                let extent = self.extent(run);
                end = self.sum(end, extent);
                starts.push((starts[starts.len() - 1].0 + run.blocks, end));
            }
            self.runs.push(starts);
        }
        end
    }

    fn sum(&mut self, base: Mark, extent: [Mark; 2]) -> Mark {
        self.sums.push(Sum { base, extent });
        SCRATCH + self.sums.len() as Mark - 1
    }

    /// The mark that has this many equal blocks before it.
    fn boundary(&mut self, blocks: u32) -> Mark {
        if blocks == 0 {
            return 0;
        }
        *self.boundary_marks.entry(blocks).or_insert_with(|| {
            self.boundaries.push(blocks);
            self.boundaries.len() as Mark
        })
    }

    fn in_scratch(&mut self, buffer: u32, block: u32) -> Mark {
        let starts = &self.runs[buffer as usize];
        let run = starts.partition_point(|&(first, _)| first <= block) - 1;
        let (first, base) = starts[run];
        if block == first {
            return base;
        } else if let Some(&mark) = self.scratch_marks.get(&(buffer, block)) {
            return mark;
        }
        let extent = self.extent(self.program.scratch[buffer as usize][run].slice(0..block - first));
        let mark = self.sum(base, extent);
        self.scratch_marks.insert((buffer, block), mark);
        mark
    }

    /// Two marks that are a span's length apart.
    fn extent(&mut self, span: Span) -> [Mark; 2] {
        let ends = [span.start, span.range().end];
        match span.buffer {
            _ if span.blocks == 0 => [0, 0],
            Buffer::Scratch(buffer) => ends.map(|block| self.in_scratch(buffer, block)),
            // These are measured when their round begins.
            Buffer::View(_) | Buffer::Lengths(_) | Buffer::Tally => [0, 0],
            buffer if self.is_listed => {
                let sums = sums_of(self.sides.sizes_of(buffer == Buffer::Output), self.width);
                ends.map(|block| sums as Mark + block)
            }
            _ if self.sides.collective.is_elementwise() => ends.map(|part| self.boundary(part)),
            _ => [0, self.boundary(span.blocks)],
        }
    }

    fn local(&mut self, span: Span) -> Local {
        let buffer = match span.buffer {
            Buffer::Input => 0,
            Buffer::Output => 1,
            Buffer::Scratch(buffer) => return Local { buffer: 2, offset: self.in_scratch(buffer, span.start) },
            Buffer::View(view) => return Local { buffer: VIEW, offset: view },
            Buffer::Lengths(view) => return Local { buffer: LENGTHS, offset: view },
            Buffer::Tally => return Local { buffer: TALLY, offset: 0 },
        };
        let offset = match self.sides.holds[buffer] {
            _ if span.blocks == 0 => 0,
            _ if self.sides.collective.is_elementwise() => self.boundary(span.start),
            Some(Holds::Many) if self.is_listed => (sums_of(buffer, self.width) + self.width + 1) as Mark + span.start,
            Some(Holds::Many) => self.boundary(span.start.saturating_sub(self.members.partners().start)),
            Some(Holds::One) | None => 0,
        };
        Local { buffer: buffer as u8, offset }
    }

    fn instruction(&mut self, op: &Op) -> Instruction {
        let members = self.members;
        let far = |rank: Rank, message| Far { peer: members.world_rank(rank), rank, message };
        let source = |route: &Route| match route {
            Route::Local(span) => Source::Local(self.local(*span)),
            Route::Node(writer, message) => Source::Near(members.mate(writer[0]), *message),
            Route::Network(peer, message) => Source::Far(far(*peer, message.number)),
        };
        let terms =
            op.sources.iter().map(|it| &it.route).map(source).zip(op.sources.iter().map(|it| it.merges)).collect();
        let (target, readers) = match &op.target {
            Route::Local(span) => (Target::Local(self.local(*span)), Box::default()),
            Route::Node(readers, message) => {
                (Target::Near(*message), readers.iter().map(|&it| members.mate(it)).collect())
            }
            Route::Network(peer, message) => (Target::Far(far(*peer, message.number)), Box::default()),
        };
        let (extent, is_first, is_last) = (self.extent(op.extent), op.after.is_empty(), !op.followed);
        Instruction { operands: Operands::Many, target, extent, reply: 0, is_first, is_last, terms, readers }
    }
}
