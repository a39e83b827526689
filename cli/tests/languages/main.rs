//! The C, C++ and Fortran interfaces, installed into a prefix and used through pkg-config by real jobs.

mod cpp;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::LazyLock;
use support::{ALLHANDS, Job, assert_mentions};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const C: &str = "cc -std=c99 -pedantic -Wall -Wextra -Werror -pthread";
const CPP: &str = "c++ -std=c++17 -pedantic -Wall -Wextra -Werror";
const FORTRAN: &str =
    "gfortran -std=f2018 -Wall -Werror -fcheck=all -ffpe-trap=invalid,zero,overflow -ffp-contract=off";

static PREFIX: LazyLock<String> = LazyLock::new(|| {
    let prefix = concat!(env!("CARGO_TARGET_TMPDIR"), "/languages");
    _ = std::fs::remove_dir_all(prefix);
    // Cargo puts the libraries beside the tests that depend on them.
    let test = std::env::current_exe().unwrap();
    output(Command::new(format!("{ROOT}/capi/install")).arg(test.parent().unwrap()).arg(prefix).env("FC", "gfortran"));
    prefix.to_owned()
});

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns the program's path.
fn compile(compiler: &str, source: &str) -> String {
    let package = if compiler == FORTRAN { "allhands-fortran" } else { "allhands" };
    let program = format!("{}/{}.out", *PREFIX, source.replace('/', "-"));
    let script = format!(r#"{compiler} "$1" $(pkg-config --cflags --libs {package}) -lm -o "$2""#);
    let mut command = Command::new("sh");
    command.args(["-c", &script, "sh", &format!("{ROOT}/{source}"), &program]);
    // The checkout's path may have spaces, so the flags and the run path are relative to the prefix.
    output(command.current_dir(&*PREFIX).env("PKG_CONFIG_PATH", "lib/pkgconfig"));
    program
}

fn job(job: Job) -> Job {
    job.set("LD_LIBRARY_PATH", &format!("{}/lib", *PREFIX))
}

/// Each rank of a test program ends by saying "passed".
#[track_caller]
fn passes(ranks: usize, it: Job, program: &[&str]) {
    let finished = job(it).program(program).succeeded();
    assert_eq!(finished.stdout.matches("passed").count(), ranks, "{finished}");
}

#[test]
fn every_collective_works_in_every_form() {
    let program = compile(C, "capi/tests/programs/collectives.c");
    passes(1, Job::new(1), &[&program]);
    passes(3, Job::new(3), &[&program]);
    passes(4, Job::on("ABAB"), &[&program]);
}

#[test]
fn buffers_may_have_gaps() {
    let program = compile(C, "capi/tests/programs/strides.c");
    passes(3, Job::new(3), &[&program]);
    passes(4, Job::on("ABAB"), &[&program]);
}

#[test]
fn grids_and_graphs_work() {
    let program = compile(C, "capi/tests/programs/neighbourhood.c");
    passes(1, Job::new(1), &[&program]);
    passes(3, Job::on("ABA"), &[&program]);
}

#[test]
fn fortran_exchanges_halos() {
    passes(3, Job::on("ABA"), &[&compile(FORTRAN, "capi/tests/programs/halos.f90")]);
}

#[test]
fn windows_and_registered_buffers_work() {
    let program = compile(C, "capi/tests/programs/windows.c");
    passes(3, Job::new(3), &[&program]);
    passes(4, Job::on("ABAB"), &[&program]);
}

#[test]
fn messages_work_in_c_and_fortran() {
    for program in [compile(C, "capi/tests/programs/messages.c"), compile(FORTRAN, "capi/tests/programs/messages.f90")]
    {
        passes(3, Job::new(3), &[&program]);
        passes(4, Job::on("ABAB"), &[&program]);
    }
}

#[test]
fn mistakes_give_a_status_and_a_message() {
    let program = compile(C, "capi/tests/programs/mistakes.c");
    passes(2, Job::new(2), &[&program]);
    job(Job::new(1)).set("ALLHANDS_ORDER", "sideways").program(&[&program]).failed_with(&["status 2", "sideways"]);
}

#[test]
fn an_abort_or_an_unchecked_error_ends_the_whole_job() {
    let (c, fortran) = (compile(C, "capi/tests/programs/aborts.c"), compile(FORTRAN, "capi/tests/programs/aborts.f90"));
    for (program, way, status, part) in [
        (&c, "42", 42, "rank 1 aborted"),
        (&c, "256", 1, "rank 1 aborted"),
        (&c, "root", 1, "allhands: rank 1: "),
        (&c, "handle", 1, "allhands: rank 1: the team is null"),
        (&c, "mismatch", 5, "allreduce(2 x i32, sum)"),
        (&fortran, "42", 42, "rank 1 aborted"),
        (&fortran, "root", 1, "the root is 9"),
        (&fortran, "lengths", 1, "1 elements in `input` but 2 in `output`"),
    ] {
        // With this option only an abort makes the launcher end the others.
        let finished = job(Job::new(3)).option("--keep-going").program(&[program, way]).failed_with(&[part]);
        assert_eq!(finished.status, Some(status), "{finished}");
        assert!(finished.stdout == "last words\n" || way == "mismatch" && finished.stdout.is_empty(), "{finished}");
    }
}

#[test]
fn a_rust_rank_can_abort_too() {
    let finished = Job::new(2).option("--keep-going").attempt(|| {
        let world = allhands::init()?;
        if world.rank() == 1 { world.abort(42) } else { world.barrier() }
    });
    assert_eq!(finished.failed_with(&["rank 1 aborted"]).status, Some(42));
}

#[test]
fn threads_form_a_job_through_their_own_allgather_in_cpp() {
    passes(1, Job::new(1), &[&compile(CPP, "capi/tests/programs/threads.cpp")]);
}

#[test]
fn survivors_agree_and_shrink() {
    for (compiler, source) in [(C, "capi/tests/programs/recovery.c"), (FORTRAN, "capi/tests/programs/recovery.f90")] {
        passes(3, Job::on("AABB").option("--keep-going"), &[&compile(compiler, source)]);
    }
}

#[test]
fn fortran_is_generic_in_type_and_rank() {
    let program = compile(FORTRAN, "capi/tests/programs/generic.f90");
    passes(3, Job::new(3), &[&program]);
    job(Job::new(1)).program(&[&program, "without-stat"]).failed_with(&["allhands: ", "the root is 7"]);
}

#[test]
fn the_exact_solvers_give_the_same_bits_on_any_number_of_ranks() {
    let programs = [compile(C, "examples/c/solver.c"), compile(FORTRAN, "examples/fortran/solver.f90")];
    let residual = |(program, ranks): (&str, usize)| {
        let finished = job(Job::new(ranks)).program(&[program, "--exact", "--grid", "12"]).succeeded();
        assert_mentions(&finished.stdout, &[&format!("solved 144 unknowns on {ranks} ranks")]);
        let bits = u64::from_str_radix(&finished.stdout.split_once("(bits ").unwrap().1[..16], 16).unwrap();
        assert!(f64::from_bits(bits) < 1e-9, "{finished}");
        bits
    };
    let runs = programs.iter().flat_map(|program| [1, 2, 5].map(|ranks| (program.as_str(), ranks)));
    assert_eq!(runs.map(residual).collect::<BTreeSet<_>>().len(), 1);
}

#[test]
fn the_libraries_export_what_the_header_declares_and_nothing_else() {
    let header = std::fs::read_to_string(format!("{}/include/allhands.h", *PREFIX)).unwrap();
    let functions =
        header.lines().filter_map(|line| ["int ", "void ", "const char *"].iter().find_map(|it| line.strip_prefix(it)));
    let declared: BTreeSet<_> = functions.map(|line| line.split('(').next().unwrap()).collect();
    for (library, table) in [("liballhands.so.1", "--dynamic"), ("liballhands.a", "--extern-only")] {
        let path = format!("{}/lib/{library}", *PREFIX);
        let symbols = output(Command::new("nm").args([table, "--defined-only", "--format=just-symbols", &path]));
        assert_eq!(
            symbols.lines().filter(|it| !it.is_empty() && !it.ends_with(':')).collect::<BTreeSet<_>>(),
            declared
        );
    }
    let dynamic = output(Command::new("readelf").arg("-d").arg(format!("{}/lib/liballhands.so", *PREFIX)));
    assert_mentions(dynamic, &["[liballhands.so.1]"]);
}

#[test]
fn fortran_numbers_its_constants_as_the_header_does() {
    let constants = |path: &str| {
        let text = std::fs::read_to_string(format!("{ROOT}/capi/{path}")).unwrap().replace("ah_op(", "");
        let words: Vec<_> = text.split([' ', ',', ')', '\n']).collect();
        let constant = |it: &[&str]| Some((it[0].to_owned(), it[2].parse::<i32>().ok()?));
        words.windows(3).filter(|it| it[0].starts_with("AH_") && it[1] == "=").filter_map(constant).collect()
    };
    let (mut header, module): (BTreeSet<_>, _) = (constants("include/allhands.h"), constants("fortran/allhands.f90"));
    // Fortran takes types from the buffers.
    header.retain(|(_, number)| !(101..200).contains(number));
    assert!(header.len() > 30);
    assert_eq!(header, module);
}

#[test]
fn the_manual_covers_the_visible_subcommands() {
    let share = tempfile::tempdir().unwrap();
    output(Command::new(ALLHANDS).arg("manual").arg(share.path()));
    let read = |path| std::fs::read_to_string(share.path().join(path)).unwrap();
    assert_mentions(read("man/man1/allhands-run.1"), &[r"\-\-nodes"]);
    for path in ["man/man1/allhands.1", "bash-completion/completions/allhands", "zsh/site-functions/_allhands"] {
        assert!(read(path).contains("explain") && !read(path).contains("manual"), "{path}");
    }
}
