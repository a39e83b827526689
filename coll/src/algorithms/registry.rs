//! The list of algorithms. The checker, the cost model, selection, the exerciser and the benchmarks all walk it.

use super::*;
use crate::shape::Collective;

#[rustfmt::skip]
pub(super) fn algorithms(collective: Collective) -> &'static [Algorithm] {
    match collective {
        Barrier => &[
            barrier::flat::ALGORITHM,
            barrier::dissemination::ALGORITHM,
            barrier::recursive_doubling::ALGORITHM,
            barrier::tree::ALGORITHM,
            hierarchy::barrier::ALGORITHM,
            inter::flat::BARRIER,
            inter::tree::BARRIER,
        ],
        Bcast => &[
            bcast::flat::ALGORITHM,
            bcast::tree::EAGER,
            bcast::tree::PIPELINED,
            bcast::scatter_allgather::ALGORITHM,
            bcast::double_tree::ALGORITHM,
            hierarchy::bcast::ONE_LEADER,
            hierarchy::bcast::SEVERAL_LEADERS,
            inter::flat::BCAST,
            inter::tree::BCAST,
        ],
        Reduce => &[
            reduce::flat::ALGORITHM,
            reduce::tree::ALGORITHM,
            reduce::flat_split::ALGORITHM,
            reduce::reduce_scatter_gather::ALGORITHM,
            hierarchy::reduce::ONE_LEADER,
            hierarchy::reduce::SEVERAL_LEADERS,
            inter::flat::REDUCE,
            inter::tree::REDUCE,
        ],
        Allreduce => &[
            allreduce::flat::ALGORITHM,
            allreduce::tree::ALGORITHM,
            allreduce::flat_split::ALGORITHM,
            allreduce::recursive_doubling::ALGORITHM,
            allreduce::reduce_scatter_allgather::ALGORITHM,
            allreduce::ring::ALGORITHM,
            allreduce::circulant::ALGORITHM,
            hierarchy::allreduce::ONE_LEADER,
            hierarchy::allreduce::SEVERAL_LEADERS,
            hierarchy::allreduce::DOUBLING,
            hierarchy::allreduce::HALVING,
            hierarchy::split::ALGORITHM,
            inter::flat::ALLREDUCE,
            inter::tree::ALLREDUCE,
        ],
        Gather => &[
            gather::flat::ALGORITHM,
            gather::tree::ALGORITHM,
            hierarchy::gather::ALGORITHM,
            inter::flat::GATHER,
            inter::tree::GATHER,
        ],
        Gatherv => &[
            gather::flat::ALGORITHM,
            hierarchy::relay::ALGORITHM,
            inter::flat::GATHER,
        ],
        Scatter => &[
            scatter::flat::ALGORITHM,
            scatter::tree::ALGORITHM,
            hierarchy::scatter::ALGORITHM,
            inter::flat::SCATTER,
            inter::tree::SCATTER,
        ],
        Scatterv => &[
            scatter::flat::ALGORITHM,
            hierarchy::relay::ALGORITHM,
            inter::flat::SCATTER,
        ],
        Allgather => &[
            allgather::flat::ALGORITHM,
            allgather::bruck::ALGORITHM,
            allgather::circulant::ALGORITHM,
            allgather::knomial::ALGORITHM,
            allgather::ring::ALGORITHM,
            hierarchy::allgather::ALGORITHM,
            inter::flat::ALLGATHER,
            inter::tree::ALLGATHER,
        ],
        Allgatherv => &[
            allgather::flat::ALGORITHM,
            allgather::bruck::VECTOR,
            allgather::circulant::VECTOR,
            allgather::ring::ALGORITHM,
            hierarchy::allgather::VECTOR,
            inter::flat::ALLGATHER,
        ],
        Alltoall => &[
            alltoall::flat::ALGORITHM,
            alltoall::pairwise::ALGORITHM,
            alltoall::bruck::ALGORITHM,
            hierarchy::relay::ALGORITHM,
            inter::flat::ALLTOALL,
        ],
        Alltoallv => &[
            alltoall::flat::ALGORITHM,
            alltoall::pairwise::ALGORITHM,
            hierarchy::relay::ALGORITHM,
            inter::flat::ALLTOALL,
        ],
        ReduceScatterBlock | ReduceScatter => &[
            reduce_scatter::flat::ALGORITHM,
            reduce_scatter::halving::ALGORITHM,
            reduce_scatter::ring::ALGORITHM,
            reduce_scatter::circulant::ALGORITHM,
            hierarchy::reduce_scatter::ALGORITHM,
        ],
        NeighborAllgather | NeighborAllgatherv => &[
            neighbourhood::allgather::ALGORITHM,
        ],
        NeighborAlltoall | NeighborAlltoallv => &[
            neighbourhood::alltoall::ALGORITHM,
        ],
        Scan | Exscan => &[
            scan::flat::ALGORITHM,
            scan::recursive_doubling::ALGORITHM,
        ],
    }
}
