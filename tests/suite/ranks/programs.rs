//! Random programs of collectives under transforms, in which ranks use different parts of the results.
//!
//! A program runs on a list with an array for each rank that it stands for: its own, or all of them.

use dualcast::*;

use super::world;
use crate::common::{MODES, assert_alike, noise, noise_values};

const LEN: usize = 9;

type Shares = Vec<Array>;

#[derive(Clone, Copy)]
struct Job {
    is_split: bool,
}

impl Job {
    fn each(self, mut f: impl FnMut(usize, usize) -> Array) -> Shares {
        let ranks =
            if self.is_split { world().rank()..world().rank() + 1 } else { 0..world().size() };
        ranks.enumerate().map(|(at, rank)| f(at, rank)).collect()
    }

    fn cut(self, whole: &Array) -> Shares {
        let size = world().size();
        let start =
            |rank: usize| (0..rank).map(|earlier| (LEN + size - 1 - earlier) / size).sum::<usize>();
        self.each(|_, rank| whole.slice(start(rank)..start(rank + 1)))
    }

    fn sum(self, x: &Shares) -> Result<Shares> {
        if self.is_split { world().sum(x) } else { Ok(self.each(|_, _| x.iter().sum())) }
    }

    fn gather(self, x: &Shares) -> Result<Shares> {
        if self.is_split {
            world().all_gather(x, 0, LEN)
        } else {
            Ok(self.each(|_, _| Array::concat(x, 0)))
        }
    }

    /// One step, which `seed` chooses. It keeps the shares' shapes.
    fn step(self, seed: u64, depth: usize, x: &Shares) -> Result<Shares> {
        let (world, dice) = (world(), noise_values(seed, 2));
        let [kind, root] = [(0, if depth == 0 { 8 } else { 15 }), (1, world.size())]
            .map(|(at, sides)| ((dice[at] + 1.0) / 2.0 * sides as f64) as usize);
        let inner = |x: &Shares| self.steps(seed, depth - 1, x);
        let (sums, mixed) = (
            || self.each(|at, _| x[at].sum_axes(0)),
            // These factors keep a long program from being chaotic.
            |y: Shares| self.each(|at, _| (0.8 * &x[at] + 0.1 * &y[at] + 0.3).sin()),
        );
        Ok(match kind {
            0 => mixed(self.sum(&sums())?),
            // Only one rank uses the result, or gives more than a constant.
            1 => {
                let y = self.sum(&sums())?;
                self.each(
                    |at, rank| if rank == root { &x[at] * y[at].cos() } else { x[at].clone() },
                )
            }
            2 => {
                let own = self.each(|at, rank| {
                    if rank == root { x[at].sum_axes(0) } else { x[at].slice(0).ones_like() }
                });
                mixed(if self.is_split {
                    world.broadcast(&own, root)?
                } else {
                    self.each(|_, _| own[root].clone())
                })
            }
            3 => {
                let all = self.gather(x)?;
                mixed(self.each(|at, _| self.cut(&all[at].flip(0)).remove(at)))
            }
            4 => {
                let own = self
                    .each(|at, rank| noise(rank as u64, [LEN, 3], DType::F64) * x[at].sum_axes(0));
                mixed(if self.is_split {
                    world.reduce_scatter(&own, 0)?
                } else {
                    self.cut(&own.iter().sum())
                })
            }
            5 if self.is_split => mixed(world.all_to_all(
                &world.all_to_all(x, 0, LEN, 1)?.map_leaves(|x| x.cumsum(0)),
                1,
                3,
                0,
            )?),
            5 => mixed(self.cut(&Array::concat(x, 0).cumsum(0))),
            6 if self.is_split => mixed(
                world.with_periodic_halos(x, 0, 2)?.map_leaves(|x| x.slice(4..) * x.slice(..-4)),
            ),
            6 => {
                let whole = Array::concat(x, 0);
                mixed(self.cut(&(whole.roll(0, -2) * whole.roll(0, 2))))
            }
            7 => self.gather(x).map(|_unused| self.each(|at, rank| (&x[at] + rank).cos()))?,
            8 => checkpoint(inner, x)?,
            9 => compile(inner).call(x)?,
            10 => iterate(2, inner, x)?,
            11 => Loop::default().memory(0).iterate(5, inner, x)?,
            12 => {
                let step = |(count, x): &(Array, Shares)| Ok((count + 1, inner(x)?));
                while_loop(|(count, _)| count.lt(2), step, &(Array::scalar(0), x.clone()))?.1
            }
            13 => {
                cond(&self.sum(&sums())?[0].sum().gt(0.0), inner, |x| x.map_leaves(Array::sin), x)?
            }
            _ => {
                let both = x.map_leaves(|x| Array::stack(&[x.clone(), x.cos()], 0));
                vmap(inner, &both)?.map_leaves(|y| y.mean_axes(0))
            }
        })
    }

    fn steps(self, seed: u64, depth: usize, x: &Shares) -> Result<Shares> {
        (1..=2).try_fold(x.clone(), |x, n| self.step(seed.wrapping_mul(3) + n, depth, &x))
    }

    /// For each rank: its result, that one's tangent, and the gradient and Hessian-vector product.
    fn outcomes(self, seed: u64) -> Result<[Shares; 4]> {
        let [x, v] = [1, 2].map(|salt| self.cut(&noise(salt, [LEN, 3], DType::F64)));
        let f = |x: &Shares| self.steps(seed, 2, x);
        let loss = |x: &Shares| Ok(f(x)?.iter().map(|y| y.sin().sum()).sum::<Array>());
        let mode = MODES[seed as usize % if self.is_split { 4 } else { 1 }];
        let all = |x: &Shares| {
            let (y, tangent) = jvp(f, x, &v)?;
            Ok([y, tangent, mode.grad(loss, x)?, hvp(loss, x, &v)?])
        };
        if self.is_split && seed.is_multiple_of(3) { compile(all).call(&x) } else { all(&x) }
    }
}

#[test]
fn random_programs_of_collectives_match_one_process() -> Result<()> {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("DUALCAST_TEST_SEED", 0);
    for seed in first..first + number("DUALCAST_TEST_PROGRAMS", 12) {
        println!("seed {seed}");
        let [split, whole] = [true, false].map(|is_split| Job { is_split }.outcomes(seed));
        split?
            .iter()
            .zip(whole?)
            .for_each(|(own, all)| assert_alike(&own[0], &all[world().rank()], 1e-9));
    }
    Ok(())
}
