//! Spoils a sound plan in one way at a time.

use std::sync::Arc;

use smallvec::smallvec;

use super::verify;
use crate::device_id::DeviceId;
use crate::dtype::DType::{F32, I64};
use crate::error::Site;
use crate::plan::layout::Edge;
use crate::plan::*;
use crate::scalar::builder::Builder;
use crate::scalar::program::{Kind, Op, Output};

const LEN: usize = 64;
const INPUTS: usize = 2;
const TABLE: SlotId = 0;
const INDICES: SlotId = 1;
const FIRST: SlotId = 2;
const SECOND: SlotId = 3;
const RESULT: SlotId = 4;

fn whole(slot: SlotId) -> View {
    View { slot, layout: Layout::row_major(&[LEN]) }
}

/// Stores the last of `sources`. If there are three, each is derived from the one before.
fn step(sources: Vec<Source>, output: SlotId) -> Step {
    let (builder, types) = (Builder::default(), &[I64, I64, F32][3 - sources.len()..]);
    let mut value = builder.input(0, types[0])[0];
    for (index, &dtype) in (1..).zip(&types[1..]) {
        value = builder.push(Op::Derived { index, part: 0, from: value }, Kind::of(dtype));
    }
    let (program, _) = builder.finish(types, vec![Output { dtype: F32, parts: smallvec![value] }]);
    Step::Kernel(Kernel {
        dims: smallvec![LEN],
        reduced: smallvec![false],
        program: Arc::new(program),
        sources,
        sinks: vec![Sink::new(whole(output), SinkKind::Store)],
    })
}

/// Looks the indices up in the table, and copies that through a second temporary to the result.
fn sound_plan() -> Plan {
    let check =
        Check { len: LEN, wraps: true, bound: Bound::Axis, site: Site::here("take"), call: 0 };
    let table = Table { view: View { slot: TABLE, layout: Layout::new(0, &[0][..]) }, stride: 1 };
    let lookup = vec![Source::Array(whole(INDICES)), Source::Checked(check), Source::Lookup(table)];
    let copy = |from, to| step(vec![Source::Array(whole(from))], to);
    let steps = vec![step(lookup, FIRST), copy(FIRST, SECOND), copy(SECOND, RESULT)];
    let base = |size: usize, is_given| Base { device: DeviceId::Cpu, bytes: size * LEN, is_given };
    let slot = |base, offset, size| Slot { base, offset, bytes: size * LEN, temporary: base == 2 };
    Plan {
        bases: vec![base(4, true), base(8, true), base(8, false), base(4, false)],
        slots: vec![
            slot(0, 0, 4),
            slot(1, 0, 8),
            slot(2, 0, 4),
            slot(2, 4 * LEN, 4),
            slot(3, 0, 4),
        ],
        segments: vec![Segment::Steps { device: DeviceId::Cpu, steps }],
        outputs: vec![3],
    }
}

fn steps(plan: &mut Plan) -> &mut Vec<Step> {
    let Segment::Steps { steps, .. } = &mut plan.segments[0] else { unreachable!() };
    steps
}

fn kernel(plan: &mut Plan, step: usize) -> &mut Kernel {
    let Step::Kernel(kernel) = &mut steps(plan)[step] else { unreachable!() };
    kernel
}

/// The layout under which the second step reads.
fn read(plan: &mut Plan) -> &mut Layout {
    kernel(plan, 1).sources[0].layout_mut().unwrap()
}

fn shift(plan: &mut Plan, offset: isize, at: usize, kind: EdgeKind) {
    read(plan).offset = offset;
    read(plan).edges.push(Edge { axis: 0, at, kind });
}

fn verdict(change: impl FnOnce(&mut Plan)) -> Result<(), String> {
    let mut plan = sound_plan();
    change(&mut plan);
    verify(&plan, INPUTS)
}

#[track_caller]
fn assert_refused(words: &str, change: impl FnOnce(&mut Plan)) {
    let why = verdict(change).unwrap_err();
    assert!(why.contains(words), "{why}");
}

#[test]
fn shifts_that_edges_keep_within_a_slot_pass() {
    assert_eq!(verdict(|_| ()), Ok(()));
    assert_eq!(verdict(|plan| shift(plan, -1, 1, EdgeKind::Start)), Ok(()));
    assert_eq!(verdict(|plan| shift(plan, 1, LEN - 1, EdgeKind::End)), Ok(()));
    assert_eq!(verdict(|plan| shift(plan, 1, LEN - 1, EdgeKind::Jump(-(LEN as isize)))), Ok(()));
}

#[test]
fn an_access_outside_its_slot_is_refused() {
    assert_refused("before its slot", |plan| shift(plan, -2, 1, EdgeKind::Start));
    assert_refused("reaches", |plan| shift(plan, 2, LEN - 1, EdgeKind::End));
    assert_refused("reaches", |plan| shift(plan, 0, 1, EdgeKind::Jump(1)));
    assert_refused("reaches", |plan| kernel(plan, 1).sinks[0].view.layout.offset = 1);
    assert_refused("misplaced", |plan| plan.slots[SECOND].offset += 16);
    assert_refused("is not on", |plan| plan.bases[2].device = DeviceId::Cuda(0));
}

#[test]
fn a_lookup_needs_a_check_that_keeps_it_within_its_table() {
    assert_refused("reaches", |plan| {
        let Source::Checked(check) = &mut kernel(plan, 0).sources[1] else { unreachable!() };
        check.len += 1;
    });
    assert_refused("unchecked", |plan| {
        let mut sources = kernel(plan, 0).sources.clone();
        sources.remove(1);
        steps(plan)[0] = step(sources, FIRST);
    });
}

#[test]
fn memory_that_is_not_written_in_full_is_not_read() {
    assert_refused("read before it is written", |plan| steps(plan).swap(0, 1));
    assert_refused("read before it is written", |plan| kernel(plan, 0).dims[0] -= 1);
    assert_refused("not written in full", |plan| kernel(plan, 2).dims[0] -= 1);
}

#[test]
fn a_step_overwrites_only_what_it_reads_last_and_in_the_same_place() {
    assert_eq!(verdict(|plan| plan.slots[SECOND].offset = 0), Ok(()));
    assert_refused("overlaps", |plan| plan.slots[SECOND].offset = 16);
    assert_refused("overlaps", |plan| {
        plan.slots[SECOND].offset = 0;
        shift(plan, -1, 1, EdgeKind::Start);
    });
    assert_refused("overlaps", |plan| {
        plan.slots[SECOND].offset = 0;
        kernel(plan, 2).sources[0] = Source::Array(whole(FIRST));
    });
    assert_refused("an input is written", |plan| plan.slots[SECOND] = plan.slots[TABLE]);
}

#[test]
fn positions_do_not_race_for_one_element() {
    assert_refused("wrong strides", |plan| kernel(plan, 1).sinks[0].view.layout.strides[0] = 0);
}

#[test]
fn a_sink_does_not_fold_two_axes_onto_each_other() {
    let square = |strides: [isize; 2]| {
        move |plan: &mut Plan| {
            *read(plan) = Layout::row_major(&[8, 8]);
            let kernel = kernel(plan, 1);
            (kernel.dims, kernel.reduced) = (smallvec![8, 8], smallvec![false; 2]);
            kernel.sinks[0].view.layout = Layout::new(0, &strides[..]);
        }
    };
    assert_eq!(verdict(square([1, 8])), Ok(()));
    assert_refused("twice", square([7, 1]));
}

#[test]
fn a_products_groups_stay_within_their_slots_and_apart() {
    let product = |read: [usize; 2], written: [usize; 3]| {
        move |plan: &mut Plan| {
            let plain = |slot| Matrices::row_major(slot, 2, [4, 4]);
            let (left, right) = (Matrices { batch_strides: read, ..plain(FIRST) }, plain(TABLE));
            let [across, within, row_stride] = written;
            let output = Matrices { batch_strides: [across, within], row_stride, ..plain(SECOND) };
            let (dtype, precision, accumulate) = (F32, crate::graph::Precision::Full, false);
            let [batch, members, m, n, k] = [4, 2, 4, 4, 4];
            let step = Matmul {
                dtype,
                precision,
                batch,
                members,
                m,
                n,
                k,
                left,
                right,
                output,
                accumulate,
            };
            steps(plan)[1] = Step::Matmul(step);
        }
    };
    assert_eq!(verdict(product([32, 16], [32, 4, 8])), Ok(()));
    assert_refused("reaches", product([33, 16], [32, 4, 8]));
    assert_refused("overlap", product([32, 16], [32, 4, 4]));
}

#[test]
fn a_result_is_no_temporary() {
    assert_refused("outlives", |plan| plan.slots[RESULT].temporary = true);
}
