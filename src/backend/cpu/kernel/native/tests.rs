//! Runs compiled loops beside the interpreter, and compares their bits.

use bytemuck::Pod;

use super::{Native, Vectors, precision};
use crate::backend::cpu::kernel::stage::{Emit, Feed, Fetch, Input, Output, Stage};
use crate::backend::cpu::kernel::tiling::{Place, Span};
use crate::backend::cpu::math::Number;
use crate::backend::cpu::math::tests::{arguments, edges, machine_functions};
use crate::backend::cpu::memory::with_scratch;
use crate::backend::cpu::tests::{at_each_level, program};
use crate::dtype::Element;
use crate::scalar::builder::Builder;
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Id, Kind, Op};
use crate::scalar::real::Compare;
use crate::scalar::table::{Binary, Unary};

/// Enough for a pass of each loop, and for a last vector that overlaps.
const LEN: usize = 99;

/// Tiles of edge cases, one pair to a tile, and then of all sorts of numbers, sorted so that some
/// tiles lie wholly within each formula's range.
fn operands<T: Number>() -> [Vec<T>; 2] {
    let edges = edges::<T>();
    let pairs = edges.iter().flat_map(|&a| edges.iter().flat_map(move |&b| [(a, b); LEN]));
    let mut sorted: Vec<T> = arguments(1).take(100 * LEN).collect();
    sorted.sort_by(|a, b| a.partial_cmp(b).unwrap());
    let (a, b) = pairs.chain(sorted.into_iter().zip(arguments(2))).unzip();
    [a, b]
}

/// The bytes that the loop spills, or `None` if there is no loop.
fn compare<T: Number + Pod + Element>(
    operands: &[Vec<T>; 2],
    body: impl FnOnce(&Builder, &[Id]) -> Vec<Id>,
) -> Option<usize> {
    let program =
        program(T::DTYPE, 2, |builder, x| body(builder, x).iter().map(|&y| vec![y]).collect());
    let kind = Kind::of(T::DTYPE);
    let (program, _) =
        program.excerpt(&program.outputs.iter().map(|x| x.parts[0]).collect::<Vec<_>>(), |_| false);
    let is_called =
        |id: &Id| matches!(program.instructions[id.index()].op, Op::Unary(..) | Op::Binary(..));
    let mut called = (0..program.instructions.len() as u32).map(Id).filter(is_called);
    called.try_for_each(|id| precision(&program, id).map(drop))?;
    let (reads, writes) = (program.inputs.len(), program.outputs.len());
    let inputs = (0..reads).map(|buffer| Input { buffer, kind, feed: Feed::Tile }).collect();
    let output = |at| Output { emit: Emit::Write, kind, buffer: reads + at, result: None };
    let stage =
        Stage::new(program, Span::Both, Some(kind), inputs, (0..writes).map(output).collect());
    let native =
        Native::cached(&stage, LEN, &[4, 16].map(|size| Fetch { place: 0, size })).unwrap();
    let place = |first: *const T| Place { address: first as usize, pitch: 0 };
    let mut finished = 0;
    // SAFETY: the scratch serves either engine, and each place has `LEN` elements.
    with_scratch(stage.bytecode.bytes.max(native.scratch_bytes), |scratch| unsafe {
        for start in (0..operands[0].len()).step_by(LEN) {
            let [mut actual, mut expected] = [0; 2].map(|_| vec![T::zero(); writes * LEN]);
            let places = |results: &mut [T]| -> Vec<Place> {
                let inputs = operands[..reads].iter().map(|x| place(x[start..][..LEN].as_ptr()));
                let outputs = results.chunks_mut(LEN).map(|y| place(y.as_mut_ptr()));
                inputs.chain(outputs).chain([Place::default(); 2]).collect()
            };
            if native.run(&mut places(&mut actual), scratch, [LEN, 1]) {
                stage.interpret(&places(&mut expected), scratch, [0, 0], [LEN, 1]);
                for (at, (y, expected)) in actual.into_iter().zip(expected).enumerate() {
                    let x: [f64; 2] = operands.each_ref().map(|x| x[start + at % LEN].into());
                    let [y, expected]: [f64; 2] = [y.into(), expected.into()];
                    let is_same =
                        y.to_bits() == expected.to_bits() || y.is_nan() && expected.is_nan();
                    assert!(is_same, "{y:e} is not {expected:e} at {x:?} in\n{}", stage.program);
                }
                finished += 1;
            }
        }
    })
    .unwrap();
    assert!(finished >= 40, "the loop gave up on all but {finished} tiles of\n{}", stage.program);
    Some(native.scratch_bytes)
}

/// Runs `test` at each level for which code is made.
fn for_each_target(test: impl Fn() + Sync) {
    if Vectors::available().is_none() {
        return eprintln!("not run: no code is made for this processor");
    }
    at_each_level(|| Vectors::available().into_iter().for_each(|_| test()));
}

#[test]
fn each_function_that_has_a_formula_gives_the_interpreters_bits() {
    fn check<T: Number + Pod + Element>() {
        let (operands, (unary, binary)) = (operands::<T>(), machine_functions());
        for f in unary {
            let compiled = compare(&operands, |builder, x| vec![builder.unary(f, x[0])]);
            assert_eq!(compiled.is_none(), matches!(f, Unary::Cbrt | Unary::Asin | Unary::Acos));
        }
        for f in binary {
            let compiled = compare(&operands, |builder, x| vec![builder.binary(f, x[0], x[1])]);
            assert_eq!(compiled.is_none(), matches!(f, Binary::Pow | Binary::Rem));
        }
        for comparison in [Compare::Lt, Compare::Le, Compare::Eq, Compare::Ne] {
            let compiled = compare(&operands, |builder, x| {
                let (a, kind) = (builder.compare(comparison, x[0], x[1]), builder.kind(x[0]));
                let b = builder.compare(Compare::Lt, x[0], builder.literal(1.0, kind));
                let logic = [Bitwise::And, Bitwise::Or, Bitwise::Xor];
                let truths = logic.map(|f| builder.cast(builder.bitwise(f, a, b), kind));
                let product = builder.push(Op::MulAdd(x[0], x[0], x[1]), kind);
                [&truths[..], &[builder.select(a, x[0], product)]].concat()
            });
            assert!(compiled.is_some());
        }
    }
    for_each_target(check::<f32>);
    for_each_target(check::<f64>);
}

#[test]
fn random_programs_give_the_interpreters_bits_even_when_they_spill() {
    fn check<T: Number + Pod + Element>() {
        let operands = operands::<T>().map(|numbers| numbers[numbers.len() - 300 * LEN..].to_vec());
        let spills = (1..=24).map(|seed| {
            let body = |builder: &Builder, x: &[Id]| {
                let mut values = [x, &[builder.unary(Unary::Tanh, x[0])]].concat();
                for step in 0..8 * seed {
                    let draw = |salt| Bitwise::Threefry.value(seed, 4 * step + salt) as usize >> 1;
                    let [a, b, c] = [0, 1, 2].map(|salt| values[draw(salt) % values.len()]);
                    values.push(match draw(3) % 7 {
                        0 => builder.binary(Binary::Sub, a, b),
                        1 => builder.binary(Binary::Chain, a, b),
                        2 => builder.push(Op::MulAdd(a, b, c), builder.kind(a)),
                        3 => builder.select(builder.compare(Compare::Lt, a, b), b, c),
                        4 => builder.unary(Unary::Sin, builder.unary(Unary::Atan, a)),
                        5 => builder.binary(Binary::Minimum, a, b),
                        _ => builder.unary(Unary::Sigmoid, a),
                    });
                }
                let sum = values.iter().copied().reduce(|a, b| builder.binary(Binary::Add, b, a));
                values.into_iter().step_by(5).chain(sum).collect()
            };
            compare(&operands, body).unwrap()
        });
        assert!(spills.sum::<usize>() > 0);
    }
    for_each_target(check::<f32>);
    for_each_target(check::<f64>);
}
