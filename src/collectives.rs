//! The collectives. Each is stated once, and gives both a [`Call`] and a blocking method of [`Team`].

use crate::call::Arguments;
use crate::{Blocks, Call, Data, Input, Operator, Output, Result, Root, Team};
use allhands_coll::shape::Collective;
use std::marker::PhantomData;

impl Call<'static, u8, (), ()> {
    /// Is over on no rank until every rank has entered it.
    #[inline(always)]
    pub fn barrier() -> Self {
        Self { arguments: Arguments::new(Collective::Barrier), buffers: ((), ()), element: PhantomData }
    }
}

impl<T: Data, O: Output<T>> Call<'static, T, (), O> {
    /// Copies the root's `data` over every other rank's.
    #[inline(always)]
    pub fn bcast(data: O, root: impl Into<Root>) -> Self {
        let mut arguments = Arguments::new(Collective::Bcast);
        arguments.root = root.into();
        Self { arguments, buffers: ((), data), element: PhantomData }
    }
}

impl Team {
    /// Returns once every rank has called it.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.run(Call::barrier())
    }

    /// Copies the root's `data` over every other rank's.
    #[inline]
    pub fn bcast<T: Data>(&self, data: &mut [T], root: impl Into<Root>) -> Result<()> {
        self.run(Call::bcast(data, root))
    }
}

macro_rules! collectives {
    ($(
        $(#[$doc:meta])*
        $name:ident = $collective:ident(
            $(sent: $sent:ident,)? $(received: $received:ident,)? $(op: $op:ident,)? $(root: $root:ident,)?
        );
    )*) => {
        impl<'a, T: Data, I: Input<T>, O: Output<T>> Call<'a, T, I, O> {$(
            $(#[$doc])*
            #[inline(always)]
            pub fn $name(
                input: I,
                $($sent: impl Into<Blocks<'a>>,)?
                output: O,
                $($received: impl Into<Blocks<'a>>,)?
                $($op: impl Operator<'a, T>,)?
                $($root: impl Into<Root>,)?
            ) -> Self {
                #[allow(unused_mut)]
                let mut arguments = Arguments::new(Collective::$collective);
                $(arguments.blocks[0] = Some($sent.into());)?
                $(arguments.blocks[1] = Some($received.into());)?
                $(arguments.reduction = $op.reduction();)?
                $(arguments.root = $root.into();)?
                Self { arguments, buffers: (input, output), element: PhantomData }
            }
        )*}

        // Only some of the methods need the lifetime.
        #[allow(clippy::extra_unused_lifetimes)]
        impl Team {$(
            $(#[$doc])*
            #[inline]
            pub fn $name<'a, T: Data>(
                &self,
                input: impl Input<T>,
                $($sent: impl Into<Blocks<'a>>,)?
                output: &mut [T],
                $($received: impl Into<Blocks<'a>>,)?
                $($op: impl Operator<'a, T>,)?
                $($root: impl Into<Root>,)?
            ) -> Result<()> {
                self.run(Call::$name(input, $($sent,)? output, $($received,)? $($op,)? $($root,)?))
            }
        )*}
    };
}

collectives! {
    /// Combines all ranks' inputs, element by element, into the root's output.
    reduce = Reduce(op: op, root: root,);
    /// Combines all ranks' inputs, element by element, into every rank's output.
    allreduce = Allreduce(op: op,);
    /// Puts each rank's input in the root's output, in rank order.
    gather = Gather(root: root,);
    /// Puts each rank's input in its block of the root's output. Only the root's `blocks` count.
    gatherv = Gatherv(received: blocks, root: root,);
    /// Gives each rank its equal share of the root's input, in rank order.
    scatter = Scatter(root: root,);
    /// Gives each rank its block of the root's input. Only the root's `blocks` count.
    scatterv = Scatterv(sent: blocks, root: root,);
    /// Puts each rank's input in every rank's output, in rank order.
    allgather = Allgather();
    /// Puts each rank's input in its block of every rank's output.
    allgatherv = Allgatherv(received: blocks,);
    /// Sends the `j`th equal share of rank `i`'s input to be the `i`th share of rank `j`'s output.
    alltoall = Alltoall();
    /// Sends block `j` of rank `i`'s input to be block `i` of rank `j`'s output. In place, `sent` is ignored.
    alltoallv = Alltoallv(sent: sent, received: received,);
    /// Combines all ranks' inputs, element by element, and gives each rank its equal share of the result.
    reduce_scatter_block = ReduceScatterBlock(op: op,);
    /// Combines all ranks' inputs, element by element, and gives each rank as many elements of the result as `counts`
    /// says. It takes no displacements.
    reduce_scatter = ReduceScatter(sent: counts, op: op,);
    /// Gives each rank the combination of the inputs of all ranks up to and including itself.
    scan = Scan(op: op,);
    /// Gives each rank the combination of the inputs of all ranks before it. Rank 0's output is untouched.
    exscan = Exscan(op: op,);
    /// On a [grid](Team::grid) or a [graph](Team::graph), sends the input to every destination. The `i`th equal share of
    /// the output comes from the `i`th source.
    neighbor_allgather = NeighborAllgather();
    /// The same with a block for each source.
    neighbor_allgatherv = NeighborAllgatherv(received: blocks,);
    /// On a [grid](Team::grid) or a [graph](Team::graph), sends the `j`th equal share of the input to the `j`th
    /// destination. The `i`th share of the output comes from the `i`th source.
    neighbor_alltoall = NeighborAlltoall();
    /// The same with a block for each destination and one for each source.
    neighbor_alltoallv = NeighborAlltoallv(sent: sent, received: received,);
}
