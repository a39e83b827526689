//! `allhands.hpp`.

use crate::support::{Job, assert_mentions};
use crate::{CPP, PREFIX, ROOT, compile, passes};
use std::process::Command;

#[test]
fn collectives_teams_and_windows_work() {
    let program = compile(CPP, "capi/tests/programs/collectives.cpp");
    passes(3, Job::new(3), &[&program]);
    passes(4, Job::on("ABAB"), &[&program]);
}

#[test]
fn messages_and_neighbours_work() {
    let program = compile(CPP, "capi/tests/programs/messages.cpp");
    passes(3, Job::new(3), &[&program]);
    passes(4, Job::on("ABAB"), &[&program]);
}

#[test]
fn mistakes_in_types_do_not_compile() {
    let path = format!("{ROOT}/capi/tests/programs/refused.cpp");
    let mut compiler = Command::new("c++");
    compiler.args(["-std=c++17", "-fsyntax-only", "-DMISTAKES", "-I", &format!("{}/include", *PREFIX), &path]);
    let stderr = String::from_utf8(compiler.output().unwrap().stderr).unwrap();
    // The compiler also quotes the lines, whose comments would match.
    let errors: String = stderr.lines().filter(|line| line.contains("error: static")).collect();
    let source = std::fs::read_to_string(path).unwrap();
    let messages: Vec<_> = source.lines().filter_map(|line| Some(line.split_once(" // ")?.1)).collect();
    assert!(messages.len() > 5);
    assert_mentions(errors, &messages);
}

#[test]
fn the_whole_c_interface_is_wrapped() {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let parts = std::fs::read_dir(format!("{ROOT}/capi/include/allhands")).unwrap();
    let wrappers: String = parts.map(|part| read(part.unwrap().path())).collect();
    let code: Vec<_> = wrappers.lines().map(|line| line.split("//").next().unwrap()).collect();
    let words: Vec<_> =
        code.iter().flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && it != '_')).collect();
    let header = read(format!("{ROOT}/capi/include/allhands.h").into());
    let functions = header.lines().filter_map(|line| line.strip_prefix("int ")?.split('(').next());
    // Exceptions take the place of the error mode.
    assert_eq!(functions.filter(|name| !words.contains(name)).collect::<Vec<_>>(), ["ah_set_error_mode"]);
}
