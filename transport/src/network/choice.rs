//! Which network a job uses.

use super::names::{native_providers, nearest, rdma_devices};
use super::{Directory, Opened, Options, ofi, rails, verbs};
use crate::{Error, Result};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, str::FromStr};

/// The transport between nodes, as the user names it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    /// The provider of libfabric that is made for this host's NICs, then verbs, then libfabric's best provider. A
    /// second-best choice comes with a notice.
    #[default]
    Auto,
    /// Verbs or an error.
    Verbs,
    /// The named provider of libfabric or an error; without a name, its best one.
    Ofi(Option<String>),
}

impl FromStr for Choice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let clean: String = text.to_lowercase().split_whitespace().collect();
        match clean.split_once(':').unwrap_or((&clean, "")) {
            ("auto", "") => Ok(Self::Auto),
            ("verbs", "") => Ok(Self::Verbs),
            ("ofi", "") => Ok(Self::Ofi(None)),
            ("ofi", provider) => Ok(Self::Ofi(Some(provider.to_owned()))),
            (family, provider) => {
                let meant = match nearest(family, ["auto", "verbs", "ofi", "tcp", "libfabric"]) {
                    Some("tcp") => Some("ofi:tcp".to_owned()),
                    Some("ofi" | "libfabric") if !provider.is_empty() => Some(format!("ofi:{provider}")),
                    Some("libfabric") => Some("ofi".to_owned()),
                    other => other.map(str::to_owned),
                };
                let guess = meant.map(|meant| format!(" (did you mean {meant}?)")).unwrap_or_default();
                Err(Error::Setting(format!(
                    "unknown transport {:?}{guess}; choose auto, verbs, ofi or ofi:PROVIDER",
                    text.trim()
                )))
            }
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => formatter.pad("auto"),
            Self::Verbs => formatter.pad("verbs"),
            Self::Ofi(None) => formatter.pad("ofi"),
            Self::Ofi(Some(provider)) => formatter.pad(&format!("ofi:{provider}")),
        }
    }
}

/// Opens this rank's endpoint. Only [`Choice::Auto`] and a bare `ofi` try more than one network.
pub fn open(choice: &Choice, options: &Options, directory: Directory) -> Result<Opened> {
    match choice {
        Choice::Auto => open_best(options, directory),
        Choice::Verbs => verbs::open(options, directory).map_err(|error| match error {
            Error::Unavailable(cause) => Error::Unavailable(format!(
                "{cause} (ALLHANDS_TRANSPORT asks for verbs; `allhands info` lists what this host has)"
            )),
            error => error,
        }),
        Choice::Ofi(provider) => open_ofi(provider.as_deref(), options, directory),
    }
}

/// All rails use the provider that the first one found.
fn open_ofi(provider: Option<&str>, options: &Options, directory: Directory) -> Result<Opened> {
    let mut provider = provider.map(str::to_owned);
    rails::open(options, directory, |options, directory| {
        let opened = ofi::open(provider.as_deref(), options, directory)?;
        provider = provider.take().or_else(|| opened.network.name().strip_prefix("ofi:").map(str::to_owned));
        Ok(opened)
    })
}

fn open_best(options: &Options, directory: Directory) -> Result<Opened> {
    // An attempt that fails takes its directory with it.
    let directory = Arc::new(Mutex::new(directory));
    let lend = || -> Directory {
        let directory = Arc::clone(&directory);
        Box::new(move |rank| directory.lock().unwrap_or_else(PoisonError::into_inner)(rank))
    };
    let mut why_not_native = None;
    for provider in native_providers() {
        match open_ofi(Some(provider), options, lend()) {
            Ok(opened) => return Ok(opened),
            Err(error) => _ = why_not_native.get_or_insert((provider, error)),
        }
    }
    let mut opened = open_general(options, lend)?;
    if let (Some((provider, error)), None) = (why_not_native, &options.device) {
        let name = opened.network.name();
        opened.notices.push(format!(
            "using {name} between nodes, though ofi:{provider} is made for this host's NICs ({error}); set \
             ALLHANDS_TRANSPORT={name} to choose it without this notice"
        ));
    }
    Ok(opened)
}

/// Verbs, or else libfabric.
fn open_general(options: &Options, lend: impl Fn() -> Directory) -> Result<Opened> {
    let why_not_verbs = match require_rdma_device().and_then(|()| verbs::open(options, lend())) {
        Ok(opened) => return Ok(opened),
        Err(error) => error,
    };
    let mut opened = open_ofi(None, options, lend()).map_err(|error| {
        let message = format!("no network between nodes can be used. verbs: {why_not_verbs}. ofi: {error}");
        if matches!(error, Error::Setting(_)) { Error::Setting(message) } else { Error::Unavailable(message) }
    })?;
    let name = opened.network.name();
    let second_best = match name {
        "ofi:tcp" => Some("TCP between nodes, which is much slower than RDMA"),
        "ofi:verbs" => Some("libfabric's verbs provider between nodes, which ignores the settings for verbs"),
        _ => None,
    };
    let notice = second_best.map(|what| {
        format!("using {what} (verbs: {why_not_verbs}); set ALLHANDS_TRANSPORT={name} to choose it without this notice")
    });
    opened.notices.extend(notice);
    Ok(opened)
}

/// Spares loading libibverbs in vain: the system's copy can stop a libfabric that brings a newer one from loading.
fn require_rdma_device() -> Result<()> {
    if rdma_devices().is_empty() {
        return Err(Error::Unavailable("this host has no RDMA device in /sys/class/infiniband".into()));
    }
    Ok(())
}

/// What a host offers of one transport.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The transport, as [`Choice`] spells it.
    pub name: String,
    /// Its devices or interfaces.
    pub devices: Vec<String>,
    /// Why it cannot be opened with these options.
    pub unusable: Option<String>,
}

/// Tries each transport that [`Choice::Auto`] would, in its order.
pub fn survey(options: &Options) -> Vec<Finding> {
    let examine = |choice: Choice, devices: Result<Vec<String>>| {
        let no_peers = Box::new(|_| Err(Error::Launcher("a survey has no peers".into())));
        let failure = devices.clone().and_then(|_| open(&choice, options, no_peers)).err();
        let unusable = failure.map(|error| error.to_string());
        Finding { name: choice.to_string(), devices: devices.unwrap_or_default(), unusable }
    };
    let mut findings = vec![examine(Choice::Verbs, require_rdma_device().and_then(|()| verbs::devices()))];
    match ofi::providers() {
        Ok(found) => {
            findings.extend(found.into_iter().map(|(name, devices)| examine(Choice::Ofi(Some(name)), Ok(devices))))
        }
        Err(error) => findings.push(examine(Choice::Ofi(None), Err(error))),
    }
    let native: Vec<_> = native_providers().into_iter().map(|provider| format!("ofi:{provider}")).collect();
    findings.sort_by_key(|finding| !native.contains(&finding.name));
    findings
}
