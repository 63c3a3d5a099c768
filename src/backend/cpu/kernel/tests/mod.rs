//! Runs hand-built and random kernels, and compares them with an oracle.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytemuck::cast_slice_mut;

use super::{Budget, Launch};
use crate::backend::cpu::tests::{at_each_level, view};
use crate::backend::interface::{Fault, Frame};
use crate::backend::testing::oracle::{self, Memory};
use crate::backend::testing::random::{self, check};
use crate::dtype::DType;
use crate::graph::Reduction;
use crate::plan::*;
use crate::scalar::program::{Id, Instruction, Kind, Op, Output, Program};
use crate::scalar::table::Binary;

/// Domains, each with the number of its last axes that make up a row.
const SMALL: &[(&[usize], usize)] = &[
    (&[1, 5], 1),
    (&[7, 3], 1),
    (&[300, 5], 1),
    (&[3, 700], 1),
    (&[45, 37], 1),
    (&[33, 64], 1),
    (&[6, 5, 50], 1),
    (&[20, 9, 7], 2),
    (&[4, 35, 3, 6], 2),
];
const LARGE: &[(&[usize], usize)] = &[
    (&[20_011, 6], 1),
    (&[2500, 17], 1),
    (&[260, 257], 1),
    (&[17, 5003], 1),
    (&[2, 30_000], 1),
    (&[24, 40, 70], 1),
    (&[30, 45, 50], 2),
];

/// Runs `kernel` on the back end, over memory of the slots' own types.
fn run(kernel: &Kernel, slots: &mut [Memory]) -> Result<(), Fault> {
    macro_rules! convert {
        ($words:expr, $slot:expr, |$element:ident, $number:ident| $body:expr) => {{
            macro_rules! of {
                ($type:ty) => {
                    for ($element, $number) in
                        cast_slice_mut::<u64, $type>($words).iter_mut().zip(&mut $slot.numbers)
                    {
                        $body
                    }
                };
            }
            match $slot.kind {
                Kind::F32 => of!(f32),
                Kind::F64 => of!(f64),
                Kind::I64 => of!(i64),
                Kind::Bool => of!(u8),
            }
        }};
    }
    let bytes = |slot: &Memory| slot.numbers.len() * slot.kind.dtype().size();
    let mut memory: Vec<Vec<u64>> =
        slots.iter().map(|slot| vec![0; bytes(slot).div_ceil(8)]).collect();
    for (words, slot) in memory.iter_mut().zip(&mut *slots) {
        convert!(words, slot, |element, number| *element = *number as _);
    }
    let bases: Vec<_> = memory.iter_mut().map(|words| words.as_mut_ptr() as usize).collect();
    let places: Vec<_> = (0..bases.len())
        .map(|base| Slot { base, offset: 0, bytes: bytes(&slots[base]), temporary: false })
        .collect();
    let executable =
        crate::backend::cpu::open().prepare(&[Step::Kernel(kernel.clone())], &places)?;
    // SAFETY: each test sizes its memory for its kernel.
    let outcome =
        unsafe { executable.run(Frame { slots: &places, bases: &bases }, &mut Default::default()) };
    for (words, slot) in memory.iter_mut().zip(slots) {
        convert!(words, slot, |element, number| *number = *element as _);
    }
    outcome
}

/// Random kernels over each of `domains` in turn: flat, with reductions along any axes, or with rows.
fn kernels(
    domains: &[(&[usize], usize)],
    seeds: usize,
) -> impl Iterator<Item = (usize, Kernel, Vec<Memory>)> {
    (0..seeds).map(|seed| {
        let ((mut dims, row), round) = (domains[seed % domains.len()], seed / domains.len());
        let merged = [dims.iter().product()];
        let (rank, form) = (dims.len(), round % 6);
        let set = match form {
            0 | 1 => 0,
            2 => 1 + round / 6 % ((1 << rank) - 2),
            _ => ((1 << row) - 1) << (rank - row),
        };
        if form == 0 {
            dims = &merged;
        }
        let reduced: Vec<bool> = (0..dims.len()).map(|axis| set >> axis & 1 == 1).collect();
        let (kernel, slots) = random::kernel(seed as i64, dims, &reduced, form > 2);
        (seed, kernel, slots)
    })
}

/// Returns the kinds of source and sink that it met.
fn compare_with_oracle(domains: &[(&[usize], usize)], seeds: usize) -> BTreeSet<String> {
    let mut met = BTreeSet::new();
    let name = |text: String| text.split(|c: char| !c.is_alphabetic()).next().unwrap().to_owned();
    for (seed, kernel, mut actual) in kernels(domains, seeds) {
        let mut expected = actual.clone();
        oracle::run(&kernel, &mut expected);
        assert!(run(&kernel, &mut actual).is_ok());
        for (slot, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
            let wrong =
                actual.numbers.iter().zip(&expected.numbers).enumerate().find(|(_, (a, b))| a != b);
            let Kernel { dims, reduced, program, sources, sinks } = &kernel;
            assert!(
                wrong.is_none(),
                "{sources:?}\n{program}{sinks:?}\nseed {seed}, {dims:?}, {reduced:?}: slot {slot} has {wrong:?}"
            );
        }
        let edges =
            kernel.sources.iter().filter_map(Source::layout).flat_map(|layout| &layout.edges);
        met.extend(edges.map(|edge| name(format!("{:?}", edge.kind))));
        met.extend(kernel.sources.iter().map(|source| name(format!("{source:?}"))));
        met.extend(
            kernel
                .sinks
                .iter()
                .map(|x| name(format!("{:?}", x.kind)) + if x.per_row { " per row" } else { "" }),
        );
    }
    met
}

/// Three kinds of edge, eight of source, five of sink, and three of sink for each row.
const KINDS: usize = 19;

#[test]
fn small_random_kernels_match_the_oracle_with_vectors_of_each_width() {
    at_each_level(|| assert_eq!(compare_with_oracle(SMALL, 648).len(), KINDS));
}

#[test]
fn large_random_kernels_match_the_oracle() {
    assert_eq!(compare_with_oracle(LARGE, 126).len(), KINDS);
}

#[test]
fn rounded_results_have_the_same_bits_on_any_number_of_threads() {
    let pools = [1, 3, 8].map(|n| rayon::ThreadPoolBuilder::new().num_threads(n).build().unwrap());
    for (seed, kernel, mut slots) in kernels(LARGE, 42) {
        let floats = slots.iter_mut().filter(|slot| slot.kind.is_float());
        floats.flat_map(|slot| &mut slot.numbers).for_each(|number| *number *= 0.3719);
        let [one, three, eight] = pools.each_ref().map(|pool| {
            let mut slots = slots.clone();
            assert!(pool.install(|| run(&kernel, &mut slots)).is_ok());
            slots
        });
        assert!(one == three && one == eight, "seed {seed}");
    }
}

fn handmade(inputs: &[DType], instructions: &[(Op, Kind)], outputs: &[u32]) -> Arc<Program> {
    let output = |&id: &u32| Output {
        dtype: instructions[id as usize].1.dtype(),
        parts: [Id(id)][..].into(),
    };
    let outputs = outputs.iter().map(output).collect();
    let instructions = instructions.iter().map(|&(op, kind)| Instruction { op, kind }).collect();
    Arc::new(Program::new(inputs.to_vec(), instructions, outputs))
}

fn input(index: u32) -> Op {
    Op::Input { index, part: 0 }
}

fn derived(index: u32, from: u32) -> Op {
    Op::Derived { index, part: 0, from: Id(from) }
}

#[test]
fn a_bad_index_is_reported_by_the_first_check_that_fails_and_stays_within_its_table() {
    use Kind::{F32, I64};
    let len = 200_000;
    let instructions = [
        (input(0), I64),
        (input(1), I64),
        (derived(2, 0), I64),
        (derived(3, 1), I64),
        (derived(4, 2), F32),
    ];
    let inputs = [DType::I64, DType::I64, DType::I64, DType::I64, DType::F32];
    let kernel = Kernel {
        dims: [len][..].into(),
        reduced: [false][..].into(),
        program: handmade(&inputs, &instructions, &[4, 3]),
        sources: vec![
            Source::Array(view(0, 0, &[1])),
            Source::Array(view(1, 0, &[1])),
            Source::Checked(check(3, true, 7)),
            Source::Checked(check(3, false, 8)),
            Source::Lookup(Table { view: view(2, 1, &[0]), stride: 1 }),
        ],
        sinks: vec![Sink::new(view(3, 1, &[0]), SinkKind::Scatter { stride: 1, index: 1 })],
    };
    // Each case lists its bad indices by slot and position.
    let cases: [(&[_], _, _); 4] = [
        (&[(1, 5, -1.0)], 8, -1),
        (&[(1, 5, 3.0), (0, len - 1, -4.0)], 7, -4),
        (&[(0, 150_000, 3.0), (0, 60_000, 1e18)], 7, 1_000_000_000_000_000_000),
        (&[(0, 0, i64::MIN as f64)], 7, i64::MIN),
    ];
    for (bad, call, index) in cases {
        let memory = |kind, numbers| Memory { kind, numbers };
        let table = memory(F32, vec![f64::NAN, 1.0, 1.0, 1.0, f64::NAN]);
        let mut slots = [
            memory(I64, vec![-3.0; len]),
            memory(I64, vec![2.0; len]),
            table,
            memory(F32, vec![0.0; 5]),
        ];
        bad.iter().for_each(|&(slot, at, index)| slots[slot].numbers[at] = index);
        let fault = run(&kernel, &mut slots).err().unwrap();
        assert_eq!(fault.call, Some(call));
        assert!(
            fault.error.to_string().contains(&format!("index {index} is out")),
            "{}",
            fault.error
        );
        assert_eq!(slots[3].numbers[1..4].iter().sum::<f64>(), len as f64);
    }
}

#[test]
fn a_large_table_takes_its_terms_through_logs_in_the_same_order_on_any_number_of_threads() {
    use Kind::{F32, I64};
    let instructions = [(input(0), I64), (derived(1, 0), I64), (input(2), F32)];
    let pools = [1, 2, 7].map(|n| rayon::ThreadPoolBuilder::new().num_threads(n).build().unwrap());
    let mut copies = BTreeSet::new();
    // An index for each position, and one for each row. The table has two fields.
    for (dims, per_position) in
        [([90_001, 1], 1), ([70, 3001], 1), ([9001, 40], 0), ([25_001, 40], 0)]
    {
        let ([rows, width], len) = (dims, 800_000 / if per_position == 1 { 1 } else { dims[1] });
        let (pitch, stride) = (width as isize, (1_600_000 / len) as isize);
        let scatter = |field| {
            Sink::new(
                view(2, field, &[0, 2 - 2 * per_position]),
                SinkKind::Scatter { stride, index: 5 },
            )
        };
        let sum = Reduction::Sum;
        let kernel = Kernel {
            dims: dims[..].into(),
            reduced: [false, true][..].into(),
            program: handmade(
                &[DType::I64, DType::I64, DType::F32],
                &instructions,
                &[2, 2, 2, 2, 2, 1],
            ),
            sources: vec![
                Source::Array(view(0, 0, &[pitch, per_position])),
                Source::Checked(check(len, false, 0)),
                Source::Array(view(1, 0, &[pitch, 1])),
            ],
            sinks: vec![
                scatter(0),
                scatter(1),
                Sink::new(view(3, 0, &[1, 0]), SinkKind::Reduce(sum)),
                Sink::new(view(4, 0, &[0, 1]), SinkKind::Across(sum)),
                Sink::new(view(5, 0, &[0, 0]), SinkKind::Total(sum)),
            ],
        };
        let slots = |scale: f64| {
            let indices =
                (0..rows * width).map(|at| (at * 7919 % 997 * (len / 997)) as f64).collect();
            let terms = (0..rows * width).map(|at| (at % 13) as f64 * scale).collect();
            let rest = [1_600_000, rows, width, 1].map(|len| (F32, vec![1.0; len]));
            let all = [(I64, indices), (F32, terms)].into_iter().chain(rest);
            all.map(|(kind, numbers)| Memory { kind, numbers }).collect::<Vec<_>>()
        };
        let places = [Slot { base: 0, offset: 0, bytes: 0, temporary: false }; 6];
        let launch = Launch::new(&kernel, &places, &Budget::new([&kernel].into_iter()));
        assert!(launch.log.is_some(), "{dims:?}");
        copies.insert(launch.tables[0].copies);
        let on = |pool: &rayon::ThreadPool, scale| {
            let mut slots = slots(scale);
            assert!(pool.install(|| run(&kernel, &mut slots)).is_ok());
            slots
        };
        let mut expected = slots(1.0);
        oracle::run(&kernel, &mut expected);
        assert!(on(&pools[2], 1.0) == expected, "{dims:?}");
        let [one, two, seven] = pools.each_ref().map(|pool| on(pool, 0.3719));
        assert!(one == two && one == seven, "{dims:?}");
    }
    assert_eq!(copies, [1, 2].into());
}

#[test]
fn a_nan_reaches_the_extremes_of_its_own_row_and_a_zero_beats_an_infinity_in_a_sum() {
    use Kind::F32;
    let (rows, len) = (40, 83);
    let instructions =
        [(input(0), F32), (input(1), F32), (Op::Binary(Binary::Chain, Id(0), Id(1)), F32)];
    let across = |how| (SinkKind::Across(how), [0, 1]);
    let along = |how| (SinkKind::Reduce(how), [1, 0]);
    for reduction in [Reduction::Sum, Reduction::Min, Reduction::Max] {
        for ((kind, strides), is_nan) in
            [across(reduction), along(reduction)].into_iter().flat_map(|x| [(x, false), (x, true)])
        {
            let kernel = Kernel {
                dims: [rows, len][..].into(),
                reduced: [false, true][..].into(),
                program: handmade(&[DType::F32; 2], &instructions, &[2]),
                sources: [0, 1].map(|slot| Source::Array(view(slot, 0, &[len as isize, 1]))).into(),
                sinks: vec![Sink::new(view(2, 0, &strides), kind)],
            };
            let mut slots =
                [1.0, 2.0, 0.0].map(|x| Memory { kind: F32, numbers: vec![x; rows * len] });
            slots[0].numbers[21 * len + 21] = 0.0;
            let mut expected = slots.clone();
            oracle::run(&kernel, &mut expected);
            slots[usize::from(!is_nan)].numbers[21 * len + 21] =
                if is_nan { f64::NAN } else { f64::INFINITY };
            assert!(run(&kernel, &mut slots).is_ok());
            for (at, (actual, expected)) in
                slots[2].numbers.iter().zip(&expected[2].numbers).enumerate()
            {
                assert!(
                    if is_nan && at == 21 { actual.is_nan() } else { actual == expected },
                    "{kind:?}"
                );
            }
        }
    }
}
