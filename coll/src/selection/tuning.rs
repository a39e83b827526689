//! The tuning file: a machine's measured figures, and rules that overrule the model.
//!
//! A file of format 1 must open in every later release. Keys may be added, but never removed or given a new meaning.

use super::wish::{Wish, parse_chunk};
use super::{Fabric, Machine};
use crate::algorithms::Variant;
use crate::shape::Collective;
use allhands_parse::parse_bytes;
use serde::Deserialize;
use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};
use toml::{Spanned, Value};

const FORMAT: i64 = 1;

/// What a tuning file says. Whatever it leaves out keeps its built-in value.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    core: CoreTable,
    /// Cache, package, node, pull and network.
    hops: [HopTable; 5],
    memory: MemoryTable,
    nic: NicTable,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
struct Rule {
    collective: Collective,
    ranks: RangeInclusive<u32>,
    bytes: Option<RangeInclusive<usize>>,
    wish: Wish,
}

/// A fault, and the bytes of the file that it concerns.
type Fault = (Range<usize>, String);

impl Tuning {
    /// Parses a file's text. An error starts with its line.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_lower_case(&text.to_ascii_lowercase()).map_err(|(span, reason)| {
            let line = 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
            format!("line {line}: {}", reason.trim().replace('\n', ": "))
        })
    }

    fn parse_lower_case(text: &str) -> Result<Self, Fault> {
        let fault = |error: toml::de::Error| {
            let reason = Some(error.message()).filter(|message| !message.is_empty());
            let reason = reason.unwrap_or("TOML allows no control character here, and ends lines with LF or CR LF");
            (error.span().unwrap_or_default(), reason.to_owned())
        };
        // The format comes first, since a later one has keys that are unknown here.
        match toml::from_str::<Header>(text).map_err(fault)?.format {
            None => return Err((0..0, format!("a tuning file starts with `format = {FORMAT}`"))),
            Some(format) if *format.get_ref() != FORMAT => {
                let mend = "use the release that wrote the file, or run `allhands tune` again";
                return Err((
                    format.span(),
                    format!("this release reads format {FORMAT}, not {}: {mend}", format.get_ref()),
                ));
            }
            Some(_) => {}
        }
        let File { core, cache, package, node, pull, network, memory, nic, rule, .. } =
            toml::from_str(text).map_err(fault)?;
        let rules = rule.into_iter().map(Rule::new).collect::<Result<_, _>>()?;
        Ok(Self { core, hops: [cache, package, node, pull, network], memory, nic, rules })
    }

    /// The built-in machine on `fabric`, with this file's figures over it.
    pub fn machine(&self, fabric: &Fabric) -> Machine {
        let mut machine = Machine::on(fabric);
        let Machine { core, cache, package, node, pull, network, .. } = &mut machine;
        core.call_ns = self.core.call_ns.map_or(core.call_ns, |time| time.0);
        core.step_ns = self.core.step_ns.map_or(core.step_ns, |time| time.0);
        core.switch_ns = self.core.switch_ns.map_or(core.switch_ns, |time| time.0);
        core.gigabytes_per_second = self.core.gigabytes_per_second.map_or(core.gigabytes_per_second, |rate| rate.0);
        for (hop, table) in [cache, package, node, pull, network].into_iter().zip(&self.hops) {
            hop.latency_ns = table.latency_ns.map_or(hop.latency_ns, |time| time.0);
            hop.overhead_ns = table.overhead_ns.map_or(hop.overhead_ns, |time| time.0);
            hop.gigabytes_per_second = table.gigabytes_per_second.map_or(hop.gigabytes_per_second, |rate| rate.0);
        }
        if let Some(Rate(rate)) = self.memory.gigabytes_per_second {
            machine.memory_gigabytes_per_second = rate;
        }
        if let Some(MessageRate(rate)) = self.nic.million_messages_per_second {
            machine.nic_million_messages_per_second = rate;
        }
        machine
    }

    pub(super) fn with_fabric(&self, fabric: &Fabric) -> Self {
        let (mut tuning, hop) = (self.clone(), fabric.hop);
        tuning.nic.million_messages_per_second = Some(MessageRate(fabric.million_messages_per_second));
        let [.., network] = &mut tuning.hops;
        *network = HopTable {
            latency_ns: Some(Time(hop.latency_ns)),
            overhead_ns: Some(Time(hop.overhead_ns)),
            gigabytes_per_second: Some(Rate(hop.gigabytes_per_second)),
        };
        tuning
    }

    /// See [`super::Policy::boundaries`].
    pub(super) fn boundaries(&self) -> Vec<usize> {
        let ranges = self.rules.iter().filter_map(|rule| rule.bytes.as_ref());
        let ends = ranges.flat_map(|bytes| [*bytes.start(), bytes.end().wrapping_add(1)]);
        ends.filter(|&end| end > 0).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// What the rules that match a call ask for, in the file's order.
    pub(super) fn wishes(
        &self,
        collective: Collective,
        ranks: u32,
        bytes: Option<usize>,
    ) -> impl Iterator<Item = Wish> {
        let matches = move |rule: &&Rule| {
            let in_range = |range: &RangeInclusive<usize>| bytes.is_some_and(|bytes| range.contains(&bytes));
            rule.collective == collective && rule.ranks.contains(&ranks) && rule.bytes.as_ref().is_none_or(in_range)
        };
        self.rules.iter().filter(matches).map(|rule| rule.wish)
    }
}

impl Rule {
    fn new(table: Spanned<RuleTable>) -> Result<Self, Fault> {
        let refuse = |reason: &str| Err((table.span(), reason.to_owned()));
        let RuleTable { collective, min_ranks, max_ranks, min_bytes, max_bytes, algorithm, chunk, pull } =
            table.get_ref();
        let collective: Collective = collective.get_ref().parse().map_err(|reason| (collective.span(), reason))?;
        let variant = parse_value(algorithm, |name| Variant::parse(collective, name))?;
        let wish = Wish { variant, chunk: parse_value(chunk, parse_chunk)?, pull: *pull };
        let (least, most) = (parse_value(min_bytes, parse_bytes)?, parse_value(max_bytes, parse_bytes)?);
        let bytes = least.or(most).map(|_| least.unwrap_or(0)..=most.unwrap_or(usize::MAX));
        let ranks = min_ranks.unwrap_or(1)..=max_ranks.unwrap_or(u32::MAX);
        if wish == Wish::default() {
            return refuse("this rule asks for nothing: give it an algorithm, a chunk or pull");
        }
        if ranks.is_empty() || bytes.as_ref().is_some_and(RangeInclusive::is_empty) {
            return refuse("this rule matches no call: a minimum is above its maximum");
        }
        if bytes.is_some() && collective.has_private_counts() {
            return refuse(&format!(
                "no rank knows all counts of {collective}: take min_bytes and max_bytes out of this rule"
            ));
        }
        Ok(Self { collective, ranks, bytes, wish })
    }
}

/// A value that may be written with or without quotes.
fn parse_value<T>(
    value: &Option<Spanned<Value>>,
    parser: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Fault> {
    let parse = |value: &Spanned<Value>| {
        let text = value.get_ref().as_str().map_or_else(|| value.get_ref().to_string(), str::to_owned);
        parser(&text).map_err(|reason| (value.span(), reason))
    };
    value.as_ref().map(parse).transpose()
}

#[derive(Deserialize)]
struct Header {
    format: Option<Spanned<i64>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: i64,
    core: CoreTable,
    cache: HopTable,
    package: HopTable,
    node: HopTable,
    pull: HopTable,
    network: HopTable,
    memory: MemoryTable,
    nic: NicTable,
    rule: Vec<Spanned<RuleTable>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of figures")]
struct CoreTable {
    call_ns: Option<Time>,
    step_ns: Option<Time>,
    switch_ns: Option<Time>,
    gigabytes_per_second: Option<Rate>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of figures")]
struct HopTable {
    latency_ns: Option<Time>,
    overhead_ns: Option<Time>,
    gigabytes_per_second: Option<Rate>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of figures")]
struct MemoryTable {
    gigabytes_per_second: Option<Rate>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of figures")]
struct NicTable {
    million_messages_per_second: Option<MessageRate>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table that starts with [[rule]]")]
struct RuleTable {
    collective: Spanned<String>,
    min_ranks: Option<u32>,
    max_ranks: Option<u32>,
    min_bytes: Option<Spanned<Value>>,
    max_bytes: Option<Spanned<Value>>,
    algorithm: Option<Spanned<Value>>,
    chunk: Option<Spanned<Value>>,
    pull: Option<bool>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
struct Time(f64);

impl TryFrom<Value> for Time {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        figure(&value, 0.0..=1e9, "nanoseconds").map(Self)
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
struct Rate(f64);

impl TryFrom<Value> for Rate {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        figure(&value, 0.001..=10_000.0, "gigabytes a second").map(Self)
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
struct MessageRate(f64);

impl TryFrom<Value> for MessageRate {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        figure(&value, 0.001..=10_000.0, "millions of messages a second").map(Self)
    }
}

fn figure(value: &Value, range: RangeInclusive<f64>, unit: &str) -> Result<f64, String> {
    let number = value.as_float().or(value.as_integer().map(|whole| whole as f64));
    number.filter(|number| range.contains(number)).map(f64::abs).ok_or_else(|| {
        format!("expected {unit} as a bare number from {} to {}, not {value}", range.start(), range.end())
    })
}
