//! Any control messages and signals from a peer, sent over the simulated link to a rank that waits in a call.
#![no_main]

use allhands_coll::placement::Seat;
use allhands_coll::shape::Collective;
use allhands_engine::call::{Call, Memory};
use allhands_engine::engine::Config;
use allhands_engine::team::simulation::Simulation;
use allhands_transport::WorldRank;
use allhands_transport::link::wire::{Control, OTHER};
use allhands_transport::network::simulated::Faults;
use allhands_transport::network::{Completion, Local, MAX_CONTROL_BYTES, Put, Remote};
use std::time::{Duration, Instant};

/// The form and bytes of a control message, and a signal to send after it.
type Sent<'a> = (u8, &'a [u8], Option<u32>);

/// Most messages are ignored unless they name a channel, which the fuzzer could not guess.
fn message(form: u8, bytes: &[u8], channel: u64) -> Vec<u8> {
    let mut message = match form % 4 {
        0 => bytes.to_vec(),
        1 => {
            let mut message = Control::Credit(0).encode(channel).to_vec();
            message[0] = form / 4 % 5;
            message[16..].iter_mut().zip(bytes).for_each(|(place, &byte)| *place = byte);
            message
        }
        _ => [&[OTHER, form / 4 % 5], &postcard::to_allocvec(&channel).unwrap()[..], bytes].concat(),
    };
    message.truncate(MAX_CONTROL_BYTES);
    message
}

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<Sent>)| {
    let (is_large, messages) = input;
    let mut data = vec![0u8; if is_large { 4000 } else { 16 }];
    let config = Config { max_channels: 2, stall: None, timeout: Some(Duration::from_secs(1)), ..Config::default() };
    let seats = [0, 1].map(|node| Seat { node, ..Seat::default() });
    let job = Simulation::new(0, &seats, Faults::tcp_like().calm(), &config.minimal()).unwrap();
    let (receiver, sender) = (&job.ranks[0], &job.ranks[1]);
    let (output, count) = (Memory::unbounded(data.as_mut_ptr()), data.len() / 2);
    // SAFETY: the data outlives the simulation.
    let ticket = unsafe { receiver.start(&Call { in_place: true, output, count, ..Call::new(Collective::Allgather) }) };
    let ticket = ticket.unwrap().expect("the peer has not entered the call");

    let channel = sender.runtime().with(|engine| engine.identifier(sender.channel()));
    let mut now = Instant::now();
    let mut step = || {
        now += Duration::from_millis(150);
        receiver.runtime().with(|engine| {
            engine.progress(0);
            engine.watch(now);
            engine.outcome(receiver.channel(), ticket)
        })
    };
    for (form, bytes, signal) in messages {
        sender.runtime().with(|engine| {
            let (network, peer) = (engine.link().unwrap().network(), WorldRank(0));
            _ = network.send_control(peer, &message(form, bytes, channel));
            let source = Local { start: std::ptr::null_mut(), bytes: 0, region: None };
            // SAFETY: the put carries no data.
            _ = unsafe {
                network.put(Put { peer, source, target: Remote::default(), signal, completion: Completion::Inline })
            };
        });
        step();
    }
    assert!((0..40).any(|_| step().is_some()), "the call outlasted its timeout");
});
