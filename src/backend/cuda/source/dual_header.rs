//! Writes the functions in kernels/dual.cuh from the rule table, and checks that they are current.

use super::DUAL_HEADER;
use super::spelling::expression;
use crate::backend::cuda::load::library::Toolkits;
use crate::backend::cuda::load::nvrtc::Compiler;
use crate::dtype::DType::{self, F32, F64};
use crate::scalar::builder::{Builder, Traced};
use crate::scalar::program::{Id, Instruction, Kind, Op, Program};
use crate::scalar::real::{Compare, Term};
use crate::scalar::special::Family;
use crate::scalar::table::{Binary, Unary, binary_functions, unary_functions};

/// The functions that the header does not write by hand, as it does `-x`, `a + b` and `a - b`.
fn functions() -> (Vec<Unary>, Vec<Binary>) {
    macro_rules! list {
        ($family:ident $($(#[$doc:meta])* $variant:ident $method:ident,)*) => {
            vec![$($family::$variant),*]
        };
    }
    let operators = vec![Binary::Mul, Binary::Div, Binary::Rem, Binary::Chain];
    (
        [unary_functions!(list Unary), vec![Unary::Bell]].concat(),
        [operators, binary_functions!(list Binary)].concat(),
    )
}

/// The derivatives that the slopes of special functions call, as far as second derivatives need
/// them, and whether each has a rule. A dual goes through the definition of one that has none.
fn derivatives() -> Vec<(Unary, bool)> {
    use Family::{BesselI0, BesselI0e, BesselI1e, BesselJ0, Erfcx, Lgamma, Sinc};
    let first = [Erfcx, BesselI0e, BesselI1e, Sinc].map(|family| (family, 1));
    let second = [Lgamma, BesselI0, BesselJ0].map(|family| (family, 2));
    let both = |(family, order)| {
        [(Unary::Derivative(family, order), true), (Unary::Derivative(family, order + 1), false)]
    };
    first.into_iter().chain(second).flat_map(both).collect()
}

/// Whether a definition has the polynomials or exact products of one precision. The header holds
/// those for doubles.
fn depends_on_precision(function: Unary) -> bool {
    let builder = Builder::expanding();
    builder.unary(function, builder.input(0, F64)[0]);
    (0..builder.len() as u32).any(|id| matches!(builder.get(Id(id)).op, Op::MulAdd(..)))
}

/// How generated kernels spell `op`, whose operands are values 0 and 1, with `names` for those.
fn spelling(op: Op, dtype: DType, names: &[&str]) -> String {
    let program = Program::new(Vec::new(), Vec::new(), Vec::new());
    let text = expression(&program, Instruction { op, kind: Kind::of(dtype) });
    let text =
        names.iter().enumerate().fold(text, |text, (i, name)| text.replace(&format!("v{i}"), name));
    // Within the header's namespace, its own functions hide the library's.
    if text.ends_with(')') && !text.starts_with("op::") { format!("::{text}") } else { text }
}

/// A formula of the table as C++ over any number type.
struct Formula<'a> {
    builder: Builder,
    inputs: &'a [&'a str],
    /// The values that have a statement of their own.
    named: Vec<Id>,
}

impl<'a> Formula<'a> {
    fn new(builder: Builder, inputs: &'a [&'a str]) -> Self {
        Self { builder, inputs, named: Vec::new() }
    }

    fn input(&self, index: usize) -> Term<Traced<'_>> {
        self.builder.term(self.builder.input(index, F64)[0])
    }

    fn slope(&self, slope: Option<Term<Traced<'_>>>) -> String {
        self.text(slope.map_or_else(|| self.builder.literal(0.0, Kind::F64), |slope| slope.0.id))
    }

    /// A function body that computes each shared value once.
    fn body(mut self, result: Id) -> String {
        let ids = || (0..result.0 + 1).map(Id);
        let mut operands = vec![result];
        for id in ids().rev() {
            if operands.contains(&id) {
                operands.extend(self.reads(id));
            }
        }
        let mut body = String::new();
        for id in ids() {
            let is_shared = operands.iter().filter(|&&operand| operand == id).count() > 1;
            if is_shared && !self.builder.get(id).op.operands().is_empty() {
                body += &format!("    const auto v{} = {};\n", self.named.len(), self.text(id));
                self.named.push(id);
            }
        }
        let last = format!("return {};", self.text(result));
        if body.is_empty() { format!("{{ {last} }}") } else { format!("{{\n{body}    {last}\n}}") }
    }

    /// The variable and the coefficients, highest power first, if `id` ends a polynomial.
    fn polynomial(&self, mut id: Id) -> Option<(Id, Vec<f64>)> {
        let Op::MulAdd(_, variable, _) = self.builder.get(id).op else { return None };
        let mut coefficients = Vec::new();
        while let Op::MulAdd(sum, factor, term) = self.builder.get(id).op
            && factor == variable
        {
            coefficients.insert(0, self.builder.as_literal(term)?.float());
            id = sum;
        }
        coefficients.insert(0, self.builder.as_literal(id)?.float());
        Some((variable, coefficients))
    }

    /// The values that the text of `id` names.
    fn reads(&self, id: Id) -> Vec<Id> {
        let operands = || self.builder.get(id).op.operands().into_vec();
        self.polynomial(id).map_or_else(operands, |(variable, _)| vec![variable])
    }

    fn operand(&self, id: Id) -> String {
        use Binary::{Add, Div, Mul, Sub};
        let is_compound = matches!(
            self.builder.get(id).op,
            Op::Binary(Add | Sub | Mul | Div, ..) | Op::Compare(..) | Op::Select(..)
        );
        let text = self.text(id);
        if is_compound && !self.named.contains(&id) { format!("({text})") } else { text }
    }

    fn text(&self, id: Id) -> String {
        if let Some(number) = self.named.iter().position(|&named| named == id) {
            return format!("v{number}");
        }
        if let Some((variable, coefficients)) = self.polynomial(id) {
            let list: String = coefficients.iter().map(|value| format!(", {value:?}")).collect();
            return format!("horner({}{list})", self.text(variable));
        }
        let infix = |a, symbol, b| format!("{} {symbol} {}", self.operand(a), self.operand(b));
        match self.builder.get(id).op {
            Op::Input { index, .. } => self.inputs[index as usize].to_owned(),
            Op::Literal(value) => format!("like({}, {:?})", self.inputs[0], value.float())
                .replace("inf", "infinity()")
                .replace("NaN", "infinity() - infinity()"),
            Op::Unary(Unary::Neg, x) => format!("-{}", self.operand(x)),
            Op::Unary(function, x) => format!("{function}({})", self.text(x)),
            Op::Binary(Binary::Add, a, b) => infix(a, "+", b),
            Op::Binary(Binary::Sub, a, b) => infix(a, "-", b),
            Op::Binary(Binary::Mul, a, b) => infix(a, "*", b),
            Op::Binary(Binary::Div, a, b) => infix(a, "/", b),
            Op::Binary(function, a, b) => {
                format!("{}({}, {})", function.name(), self.text(a), self.text(b))
            }
            Op::Compare(Compare::Lt, a, b) => infix(a, "<", b),
            Op::Compare(Compare::Le, a, b) => infix(a, "<=", b),
            Op::Compare(Compare::Eq, a, b) => infix(a, "==", b),
            Op::Select(mask, a, b) => format!("{} ? {}", self.text(mask), infix(a, ":", b)),
            Op::MulAdd(a, b, c) => {
                format!("fused({})", [a, b, c].map(|id| self.text(id)).join(", "))
            }
            op => unreachable!("the table's formulas have no {op:?}"),
        }
    }
}

fn generated() -> String {
    let (unary, binary) = functions();
    let [mut spelled, mut defined, mut rules] = [const { String::new() }; 3];
    let spell = |name: &str, op: Op, names: &[&str]| {
        let [single, wide] = [F32, F64].map(|dtype| spelling(op, dtype, names));
        format!("DUALCAST_SPELL_{}({name}, {single}, {wide})\n", names.len())
    };
    for (function, has_rule) in unary.into_iter().map(|f| (f, true)).chain(derivatives()) {
        let (name, value) = (function.to_string(), Formula::new(Builder::expanding(), &["x"]));
        match function.definition(value.input(0)).map(|result| result.0.id) {
            Some(result) => {
                defined += &format!("DUALCAST_ANY T {name}(T x) {}\n", value.body(result))
            }
            None => spelled += &spell(&name, Op::Unary(function, Id(0)), &["x"]),
        }
        if depends_on_precision(function) {
            defined += &format!("DUALCAST_WIDENED({name})\n");
        }
        if has_rule {
            let rule = Formula::new(Builder::default(), &["x", "y"]);
            let slope = rule.slope(function.slope(rule.input(0), rule.input(1)));
            rules += &format!("DUALCAST_RULE_1({name}, {slope})\n");
        }
    }
    for function in binary {
        let (name, value) = (function.name(), Formula::new(Builder::expanding(), &["a", "b"]));
        match function.definition(value.input(0), value.input(1)).map(|result| result.0.id) {
            Some(result) => {
                defined += &format!("DUALCAST_ANY T {name}(T a, T b) {}\n", value.body(result))
            }
            None => spelled += &spell(name, Op::Binary(function, Id(0), Id(1)), &["a", "b"]),
        }
        let rule = Formula::new(Builder::default(), &["a", "b", "y"]);
        let [a, b, y] = [0, 1, 2].map(|index| rule.input(index));
        let [by_a, by_b] = [0, 1].map(|which| rule.slope(function.slope(which, [a, b], y)));
        rules += &format!("DUALCAST_RULE_2({name},\n    {by_a},\n    {by_b})\n");
    }
    format!("\n{spelled}\n{defined}\n{rules}\n")
}

#[test]
fn the_header_has_the_rules_of_the_table() {
    let marker = DUAL_HEADER.find("// ---- Generated").unwrap();
    let start = marker + DUAL_HEADER[marker..].find('\n').unwrap() + 1;
    let end = DUAL_HEADER.find("// ---- End of the generated").unwrap();
    let current = [&DUAL_HEADER[..start], &generated(), &DUAL_HEADER[end..]].concat();
    if std::env::var_os("UPDATE_HEADER").is_some() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/dual.cuh");
        return std::fs::write(path, current).unwrap();
    }
    assert!(current == DUAL_HEADER, "kernels/dual.cuh is stale: run with UPDATE_HEADER=1");
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_function_of_the_header_for_every_kind_of_number() {
    let (unary, binary) = functions();
    let unary = unary.iter().map(|function| format!("x += {}(x);\n", function.name()));
    let binary = binary.iter().map(|f| format!("x -= {0}({0}(2, x), {0}(x, 0.5f));\n", f.name()));
    let body: String = unary.chain(binary).collect();
    let text = format!(
        "{DUAL_HEADER}\n\
         template <typename T> __device__ void all(T& x) {{\n{body}x += dualcast::polygamma<3>(x);\n\
         x *= 1 < x ? x % 2 : 1 / -x; }}\n\
         __global__ void k(Dual<float, 2>* a, Dual<double, 1>* b, Dual<Dual<float, 1>, 1>* c) {{\n\
         all(*a), all(*b), all(*c); }}"
    );
    let compiler = Compiler::load(Toolkits::new(13_000, 90), 90).unwrap();
    assert!(compiler.compile(&text).unwrap().starts_with(b"\x7fELF"));
}
