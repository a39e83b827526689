//! The tuning file.

use super::{blocks, conditions, selector};
use allhands_coll::selection::{Core, Fabric, Forced, Hop, LaneSizes, Machine, Policy, Tuning};
use allhands_coll::shape::{Collective::*, Order, Shape};

const FROZEN: &str = include_str!("format-1.toml");

fn frozen() -> Policy {
    Policy::new(Forced::default(), Tuning::parse(FROZEN).unwrap(), LaneSizes::default())
}

#[test]
fn format_1_keeps_its_figures() {
    let hop = |latency_ns, overhead_ns, gigabytes_per_second| Hop { latency_ns, overhead_ns, gigabytes_per_second };
    let expected = Machine {
        core: Core { call_ns: 1.0, step_ns: 2.0, switch_ns: 3.0, gigabytes_per_second: 4.5 },
        cache: hop(10.0, 11.0, 12.5),
        package: hop(20.0, 21.0, 22.5),
        node: hop(30.0, 31.0, 32.5),
        pull: hop(40.0, 41.0, 42.5),
        network: hop(5000.0, 51.0, 52.5),
        ..Machine::on(&Fabric::ALL[0])
    };
    assert_eq!(frozen().model(&conditions()).machine, expected);
    assert_ne!(frozen().digest(), Policy::default().digest());
}

#[test]
fn format_1_keeps_its_rules() {
    let is_ruled = |ranks, bytes| {
        let choice = selector(frozen()).choose(&Shape::new(Allgather), &blocks(1, ranks), Some(bytes)).unwrap();
        (choice.variant.to_string().as_str(), choice.chunk, choice.pull) == ("knomial:7", 1024, true)
    };
    assert!(is_ruled(4, 100) && is_ruled(8, 3072));
    assert!(!is_ruled(3, 100) && !is_ruled(9, 100) && !is_ruled(4, 99) && !is_ruled(4, 3073));
    assert_eq!(frozen().boundaries(), [100, 3073]);

    // The ring reorders, so ordered floats pass on to the next rule.
    for (order, name) in [(Order::Any, "ring"), (Order::Fixed, "tree")] {
        let choice = selector(frozen()).choose(&Shape { order, ..Shape::new(Allreduce) }, &blocks(1, 5), Some(8));
        assert_eq!(choice.unwrap().variant.to_string(), name);
    }
}

#[test]
fn what_is_left_out_keeps_its_built_in_value() {
    let fabric = &Fabric::ALL[0];
    let mut expected = Machine::on(fabric);
    expected.network.latency_ns = 7.0;
    assert_eq!(Tuning::parse("format = 1\nnetwork.latency_ns = 7").unwrap().machine(fabric), expected);
    let text = "format = 1\nmemory.gigabytes_per_second = 90\nnic.million_messages_per_second = 2.5";
    let expected =
        Machine { memory_gigabytes_per_second: 90.0, nic_million_messages_per_second: 2.5, ..Machine::on(fabric) };
    assert_eq!(Tuning::parse(text).unwrap().machine(fabric), expected);
}

#[test]
fn letter_case_line_ends_and_a_byte_order_mark_change_nothing() {
    let saved = format!("\u{feff}{}", FROZEN.to_uppercase().replace('\n', " \r\n").replace("3K", "3 KiB"));
    assert_eq!(format!("{:?}", Tuning::parse(&saved).unwrap()), format!("{:?}", Tuning::parse(FROZEN).unwrap()));
}

#[test]
fn a_fault_is_reported_with_its_line() {
    for (text, line, cause) in [
        ("", 1, "starts with `format = 1`"),
        ("\nformat = 2\nnovelty = 1", 2, "reads format 1, not 2"),
        ("# Old line ends\rformat = 1\r", 1, "LF or CR LF"),
        ("format = 1\n[cash]", 2, "unknown field `cash`"),
        ("format = 1\n[cache]\n\nlatency = 3", 4, "expected one of `latency_ns`"),
        ("format = 1\n[cache]\nlatency_ns = -3", 3, "from 0 to"),
        ("format = 1\n[cache]\nlatency_ns = nan", 3, "not nan"),
        ("format = 1\n[cache]\nlatency_ns = \"3 us\"", 3, "a bare number"),
        ("format = 1\n[cache]\nlatency_ns = 1,5", 3, "expected newline"),
        ("format = 1\n[core]\ngigabytes_per_second = 0", 3, "from 0.001"),
        ("format = 1\n[nic]\nmillion_messages_per_second = 1e8", 3, "millions of messages"),
        ("format = 1\n[[rule]]\ncollective = 'sum'\npull = true", 3, "no collective"),
        ("format = 1\n[[rule]]\ncollective = 'bcast'\nalgorithm = 'ring'", 4, "no bcast algorithm"),
        ("format = 1\n[[rule]]\ncollective = 'bcast'\nchunk = 100", 4, "a multiple of 64"),
        ("format = 1\n[[rule]]\ncollective = 'bcast'", 2, "asks for nothing"),
        ("format = 1\n[[rule]]\ncollective = 'bcast'\npull = true\nmin_ranks = 3\nmax_ranks = 2", 2, "matches no call"),
        ("format = 1\n[[rule]]\ncollective = 'gatherv'\npull = true\nmax_bytes = 8", 2, "no rank knows all counts"),
    ] {
        let error = Tuning::parse(text).unwrap_err();
        assert!(error.starts_with(&format!("line {line}: ")) && error.contains(cause), "{text:?}: {error}");
    }
}
