//! Messages of every kind, between every rank and some others. A wrong value is noted and the rank goes on.

use super::trial::Trial;
use allhands::{Any, Call, Result, Strides, Team};
use std::cell::RefCell;
use std::rc::Rc;

/// In words: empty, either side of what a slot holds and of the longest eager messages, and several pieces.
const LENGTHS: [usize; 9] = [0, 1, 12, 13, 250, 1030, 1031, 9000, 70_001];
/// So many messages of this many words are more than the credits cover.
const FLOOD: (usize, usize) = (300, 200);
const ECHO: u32 = 0;
const KEEP: u32 = 1;

/// What this rank did, or the first thing that was wrong here.
pub(crate) fn run(world: &Team, seed: u64) -> Result<Result<String, String>> {
    let team = world.duplicate()?;
    let (mut trial, size) = (Trial::new(&team, seed), team.size());
    for distance in std::iter::successors(Some(1), |distance| Some(distance * 4)).take_while(|&it| it < size).chain([0])
    {
        let ends = [(team.rank() + distance) % size, (team.rank() + size - distance) % size];
        exchanges(&mut trial, ends)?;
        flood(&mut trial, ends)?;
        active(&mut trial, ends[0])?;
        let blocks = LENGTHS.map(|length| (ends[0], trial.words(team.rank(), length, length)));
        let received = team.sparse_exchange(blocks)?;
        trial.compare(
            "the senders of a sparse exchange",
            &Vec::from_iter(received.iter().map(|it| it.0 as u64)),
            &[ends[1] as u64; LENGTHS.len()],
        );
        for ((_, block), length) in received.iter().zip(LENGTHS) {
            trial.compare("a sparse exchange", block, &trial.words(ends[1], length, length));
        }
    }
    let verdict = trial.verdict("sends, receives, strides, sparse exchanges and active messages");
    team.free().map(|()| verdict)
}

fn exchanges(trial: &mut Trial, [to, from]: [usize; 2]) -> Result<()> {
    let team = trial.team;
    for length in LENGTHS {
        let (mine, theirs) = (trial.words(team.rank(), length, length), trial.words(from, length, length));
        let mut room = vec![0; length];
        team.exchange(&mine, to, &mut room, from, 1)?;
        trial.compare("an exchange", &room, &theirs);

        let (strides, mut room) = (Strides::new(&[(length, 2)])?, vec![0; 2 * length]);
        team.run(Call::exchange(&mine, to, &mut room, Any, 2).output_strides(&strides))?;
        trial.compare("an exchange with gaps", &room, &Vec::from_iter(theirs.iter().flat_map(|&word| [word, 0])));
    }
    // The next distance has another sender, which a receive from any rank must not meet.
    team.barrier()
}

/// The messages arrive before their receives, and the last is received first.
fn flood(trial: &mut Trial, [to, from]: [usize; 2]) -> Result<()> {
    let (team, (count, length)) = (trial.team, FLOOD);
    let send =
        |round| team.start(Call::send(trial.words(team.rank(), round, length), to, u32::from(round == count - 1)));
    let sends: Vec<_> = (0..count).map(send).collect();
    for round in [count - 1].into_iter().chain(0..count - 1) {
        let (words, _) = team.receive_vec(from, u32::from(round == count - 1))?;
        trial.compare("a message that waited", &words, &trial.words(from, round, length));
    }
    sends.into_iter().try_for_each(|send| send.wait().map(drop))
}

fn active(trial: &mut Trial, to: usize) -> Result<()> {
    let (team, echoes) = (trial.team, Rc::new(RefCell::new(Vec::new())));
    let kept = echoes.clone();
    team.set_handler(ECHO, |payload: &[u64], sender| sender.reply(KEEP, payload))?;
    team.set_handler(KEEP, move |payload: &[u64], _| {
        kept.borrow_mut().extend(payload);
        Ok(())
    })?;
    let payloads = LENGTHS.map(|length| trial.words(team.rank(), length, length));
    payloads.iter().try_for_each(|payload| team.send_active(payload, to, ECHO))?;
    team.flush_active()?;
    trial.compare("the replies to active messages", &echoes.borrow(), &payloads.concat());
    Ok(())
}
