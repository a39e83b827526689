//! Every operation of a window, between every rank and its neighbours. A wrong value is noted and the rank goes on, so
//! that no other waits for it.

use super::trial::Trial;
use allhands::{InPlace, Op, Result, Strides, Team, Window};

/// In words: empty, inline, either side of the longest copied put, and several bounce buffers.
const LENGTHS: [usize; 6] = [0, 1, 27, 1024, 1025, 25_001];
/// In words: more than soft-RoCE carries in one message.
const LONG: usize = (1 << 20) + 513;
/// The rows and columns of a tile: more runs than are in flight at once, runs longer than a bounce buffer, and none.
const TILES: [(usize, usize); 4] = [(70, 1), (3, 5), (2, 9000), (0, 4)];
/// Each rank's turns at each kind of atomic.
const TURNS: u64 = 8;

/// What this rank did, or the first thing that was wrong here.
pub(crate) fn run(team: &Team, seed: u64, is_quick: bool) -> Result<Result<String, String>> {
    let mut trial = Trial::new(team, seed);
    trial.transfers()?;
    trial.strided_transfers()?;
    trial.signals_from_all()?;
    trial.atomics()?;
    trial.registered_collective()?;
    if !is_quick {
        trial.long_transfer()?;
    }
    Ok(trial.verdict("puts, signals, gets, strides, atomics and registered buffers"))
}

impl Trial<'_> {
    fn compare_own(&mut self, what: &str, window: &Window<u64>, offset: usize, expected: &[u64]) -> Result<()> {
        let mut found = vec![0; expected.len()];
        window.get(self.team.rank(), offset, &mut found)?;
        self.compare(what, &found, expected);
        Ok(())
    }

    fn transfers(&mut self) -> Result<()> {
        let (team, longest) = (self.team, LENGTHS[LENGTHS.len() - 1]);
        let (rank, size) = (team.rank(), team.size());
        let (window, mut registered) = (team.window::<u64>(longest + 3 + rank)?, team.allocate::<u64>(longest)?);
        let mut distances = vec![0, 1 % size, size / 2, size - 1];
        distances.sort_unstable();
        distances.dedup();
        for (round, (distance, length)) in
            distances.iter().flat_map(|it| LENGTHS.map(|length| (it, length))).enumerate()
        {
            let (to, from, offset) = ((rank + distance) % size, (rank + size - distance) % size, round % 4);
            let (first, second) = (2 * round, 2 * round + 1);

            let mine = self.words(rank, first, length);
            window.put(to, offset, &mine)?;
            window.flush(to)?;
            team.barrier()?;
            self.compare_own("put", &window, offset, &self.words(from, first, length))?;
            self.compare("non-blocking get", &window.start_get(to, offset, vec![0; length]).wait()?, &mine);
            team.barrier()?;

            let mine = self.words(rank, second, length);
            registered[..length].copy_from_slice(&mine);
            allhands::scope(|scope| {
                let put = scope.put_signal(&window, to, offset, &registered[..length]);
                window.wait_signal(from)?;
                self.compare_own("put with a signal", &window, offset, &self.words(from, second, length))?;
                put.wait().map(drop)
            })?;
            registered.fill(0);
            window.get(to, offset, &mut registered[..length])?;
            self.compare("get into a registered buffer", &registered, &[mine, vec![0; longest - length]].concat());
            window.flush_all()?;
            team.barrier()?;
        }
        window.free()
    }

    /// A tile goes to the next rank and comes back, with gaps on either side or on both.
    fn strided_transfers(&mut self) -> Result<()> {
        let (team, rank, size) = (self.team, self.team.rank(), self.team.size());
        let (to, from) = ((rank + 1) % size, (rank + size - 1) % size);
        let spread = |tile: &[u64], columns: usize, gap: usize| -> Vec<u64> {
            tile.chunks(columns).flat_map(|row| row.iter().copied().chain(vec![0; gap])).collect()
        };
        let window = team.window::<u64>(TILES.map(|(rows, columns)| 3 * rows * (columns + 3)).iter().sum())?;
        let mut offset = 0;
        for (rows, columns) in TILES {
            for (local_gap, remote_gap) in [(2, 0), (0, 3), (2, 3)] {
                let [local, remote] =
                    [local_gap, remote_gap].map(|gap| Strides::new(&[(rows, columns + gap), (columns, 1)]));
                let strided = window.local_strides(&local?).remote_strides(&remote?);
                let mine = spread(&self.words(rank, offset, rows * columns), columns, local_gap);
                strided.put_signal(to, offset, &mine)?;
                window.wait_signal(from)?;
                let expected = spread(&self.words(from, offset, rows * columns), columns, remote_gap);
                self.compare_own("strided put", &window, offset, &expected)?;
                self.compare("strided get", &strided.start_get(to, offset, vec![0; mine.len()]).wait()?, &mine);
                offset += expected.len();
            }
        }
        window.free()
    }

    /// Every rank signals the first twice, and the first takes them as they come.
    fn signals_from_all(&mut self) -> Result<()> {
        let (team, rank, size) = (self.team, self.team.rank(), self.team.size());
        let window = team.window::<u64>(if rank == 0 { size } else { 0 })?;
        window.put_signal(0, rank, &self.words(rank, 0, 1))?;
        window.put_signal(0, 0, &[])?;
        if rank == 0 {
            let mut taken = vec![0; size];
            for _ in 0..2 * size {
                let from = window.wait_any_signal()?;
                taken[from] += 1;
                self.compare_own("put before a signal from any rank", &window, from, &self.words(from, 0, 1))?;
            }
            taken.extend(window.test_any_signal()?.map(|_| 1));
            self.compare("count of signals from any rank", &[taken.iter().sum()], &[2 * size as u64]);
            self.compare("signals from each rank", &taken, &vec![2; size]);
        }
        window.free()
    }

    /// All ranks contend for three words of the last, its node mates and itself included.
    fn atomics(&mut self) -> Result<()> {
        let (team, owner) = (self.team, self.team.size() - 1);
        let window = team.window::<u64>(if team.rank() == owner { 3 } else { 0 })?;
        let (mut drawn, mut swapped, mut won) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..TURNS {
            let ticket = window.fetch_add(owner, 0, 1)?;
            drawn.push(ticket);
            swapped.push(window.swap(owner, 1, ticket + 1)?);
            let mut guess = 0;
            loop {
                match window.compare_swap(owner, 2, guess, guess + 1)? {
                    old if old == guess => break won.push(old),
                    old => guess = old,
                }
            }
        }
        team.barrier()?;
        let total = TURNS * team.size() as u64;
        let last_swapped = window.fetch_add(owner, 1, 0)?;
        // Each value that a word has held was seen exactly once, by an atomic or at the end.
        for (what, mine, last) in
            [("fetch-add", drawn, total), ("swap", swapped, last_swapped), ("compare-swap", won, total)]
        {
            let mut all = vec![0; total as usize];
            team.allgather(&mine, &mut all)?;
            all.push(last);
            all.sort_unstable();
            self.compare(what, &all, &Vec::from_iter(0..=total));
        }
        window.free()
    }

    fn registered_collective(&mut self) -> Result<()> {
        let (team, length) = (self.team, LENGTHS[LENGTHS.len() - 1]);
        let mut words = team.register(self.words(team.rank(), 0, length))?;
        team.allreduce(InPlace, &mut words, Op::Max)?;
        let largest =
            |all: Vec<u64>, next: Vec<u64>| all.into_iter().zip(next).map(|(all, next)| all.max(next)).collect();
        let expected = (0..team.size()).map(|rank| self.words(rank, 0, length)).fold(vec![0; length], largest);
        self.compare("allreduce of a registered buffer", &words, &expected);
        Ok(())
    }

    /// From the first rank to the last and back, with no copy, so that only the network's limit splits it.
    fn long_transfer(&mut self) -> Result<()> {
        let (team, last) = (self.team, self.team.size() - 1);
        let window = team.window::<u64>(if team.rank() == last { LONG } else { 0 })?;
        if team.rank() == 0 {
            let mut words = team.register(self.words(0, 1, LONG))?;
            window.put_signal(last, 0, &words)?;
            words.fill(0);
            window.get(last, 0, &mut words)?;
            self.compare("long get", &words, &self.words(0, 1, LONG));
        }
        if team.rank() == last {
            window.wait_signal(0)?;
            self.compare_own("long put", &window, 0, &self.words(0, 1, LONG))?;
        }
        window.free()
    }
}
