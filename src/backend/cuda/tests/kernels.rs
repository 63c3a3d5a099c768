//! Runs random kernels with every kind of source and sink on a card, and compares with the CPU.

use std::collections::BTreeSet;
use std::sync::Arc;

use smallvec::smallvec;

use super::{Data, assert_same, card, data, run, view};
use crate::backend::cuda::source::signature::Signature;
use crate::backend::testing::random::{self, check};
use crate::dtype::DType::{F32, I64};
use crate::error::ErrorKind;
use crate::graph::Reduction;
use crate::plan::*;
use crate::scalar::builder::Builder;
use crate::scalar::program::{Kind, Op, Output};
use crate::scalar::table::Binary;

/// Domains, each with its reduced axes as a bit set, and whether their kernels have rows.
type Family = (&'static [(&'static [usize], usize)], bool);

const MAPS: Family = (&[(&[7], 0), (&[300_000], 0), (&[45, 37], 0), (&[12, 90, 260], 0)], false);
const FOLDS: Family =
    (&[(&[45, 37], 1), (&[350, 800], 1), (&[9, 32_000], 2), (&[15, 90, 200], 5)], false);
const TINY_ROWS: Family = (&[(&[1, 5], 2), (&[7, 3], 2), (&[90_011, 6], 2), (&[300, 8], 2)], true);
const SHORT_ROWS: Family =
    (&[(&[1000, 25], 2), (&[20_000, 32], 2), (&[6, 5, 50], 4), (&[5001, 128], 2)], true);
const MEDIUM_ROWS: Family =
    (&[(&[3, 700], 2), (&[260, 257], 2), (&[700, 1024], 2), (&[24, 40, 384], 4)], true);
const LONG_ROWS: Family =
    (&[(&[150, 4096], 2), (&[17, 5003], 2), (&[5, 16_384], 2), (&[3, 20_002], 2)], true);
const FOLDED_ROWS: Family =
    (&[(&[20, 9, 7], 6), (&[4, 35, 3, 8], 12), (&[30, 45, 52], 6), (&[3, 150, 140], 6)], true);

pub(super) const FAMILIES: [Family; 7] =
    [MAPS, FOLDS, TINY_ROWS, SHORT_ROWS, MEDIUM_ROWS, LONG_ROWS, FOLDED_ROWS];

const KERNELS_PER_FAMILY: usize = 24;

/// Half of them have aligned arrays.
pub(super) fn kernels((domains, has_rows): Family) -> impl Iterator<Item = (Kernel, Vec<Data>)> {
    (0..KERNELS_PER_FAMILY).map(move |number| {
        let (dims, set) = domains[number / 2 % domains.len()];
        let reduced: Vec<bool> = (0..dims.len()).map(|axis| set >> axis & 1 == 1).collect();
        let seed = (1000 * dims[dims.len() - 1] + number) as i64 * [-1, 1][number % 2];
        let (mut kernel, slots) = random::kernel(seed, dims, &reduced, has_rows);
        if !kernel.has_rows() && !kernel.sinks.iter().any(|s| matches!(s.kind, SinkKind::Reduce(_)))
        {
            kernel.reduced.fill(false);
        }
        (kernel, slots.into_iter().map(|slot| (slot.kind.dtype(), slot.numbers)).collect())
    })
}

macro_rules! match_the_cpu {
    ($($name:ident $family:ident,)*) => {$(
        #[test]
        #[ignore = "needs a GPU"]
        fn $name() {
            kernels($family).for_each(|(kernel, arrays)| assert_same(Step::Kernel(kernel), &arrays));
        }
    )*};
}

match_the_cpu! {
    random_maps_match_the_cpu MAPS,
    random_reductions_match_the_cpu FOLDS,
    random_tiny_rows_match_the_cpu TINY_ROWS,
    random_short_rows_match_the_cpu SHORT_ROWS,
    random_medium_rows_match_the_cpu MEDIUM_ROWS,
    random_long_rows_match_the_cpu LONG_ROWS,
    random_rows_of_two_axes_match_the_cpu FOLDED_ROWS,
}

#[test]
fn the_random_kernels_reach_every_source_and_sink_and_every_way_to_run_a_row() {
    let name = |text: String| text.split(|c: char| !c.is_alphabetic()).next().unwrap().to_owned();
    let (mut kinds, mut ways) = (BTreeSet::new(), BTreeSet::new());
    for (kernel, _) in FAMILIES.into_iter().flat_map(kernels) {
        let edges = kernel.sources.iter().filter_map(Source::layout).flat_map(|at| &at.edges);
        kinds.extend(edges.map(|edge| (name(format!("{:?}", edge.kind)), false)));
        kinds.extend(kernel.sources.iter().map(|source| (name(format!("{source:?}")), false)));
        kinds.extend(kernel.sinks.iter().map(|s| (name(format!("{:?}", s.kind)), s.per_row)));
        if let Some((shape, _)) = Signature::of(&kernel).rows {
            let flags = [shape.split, shape.held, shape.unrolled, shape.strided, shape.filled];
            let sizes = [shape.team == 1, shape.team > 32, shape.lanes == 4, shape.packs > 1];
            ways.extend(flags.into_iter().chain(sizes).enumerate());
        }
    }
    // Three kinds of edge, eight of source, five of sink, and three of sink for each row.
    assert_eq!(kinds.len(), 19);
    assert_eq!(ways.len(), 2 * 9, "{ways:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn rounded_reductions_repeat_to_the_bit() {
    let scatters = |sink: &Sink| matches!(sink.kind, SinkKind::Scatter { .. });
    let all = [FOLDS, SHORT_ROWS, MEDIUM_ROWS].into_iter().flat_map(|each| kernels(each).take(8));
    for (kernel, mut arrays) in all.filter(|(kernel, _)| !kernel.sinks.iter().any(scatters)) {
        let floats = arrays.iter_mut().filter(|(dtype, _)| Kind::of(*dtype).is_float());
        floats.flat_map(|(_, values)| values).for_each(|value| *value *= 0.3719);
        let steps = [Step::Kernel(kernel)];
        let [first, second] = [1, 3].map(|runs| run(card(), &steps, &arrays, &vec![0.0; runs]));
        assert!(first.is_ok() && first == second, "{steps:?}");
    }
}

/// Looks up the rows of slot 1 that the indices in slot 0 name, and scatters them into slot 2, at
/// those indices too but under a stricter check. With `phases`, each is less its maximum.
fn moved_rows(rows: usize, phases: bool, call: usize) -> Step {
    let builder = Builder::expanding();
    let derived = |index, from, kind| builder.push(Op::Derived { index, part: 0, from }, kind);
    let given = builder.input(0, I64)[0];
    let [read, written] = [1, 2].map(|index| derived(index, given, Kind::I64));
    let mut value = derived(3, read, Kind::F32);
    if phases {
        value = builder.binary(Binary::Sub, value, derived(4, value, Kind::F32));
    }
    let outputs = [(F32, value), (I64, written)];
    let outputs = outputs.map(|(dtype, id)| Output { dtype, parts: smallvec![id] });
    let (program, kept) = builder.finish(&[I64, I64, I64, F32, F32], outputs.into());
    let sources = [
        Source::Array(view(0, 0, &[1, 0])),
        Source::Checked(check(3, true, call)),
        Source::Checked(check(3, false, call + 1)),
        Source::Lookup(Table { view: view(1, 0, &[0, 1]), stride: 40 }),
        Source::Row(Reduction::Max),
    ];
    Step::Kernel(Kernel {
        dims: smallvec![rows, 40],
        reduced: smallvec![false, phases],
        program: Arc::new(program),
        sources: kept.into_iter().map(|index| sources[index].clone()).collect(),
        sinks: vec![Sink::new(view(2, 0, &[0, 1]), SinkKind::Scatter { stride: 40, index: 1 })],
    })
}

#[test]
#[ignore = "needs a GPU"]
fn the_first_check_that_fails_is_reported_and_the_card_stays_usable() {
    // Each case has its bad indices by position, then the call and the index to report.
    let cases: [(&[(usize, f64)], _, _); 5] = [
        (&[(4000, -1.0)], 21, -1),
        (&[(1000, -1.0), (19_999, -4.0)], 20, -4),
        (&[(15_000, 3.0), (6000, 1e18)], 20, 1_000_000_000_000_000_000),
        (&[(899, -2.0), (900, 7.0)], 11, -2),
        (&[(0, i64::MIN as f64)], 10, i64::MIN),
    ];
    for phases in [false, true] {
        let steps = [moved_rows(900, phases, 10), moved_rows(20_000, phases, 20)];
        let good = [(I64, vec![2.0; 20_000]), data(F32, 120, 1), data(F32, 120, 2)];
        for (bad, call, index) in cases {
            let mut arrays = good.clone();
            bad.iter().for_each(|&(at, index)| arrays[0].1[at] = index);
            let message = format!("index {index} is out of range for an axis of length 3");
            assert_eq!(run(card(), &steps, &arrays, &[0.0]), Err((Some(call), message)));
        }
        assert_eq!(card().pool().allocate(1 << 50).err().unwrap().kind(), ErrorKind::OutOfMemory);
        assert_same(steps[1].clone(), &good);
    }
}
