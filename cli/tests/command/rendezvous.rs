//! Processes that form a job with no launcher.

use crate::{Finished, allhands, finish};
use std::net::TcpListener;
use std::process::Stdio;

const SECRET: &str = "correct horse battery staple";

#[test]
fn a_job_of_two_nodes_checks_itself_and_never_shows_its_secret() {
    let address = TcpListener::bind("127.0.77.1:0").unwrap().local_addr().unwrap().to_string();
    let variables = [
        ("ALLHANDS_RENDEZVOUS", address.as_str()),
        ("ALLHANDS_RANKS", "3"),
        ("ALLHANDS_SECRET", SECRET),
        ("ALLHANDS_NODES", "aab"),
        ("ALLHANDS_TRANSPORT", "ofi:tcp"),
        ("ALLHANDS_LOG", "debug"),
        // As under torchrun.
        ("WORLD_SIZE", "3"),
    ];
    let ranks = ["2", "0", "1"].map(|rank| {
        let mut command = allhands(&["check", "--quick"]);
        let child = command.envs(variables).env("ALLHANDS_RANK", rank).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = child.spawn().unwrap();
        std::thread::spawn(|| Finished::from(child.wait_with_output().unwrap()))
    });
    let mut all = Vec::from(ranks.map(|rank| rank.join().unwrap()));
    all.extend([&["info"][..], &["info", "--json"]].map(|arguments| finish(allhands(arguments).envs(variables))));
    for finished in &all {
        assert!(finished.status == Some(0) && !format!("{finished:?}").contains("horse"), "{finished:?}");
    }
    for part in ["sections passed", "shm+ofi:tcp", "ALLHANDS_SECRET=\"(hidden)\""] {
        assert!(all[1].stdout.contains(part), "{part} is not in {:?}", all[1]);
    }
}
