//! Random programs over all operations, on which every way of computing must agree. Their
//! loops and branches have random programs as bodies, and must equal their unrolled forms.
//!
//! `DUALCAST_TEST_PROGRAMS` says how many to run, and `DUALCAST_TEST_SEED` the seed of the first.
//! `RUST_TEST_THREADS` says how many run at a time. A failure prints its seed and its program,
//! shrunk. `--nocapture` shows what the programs reached.

mod bodies;
mod dice;
mod generate;
mod idioms;
mod kinds;
mod linalg;
mod loops;
mod networks;
mod program;
mod propose;
mod scale;
mod solvers;
mod steps;
mod tally;
mod trial;
mod vocabulary;
mod windows;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use dualcast::*;

use self::dice::Dice;
use self::program::{Flow, Program};
use self::scale::{CYCLE, Scale};
use self::tally::Tally;
use self::trial::Trial;
use crate::common::{assert_close, device, elements};

/// A run stops after this many failures.
const MOST_FAILURES: usize = 4;

/// The result of `body`, or the message of its panic.
fn caught<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(body)).map_err(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().copied().unwrap_or_default().into(),
    })
}

fn check(seed: u64, tally: &mut Tally) -> Result<(), String> {
    let mut dice = Dice::new(seed);
    let scale = Scale::of(seed, &mut dice);
    let program = caught(|| Program::generate(&mut dice, &scale, tally))?;
    let outcome = |program: &Program| {
        caught(|| {
            let dice = &mut dice.clone();
            let trial = Trial::new(program, dice);
            let plan = trial.check_on_device(dice);
            trial.check_against_differences(dice);
            plan
        })
    };
    outcome(&program).map(|plan| tally.count_mechanisms(&plan)).map_err(|first| {
        // On a GPU, each attempt would compile its kernels.
        let program = if device() == Device::cpu() {
            program.shrunk(|smaller| outcome(smaller).is_err())
        } else {
            program
        };
        format!("{}\n{program}", outcome(&program).err().unwrap_or(first))
    })
}

#[test]
fn every_way_of_computing_a_random_program_agrees() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    // A GPU compiles each new kernel.
    let count =
        setting("DUALCAST_TEST_PROGRAMS", if device() == Device::cpu() { CYCLE } else { 16 });
    let first = setting("DUALCAST_TEST_SEED", 0);
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let (next, failures) = (AtomicU64::new(first), Mutex::new(Vec::new()));
    let work = || {
        let mut tally = Tally::default();
        let goes_on =
            |&seed: &u64| seed < first + count && failures.lock().unwrap().len() < MOST_FAILURES;
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(goes_on) {
            if let Err(report) = check(seed, &mut tally) {
                let settings = format!("DUALCAST_TEST_SEED={seed} DUALCAST_TEST_PROGRAMS=1");
                failures.lock().unwrap().push(format!("{settings} fails: {report}"));
            }
        }
        tally
    };
    let tally: Tally = std::thread::scope(|scope| {
        let workers = (0..setting("RUST_TEST_THREADS", cores)).map(|_| scope.spawn(work));
        workers.collect::<Vec<_>>().into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
    println!("{tally}\n{count} programs passed on {}, from seed {first}", device());
    tally.assert_no_kind_is_always_dropped();
    // Another short run may miss a mechanism by chance.
    if count >= if first == 0 { CYCLE } else { 5 * CYCLE } {
        tally.assert_every_mechanism_ran_at_both_sizes();
        tally.assert_loops_ran_in_every_way();
    }
}

#[test]
fn a_failing_program_shrinks_to_the_step_at_fault() {
    let mut dice = Dice::new(1);
    let scale = Scale { steps: 12, ..Scale::small(&mut dice) };
    let program = Program::generate(&mut dice, &scale, &mut Tally::default());
    let (culprit, step) = (scale.inputs + 6, program.steps[6].clone());
    let fails = |program: &Program| {
        let is_culprit = |line: &str| line.starts_with(&format!("v{culprit}:"));
        let head = step.text.lines().next().unwrap();
        program.to_string().lines().any(|line| is_culprit(line) && line.ends_with(head))
    };
    let program = program.shrunk(fails);
    assert_eq!(program.outputs, [culprit]);
    assert!(program.inputs.iter().all(|input| step.operands.contains(input)), "{program}");
    let inputs = program.arrays(&program.inputs);
    assert_close(
        &program.run(&inputs, Flow::Primitive)[0],
        elements(&program.values[culprit]),
        1e-12,
    );
}

/// A run of the default length proposes the rarer kinds too seldom to show this.
#[test]
fn every_kind_of_step_gets_into_some_program() {
    let mut tally = Tally::default();
    for (number, kind) in kinds::all().enumerate() {
        let is_kept = (0..100).any(|attempt| {
            let mut dice = Dice::new(100 * number as u64 + attempt);
            let scale = Scale { steps: 2, last: Some(kind), ..Scale::small(&mut dice) };
            tally.has_kept(kind) || {
                Program::generate(&mut dice, &scale, &mut tally);
                tally.has_kept(kind)
            }
        });
        assert!(is_kept, "{} is always dropped\n{tally}", kind.name);
    }
}
