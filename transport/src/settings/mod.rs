//! The `ALLHANDS_*` variables. Each crate reads its own from one snapshot, which remembers what was read: that
//! record finds misspelt names, lists the settings in force and lets ranks compare the ones they must share.

pub use allhands_parse::{parse_bytes, parse_flag, parse_number, parse_seconds, parse_word};

use crate::{Error, Result};
use std::collections::BTreeMap;
use std::fmt::Debug;

const PREFIX: &str = "ALLHANDS_";

/// What environment modules and build systems set to say where a package is. None will ever be a setting.
const INSTALLATION: [&str; 9] = [
    "ALLHANDS_ROOT",
    "ALLHANDS_DIR",
    "ALLHANDS_HOME",
    "ALLHANDS_PREFIX",
    "ALLHANDS_PATH",
    "ALLHANDS_VERSION",
    "ALLHANDS_BIN",
    "ALLHANDS_INC",
    "ALLHANDS_LIB",
];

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
#[derive(Clone, Debug, Default)]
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
        self.read.retain(|setting| setting.name != name);
        self.read.push(Setting { name: name.to_owned(), value, is_set: given.is_some(), scope, meaning });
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

    /// Refuses a variable that nobody has read. Call it once every crate has read its settings.
    pub fn reject_unknown(&self) -> Result<()> {
        let known = || self.read.iter().map(|setting| setting.name.as_str());
        let is_known = |name: &str| known().any(|known| known == name) || INSTALLATION.contains(&name);
        let Some(unknown) = self.variables.keys().find(|name| !is_known(name)) else {
            return Ok(());
        };
        let upper = unknown.to_uppercase();
        let mend = match known().min_by_key(|known| strsim::damerau_levenshtein(known, &upper)) {
            Some(nearest) => format!("the nearest is {nearest}, and `allhands info` lists them all"),
            None => "unset it".to_owned(),
        };
        Err(Error::Setting(format!("{unknown} is not a setting: {mend}")))
    }

    /// Every setting read so far, in the order of reading.
    pub fn in_force(&self) -> &[Setting] {
        &self.read
    }
}
