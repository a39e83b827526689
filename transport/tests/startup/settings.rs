//! Variables as people type them.

use crate::assert_mentions;
use allhands_transport::job::{PretendNodes, Settings};
use allhands_transport::settings::{Environment, Scope, parse_bytes, parse_flag, parse_seconds};
use std::time::Duration;

#[test]
fn sizes_and_times_are_read_as_meant() {
    for text in ["65536", "64k", " 64 KiB\r\n", "64KB", "0.0625M"] {
        assert_eq!(parse_bytes(text), Ok(65536), "{text}");
    }
    for text in ["", "k", "-1", "1.5", "64 kilos", "1e3", "16777216T", "1..2k", "６４"] {
        assert!(parse_bytes(text).is_err(), "{text}");
    }
    for text in ["0.5", ".5s", "500 MS\n", "5e-1"] {
        assert_eq!(parse_seconds(text), Ok(Some(Duration::from_millis(500))), "{text}");
    }
    assert_eq!(parse_seconds(" Never"), Ok(None));
    for text in ["", "-1", "nan", "inf", "1e300", "5 never", "soon"] {
        assert!(parse_seconds(text).is_err(), "{text}");
    }
}

#[test]
fn the_record_tells_set_from_default_and_finds_strays() {
    let pairs = [
        ("ALLHANDS_A", " On\n"),
        ("ALLHANDS_REPORT", " "),
        ("ALLHANDS_reprot", "1"),
        ("HOME", "/"),
        ("ALLHANDS_ROOT", "/opt"),
    ];
    let mut environment = Environment::from_pairs(pairs);
    assert_eq!(environment.get("ALLHANDS_A", Scope::Local, "off", parse_flag), Ok(true));
    assert_eq!(environment.get("ALLHANDS_REPORT", Scope::Shared, "0", parse_flag), Ok(false));
    let record: Vec<_> = environment.in_force().iter().map(|setting| (&*setting.value, setting.is_set)).collect();
    assert_eq!(record, [("On", true), ("0", false)]);
    assert_mentions(environment.reject_misspelt().unwrap_err(), &["ALLHANDS_reprot", "ALLHANDS_REPORT"]);
}

#[test]
fn only_a_near_miss_is_refused() {
    let judge = |name: &str| {
        let mut environment = Environment::from_pairs([(format!("ALLHANDS_{name}"), "1")]);
        Settings::read(&mut environment).and_then(|_| environment.reject_misspelt())
    };
    for name in "LIBDIR INCDIR LIB INC BIN DOC DIR ROOT HOME PATH LINK LIBS FLAGS MODULE VERSION URL".split(' ') {
        assert_eq!(judge(name), Ok(()), "{name}");
    }
    for (name, meant) in [("TOPO", "TOPOLOGY"), ("log", "LOG"), ("RENDEVOUZ", "RENDEZVOUS"), ("SINGLECOPY", "SINGLE_")]
    {
        assert_mentions(judge(name).unwrap_err(), &[name, &format!("nearest is ALLHANDS_{meant}")]);
    }
}

#[test]
fn job_settings_are_read_or_refused_by_name() {
    let read = |pairs: &[(&str, &str)]| Settings::read(&mut Environment::from_pairs(pairs.iter().copied()));
    let settings = read(&[("ALLHANDS_DEVICE", "mlx5_0 : 2"), ("ALLHANDS_NODES", "a, b, B, A")]).unwrap();
    assert_eq!((settings.network.device.as_deref(), settings.network.port), (Some("mlx5_0"), Some(2)));
    assert_eq!(settings.pretend_nodes, PretendNodes::Map("ABBA".into()));
    for (name, value) in [
        ("ALLHANDS_DEVICE", "mlx5_0:0"),
        ("ALLHANDS_RANKS_PER_NODE", "0"),
        ("ALLHANDS_NODES", "A1"),
        ("ALLHANDS_SERVICE_LEVEL", "16"),
        ("ALLHANDS_PARTITION_KEY", "0x10000"),
        ("ALLHANDS_OFI_SIGNAL", "sned"),
        ("ALLHANDS_LINK_TIMEOUT", "0"),
        ("ALLHANDS_RAILS", "0"),
        ("ALLHANDS_RAILS", "5"),
        ("ALLHANDS_CONNECTIONS", "1"),
        ("ALLHANDS_DEVICE", "a,a"),
        ("ALLHANDS_DEVICE", "a,b,c,d,e"),
        ("ALLHANDS_SINGLE_COPY", "maybe"),
        ("ALLHANDS_LOG", "debgu"),
    ] {
        assert_mentions(read(&[(name, value)]).unwrap_err(), &[name, value]);
    }
    assert_mentions(read(&[("ALLHANDS_NODES", "2"), ("ALLHANDS_RANKS_PER_NODE", "2")]).unwrap_err(), &["both"]);
}
