//! The `ALLHANDS_*` variables. Each crate reads its own from one snapshot, which remembers what was read: that
//! record finds misspelt names, lists the settings in force and lets ranks compare the ones they must share.

pub use allhands_parse::{parse_bytes, parse_flag, parse_number, parse_seconds, parse_word};

use crate::{Error, Result};
use std::collections::BTreeMap;
use std::fmt::Debug;

const PREFIX: &str = "ALLHANDS_";

/// Whether ranks may differ in a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every rank must have the same value, or start-up fails.
    Shared,
    /// Each rank may have its own.
    Local,
}

/// A setting that was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// The variable's full name.
    pub name: String,
    /// The text in force: the user's, or else the default, which is empty where there is none.
    pub value: String,
    /// Whether the user set it.
    pub is_set: bool,
    /// Whether ranks may differ in it.
    pub scope: Scope,
    /// What the text was parsed to. Ranks compare this, so that `64k` agrees with `64 KiB`.
    pub(crate) meaning: String,
}

/// A snapshot of the `ALLHANDS_*` variables. One that is empty or blank counts as unset.
#[derive(Clone, Default)]
pub struct Environment {
    variables: BTreeMap<String, String>,
    read: Vec<Setting>,
}

impl Environment {
    /// This process's variables.
    pub fn from_process() -> Self {
        let text = |raw: std::ffi::OsString| raw.to_string_lossy().into_owned();
        Self::from_pairs(std::env::vars_os().map(|(name, value)| (text(name), text(value))))
    }

    /// The given variables, by their full names.
    pub fn from_pairs(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let variables = pairs
            .into_iter()
            .filter(|(name, value)| name.as_ref().starts_with(PREFIX) && !value.as_ref().trim().is_empty())
            .map(|(name, value)| (name.as_ref().to_owned(), value.as_ref().trim().to_owned()))
            .collect();
        Self { variables, read: Vec::new() }
    }

    /// These variables, with `value` for the one with the full name `name` if it is unset.
    pub fn or(mut self, name: &str, value: String) -> Self {
        self.variables.entry(name.to_owned()).or_insert(value);
        self
    }

    /// Parses the variable with the full name `name`, or `default` if it is unset.
    ///
    /// The parser gets trimmed text, and its error says what it expected. Ranks compare the `Debug` form of a shared
    /// value, so that form must not vary between processes.
    pub fn get<T: Debug>(
        &mut self,
        name: &str,
        scope: Scope,
        default: &str,
        parser: impl FnOnce(&str) -> std::result::Result<T, String>,
    ) -> Result<T> {
        debug_assert!(name.starts_with(PREFIX), "{name} is not a full name");
        let given = self.variables.get(name);
        let value = given.map_or(default, String::as_str).to_owned();
        let parsed = parser(&value).map_err(|reason| Error::Setting(format!("{name}={value:?}: {reason}")));
        let meaning = format!("{parsed:?}");
        self.record(Setting { name: name.to_owned(), value, is_set: given.is_some(), scope, meaning });
        parsed
    }

    /// Like [`Environment::get`], for a variable that has no default.
    pub fn optional<T: Debug>(
        &mut self,
        name: &str,
        scope: Scope,
        parser: impl FnOnce(&str) -> std::result::Result<T, String>,
    ) -> Result<Option<T>> {
        self.get(name, scope, "", |text| (!text.is_empty()).then(|| parser(text)).transpose())
    }

    /// The text of a variable that must show nowhere. The record says only whether it is set.
    pub(crate) fn secret(&mut self, name: &str) -> Option<String> {
        let secret = self.variables.get(name).cloned();
        let (is_set, meaning) = (secret.is_some(), String::new());
        let value = if is_set { "(hidden)" } else { "" }.to_owned();
        self.record(Setting { name: name.to_owned(), value, is_set, scope: Scope::Local, meaning });
        secret
    }

    fn record(&mut self, setting: Setting) {
        self.read.retain(|earlier| earlier.name != setting.name);
        self.read.push(setting);
    }

    /// Refuses a name that nearly is a setting's. Call it once every crate has read its settings.
    ///
    /// Other names are left alone, since sites' modules set their own, such as `ALLHANDS_LIBDIR`.
    pub fn reject_misspelt(&self) -> Result<()> {
        let known = || self.read.iter().map(|setting| setting.name.as_str());
        for name in self.variables.keys().filter(|name| !known().any(|known| known == *name)) {
            if let Some((_, meant)) = known().filter_map(|known| Some((slips(name, known)?, known))).min() {
                return Err(Error::Setting(format!(
                    "{name} is not a setting: the nearest is {meant}, and `allhands info` lists them all"
                )));
            }
        }
        Ok(())
    }

    /// Every setting read so far, in the order of reading.
    pub fn in_force(&self) -> &[Setting] {
        &self.read
    }
}

/// The slips of the hand that turn `known` into `name`, if they are few. A word that is cut short counts as two.
fn slips(name: &str, known: &str) -> Option<usize> {
    let (name, known) = (name[PREFIX.len()..].to_uppercase(), &known[PREFIX.len()..]);
    let slips = strsim::damerau_levenshtein(&name, known);
    let is_cut_short = name.len() >= 4 && known.strip_prefix(&name).is_some_and(|rest| !rest.starts_with('_'));
    // Two slips turn one short word into another, as PASS into PATH.
    (slips <= if known.len() <= 6 { 1 } else { 2 }).then_some(slips).or(is_cut_short.then_some(2))
}
