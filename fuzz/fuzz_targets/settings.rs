//! Each line of the input as the value of every variable in turn.
#![no_main]

use allhands_engine::team::Settings;
use allhands_transport::settings::{Environment, parse_bytes};
use std::sync::LazyLock;

static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut environment = Environment::default();
    Settings::read(&mut environment).expect("the defaults are valid");
    // The tuning file's name would be opened, and its contents have a target of their own.
    environment.in_force().iter().map(|it| it.name.clone()).filter(|name| name != "ALLHANDS_TUNING").collect()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    for value in text.lines() {
        _ = parse_bytes(value);
        for name in NAMES.iter() {
            if let Err(error) = Settings::read(&mut Environment::from_pairs([(name, value)])) {
                assert!(error.to_string().contains(name), "{error}");
            }
        }
    }
});
