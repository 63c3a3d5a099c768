//! Proposes one more step for a program. A proposal may be ill-typed, or out of its domain.

use std::sync::{Arc, LazyLock};

use dualcast::*;

use super::dice::Dice;
use crate::common::MODES;
use crate::functions::{Function, functions};

type Apply = dyn Fn(&[Array]) -> Array + Send + Sync;

/// Computes one value from all the earlier ones.
#[derive(Clone)]
pub struct Step {
    pub text: String,
    pub apply: Arc<Apply>,
    /// The earlier values that it reads.
    pub operands: Vec<usize>,
    /// How many transforms it nests.
    pub depth: usize,
}

/// `step!(x = i, y = j; a, b => expression)` binds `x` and `y` to the values numbered `i` and `j`.
/// Its text is the expression, with those numbers and with the choices `a` and `b`.
macro_rules! step {
    ($($name:ident = $operand:expr),+; $($choice:ident),* => $body:expr) => {{
        $(let $name: usize = $operand;)+
        let bindings = [
            $(format!("{} = v{}", stringify!($name), $name),)+
            $(format!("{} = {:?}", stringify!($choice), $choice),)*
        ];
        Step {
            text: format!("{} where {}", stringify!($body), bindings.join(", ")).replace('\n', " "),
            operands: vec![$($name),+],
            depth: 0,
            apply: Arc::new(move |values: &[Array]| {
                $(let $name = &values[$name];)+
                $body
            }),
        }
    }};
}

/// Constants are made on the CPU, and go wherever the program runs.
fn beside(constant: &Array, x: &Array) -> Array {
    x.device().map(|device| constant.to(&device)).into()
}

pub struct Proposer<'a> {
    pub dice: &'a mut Dice,
    /// The inputs, and then the result of each of `steps`.
    pub values: &'a [Array],
    pub steps: &'a [Step],
}

impl Proposer<'_> {
    /// A recent value more often than not, so that chains grow long and values are shared too.
    fn operand(&mut self) -> usize {
        let reach = self.dice.pick(&[1, 1, 3, usize::MAX]).min(self.values.len());
        self.values.len() - 1 - self.dice.below(reach)
    }

    fn shape(&self, value: usize) -> Vec<usize> {
        self.values[value].shape().unwrap().into()
    }

    /// One of the axes of `shape`, and its length.
    fn axis(&mut self, shape: &[usize]) -> (isize, usize) {
        let axis = self.dice.below(shape.len().max(1));
        let from_end = if self.dice.one_in(2) { shape.len() } else { 0 };
        (axis as isize - from_end as isize, shape.get(axis).copied().unwrap_or(1))
    }

    pub fn any(&mut self) -> Step {
        match self.dice.below(20) {
            0..8 => self.elementwise(),
            8..12 => self.view(),
            12..14 => self.reduction(),
            14..16 => self.rearrangement(),
            16..18 => self.library_call(),
            _ => self.nested(),
        }
    }

    pub fn elementwise(&mut self) -> Step {
        static FUNCTIONS: LazyLock<Vec<Function>> =
            LazyLock::new(|| functions().into_iter().filter(|f| !f.kinds.contains('z')).collect());
        let [i, j, k] = [self.operand(), self.dice.below(self.values.len()), self.operand()];
        let c = self.dice.below(2000) as f64 / 1000.0 - 0.9995;
        match self.dice.below(26) {
            0 | 1 => step!(x = i, y = j; => x + y),
            2 | 3 => step!(x = i, y = j; => x * y),
            4 => step!(x = i, y = j; c => c * x - y),
            5 => step!(x = i; c => x * Complex64::new(0.5, c)),
            6 => step!(x = i; c => 1.0 + c + 0.25 * x.re().sin()),
            7 => step!(x = i, y = j, z = k; c => x.re().gt(c).select(y, z)),
            8 => {
                step!(x = i, y = j; c => broadcast([x, y], |[x, y]| x.tanh() * y / (y.abs2() + 2.0 + c)))
            }
            9 => step!(x = i, y = j; => {
                let [p, q, _] = broadcast_many([x, y], |[x, y]| [x * y, x.cos(), y.exp()]);
                p + q.mean()
            }),
            10 => {
                let dtype = self.dice.pick(&[DType::F64, DType::C128, DType::I64]);
                step!(x = i; dtype => (2.5 * x).cast(dtype))
            }
            11 => step!(x = i, y = j; => x * y.mean().to(&Device::cpu()).cos()),
            12 => {
                let (key, shape) = (Key::new(j as u64), self.shape(j));
                step!(x = i; shape => x + key.uniform(&shape, DType::F64, &x.device().unwrap()))
            }
            13 => step!(x = i; => {
                let sinh = Custom::new(|x: &Array| (x.exp() - (-x).exp()).stop_gradient() / 2.0);
                sinh.tangent(|saved, tangent| saved.argument.cosh() * tangent).call(x).into()
            }),
            _ => {
                let Function { name, kinds, apply } = self.dice.pick(&FUNCTIONS);
                let operands = [i, j, k][..kinds.len()].to_vec();
                let (text, read) = (format!("{name} of the values {operands:?}"), operands.clone());
                let apply = move |values: &[Array]| {
                    apply(&read.iter().map(|&value| values[value].clone()).collect::<Vec<_>>())
                };
                Step { text, apply: Arc::new(apply), operands, depth: 0 }
            }
        }
    }

    fn slices(&mut self, shape: &[usize]) -> Vec<Slice> {
        let count = shape.len() - self.dice.below(shape.len().max(1));
        let slice = |&len: &usize| {
            let (start, step) = (self.dice.below(len / 2 + 1), self.dice.pick(&[1, 1, -1, 2, -3]));
            match self.dice.below(5) {
                0 => self.dice.below(len.max(1)).into(),
                1 => Slice::step(start..len - self.dice.below((len - start).max(1)), step),
                2 => Slice::step(.., step),
                _ => (..).into(),
            }
        };
        shape[..count].iter().map(slice).collect()
    }

    fn view(&mut self) -> Step {
        let i = self.operand();
        let own = self.shape(i);
        let ((axis, len), order) = (self.axis(&own), self.dice.shuffled(own.len()));
        let slices = self.slices(&own);
        match self.dice.below(10) {
            0 | 1 => step!(x = i; order => x.permute(&order)),
            2 | 3 => step!(x = i; slices => x.slice(&*slices)),
            4 => step!(x = i; axis => x.unsqueeze(axis)),
            5 => step!(x = i; len => x.reshape([len as isize, -1])),
            6 => {
                let shape: Vec<usize> = order.iter().map(|&axis| own[axis]).collect();
                step!(x = i; shape => x.reshape(&shape))
            }
            7 => {
                let stretch =
                    |&len: &usize| if len == 1 { self.dice.pick(&[1, 2, 3]) } else { len };
                let shape: Vec<usize> = [1].iter().chain(&own).map(stretch).collect();
                step!(x = i; shape => x.broadcast_to(&shape))
            }
            8 => step!(x = i; axis => x.flip(axis)),
            _ => step!(x = i; => beside(&x.to(&Device::cpu()).flatten(), x)),
        }
    }

    fn reduction(&mut self) -> Step {
        let i = self.operand();
        let own = self.shape(i);
        let (axes, (axis, _)) = (self.dice.axes(own.len()), self.axis(&own));
        match self.dice.below(17) {
            0 => step!(x = i; axes => x.sum_axes(&axes)),
            1 | 2 => step!(x = i; axes => x.mean_axes(Keep(&axes))),
            3 => step!(x = i; => x.mean()),
            4 => step!(x = i; axes => x.max_axes(Keep(&axes))),
            5 => step!(x = i; axes => x.min_axes(&axes)),
            6 => step!(x = i; axis => x.cumsum(axis)),
            7 => step!(x = i; axis => x.cumprod(axis)),
            8 => step!(x = i; axes => x.prod_axes(&axes)),
            9 => step!(x = i; axes => x.var_axes(Keep(&axes))),
            10 => step!(x = i; axes => x.std_axes(&axes)),
            11 => step!(x = i; axes => x.norm_axes(Keep(&axes))),
            12 => step!(x = i; axes => x.logsumexp_axes(&axes)),
            13 => step!(x = i; axis => x.softmax(axis)),
            14 => step!(x = i; axis => x.log_softmax(axis)),
            15 => step!(x = i; axis => x.argmax(axis)),
            _ => step!(x = i; axis => x.gather(axis, x.argmin(axis).unsqueeze(axis))),
        }
    }

    fn rearrangement(&mut self) -> Step {
        let [i, j] = [self.operand(), self.operand()];
        let own = self.shape(i);
        let ((axis, len), slices) = (self.axis(&own), self.slices(&own));
        let (n, narrow) = (self.dice.below(4), |&len: &usize| self.dice.pick(&[len, len, 1]));
        let spread: Vec<usize> = own.iter().map(narrow).collect();
        let (indices, list) = (self.dice.indices(&spread, len), self.dice.indices(&[n + 1], len));
        match self.dice.below(13) {
            0 => step!(x = i, y = j; slices => x.set_slice(&*slices, y)),
            1 => step!(x = i, y = j; slices => x.set_slice(&*slices, y.slice(&*slices).sin())),
            2 => step!(x = i, y = j; slices => x.add_slice(&*slices, y)),
            3 => step!(x = i; axis, indices => x.gather(axis, beside(&indices, x))),
            4 => step!(x = i, y = j; axis, indices => x.scatter_add(axis, beside(&indices, x), y)),
            5 => step!(x = i; axis, list => x.take(axis, beside(&list, x))),
            6 => step!(x = i, y = j; axis => Array::concat(&[x.clone(), y.clone(), -x], axis)),
            7 => step!(x = i, y = j; axis => Array::stack(&[x.clone(), y.clone()], axis)),
            8 => step!(x = i; axis, n => x.pad(axis, n, 1, 0.5)),
            9 => step!(x = i; axis, n => x.roll(axis, n as isize - 2)),
            10 => step!(x = i; axis => x.fftshift(axis) - x.ifftshift(axis).conj()),
            11 => step!(x = i; axis, len => x.argmax(axis).one_hot(len, DType::F64)),
            _ => step!(x = i; axis => x.split::<2>(axis).into_iter().reduce(|a, b| a * b).unwrap()),
        }
    }

    fn library_call(&mut self) -> Step {
        let [i, j, k] = [self.operand(), self.operand(), self.operand()];
        let own = self.shape(i);
        let axes = self.dice.axes(own.len());
        let resize = |&axis: &usize| self.dice.pick(&[own[axis], own[axis], own[axis] + 1, 2]);
        let lengths: Vec<usize> = axes.iter().map(resize).collect();
        let len = lengths.last().copied().unwrap_or(1);
        let norm = self.dice.pick(&[Norm::Backward, Norm::Ortho, Norm::Ortho, Norm::Forward]);
        let options = FftAxes::new(axes).lengths(lengths).norm(norm);
        match self.dice.below(9) {
            0 => step!(x = i; options => x.fft(options.clone())),
            1 => step!(x = i; options => x.ifft(options.clone())),
            2 => step!(x = i; options => x.re().rfft(options.clone())),
            3 => step!(x = i; len, options => x.irfft(len, options.clone())),
            4 | 5 => step!(x = i, y = j; => x.matmul(y)),
            6 => step!(x = i, y = j; => x.matmul(y.transpose())),
            7 => step!(x = i, y = j, z = k; => x.transpose().matmul(y) + z),
            _ => step!(x = i, y = j; => x.matmul(y.transpose()) + y.matmul(x.transpose())),
        }
    }

    /// A transform of the last few steps, as a function of one value that captures the others.
    fn nested(&mut self) -> Step {
        let len = (1 + self.dice.below(4)).min(self.steps.len());
        let (steps, first) =
            (self.steps[self.steps.len() - len..].to_vec(), self.values.len() - len);
        let mut operands: Vec<usize> =
            steps.iter().flat_map(|step| step.operands.clone()).collect();
        operands.retain(|&value| value < first);
        let depth = 1 + steps.iter().map(|step| step.depth).max().unwrap_or(0);
        if operands.is_empty() || depth > 2 {
            return self.elementwise();
        }
        let argument = self.dice.pick(&operands);
        let is_small = self.values[argument].size().unwrap() <= 8;
        let mode = self.dice.pick(&MODES[..if is_small { 4 } else { 3 }]);
        type Body<'a> = &'a (dyn Fn(&Array) -> Array + Sync);
        type Transform = fn(Mode, Body<'_>, &Array) -> Result<Array>;
        let transforms: [(&str, Transform); 6] = [
            ("grad", |mode, f, x| mode.grad(|x| f(x).re().sin().sum(), x)),
            ("jvp", |mode, f, x| Ok(mode.jvp(f, x, &(x * x))?.1)),
            ("vjp", |mode, f, x| mode.vjp(f, x).and_then(|(y, back)| back.call(&y))),
            ("checkpoint", |_, f, x| checkpoint(f, x)),
            ("compile", |_, f, x| compile(f).call(x)),
            ("vmap", |_, f, x| vmap(f, &Array::stack(&[x.clone(), x * x], 0))),
        ];
        let (name, transform) = self.dice.pick(&transforms);
        let apply = move |values: &[Array]| {
            let body = |x: &Array| {
                let mut values = values[..first].to_vec();
                values[argument] = x.clone();
                steps.iter().for_each(|step| values.push((step.apply)(&values)));
                values.pop().unwrap()
            };
            transform(mode, &body, &values[argument]).into()
        };
        let text = format!("{name} in {mode:?} of the last {len} steps, at v{argument}");
        Step { text, apply: Arc::new(apply), operands, depth }
    }
}
