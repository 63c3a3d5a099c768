//! Each program under each transform, as one kernel and step by step.

use dualcast::*;

use super::Flow;
use super::programs::{self, catalogue};
use crate::common::*;

const TOLERANCE: f64 = 1e-9;
const MEMBERS: usize = 5;

fn equals_its_unrolled_form(loss: fn(&Flow, &Array) -> Result<Array>, len: usize) -> Result<()> {
    let (points, direction) = (noise(30, [MEMBERS, len], DType::F64), noise(31, [len], DType::F64));
    let unrolled = |p: &Array| loss(&Flow::Unrolled, p);
    let each: Vec<_> = (0..MEMBERS)
        .map(|at| value_and_grad(unrolled, &points.slice(at)))
        .collect::<Result<_>>()?;
    let (values, slopes): (Vec<Array>, Vec<Array>) = each.into_iter().unzip();
    let (p, value, slope) = (points.slice(0), &values[0], &slopes[0]);
    let (values, slopes) = (Array::stack(&values, 0), Array::stack(&slopes, 0));
    let check = |what: &str, found: &Array, expected: &Array| {
        println!("{what}");
        assert_alike(found, expected, TOLERANCE);
    };

    let f = |p: &Array| loss(&Flow::primitive(), p);
    check("the value", &f(&p)?, value);
    for mode in MODES {
        let found = mode.value_and_grad(f, &p)?;
        check(&format!("the value in {mode:?}"), &found.0, value);
        check("its gradient", &found.1, slope);
    }
    check("a tangent", &jvp(f, &p, &direction)?.1, &(slope * &direction).sum());
    for (what, options) in
        [("no memory", Loop::default().memory(0)), ("progress", Loop::default().progress(drop))]
    {
        check(what, &Mode::Reverse.grad(|p| loss(&Flow::Primitive(options), p), &p)?, slope);
    }

    let curvature = hvp(unrolled, &p, &direction)?;
    check("forward over reverse", &Mode::Reverse.hvp(f, &p, &direction)?, &curvature);
    for mode in [Mode::Mixed, Mode::Reverse] {
        let along = |p: &Array| Ok((mode.grad(f, p)? * &direction).sum());
        check(&format!("{mode:?} twice"), &mode.grad(along, &p)?, &curvature);
    }

    for mode in [Mode::Mixed, Mode::Reverse] {
        let inside = compile(|all: &Array| vmap(|p| mode.value_and_grad(f, p), all));
        let around = compile(|all: &Array| {
            let (values, back) = mode.vjp(|all| vmap(f, all), all)?;
            Ok((values.clone(), back.call(&values.ones_like())?))
        });
        for (what, compiled) in [("inside", inside), ("around", around)] {
            for (how, compiled) in [("fused", compiled.clone()), ("unfused", compiled.unfused())] {
                let found = compiled.call(&points)?;
                check(&format!("{mode:?} {what} vmap, {how}"), &found.0, &values);
                check("its gradient", &found.1, &slopes);
            }
        }
    }
    let twice = Array::stack(&[points.clone(), points.flip(0)], 0);
    let found = vmap(|all| vmap(|p| grad(f, p), all), &twice)?;
    check("two batches", &found, &Array::stack(&[slopes.clone(), slopes.flip(0)], 0));
    Ok(())
}

macro_rules! tests {
    ($($name:ident $len:literal),*) => {$(
        #[test]
        fn $name() -> Result<()> {
            equals_its_unrolled_form(programs::$name, $len)
        }
    )*};
}

mod equals_its_unrolled_form {
    use super::*;

    catalogue!(tests);
}

#[test]
fn a_third_derivative_passes_through_a_while_loop_in_every_mode() -> Result<()> {
    // From 1.5, this squares three times: x⁸, whose third derivative is 336·x⁵.
    let f = |x: &Array| while_loop(|x| x.lt(10.0), |x| x * x, x);
    for mode in MODES {
        let third = mode.grad(|x| mode.grad(|x| mode.grad(f, x), x), &array([1.5], []))?;
        assert_close(&third, [336.0 * 1.5_f64.powi(5)], 1e-14);
    }
    Ok(())
}

#[test]
fn a_loop_of_no_steps_returns_its_start_and_empty_outputs() -> Result<()> {
    let x = vector([1.0, 2.0]);
    let (last, ys) = scan(|c, u| (c * u, c + u), &x, &array([], [0, 2]))?;
    assert_alike(&last, &x, 0.0);
    assert_eq!(ys.shape()?, [0, 2]);
    for mode in MODES {
        let never =
            |x: &Array| while_loop(|x| x.sum().lt(0.0), |x| x.ln(), &iterate(0, Array::sin, x)?);
        assert_close(&mode.grad(|x| Ok(never(x)?.abs2().sum()), &x)?, [2.0, 4.0], 0.0);
    }
    let nobody = vmap(|x| grad(|x| while_loop(|x| x.gt(1.0), |x| 0.5 * x, x), x), &vector([]))?;
    assert_eq!(nobody.shape()?, [0]);
    Ok(())
}

#[test]
fn a_weak_carry_takes_the_type_and_the_device_of_its_terms() -> Result<()> {
    let xs = vector([1.0, 2.0, 3.0]).cast(DType::F32);
    // The second carry learns its type only from the first.
    let step = |(a, b): &(Array, Array), x: &Array| ((a + x, b + a), ());
    let ((a, b), ()) = scan(step, &(Array::scalar(0.0), Array::scalar(0.5)), &xs)?;
    assert_eq!((b.dtype()?, b.device()?), (DType::F32, device()));
    assert_eq!((a.item::<f32>()?, b.item::<f32>()?), (6.0, 4.5));
    Ok(())
}

#[test]
fn loops_that_differ_only_in_an_opaque_function_stay_apart() -> Result<()> {
    let both = |x: &Array| {
        let run = |by: f64| {
            let scale = Opaque::new(Array::zeros_like, move |x: &Array| x * by);
            iterate(2, |x| scale.call(x), x)
        };
        Ok(run(2.0)? + run(3.0)?)
    };
    assert_close(&compile(both).call(&vector([1.0]))?, [13.0], 0.0);
    Ok(())
}

#[test]
fn an_inert_member_puts_no_nan_into_a_shared_matrix_and_calls_no_function() -> Result<()> {
    let positive = Opaque::new(Array::zeros_like, |x: &Array| {
        if x.min().item::<f64>()? > 0.0 {
            Ok(x.ones_like())
        } else {
            Err(Error::user("not positive"))
        }
    });
    let rows = array([1.0, 1.0, 0.0, 0.0], [2, 2]);
    for mode in MODES {
        let loss = |w: &Array| {
            let then = |x: &Array| Ok((x.ln() + positive.call(x)?).matmul(w).sum());
            Ok(vmap(|x| cond(&x.sum().gt(0.0), then, Array::sum, x), &rows)?.sum())
        };
        assert_close(&mode.grad(loss, &array([1.0, 2.0, 3.0, 4.0], [2, 2]))?, [1.0; 4], 0.0);
    }
    Ok(())
}

#[test]
fn a_long_while_loop_is_reversed_from_few_checkpoints() -> Result<()> {
    for (steps, memory) in [(300, 0), (20_000, 1 << 20)] {
        let f = |r: &Array| {
            let step = |(x, i): &(Array, Array)| (x * r, i + 1);
            let start = (Array::scalar(1.0), Array::scalar(0));
            Ok(Loop::default().memory(memory).while_loop(|(_, i)| i.lt(steps), step, &start)?.0)
        };
        let slope = Mode::Reverse.grad(f, &array([1.0001], []))?;
        assert_close(&slope, [f64::from(steps) * 1.0001_f64.powi(steps - 1)], 1e-10);
    }
    Ok(())
}

#[test]
fn integers_and_single_precision_share_a_kernel() -> Result<()> {
    let collatz = |n: &Array| {
        let step = |(n, weight): &(Array, Array)| {
            let halved = (n.cast(DType::F64) / 2.0).cast(DType::I64);
            ((n % 2).eq(0).select(halved, n * 3 + 1), weight + 0.5)
        };
        let start = (n.clone(), Array::zeros([], DType::F32, &device()));
        Ok(while_loop(|(n, _)| n.gt(1), step, &start)?.1)
    };
    let expected = |mut n: u64| {
        let step = || (n > 1).then(|| n = if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 });
        0.5 * std::iter::from_fn(step).count() as f64
    };
    let found = vmap(collatz, &(Array::arange(1003, DType::I64, &device()) + 1))?;
    assert_close(&found, Vec::from_iter((1..=1003).map(expected)), 0.0);
    Ok(())
}

#[test]
fn a_running_total_over_members_survives_terms_that_cancel() -> Result<()> {
    let x = vector([1000.125, -1000.0, 1000.0, -1000.0, 1000.0, -1000.0, 1000.0, -1000.0]);
    let step = |(x, total): &(Array, Array)| (x * 1.0, total + x.sum());
    let total = iterate(100_000, step, &(x.cast(DType::F32), Array::scalar(0.0)))?.1;
    // Each member's part is 10⁸, and is rounded to F32 once.
    assert_close(&total, [12_500.0], 8.0 * 1e8 * epsilon(DType::F32) / 2.0 / 12_500.0);

    let far = vector([1e9 + 3.0, -1e9, 1e9, -1e9, 1e9, -1e9, 1e9, -1e9]);
    let (_, sums) = scan(|x, k| (x * k, x.sum().cast(DType::F32)), &far, &vector([1.0; 2]))?;
    assert_close(&sums, [3.0; 2], 0.0);
    Ok(())
}

#[test]
fn a_custom_rule_does_nothing_for_an_inert_member() -> Result<()> {
    let root = Custom::new(Array::sqrt).adjoint(|saved, cotangent| {
        let (x, bounded) = (&saved.argument, Loop::default().limit(100));
        let is_off = |r: &Array| (r * r - x).abs().gt(1e-14);
        Ok(0.5 * cotangent / bounded.while_loop(is_off, |r| 0.5 * (r + x / r), &x.ones_like())?)
    });
    let f = |x: &Array| cond(&x.gt(0.0), |x| root.call(x), |x| 3.0 * x, x);
    assert_close(&grad(|x| Ok(vmap(f, x)?.sum()), &vector([4.0, -2.0]))?, [0.25, 3.0], 1e-14);
    Ok(())
}

#[test]
fn a_product_that_does_not_vary_is_done_once_and_poisons_no_slope() -> Result<()> {
    let f = |p: &Array, x: &Array| {
        while_loop(|y| y.gt(1.0), |y| y / x.sqrt().broadcast_to([2]).matmul(p), x)
    };
    for mode in MODES {
        // The first member takes one step, to 4 / (2·p₀ + 2·p₁), and the second none.
        let slope =
            mode.grad(|p| Ok(vmap(|x| f(p, x), &vector([4.0, -1.0]))?.sum()), &vector([1.0; 2]))?;
        assert_close(&slope, [-0.5; 2], 1e-15);
    }

    let a = noise(1, [40, 40], DType::F64);
    let shrink = |x: &Array| while_loop(|x| x.sum().gt(1.0), |x| x * a.matmul(&a), x);
    let plan = plan(shrink, &a)?.to_string();
    assert!(plan.find("matmul").unwrap() < plan.find("loop").unwrap(), "{plan}");
    Ok(())
}
