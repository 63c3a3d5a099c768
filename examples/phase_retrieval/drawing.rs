//! The picture to recover when none is given: a low sun behind mountains, above a lake.

use dualcast::{Array, DType, Device};

const SIZE: usize = 256;

/// Heights go from 0 at the top to 1 at the bottom.
const SHORE: f64 = 0.68;

pub fn landscape(device: &Device) -> Array {
    let x = Array::linspace(0.0, 1.0, SIZE, DType::F32, device);
    let y = x.unsqueeze(1);

    // Below the shore, look back up at the land through ripples.
    let depth = (&y - SHORE).relu();
    let ripples = (22.0 * (&depth + 0.04).ln() + (9.0 * &x).sin()).sin();
    let reflection = land(&(&x + 0.07 * &depth * &ripples), &(&y - 2.4 * &depth));
    paint(&reflection, &(0.78 * &reflection + 0.1 * &depth * ripples + 0.05), &(SHORE - y))
}

fn land(x: &Array, y: &Array) -> Array {
    let beyond_sun = (x - 0.66).hypot(y - 0.29) - 0.1;
    let sky = 0.45 + 0.6 * y + 0.25 * (-7.0 * &beyond_sun).exp();
    let mut picture = paint(&sky, &Array::scalar(1.0), &beyond_sun);
    for (height, grey, phase) in [(0.4, 0.52, 2.0), (0.52, 0.3, 4.4), (0.63, 0.08, 0.7)] {
        let octave = |k: f64| 0.06 / k * (k * (7.0 * x + phase)).sin();
        let ridge = [1.0, 2.3, 5.1, 11.7]
            .into_iter()
            .fold(Array::scalar(height), |ridge, k| ridge + octave(k));
        let mist = 0.9 * (y - &ridge);
        picture = paint(&picture, &(grey + mist), &(ridge - y));
    }
    picture
}

/// Lays `colour` over `picture` where `distance` is negative, with an edge one pixel wide.
fn paint(picture: &Array, colour: &Array, distance: &Array) -> Array {
    let cover = (0.5 - distance * SIZE).clamp(0.0, 1.0);
    (picture + cover * (colour - picture)).clamp(0.0, 1.0)
}
