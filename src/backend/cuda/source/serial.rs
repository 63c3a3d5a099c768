//! Writes a serial kernel as C++: one thread runs all of one member's statements.

use std::collections::BTreeSet;

use super::spelling::element;
use super::statements::{outlined, statements};
use crate::plan::serial::{Address, Carry, Port, Repeat, Role, Serial, Statement};
use crate::scalar::program::Id;
use crate::shape;

/// A warp for each scheduler of a multiprocessor, so that few members spread over many of those.
pub(in crate::backend::cuda) const THREADS: usize = 128;
/// Sizes from here on are arguments, so that one text serves all long loops and large batches, as
/// long as there are at most this many of them.
const MIN_ARGUMENT: usize = 64;
const MAX_SIZES: usize = 192;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Text {
    pub source: String,
    pub argument_bytes: usize,
}

impl Text {
    /// Also returns the sizes that end its arguments.
    pub fn of(kernel: &Serial) -> (Self, Vec<isize>) {
        let mut writer = Writer { kernel, lines: Vec::new(), sizes: Vec::new(), checks: 0 };
        writer.start();
        writer.block(&kernel.body);
        let Writer { lines, mut sizes, .. } = writer;
        sizes.resize(sizes.len().max(1), 0);

        let (mut fields, mut argument_bytes) =
            (String::new(), size_of::<u64>() * (3 + sizes.len()));
        for (number, Port { kind, role, .. }) in kernel.ports.iter().enumerate() {
            let (ty, size) = (element(kind.dtype()), kind.dtype().size());
            let (field, bytes) = match *role {
                Role::Read => (format!("const {ty}* port{number}"), 8),
                Role::Written => (format!("{ty}* port{number}"), 8),
                Role::Number(bytes) => (format!("{ty} port{number}[{}]", bytes / size), bytes),
            };
            fields += &format!("    alignas(8) {field};\n");
            argument_bytes += bytes.next_multiple_of(8);
        }
        let mut depth = 1;
        let indented = |line: String| {
            depth -= usize::from(line.starts_with('}'));
            let indentation = "    ".repeat(depth);
            depth += usize::from(line.ends_with('{'));
            format!("{indentation}{line}\n")
        };
        let body: String = lines.into_iter().map(indented).collect();
        let outlined = outlined(&body);
        let source = format!(
            "{outlined}struct Arguments {{\n    Fault* fault;\n    u64 first_key, members;\n{fields}    i64 sizes[{}];\n}};\n\n\
             extern \"C\" __global__ void __launch_bounds__(THREADS, 1) run({}) {{\n{body}}}\n",
            sizes.len(),
            super::parameters(argument_bytes),
        );
        (Self { source, argument_bytes }, sizes)
    }
}

struct Writer<'k> {
    kernel: &'k Serial,
    lines: Vec<String>,
    sizes: Vec<isize>,
    checks: usize,
}

impl Writer<'_> {
    fn size(&mut self, size: isize) -> String {
        let known = self.sizes.iter().position(|&known| known == size);
        if size.unsigned_abs() < MIN_ARGUMENT || known.is_none() && self.sizes.len() == MAX_SIZES {
            return format!("{size}ll");
        }
        self.sizes.extend(known.is_none().then_some(size));
        format!("a.sizes[{}]", known.unwrap_or(self.sizes.len() - 1))
    }

    fn declared(&self, id: Id) -> String {
        format!("{} v{}", element(self.kernel.program.kind(id).dtype()), id.0)
    }

    /// Finds the thread's member, and that member's part of each port.
    fn start(&mut self) {
        let Serial { members, ports, .. } = self.kernel;
        self.lines.extend([
            "enter(guard);".into(),
            "const u64 member = u64(blockIdx.x) * THREADS + threadIdx.x;".into(),
            "// After a fault the operands may be anything, and a loop on them might not end."
                .into(),
            "if (member >= a.members || has_failed_before(a.fault, a.first_key)) return;".into(),
        ]);
        for (axis, stride) in shape::row_major(members).into_iter().enumerate() {
            let mut position = format!("member / {}", self.size(stride));
            if axis > 0 {
                position += &format!(" % {}", self.size(members[axis] as isize));
            }
            self.lines.push(format!("const i64 position{axis} = {position};"));
        }
        for (number, port) in
            ports.iter().enumerate().filter(|x| !matches!(x.1.role, Role::Number(_)))
        {
            let moving = port.strides.iter().enumerate().filter(|(_, stride)| **stride != 0);
            let terms: String = moving
                .map(|(axis, &by)| format!(" + position{axis} * {}", self.size(by)))
                .collect();
            self.lines
                .push(format!("auto* __restrict__ const port{number} = a.port{number}{terms};"));
        }
    }

    fn element(&mut self, Address { port, offset, indices }: &Address) -> String {
        if let Role::Number(_) = self.kernel.ports[*port].role {
            return format!("a.port{port}[{offset}]");
        }
        let terms: String =
            indices.iter().map(|&(Id(i), by)| format!(" + v{i} * {}", self.size(by))).collect();
        format!("port{port}[{}{terms}]", self.size(*offset))
    }

    fn block(&mut self, all: &[Statement]) {
        let computed = |statement: &Statement| {
            if let Statement::Compute(id) = statement { Some(*id) } else { None }
        };
        for stretch in all.chunk_by(|a, b| computed(a).and(computed(b)).is_some()) {
            let line = match &stretch[0] {
                Statement::Compute(_) => {
                    let values: BTreeSet<Id> = stretch.iter().filter_map(computed).collect();
                    let input = |_, _| unreachable!("statements of their own define the inputs");
                    self.lines.extend(statements(&self.kernel.program, &values, input));
                    continue;
                }
                Statement::Position { to, axis } => {
                    format!("const {} = position{axis};", self.declared(*to))
                }
                Statement::Load { to, from } => {
                    format!("const {} = {};", self.declared(*to), self.element(from))
                }
                Statement::Store { from, to } => {
                    let strides = self.kernel.ports[to.port].strides.iter().enumerate();
                    let shared = strides.filter(|(_, stride)| **stride == 0);
                    let test: String =
                        shared.map(|(axis, _)| format!("if (position{axis} == 0) ")).collect();
                    format!("{test}{} = v{};", self.element(to), from.0)
                }
                &Statement::Check { to: Id(to), from: Id(from), check } => {
                    let (len, key) = (self.size(check.len as isize), self.checks);
                    let wrap = if check.wraps {
                        format!(" + (v{from} < 0 ? {len} : 0)")
                    } else {
                        String::new()
                    };
                    self.checks += 1;
                    self.lines.push(format!("const i64 v{to} = v{from}{wrap};"));
                    format!(
                        "if (u64(v{to}) >= u64({len})) return report(a.fault, a.first_key + {key} * a.members + member, v{from});"
                    )
                }
                Statement::Repeat(repeat) => {
                    self.repeat(repeat);
                    continue;
                }
            };
            self.lines.push(line);
        }
    }

    /// Between steps, each carry is in the variable of its last value.
    fn repeat(
        &mut self,
        Repeat { steps, counter: Id(i), reverse, is_guarded, carries, body }: &Repeat,
    ) {
        let each = |this: &mut Self, line: &dyn Fn(&Self, &Carry) -> String| {
            let lines: Vec<String> = carries.iter().map(|carry| line(this, carry)).collect();
            this.lines.extend(lines);
        };
        each(self, &|this, carry| format!("{} = v{};", this.declared(carry.last), carry.first.0));
        let steps = self.size(*steps as isize);
        let guard = if *is_guarded { format!(" && v{}", carries[0].last.0) } else { String::new() };
        self.lines.push("#pragma unroll 1".into());
        self.lines.push(match reverse {
            false => format!("for (i64 v{i} = 0; v{i} < {steps}{guard}; ++v{i}) {{"),
            true => format!("for (i64 v{i} = {steps} - 1; v{i} >= 0{guard}; --v{i}) {{"),
        });
        each(self, &|this, carry| {
            format!("const {} = v{};", this.declared(carry.current), carry.last.0)
        });
        self.block(body);
        each(self, &|_, carry| format!("v{} = v{};", carry.last.0, carry.next.0));
        self.lines.push("}".into());
    }
}
