//! The formulas at given draws and quantiles, which no key would give. The builder folds them.

use super::{Value, log_gamma_slope, poisson};
use crate::dtype::{DType, Type};
use crate::scalar::builder::Builder;
use crate::scalar::differentiate::pushforward;
use crate::scalar::function::Function;
use crate::scalar::program::{Kind, Parts, Program};
use crate::scalar::table::Binary;

fn at(f: for<'b> fn(Value<'b>, Value<'b>) -> Value<'b>, numbers: [f64; 2]) -> f64 {
    let builder = Builder::default();
    let [a, b] = numbers.map(|number| builder.term(builder.literal(number, Kind::F64)));
    builder.as_literal(f(a, b).0.id).unwrap().float()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found / expected - 1.0).abs() <= tolerance, "{found} is not {expected}");
}

#[test]
fn a_draw_has_its_slope_even_where_it_underflows() {
    assert_near(at(log_gamma_slope, [0.002, -347.149162611]), 173287.616008, 1e-11);
    assert_near(1.5 * at(log_gamma_slope, [2.0, 1.5_f64.ln()]), 0.936639067877, 1e-12);
}

#[test]
fn two_derivatives_match_mpmath_in_every_region() {
    // Only the first input, the shape, moves. Each derivative takes one more tangent, which is 1.
    let next = |(program, inputs): &(std::sync::Arc<Program>, Vec<usize>)| {
        let active: Vec<bool> = inputs.iter().map(|&input| input == 0).collect();
        let derivative = pushforward(program, &active);
        let source = |&input: &usize| inputs.get(input).copied().unwrap_or(2);
        (derivative.program, derivative.inputs.iter().map(source).collect())
    };
    let draw = Function::Binary(Binary::GammaDraw).program(&[Type::strong(DType::F64); 2]).unwrap();
    let first = next(&(draw.0, vec![0, 1]));
    let second = next(&first);
    for line in include_str!("slopes.txt").lines() {
        println!("{line}");
        let row: Vec<f64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        for ((program, inputs), expected, tolerance) in
            [(&first, row[2], 1e-11), (&second, row[3], 1e-7)]
        {
            let builder = Builder::default();
            let literal = |&input: &usize| builder.literal([row[0], row[1], 1.0][input], Kind::F64);
            let inputs: Vec<Parts> =
                inputs.iter().map(|input| [literal(input)][..].into()).collect();
            let found = builder.as_literal(builder.call(program, &inputs)[0][0]).unwrap().float();
            println!("{:e}", found / expected - 1.0);
            assert_near(found, expected, tolerance);
        }
    }
}

#[test]
fn poisson_counts_step_where_their_distribution_does_far_into_both_tails() {
    for rate in [0.5_f64, 19.99, 20.0, 30.0, 75.5, 600.0] {
        let (mut mass, mut total) = ((-rate).exp(), 0.0);
        for count in (0..1000).map(f64::from) {
            total += mass;
            if mass > 1e-11 {
                let margin = 1e-13 + 1e-11 * mass;
                assert_eq!(at(poisson, [rate, total - margin]), count, "at the rate {rate}");
                assert_eq!(at(poisson, [rate, total + margin]), count + 1.0, "at the rate {rate}");
            }
            mass *= rate / (count + 1.0);
        }
    }
}
