//! `ALLHANDS_PASS`.

use crate::named;
use crate::operation::Form::{Blocking, NonBlocking, Persistent};
use crate::routing::pass::PassList;
use allhands_coll::shape::Collective;

fn parse(text: &str) -> PassList {
    PassList::parse(text).unwrap()
}

#[test]
fn lists_as_people_type_them_mean_the_same() {
    for text in [
        "alltoall,bcast:1MiB-",
        " Bcast : 1 mb - , MPI_Alltoall,\r\n",
        "bcast:1024k-;alltoall",
        "\"all-to-all broadcast:1048576-\"",
        "alltoall:0-\nbcast:1m-2m,bcast:2097153-,alltoall:8",
    ] {
        assert_eq!(parse(text).to_string(), "bcast:1MiB-,alltoall", "{text:?}");
    }
    assert_eq!(parse(" ALL "), parse("bcast,all"));
    assert_eq!(parse("none"), PassList::default());
}

#[test]
fn a_list_prints_as_it_parses() {
    for text in ["all", "none", "bcast:0-4KiB,bcast:5000,ibcast,reduce_scatter_init:3GiB-,alltoallw"] {
        assert_eq!(parse(text).to_string(), text);
    }
}

#[test]
fn a_range_includes_both_ends_and_needs_a_shared_size() {
    let list = parse("bcast:1k-2k,gather");
    let sizes = [Some(1023), Some(1024), Some(2048), Some(2049), None];
    assert_eq!(sizes.map(|size| list.contains(named("bcast"), Blocking, || size)), [false, true, true, false, false]);
    assert!(list.contains(named("gather"), Blocking, || unreachable!("no entry has a size")));
    assert!(!list.contains(named("gatherv"), Blocking, || None));
}

#[test]
fn a_plain_name_covers_all_forms() {
    let list = parse("scan,MPI_Ibarrier,MPIX_Reduce_init");
    let forms = |name| [Blocking, NonBlocking, Persistent].map(|form| list.contains(named(name), form, || None));
    assert_eq!(["scan", "barrier", "reduce"].map(forms), [[true; 3], [false, true, false], [false, false, true]]);
}

#[test]
fn an_error_names_the_entry_and_the_mend() {
    for (text, words) in [
        ("bcast,alreduce", ["\"alreduce\" is not a collective", "allreduce, gather"]),
        ("1", ["\"1\" is not a collective", "expected all"]),
        ("bcast:big", ["bcast:big", "such as 1k-64k"]),
        ("bcast:", ["bcast:", "expected a size"]),
        ("bcast:2m-1m", ["empty", "smaller size first"]),
        ("alltoallv:1k-", ["alltoallv has no size", "without one"]),
    ] {
        let error = PassList::parse(text).unwrap_err();
        assert!(words.iter().all(|word| error.contains(word)), "{text}: {error}");
    }
}

#[test]
fn collectives_are_numbered_as_in_the_engine() {
    for (number, collective) in Collective::ALL.into_iter().enumerate() {
        assert_eq!(usize::from(named(collective.name()).number()), number);
    }
    for (number, collective) in (named("alltoallw").number() + 1..).zip(Collective::NEIGHBOURHOOD) {
        assert_eq!(named(collective.name()).number(), number);
    }
}
