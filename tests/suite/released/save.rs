//! Wrote the files beside it, when linked with the library of commit d36bcac. In a checkout of that:
//!
//! ```sh
//! mkdir examples/save && cp FOLDER/contents.rs examples/save && cp FOLDER/save.rs examples/save/main.rs
//! cargo run --example save -- FOLDER
//! ```

mod contents;

use contents::{MOMENTUM, RATE, arrays, gradient, key, model};
use dualcast::optim::{Adam, Optimizer, Sgd, State};
use dualcast::*;

fn after_one_step<O: Optimizer>(optimizer: O) -> Result<State<O>> {
    let start = model(1.0);
    Ok(optimizer.update(&start, &gradient(), &optimizer.init(&start)?, RATE)?.1)
}

fn main() -> Result<()> {
    let folder = std::path::PathBuf::from(std::env::args_os().nth(1).expect("a folder"));
    for (name, array) in arrays() {
        io::save_npy(folder.join(format!("{name}.npy")), &array)?;
    }
    io::save(folder.join("arrays.safetensors"), &arrays())?;
    io::save(folder.join("bare.safetensors"), &arrays()["c128"])?;
    io::save(folder.join("model.safetensors"), &(model(1.0), key()))?;
    io::save(folder.join("sgd.safetensors"), &after_one_step(Sgd::default())?)?;
    io::save(folder.join("momentum.safetensors"), &after_one_step(Sgd::with_momentum(MOMENTUM)?)?)?;
    io::save(folder.join("adam.safetensors"), &after_one_step(Adam::default())?)
}
