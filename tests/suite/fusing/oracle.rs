//! A linear operation as a list of terms, from which loops give its value and its derivatives.

use dualcast::*;

use crate::common::{device, elements, noise_values};

pub type Position = [usize; 3];

pub fn positions([a, b, c]: Position) -> impl Iterator<Item = Position> {
    (0..a * b * c).map(move |n| [n / c / b, n / c % b, n % c])
}

pub fn place([i, j, k]: Position, [_, b, c]: Position) -> usize {
    (i * b + j) * c + k
}

/// `position`, with `index` along `axis`.
pub fn with(mut position: Position, axis: usize, index: usize) -> Position {
    position[axis] = index;
    position
}

/// Numbers with whole parts from −2 to 2, and an array of them.
pub fn whole(seed: u64, shape: Position, dtype: DType) -> (Vec<Complex64>, Array) {
    let part = |x: f64| (2.4 * x).round();
    let number = |z: &[f64]| Complex64::new(part(z[0]), part(z[1]) * f64::from(dtype.is_complex()));
    let parts = noise_values(seed, 2 * shape.iter().product::<usize>());
    let numbers: Vec<_> = parts.chunks(2).map(number).collect();
    let array = Array::new(&numbers, shape);
    let array = if dtype.is_complex() { array } else { array.re() }.cast(dtype).to(&device());
    eval(&array).unwrap();
    (numbers, array)
}

#[track_caller]
pub fn assert_same<T: Copy + Into<Complex64>>(found: &Array, expected: &[T], case: &str) {
    let found = elements(found);
    assert_eq!(found.len(), expected.len(), "{case}");
    if let Some(n) = (0..found.len()).find(|&n| found[n] != expected[n].into()) {
        panic!("{case}: element {n} is {}, not {}", found[n], expected[n].into());
    }
}

#[derive(Clone, Copy, Debug)]
enum Transform {
    None,
    Grad(Mode),
    CompiledGrad,
    CheckpointedGrad,
    Jvp,
    Hvp,
    Vmap,
    VmapOfGrad,
}

/// Every type with every transform that takes it.
fn trials() -> Vec<(DType, Transform)> {
    use Transform::*;
    let grads = [Mode::Mixed, Mode::StoredDuals, Mode::Reverse].map(Grad);
    let others = [None, CompiledGrad, CheckpointedGrad, Jvp, Hvp, Vmap, VmapOfGrad];
    let floats = [DType::F32, DType::F64, DType::C64, DType::C128];
    let all = grads.into_iter().chain(others).flat_map(|each| floats.map(|dtype| (dtype, each)));
    all.chain([(DType::I64, None), (DType::I64, Vmap)]).collect()
}

pub struct Linear {
    from: Position,
    to: Position,
    /// The operation adds the element at the first place of each to the result at the second.
    terms: Vec<(usize, usize)>,
    /// The results that have no term.
    fill: f64,
    operation: Box<dyn Fn(&Array) -> Array + Send + Sync>,
}

impl Linear {
    pub fn new(
        from: Position,
        to: Position,
        terms: impl Iterator<Item = (Position, Position)>,
        operation: impl Fn(&Array) -> Array + Send + Sync + 'static,
    ) -> Self {
        let terms = terms.map(|(source, target)| (place(source, from), place(target, to)));
        Self { from, to, terms: terms.collect(), fill: 0.0, operation: Box::new(operation) }
    }

    pub fn filled_with(self, fill: f64) -> Self {
        Self { fill, ..self }
    }

    /// Deals the trials out among the cases: once on a GPU, which compiles each, and thrice here.
    pub fn check_all(cases: impl Iterator<Item = Self>) {
        let (cases, trials) = (cases.collect::<Vec<_>>(), trials());
        for round in 0..if device() == Device::cpu() { 3 } else { 1 } {
            for (number, &(dtype, transform)) in trials.iter().enumerate() {
                cases[(number + 10 * round) % cases.len()].check(dtype, transform).unwrap();
            }
        }
    }

    /// The operation on `values`, times `weights`.
    fn apply(&self, values: &[Complex64], weights: &[Complex64], fill: f64) -> Vec<Complex64> {
        let mut sums = vec![None; weights.len()];
        for &(source, target) in &self.terms {
            *sums[target].get_or_insert(Complex64::ZERO) += values[source];
        }
        sums.iter().zip(weights).map(|(sum, weight)| sum.unwrap_or(fill.into()) * weight).collect()
    }

    /// Checks f(x) = operation(x² − 1)·w, and the loss Re Σ f.
    fn check(&self, dtype: DType, transform: Transform) -> Result<()> {
        let [(xs, x), (vs, v)] = [1, 2].map(|seed| whole(seed, self.from, dtype));
        let (ws, w) = whole(3, self.to, dtype);
        let f = |x: &Array| (self.operation)(&(x * x - 1)) * &w;
        let loss = |x: &Array| f(x).re().sum();

        let value = |xs: &[Complex64]| {
            self.apply(&Vec::from_iter(xs.iter().map(|x| x * x - 1.0)), &ws, self.fill)
        };
        let total = || value(&xs).iter().map(|z| z.re).sum::<f64>().into();
        // The loss is quadratic, so this is also its Hessian's product with `xs`.
        let gradient = |xs: &[Complex64]| {
            let mut sums = vec![Complex64::ZERO; xs.len()];
            for &(source, target) in &self.terms {
                sums[source] += (2.0 * xs[source] * ws[target]).conj();
            }
            sums
        };
        let with_loss = |(loss, slope)| vec![(loss, vec![total()]), (slope, gradient(&xs))];
        let both = || Array::stack(&[x.clone(), v.clone()], 0);

        let results = match transform {
            Transform::None => vec![(f(&x), value(&xs))],
            Transform::Grad(mode) => with_loss(mode.value_and_grad(loss, &x)?),
            Transform::CompiledGrad => with_loss(compile(|x| value_and_grad(loss, x)).call(&x)?),
            Transform::CheckpointedGrad => with_loss(value_and_grad(|x| checkpoint(loss, x), &x)?),
            Transform::Jvp => {
                let (y, tangent) = jvp(f, &x, &v)?;
                let inner = Vec::from_iter(xs.iter().zip(&vs).map(|(x, v)| 2.0 * x * v));
                vec![(y, value(&xs)), (tangent, self.apply(&inner, &ws, 0.0))]
            }
            Transform::Hvp => vec![(hvp(loss, &x, &v)?, gradient(&vs))],
            Transform::Vmap => vec![(vmap(f, &both())?, [value(&xs), value(&vs)].concat())],
            Transform::VmapOfGrad => {
                vec![(vmap(|x| grad(loss, x), &both())?, [gradient(&xs), gradient(&vs)].concat())]
            }
        };
        let case = format!("{:?} to {:?} in {dtype} under {transform:?}", self.from, self.to);
        for (found, expected) in &results {
            assert_eq!(found.dtype()?.real(), dtype.real(), "{case}");
            assert_same(found, expected, &case);
        }
        Ok(())
    }
}
