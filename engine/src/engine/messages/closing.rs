//! The messages that are left when a team is freed.
//!
//! A team's last call does not begin until all that this rank sent on the team has arrived. So when that call is over,
//! whatever is in the team's mailboxes will never be received.

use super::Owner;
use crate::engine::{ChannelId, Engine};
use crate::message::mailbox::Held;
use crate::message::record::{Context, FLUSH_TAG, Kind};
use crate::message::{REPLY, SETTLE_TAG};
use crate::{Error, ErrorKind, Result};

impl Engine {
    /// Starts to make sure that a team's messages have arrived. Its last call waits until `flushes` is zero again.
    pub(in crate::engine) fn flush_team(&mut self, team: ChannelId) {
        if self.messages.mailboxes.is_empty() {
            return;
        }
        for context in Context::all_of(self.channels[team.0].id()) {
            for id in self.flush_context(team, context, FLUSH_TAG) {
                self.channels[team.0].flushes += u32::from(self.messages.running(id).is_some());
                self.disown(id, Owner::Team);
            }
        }
    }

    /// Runs the last active messages of a team that has closed, and then empties its mailboxes.
    pub fn drain_mailboxes(&mut self, team: ChannelId) -> Result<()> {
        self.run_handlers();
        self.empty_mailboxes(team)
    }

    /// Empties the mailboxes of a team that has closed or failed. On one that has closed, a message there is an error.
    pub(in crate::engine) fn empty_mailboxes(&mut self, team: ChannelId) -> Result<()> {
        if self.channels[team.0].is_pair || self.messages.peers.is_empty() && self.messages.mailboxes.is_empty() {
            return Ok(());
        }
        let (contexts, name) = (Context::all_of(self.channels[team.0].id()), self.channels[team.0].name.clone());
        let freed = Error::argument("the team was freed before it was over");
        let posted = self.messages.ids(|it| it.team == team && it.is_running() && contexts.contains(&it.context));
        posted.into_iter().for_each(|id| self.give_up_on(id, &freed));

        let mut first = self.messages.active.remove(contexts[Kind::Active as usize]);
        for context in contexts {
            let Some(mut mailbox) = self.messages.mailboxes.remove(&context) else { continue };
            let count: usize = mailbox.senders().map(|peer| mailbox.held(peer).count()).sum();
            while let Some(place) = mailbox.find(None, crate::message::ANY) {
                let (peer, held) = (place.0, mailbox.take(place));
                if first.is_none() && held.envelope.tag != SETTLE_TAG {
                    let error =
                        unreceived(self.rank_in(team, peer), &held, count).blaming(self.messages.peers[peer].rank);
                    first = Some(error.within(format_args!("team {name} was freed on world rank {}", self.rank)));
                }
                self.messages.peers[peer].held -= 1;
                self.discard(peer, held, "its receiver has freed the team");
            }
        }
        if self.channels[team.0].failure.is_some() {
            self.messages.dropped.insert(contexts[0]);
            return Ok(());
        }
        first.map_or(Ok(()), Err)
    }

    /// The same for every team, at the end of the job.
    pub(in crate::engine) fn empty_all_mailboxes(&mut self) {
        self.run_handlers();
        let teams: Vec<usize> = self.channels.iter().map(|(index, _)| index).collect();
        for team in teams {
            if self.channels.contains(team)
                && let Err(error) = self.empty_mailboxes(ChannelId(team))
            {
                self.unheard.get_or_insert(error);
            }
        }
    }
}

fn unreceived(rank: u32, &Held { envelope, bytes, .. }: &Held, count: usize) -> Error {
    let (what, mend) = match envelope.context.is(Kind::Active) {
        true => {
            (format!("for handler {}", envelope.tag % REPLY), "set the handler, and flush before the team is freed")
        }
        false => (format!("with tag {}", envelope.tag), "receive every message that is sent"),
    };
    let (sent, others) = (envelope.element().times(bytes), count - 1);
    let others = if others > 0 { format!(", and {others} more") } else { String::new() };
    Error::new(
        ErrorKind::Mismatch,
        format_args!("a message was never received: {sent} from rank {rank} {what}{others}; {mend}"),
    )
}
