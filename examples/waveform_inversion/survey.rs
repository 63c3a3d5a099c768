//! The experiment: a ring of sensors on a square grid, and the waves that pass between them.
//!
//! Lengths are in cells and times in ticks of the simulation, so a speed is its Courant number.

use std::f64::consts::{PI, TAU};

use dualcast::*;

/// The time steps of a shot for each cell of the grid's side: enough to cross it twice.
const TICKS_PER_CELL: usize = 14;

/// The ticks in the pulse's main period. A start whose waves are off by half of it can lead to a
/// wrong minimum.
const PERIOD: f64 = 70.0;

const SENSORS: usize = 64;

/// The ring's radius, where the grid goes from -1 to 1. Beyond it, waves are absorbed.
const RADIUS: f64 = 0.75;

pub struct Survey {
    /// The strength of a source at each tick.
    pub pulse: Array,
    /// The cell of each sensor, in the flattened grid.
    sensors: Array,
    /// The share of a wave that each cell keeps over a tick.
    keep: Array,
    size: usize,
}

impl Survey {
    pub fn new(size: usize, device: &Device) -> Self {
        // The pulse has no mean, so it leaves no pressure behind.
        let ticks = Array::arange(TICKS_PER_CELL * size, DType::F32, device);
        let phase = PI * (ticks / PERIOD - 1.0);
        let pulse = &phase * (-phase.abs2()).exp();

        // Damping sets in gently, because a sudden one would reflect.
        let (x, y) = coordinates(size, device);
        let depth = (x.abs().maximum(y.abs()) - RADIUS).relu() / (1.0 - RADIUS);
        Self { pulse, sensors: ring(SENSORS, size, device), keep: 1.0 - 0.08 * depth.abs2(), size }
    }

    /// What the sensors hear of a shot from the cell `source`, of shape `[ticks, sensors]`.
    ///
    /// The pressure p and the flow (u, v) leapfrog on a staggered grid:
    ///
    /// ```text
    /// ∂(u, v)/∂t = -∇p
    /// ∂p/∂t      = -speed²·∇·(u, v) + source·pulse
    /// ```
    ///
    /// All three are damped alike, so that the edges match the water's impedance. The grid wraps
    /// around, and a wave that leaves it must cross two edges to come back.
    pub fn record(&self, speed: &Array, source: &Array) -> Result<Array> {
        let source = source.one_hot(self.size.pow(2), DType::F32).reshape([self.size; 2]);
        let (stiffness, keep) = (speed.abs2(), &self.keep);
        let tick = |[p, u, v]: &[Array; 3], pulse: &Array| {
            let u = keep * u - (p.roll(1, -1) - p);
            let v = keep * v - (p.roll(0, -1) - p);
            let divergence = (&u - u.roll(1, 1)) + (&v - v.roll(0, 1));
            let next = keep * p - &stiffness * divergence + &source * pulse;
            ([next, u, v], p.flatten().take(0, &self.sensors))
        };
        let still = [(); 3].map(|()| speed.zeros_like());
        Ok(scan(tick, &still, &self.pulse)?.1)
    }
}

/// A row and a column from -1 to 1, which broadcast to the grid.
pub fn coordinates(size: usize, device: &Device) -> (Array, Array) {
    let line = Array::linspace(-1.0, 1.0, size, DType::F32, device);
    (line.unsqueeze(0), line.unsqueeze(1))
}

/// So many cells of the flattened grid, evenly spaced around the ring.
pub fn ring(count: usize, size: usize, device: &Device) -> Array {
    let angles = TAU * Array::arange(count, DType::F32, device) / count;
    let cell = |x: Array| (0.5 * (RADIUS * x + 1.0) * (size - 1)).round().cast(DType::I64);
    cell(angles.sin()) * size + cell(angles.cos())
}
