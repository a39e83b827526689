//! Puts a command on the stand-ins. Test binaries include this file by `#[path]`, as the module `stand_in`.

// Each test binary uses its own part of this.
#![allow(dead_code)]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

const FOLDER: &str = "STAND_IN_FOLDER";

/// One network, which lasts as long as this does.
pub(crate) struct StandIn {
    folder: tempfile::TempDir,
    /// What a process needs in its environment to be on it.
    pub(crate) variables: Vec<(String, String)>,
}

impl StandIn {
    /// The named stand-ins, with their settings.
    pub(crate) fn new(names: &[&'static str], settings: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let libraries = std::env::join_paths(names.iter().map(|name| build(name))).unwrap();
        let own = [(FOLDER, folder.path().to_str().unwrap()), ("LD_LIBRARY_PATH", libraries.to_str().unwrap())];
        let variables = own.iter().chain(settings).map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        Self { folder, variables }
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// The values of `name=NUMBER` in the log's lines that contain `about`. There is at least one.
    #[track_caller]
    pub(crate) fn counts(&self, about: &str, name: &str) -> Vec<u64> {
        let log = self.log();
        let words = log.lines().filter(|line| line.contains(about)).flat_map(str::split_whitespace);
        let counts = Vec::from_iter(words.filter_map(|word| word.strip_prefix(name)?.strip_prefix('=')?.parse().ok()));
        assert!(!counts.is_empty(), "no {name} of {about} in: {log}");
        counts
    }

    /// Runs those tests of this binary that the arguments select, and demands that there are some and that they pass.
    #[track_caller]
    pub(crate) fn run_tests(&self, arguments: &[&str]) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output = command.arg("--test-threads=1").args(arguments).envs(self.variables.clone()).output().unwrap();
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let has_passed = output.status.success() && !stdout.contains("ok. 0 passed");
        assert!(has_passed, "{:?}: {}\n{stdout}{stderr}", self.variables, output.status);
    }
}

/// Starts the calling test again on the stand-ins, since a library is chosen before a process starts. There it runs
/// `body` and returns nothing. Here it returns the network that the body has used.
#[track_caller]
pub(crate) fn on(names: &[&'static str], settings: &[(&str, &str)], body: impl FnOnce()) -> Option<StandIn> {
    if std::env::var_os(FOLDER).is_some() {
        body();
        return None;
    }
    let network = StandIn::new(names, settings);
    network.run_tests(&["--exact", std::thread::current().name().expect("a test's thread has its name")]);
    Some(network)
}

/// A file that the stand-ins of this process see.
pub(crate) fn file(name: &str) -> PathBuf {
    Path::new(&std::env::var_os(FOLDER).unwrap()).join(name)
}

/// Builds a stand-in once in each test binary, and returns its folder.
fn build(name: &'static str) -> PathBuf {
    static BUILT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let (folder, mut built) = (Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-ins"), BUILT.lock().unwrap());
    if built.insert(name) {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../stand-ins/build");
        assert!(Command::new(script).arg(&folder).arg(name).status().unwrap().success(), "cannot build {name}");
    }
    folder.join(name)
}
