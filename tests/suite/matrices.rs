//! `ravel`, and what is built on it: Jacobians, Hessians and `gradcheck`.

use dualcast::DType::{C64, F32, F64};
use dualcast::*;

use crate::common::{
    MODES, array, assert_alike, assert_close, device, noise, noise_values, vector,
};

fn complex(parts: [f64; 2]) -> Array {
    Array::new([Complex64::new(parts[0], parts[1])], [1]).to(&device())
}

#[test]
fn ravel_lays_out_the_trained_numbers_and_restores_each_leaf() -> Result<()> {
    let tree = (
        array([1.0, 2.0, 3.0, 4.0], [2, 2]).transpose(),
        (Frozen(vector([9.0])), Key::new(1 << 60 | 1), array([], [0, 2])),
        Array::concat(&[complex([5.0, 6.0]), complex([7.0, 8.0])], 0).cast(C64),
        Array::scalar(0.1),
    );
    let (flat, unravel) = ravel(&tree)?;
    assert_alike(&flat, &vector([1.0, 3.0, 2.0, 4.0, 5.0, 6.0, 7.0, 8.0, 0.1]), 0.0);
    let negated = unravel.call(&-flat)?;
    assert_eq!(negated.1.1.leaves()[0].item::<i64>()?, 1 << 60 | 1);
    for ((new, old), sign) in negated.leaves().iter().zip(tree.leaves()).zip([-1, 1, 1, -1, -1, -1])
    {
        assert_alike(new, &(&old * sign), 0.0);
        assert_eq!(new.device()?, old.device()?);
    }
    assert_eq!(ravel(&(vector([1.0]).cast(F32), Array::scalar(2.0)))?.0.dtype()?, F32);
    Ok(())
}

#[test]
fn unravel_refuses_a_vector_that_does_not_fit() -> Result<()> {
    let (flat, unravel) = ravel(&[vector([1.0]), vector([2.0])])?;
    assert_eq!(unravel.call(&vector([1.0; 3])).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(unravel.call(&flat.cis()).unwrap_err().kind(), ErrorKind::Type);
    assert!(ravel(&flat.sum_axes(1)).unwrap_err().to_string().starts_with("sum_axes: "));
    Ok(())
}

#[test]
fn a_jacobian_has_a_row_for_each_result_and_a_column_for_each_argument() -> Result<()> {
    // With z = a + ib, t·z² = t(a² − b²) + 2tab·i.
    let x = (complex([2.0, 3.0]), Frozen(vector([7.0])), Array::scalar(5.0), vector([1.0]));
    let f = |(z, Frozen(c), t, _): &(Array, Frozen<Array>, Array, Array)| {
        (t * z * z, t.gt(0.0), c * t, c.sin())
    };
    let rows = [[20.0, -30.0, -5.0, 0.0], [30.0, 20.0, 12.0, 0.0], [0.0, 0.0, 7.0, 0.0], [0.0; 4]];
    for mode in MODES {
        assert_alike(&mode.jacobian(f, &x)?, &array(rows.concat(), [4, 4]), 0.0);
    }
    Ok(())
}

#[test]
fn a_jacobian_may_be_large_or_empty_and_has_the_higher_precision() -> Result<()> {
    let (x, none) = (noise(1, [300], F64), vector([]));
    let values = noise_values(1, 300);
    let triangle =
        (0..300 * 300).map(|n| if n % 300 <= n / 300 { values[n % 300].cos() } else { 0.0 });
    let triangle: Vec<f64> = triangle.collect();
    for mode in [Mode::Mixed, Mode::Forward] {
        assert_close(&mode.jacobian(|x| x.sin().cumsum(0), &x)?, &triangle, 1e-15);
        assert_alike(&mode.jacobian(|x| x.sum(), &none)?, &array([], [1, 0]), 0.0);
        assert_alike(&mode.jacobian(|x| x.slice(..0), &x)?, &array([], [0, 300]), 0.0);
        assert_eq!(mode.hessian(|()| Array::scalar(1.0), &())?.shape()?, [0, 0]);
        let lowered = mode.jacobian(|x| x.cast(F32), &vector([1.0]))?;
        assert_alike(&lowered, &array([1.0], [1, 1]), 0.0);
    }
    Ok(())
}

#[test]
fn a_function_may_read_values_while_its_matrices_are_taken() -> Result<()> {
    let branching = |x: &Array| Ok(if x.item::<f64>()? > 0.0 { x.powi(3).sum() } else { x.sum() });
    for mode in MODES {
        assert_close(&mode.jacobian(branching, &vector([2.0]))?, [12.0], 0.0);
        assert_close(&mode.hessian(branching, &vector([2.0]))?, [12.0], 0.0);
        assert_close(&mode.hessian(branching, &vector([-2.0]))?, [0.0], 0.0);
    }
    Ok(())
}

/// `t·Re(z³) = t(a³ − 3ab²)`.
fn cubic((z, t): &(Array, Array)) -> Array {
    (t * z.powi(3)).re().sum()
}

fn cubic_hessian([a, b, t]: [f64; 3]) -> Vec<f64> {
    let (at, bt) = (3.0 * (a * a - b * b), -6.0 * a * b);
    vec![6.0 * t * a, -6.0 * t * b, at, -6.0 * t * b, -6.0 * t * a, bt, at, bt, 0.0]
}

fn point([a, b, t]: [f64; 3]) -> (Array, Array) {
    (complex([a, b]), vector([t]))
}

#[test]
fn a_hessian_and_its_products_span_the_whole_tree() -> Result<()> {
    let (x, direction) = ([2.0, 3.0, 5.0], [1.0, -2.0, 4.0]);
    let matrix = cubic_hessian(x);
    let dot = |row: &[f64]| row.iter().zip(direction).map(|(h, v)| h * v).sum::<f64>();
    for mode in MODES {
        assert_alike(&mode.hessian(cubic, &point(x))?, &array(&matrix, [3, 3]), 0.0);
        let product = mode.hvp(cubic, &point(x), &point(direction))?;
        assert_close(&ravel(&product)?.0, Vec::from_iter(matrix.chunks(3).map(dot)), 0.0);
    }
    Ok(())
}

#[test]
fn matrices_compile_and_map() -> Result<()> {
    let points = [[2.0, 3.0, 5.0], [-1.0, 4.0, 0.5]];
    for mode in MODES {
        let three_ways = move |x: &(Array, Array)| {
            let first_column = ravel(&mode.hvp(cubic, x, &point([1.0, 0.0, 0.0]))?)?.0;
            Ok((mode.hessian(cubic, x)?, mode.jacobian(|x| grad(cubic, x), x)?, first_column))
        };
        let [first, second] = points.map(point);
        let batch = first.zip_leaves(&second, |a, b| Array::stack(&[a.clone(), b.clone()], 0))?;
        let (compiled, mapped) = (compile(three_ways), vmap(three_ways, &batch)?);
        for (n, x) in points.into_iter().enumerate() {
            for found in [compiled.call(&point(x))?, mapped.map_leaves(|leaf| leaf.slice(n))] {
                assert_close(&found.0, cubic_hessian(x), 0.0);
                assert_close(&found.1, cubic_hessian(x), 0.0);
                assert_close(&found.2, &cubic_hessian(x)[..3], 0.0);
            }
        }
    }
    Ok(())
}

#[test]
fn matrices_nest_and_pass_slopes_to_what_they_capture() -> Result<()> {
    let x = vector([2.0]);
    for (outer, inner) in MODES.into_iter().flat_map(|outer| MODES.map(|inner| (outer, inner))) {
        let second = |x: &Array| Ok(inner.hessian(|x| x.powi(5).sum(), x)?.sum());
        assert_close(&outer.hessian(second, &x)?, [240.0], 0.0);
        let captured = |w: &Array| inner.jacobian(|x| w * w * x.powi(3), &x);
        assert_close(&outer.jacobian(captured, &vector([3.0]))?, [72.0], 0.0);
    }
    Ok(())
}

#[test]
fn second_derivatives_blame_their_own_call() {
    let x = vector([1.0, 2.0]);
    let error = hessian(|x| x.sin(), &x).unwrap_err();
    assert!(error.to_string().starts_with("hessian: a loss must be a scalar"), "{error}");
    assert_eq!(error.location().unwrap().file(), file!());
    let error = hvp(|x| x.sum(), &x, &vector([1.0])).unwrap_err();
    assert!(error.to_string().starts_with("hvp: the tangent has shape [1]"), "{error}");
}

#[test]
fn gradcheck_passes_right_slopes_in_any_precision_and_at_any_size() -> Result<()> {
    gradcheck(cubic, &point([2.0, 3.0, 5.0]))?;
    gradcheck(|x| x.sin() * x, &noise(2, [3], F32))?;
    gradcheck(|x| x.sin() + 1e9, &noise(2, [3], F64))?;
    gradcheck(|x| x.ln(), &vector([1e-2, 1e12]))?;
    gradcheck(|x| x.softmax(0).sum() - 1.0, &vector([0.0, 1.0, 2.0]))
}

#[test]
fn gradcheck_names_the_slope_and_the_rule_that_are_wrong() {
    let x = (vector([1.0]), array([1.0; 6], [2, 3]).cis());
    let spoil = |g: &Array| g.add_slice((1, 2), g.slice((1, 2)).im() * Complex64::new(0.0, 1e-4));
    let (identity, same) = (Custom::new(Array::clone), |g: &Array| g.clone());
    type Rule = fn(&Array) -> Array;
    let rules: [[Rule; 2]; 2] = [[spoil, same], [same, spoil]];
    for ([adjoint, tangent], method) in rules.into_iter().zip(["pullback", "tangent"]) {
        let f = identity.clone().adjoint(move |_, g| adjoint(g)).tangent(move |_, t| tangent(t));
        let error = gradcheck(|(_, z)| f.call(z), &x).unwrap_err();
        let expected = format!(
            "the slope of f(x)[1, 2].im in x.1[1, 2].im is 1.0001000e0 by {method}, but \
             1.0000000e0 by finite differences; 1 of 156 slopes differ"
        );
        assert!(error.message().starts_with(&expected), "{error}");
        assert_eq!((error.kind(), error.location().unwrap().file()), (ErrorKind::Rule, file!()));
    }
}

#[test]
fn gradcheck_never_passes_what_it_could_not_check() {
    let x = vector([0.0]);
    let kind = |f: fn(&Array) -> Array| gradcheck(f, &x).unwrap_err().kind();
    assert_eq!(kind(|x| x.stop_gradient()), ErrorKind::Rule);
    assert_eq!(kind(|x| x.sqrt()), ErrorKind::Rule);
    assert_eq!(kind(|x| x.gt(0.0).select(f64::INFINITY, x)), ErrorKind::Rule);
    assert_eq!(kind(|x| x.cast(F32)), ErrorKind::Type);
    assert_eq!(kind(|x| x.argmax(0)), ErrorKind::Argument);
    let frozen = gradcheck(|Frozen(x)| x.sin(), &Frozen(x.clone()));
    assert_eq!(frozen.unwrap_err().kind(), ErrorKind::Argument);
    let traced = compile(|x: &Array| gradcheck(|x| x.sin(), x)).call(&x);
    assert_eq!(traced.unwrap_err().kind(), ErrorKind::Tracing);
}
