//! Driving one case to its end, on one rank of a job or on all ranks of a simulated one.

use super::{Case, Failure, Fault, Form, Trial};
use allhands_engine::engine::CallId;
use allhands_engine::team::Team;
use allhands_engine::{Error, ErrorKind, Result};
use fastrand::Rng;

/// Simulated ranks that have all been polled this often without any of them moving are stuck.
const FRUITLESS_SWEEPS: u32 = 20_000;

/// Tries one case twice, with different data. `ranks` is as for [`run`](super::run).
pub fn run_case(ranks: &[Team], case: &Case) -> Result<(), Box<Failure>> {
    let force = |variant| {
        for team in ranks.iter().filter(|_| case.variant.is_some()) {
            team.runtime().with(|engine| engine.force(team.channel(), case.shape.collective, variant));
        }
    };
    force(case.variant);
    let mut driver = Driver { ranks, case, random: Rng::with_seed(case.seed), wrong: None };
    let outcome = driver.drive().map_err(|(rank, error)| (rank, Fault::Call(error)));
    force(None);
    let failure =
        |(rank, fault): (usize, _)| Box::new(Failure { case: *case, rank: ranks[rank].members().rank, fault });
    outcome.and(driver.wrong.map_or(Ok(()), Err)).map_err(failure)
}

/// An error, with the index of the handle that returned it.
type Driven<T> = Result<T, (usize, Error)>;

struct Driver<'a> {
    ranks: &'a [Team],
    case: &'a Case,
    random: Rng,
    wrong: Option<(usize, Fault)>,
}

impl<'a> Driver<'a> {
    fn drive(&mut self) -> Driven<()> {
        let (ranks, case) = (self.ranks, self.case);
        let trials = |run| {
            let trial = |(rank, team)| Trial::on(case, team, run).map_err(|error| (rank, error));
            ranks.iter().enumerate().map(trial).collect::<Driven<Vec<_>>>()
        };
        let mut first = trials(0)?;
        if case.variant.is_some() {
            let chosen = first[0].with_call(|call| ranks[0].runtime().with(|it| it.choice(ranks[0].channel(), call)));
            assert_eq!(Some(chosen.map_err(|error| (0, error))?.variant), case.variant, "forcing had no effect");
        }
        // SAFETY (of every start below): trials are neither touched nor dropped until `complete` returns, and by then
        // the calls are over.
        match case.form {
            Form::Blocking => {
                for run in 0..2 {
                    first.iter_mut().filter(|_| run > 0).for_each(|trial| trial.refill(run));
                    self.complete(&ranks.iter().collect::<Vec<_>>(), 1, |rank, _| {
                        first[rank].with_call(|call| match ranks {
                            // SAFETY: see above.
                            [alone] => unsafe { alone.run(call) }.map(|()| None),
                            // SAFETY: see above. One thread cannot block for all ranks.
                            _ => unsafe { ranks[rank].start(call) },
                        })
                    })?;
                    self.verify(&first);
                }
            }
            Form::NonBlocking => {
                let mut both = [first, trials(1)?];
                self.complete(&ranks.iter().collect::<Vec<_>>(), 2, |rank, run| {
                    // SAFETY: see above.
                    both[run][rank].with_call(|call| unsafe { ranks[rank].start(call) })
                })?;
                both.iter().for_each(|trials| self.verify(trials));
            }
            Form::Persistent => {
                let persist = |(rank, trial): (usize, &mut Trial)| {
                    // SAFETY: the calls are dropped before the trials.
                    trial.with_call(|call| unsafe { ranks[rank].persist(call, true) }).map_err(|error| (rank, error))
                };
                let calls = first.iter_mut().enumerate().map(persist).collect::<Driven<Vec<_>>>()?;
                for run in 0..2 {
                    first.iter_mut().filter(|_| run > 0).for_each(|trial| trial.refill(run));
                    let channels: Vec<_> = calls.iter().map(|call| call.team()).collect();
                    // SAFETY: see above.
                    self.complete(&channels, 1, |rank, _| unsafe { calls[rank].start() })?;
                    self.verify(&first);
                }
            }
        }
        Ok(())
    }

    fn verify(&mut self, trials: &[Trial<'a>]) {
        let wrong = |(rank, trial): (usize, &Trial)| Some((rank, Fault::Result(trial.verify().err()?)));
        self.wrong = self.wrong.take().or_else(|| trials.iter().enumerate().find_map(wrong));
    }

    /// Starts `calls` calls on each channel, and returns when all are over.
    fn complete(
        &mut self,
        channels: &[&Team],
        calls: usize,
        mut start: impl FnMut(usize, usize) -> Result<Option<CallId>>,
    ) -> Driven<()> {
        let outcome = match channels {
            [alone] => (0..calls)
                .try_fold(None, |latest, call| Ok(start(0, call)?.or(latest)))
                .and_then(|latest| latest.map_or(Ok(()), |call_id| alone.wait(call_id)))
                .map_err(|error| (0, error)),
            _ => self.interleave(channels, calls, start),
        };
        if let Err((_, error)) = &outcome {
            // Other calls may be running, and their buffers are about to go.
            self.ranks.iter().for_each(|team| team.runtime().with(|engine| engine.fail_all(error)));
        }
        outcome
    }

    /// Steps simulated ranks at random speeds. One whose calls are over gets no further step, as if it had left the
    /// library to compute, so a call that ends while it owes something leaves the others stuck.
    fn interleave(
        &mut self,
        channels: &[&Team],
        calls: usize,
        mut start: impl FnMut(usize, usize) -> Result<Option<CallId>>,
    ) -> Driven<()> {
        struct Runner {
            rank: usize,
            sloth: u8,
            started: usize,
            latest: Option<CallId>,
        }
        let runner = |rank| Runner { rank, sloth: [1, 1, 2, 6][self.random.usize(..4)], started: 0, latest: None };
        let (mut runners, mut fruitless): (Vec<_>, _) = ((0..channels.len()).map(runner).collect(), 0);
        while let Some(&Runner { rank: waiter, .. }) = runners.first() {
            fruitless += 1;
            for runner in runners.iter_mut().filter(|runner| self.random.u8(..runner.sloth) == 0) {
                let (rank, team) = (runner.rank, channels[runner.rank]);
                if runner.started < calls {
                    runner.latest = start(rank, runner.started).map_err(|error| (rank, error))?.or(runner.latest);
                    runner.started += 1;
                } else if let Some(call_id) = runner.latest {
                    // Not `Team::test`, which reads the clock: a seed must replay.
                    let (moved, outcome) =
                        team.runtime().with(|it| (it.progress(0), it.outcome(team.channel(), call_id)));
                    fruitless = if moved { 0 } else { fruitless };
                    if outcome.transpose().map_err(|error| (rank, error))?.is_some() {
                        runner.latest = None;
                    }
                }
            }
            runners.retain(|runner| runner.started < calls || runner.latest.is_some());
            if fruitless == FRUITLESS_SWEEPS {
                let stuck: Vec<_> = runners.iter().map(|runner| runner.rank).collect();
                return Err((waiter, Error::new(ErrorKind::Timeout, format_args!("ranks {stuck:?} are stuck"))));
            }
        }
        Ok(())
    }
}
