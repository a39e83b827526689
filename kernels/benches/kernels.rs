//! The reduction kernels beside a plain copy, and the exact sum beside a left-to-right one.

use std::hint::black_box;

use allhands_kernels::exact::{Accumulator, round};
use allhands_kernels::reduce::{Datatype, InstructionSet, Operator};
use criterion::{BenchmarkId, Criterion, Throughput};

const PAIRS: [(Datatype, Operator); 8] = [
    (Datatype::F64, Operator::Sum),
    (Datatype::F32, Operator::Max),
    (Datatype::I32, Operator::Sum),
    (Datatype::U8, Operator::Min),
    (Datatype::F16, Operator::Sum),
    (Datatype::Bf16, Operator::Sum),
    (Datatype::Complex64, Operator::Product),
    (Datatype::F64I32, Operator::MinLoc),
];

/// One element, a buffer in the first cache, and one beyond the second.
fn kernels(criterion: &mut Criterion) {
    for (name, size) in [("one", None), ("8KiB", Some(8 << 10)), ("8MiB", Some(8 << 20))] {
        let mut group = criterion.benchmark_group(name);
        // In every floating-point type these bytes are a normal number, so no subnormal slows the arithmetic.
        let operands = [(); 2].map(|()| vec![0x3c_u8; size.unwrap_or(16)]);
        let [left, right] = &operands;
        let mut into = left.clone();
        if let Some(bytes) = size {
            group.throughput(Throughput::Bytes(bytes as u64));
            group.bench_function("copy", |bencher| bencher.iter(|| black_box(&mut into).copy_from_slice(left)));
        }
        for (datatype, operator) in PAIRS {
            for set in InstructionSet::available() {
                let kernel = black_box(set.kernel(datatype, operator).expect("each pair has a meaning"));
                let bytes = size.unwrap_or(datatype.bytes());
                group.bench_function(BenchmarkId::new(format!("{datatype}-{operator}"), set.name()), |bencher| {
                    // SAFETY: the three buffers are distinct, and each holds at least `bytes`.
                    bencher.iter(|| unsafe { kernel(into.as_mut_ptr(), left.as_ptr(), right.as_ptr(), bytes) })
                });
            }
        }
    }
}

fn exact(criterion: &mut Criterion) {
    let mut random = fastrand::Rng::with_seed(1);
    // Terms of one exponent queue for one bin; terms of every exponent crowd the cache.
    for (name, count, exponents) in [("narrow", 1_000_000, 1), ("wide", 1_000_000, 1000), ("short", 100, 20)] {
        let mut term = || (1.0 + random.f64()) * 2f64.powi(random.i32(0..exponents) - exponents / 2);
        let terms: Vec<f64> = (0..count).map(|_| term()).collect();
        let factors: Vec<f64> = (0..count).map(|_| term()).collect();
        let terms: Vec<f64> = terms.into_iter().map(|term| if random.bool() { term } else { -term }).collect();
        let exactly = |add: &dyn Fn(&mut Accumulator)| {
            let mut sum = Accumulator::new();
            add(&mut sum);
            round(&sum.state())
        };
        let mut group = criterion.benchmark_group(format!("exact-{name}"));
        group.throughput(Throughput::Elements(count));
        group.bench_function("left-to-right", |bencher| bencher.iter(|| black_box(&terms).iter().sum::<f64>()));
        group.bench_function("sum", |bencher| bencher.iter(|| exactly(&|sum| sum.add(black_box(&terms)))));
        group.bench_function("dot", |bencher| {
            bencher.iter(|| exactly(&|sum| sum.add_products(black_box(&terms), &factors)))
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    kernels(&mut criterion);
    exact(&mut criterion);
    criterion.final_summary();
}
