//! Changing the figures of a tuning file and nothing else, at one stroke.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use allhands_coll::selection::Tuning;
use allhands_engine::engine::Config;
use anyhow::{Context, Error, Result, anyhow, ensure};
use tempfile::NamedTempFile;
use toml_edit::{DocumentMut, Item, TableLike, Value};

use super::probes::Figure;

const NEW_FILE: &str = "\
# Figures for the cost model of allhands. Name this file in ALLHANDS_TUNING.
# `allhands tune` replaces the figures that it measures, and keeps rules and comments. See docs/tuning.md.
format = 1
";

pub(super) struct TuningFile {
    path: PathBuf,
}

impl TuningFile {
    /// Finds out before anything is measured whether the file can be updated.
    pub(super) fn open(path: &Path) -> Result<Self> {
        // A symbolic link stays one.
        let file = Self { path: fs::canonicalize(path).or_else(|_| std::path::absolute(path))? };
        file.document()?;
        file.sibling()?;
        Ok(file)
    }

    pub(super) fn update(&self, figures: &[(Figure, f64)]) -> Result<()> {
        let mut document = self.document()?;
        for &(Figure { table, key }, value) in figures {
            let table = entry(document.as_table_mut(), table, toml_edit::table());
            let item =
                entry(table.as_table_like_mut().context("figures are kept in tables")?, key, Item::Value(0.into()));
            let mut value = Value::from(value);
            *value.decor_mut() = item.as_value().map(|old| old.decor().clone()).unwrap_or_default();
            *item = Item::Value(value);
        }
        let text = document.to_string();
        Tuning::parse(&text)
            .map_err(Error::msg)
            .context("the measured figures make no sense, so nothing was written")?;

        let mut sibling = self.sibling()?;
        let written = (|| {
            if let Ok(old) = fs::metadata(&self.path) {
                sibling.as_file().set_permissions(old.permissions())?;
            }
            sibling.write_all(text.as_bytes())?;
            sibling.as_file().sync_all()?;
            sibling.persist(&self.path).map_err(|failure| failure.error)
        })();
        written.map(drop).with_context(|| format!("cannot write {}, which is unchanged", self.path.display()))
    }

    fn document(&self) -> Result<DocumentMut> {
        let Ok(old) = fs::metadata(&self.path) else { return Ok(NEW_FILE.parse()?) };
        let (name, mend) = (self.path.display(), "or name another file with --output");
        ensure!(old.is_file(), "{name} is no regular file: remove it, {mend}");
        ensure!(!old.permissions().readonly(), "{name} is read-only: make it writable, {mend}");
        if old.len() == 0 {
            return Ok(NEW_FILE.parse()?);
        }
        Config::read_tuning(&self.path).map_err(|reason| anyhow!("{name}: {reason}; mend it, remove it, {mend}"))?;
        fs::read_to_string(&self.path)?.parse().with_context(|| format!("cannot edit {name}"))
    }

    /// A temporary file that can be renamed to the path.
    fn sibling(&self) -> Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let created = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        created.with_context(|| format!("cannot write in {}; name another file with --output", folder.display()))
    }
}

/// The entry of this name in any letter case, or else a new one.
fn entry<'a>(table: &'a mut dyn TableLike, name: &str, new: Item) -> &'a mut Item {
    let spelt = table.iter().map(|(key, _)| key).find(|key| key.eq_ignore_ascii_case(name)).unwrap_or(name).to_owned();
    table.entry(&spelt).or_insert(new)
}
