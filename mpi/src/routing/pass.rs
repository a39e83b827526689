//! `ALLHANDS_PASS`: the calls that the user leaves to the host.

use crate::operation::{Bytes, Form, Operation};
use allhands_transport::settings::parse_bytes;
use std::fmt;

/// The sizes of an entry that has none.
pub(crate) const ANY_SIZE: [u64; 2] = [0, u64::MAX];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry {
    pub(crate) operation: Operation,
    /// None for all three.
    pub(crate) form: Option<Form>,
    /// The least and the greatest.
    pub(crate) sizes: [u64; 2],
}

/// Its entries are sorted and merged, so that lists with one meaning are equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PassList {
    pub(crate) is_all: bool,
    entries: Vec<Entry>,
}

impl PassList {
    /// Parses `all`, `none`, or entries such as `alltoall` and `bcast:1MiB-`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut list = Self::default();
        for item in items(&text.to_lowercase()) {
            match item.as_str() {
                "all" => list.is_all = true,
                "none" => {}
                item => list.add(parse_entry(item)?),
            }
        }
        Ok(if list.is_all { Self { is_all: true, entries: Vec::new() } } else { list })
    }

    pub(crate) fn add(&mut self, entry: Entry) {
        self.entries.push(entry);
        self.entries.sort();
        self.entries.dedup_by(|next, kept| {
            let joins = (next.operation, next.form) == (kept.operation, kept.form)
                && next.sizes[0].saturating_sub(1) <= kept.sizes[1];
            if joins {
                kept.sizes[1] = kept.sizes[1].max(next.sizes[1]);
            }
            joins
        });
    }

    /// Whether a call is listed. `size` is asked only if that matters, and gives None if the ranks may differ in it.
    pub(crate) fn contains(&self, operation: Operation, form: Form, size: impl Fn() -> Option<u64>) -> bool {
        let mut named =
            self.entries.iter().filter(|it| it.operation == operation && it.form.is_none_or(|only| only == form));
        self.is_all
            || named
                .any(|it| it.sizes == ANY_SIZE || size().is_some_and(|size| it.sizes[0] <= size && size <= it.sizes[1]))
    }
}

impl fmt::Display for PassList {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let entries: Vec<String> = self.entries.iter().map(Entry::to_string).collect();
        match (self.is_all, entries.is_empty()) {
            (true, _) => write!(formatter, "all"),
            (_, true) => write!(formatter, "none"),
            _ => write!(formatter, "{}", entries.join(",")),
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = spelling(self.operation, self.form);
        match self.sizes {
            ANY_SIZE => write!(formatter, "{name}"),
            [least, most] if least == most => write!(formatter, "{name}:{}", Bytes(least)),
            [least, u64::MAX] => write!(formatter, "{name}:{}-", Bytes(least)),
            [least, most] => write!(formatter, "{name}:{}-{}", Bytes(least), Bytes(most)),
        }
    }
}

fn spelling(operation: Operation, form: Option<Form>) -> String {
    match form {
        Some(Form::NonBlocking) => format!("i{}", operation.name()),
        Some(Form::Persistent) => format!("{}_init", operation.name()),
        Some(Form::Blocking) | None => operation.name().to_owned(),
    }
}

/// Splits a list and drops its spaces. A space also separates entries where a collective's name follows it.
fn items(text: &str) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    // Quotes survive in some launchers' and containers' files of variables.
    for part in text.trim().trim_matches(['"', '\'']).split([',', ';', '\n']) {
        let first = items.len();
        for word in part.split_whitespace() {
            let begins_entry = parse_name(word.split(':').next().unwrap_or(word)).is_ok();
            match items[first..].last_mut() {
                Some(item) if !begins_entry => item.push_str(word),
                _ => items.push(word.to_owned()),
            }
        }
    }
    items
}

fn parse_name(text: &str) -> Result<(Operation, Option<Form>), String> {
    let squeeze = |name: &str| name.replace(['_', '-'], "").replace("broadcast", "bcast");
    let wanted = squeeze(text.strip_prefix("mpi_").or(text.strip_prefix("mpix_")).unwrap_or(text));
    let forms = [None, Some(Form::NonBlocking), Some(Form::Persistent)];
    let mut known = Operation::all().flat_map(|operation| forms.map(|form| (operation, form)));
    known.find(|&(operation, form)| squeeze(&spelling(operation, form)) == wanted).ok_or_else(|| {
        let names = Operation::all().map(Operation::name).collect::<Vec<_>>().join(", ");
        format!("{text:?} is not a collective; expected all, or a list such as alltoall,bcast:1MiB- from {names}")
    })
}

fn parse_entry(text: &str) -> Result<Entry, String> {
    let (name, sizes) = text.split_once(':').map_or((text, None), |(name, sizes)| (name, Some(sizes)));
    let (operation, form) = parse_name(name)?;
    let sizes = sizes.map_or(Ok(ANY_SIZE), parse_sizes).map_err(|cause| format!("in {text:?}, {cause}"))?;
    if sizes != ANY_SIZE && !operation.has_shared_size() {
        return Err(format!("{} has no size that all its ranks know, so list it without one", operation.name()));
    }
    Ok(Entry { operation, form, sizes })
}

fn parse_sizes(text: &str) -> Result<[u64; 2], String> {
    let size = |text: &str| {
        parse_bytes(text).map(|it| it as u64).map_err(|cause| format!("{cause}, or a range such as 1k-64k or 1MiB-"))
    };
    let Some((least, most)) = text.split_once('-') else { return size(text).map(|only| [only; 2]) };
    let bound = |text: &str, open| if text.is_empty() { Ok(open) } else { size(text) };
    match [bound(least, 0)?, bound(most, u64::MAX)?] {
        [least, most] if least > most => Err("the range is empty; put the smaller size first".to_owned()),
        sizes => Ok(sizes),
    }
}
