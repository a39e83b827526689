//! Grids and graphs, whose ranks have neighbours.

use crate::{Result, Team};
use allhands_coll::placement::Neighbours;

/// A grid or a graph is a team of the same ranks in the same order, which also has the neighbourhood collectives, such
/// as [`Team::neighbor_alltoall`]. Its duplicates are grids or graphs too, and other teams that are made from it are not.
impl Team {
    /// Arranges the ranks in a grid with a size for each axis, of which the last varies fastest. Every rank gives the
    /// same, and the sizes multiply to the team's.
    ///
    /// A rank has two neighbours for each axis in turn: the one below it, and the one above. What it sends to the one
    /// below arrives there from above. Past the end of an axis that is not periodic the neighbour is missing: its block
    /// of the input is not read, and its block of the output is left as it is.
    ///
    /// ```
    /// # let world = allhands::init()?;
    /// let ring = world.grid(&[world.size()], &[true])?;
    /// let mut halo = [0; 2];
    /// ring.neighbor_alltoall(&[-1, 1], &mut halo)?;
    /// assert_eq!(halo, [1, -1]);
    /// # Ok::<(), allhands::Error>(())
    /// ```
    pub fn grid(&self, sizes: &[usize], periodic: &[bool]) -> Result<Self> {
        self.inner.grid(sizes, periodic).map(Self::new)
    }

    /// Joins the ranks in a graph. Each lists the ranks that it receives from, and those that it sends to.
    ///
    /// A rank may list itself, and any rank several times: such edges pair up in the order of the two lists. If the two
    /// ends of an edge disagree, every rank gets an [`ErrorKind::Mismatch`](crate::ErrorKind) that names it.
    ///
    /// ```
    /// # let world = allhands::init()?;
    /// let (rank, size) = (world.rank(), world.size());
    /// let chain = world.graph(&[(rank + size - 1) % size], &[(rank + 1) % size])?;
    /// let mut previous = [0];
    /// chain.neighbor_allgather(&[rank], &mut previous)?;
    /// assert_eq!(chain.sources(), [Some(previous[0])]);
    /// # Ok::<(), allhands::Error>(())
    /// ```
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        let [sources, destinations] =
            [sources, destinations].map(|ranks| Vec::from_iter(ranks.iter().copied().map(Some)));
        self.inner.graph(&sources, &destinations).map(Self::new)
    }

    /// Where each block of a neighbourhood collective's output comes from. It is empty for other teams.
    pub fn sources(&self) -> Vec<Option<usize>> {
        self.listed(|neighbours| &neighbours.sources)
    }

    /// Where each block of a [`Team::neighbor_alltoall`]'s input goes. It is empty for other teams.
    pub fn destinations(&self) -> Vec<Option<usize>> {
        self.listed(|neighbours| &neighbours.destinations)
    }

    /// This rank's place along each axis, if the team is a grid.
    pub fn coordinates(&self) -> Option<Vec<usize>> {
        let coordinates = self.inner.members().neighbours()?.coordinates.as_ref()?;
        Some(coordinates.iter().map(|&place| place as usize).collect())
    }

    fn listed(&self, list: fn(&Neighbours) -> &[Option<u32>]) -> Vec<Option<usize>> {
        let ranks = self.inner.members().neighbours().map(list).unwrap_or_default();
        ranks.iter().map(|rank| rank.map(|rank| rank as usize)).collect()
    }
}
