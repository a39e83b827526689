use crate::{JOBS, assert_mentions};
use allhands::{Any, ErrorKind, simulate, simulate_on};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

type Value = BTreeMap<String, (Option<u128>, Vec<f64>)>;

fn value(rank: usize) -> Value {
    let entry = |index: usize| ("π".repeat(index), ((index > 0).then_some(!0 >> rank), vec![0.1; index * 3000]));
    (0..rank).map(entry).collect()
}

#[test]
fn values_of_any_shape_and_size_arrive() {
    for nodes in JOBS {
        simulate_on(nodes, |world| {
            let (rank, last) = (world.rank(), world.size() - 1);
            let (mine, all) = (value(rank), Vec::from_iter((0..=last).map(value)));
            assert_eq!(world.bcast_serde((rank == last).then_some(&mine), last)?, all[last]);
            assert_eq!(world.allgather_serde(&mine)?, all);
            assert_eq!(world.gather_serde(&mine, last)?, (rank == last).then_some(all));
            Ok(())
        });
    }
}

#[test]
fn values_go_from_rank_to_rank() {
    for nodes in JOBS {
        simulate_on(nodes, |world| {
            let bad = PathBuf::from(OsString::from_vec(vec![0xff]));
            if world.rank() > 0 {
                world.send_serde(&value(world.rank()), 0, 1)?;
                assert_mentions(world.send_serde(&bad, 0, 2).unwrap_err(), &["UTF-8"]);
                return world.send_serde("borrowed", 0, 2);
            }
            for _ in 1..world.size() {
                let (arrived, message) = world.receive_serde::<Value>(Any, 1)?;
                assert_eq!(arrived, value(message.rank));
            }
            for rank in 1..world.size() {
                assert_mentions(world.receive_serde::<PathBuf>(rank, 2).unwrap_err(), &["could not send"]);
                assert_eq!(world.receive_serde::<String>(rank, Any)?.0, "borrowed");
            }
            Ok(())
        });
    }
}

#[test]
fn floats_keep_their_bits() {
    let floats = [-0.0, f64::MIN_POSITIVE / 4.0, 1.0 + f64::EPSILON, f64::NEG_INFINITY, f64::NAN];
    for arrived in simulate(2, |world| world.bcast_serde(Some(&floats), 1)) {
        assert_eq!(arrived.map(f64::to_bits), floats.map(f64::to_bits));
    }
}

#[test]
fn a_value_that_cannot_travel_is_an_error_and_leaves_nobody_waiting() {
    simulate(3, |world| {
        assert_mentions(world.bcast_serde::<String>(None, 1).unwrap_err(), &["rank 1", "None"]);
        let path = PathBuf::from(OsString::from_vec(vec![if world.rank() == 2 { 0xff } else { b'a' }]));
        assert_mentions(world.allgather_serde(&path).unwrap_err(), &["rank 2 could not send", "UTF-8"]);
        if world.rank() == 0 {
            world.bcast_serde(Some(&"text".to_owned()), 0)?;
        } else {
            let error = world.bcast_serde::<u32>(None, 0).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Mismatch);
            assert_mentions(error, &["rank 0's value", "u32"]);
        }
        world.barrier()
    });
}
