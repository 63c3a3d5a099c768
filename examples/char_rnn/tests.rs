//! Runs the program on the CPU, in a folder of its own.

use std::fs;
use std::path::Path;

use super::*;

fn run(folder: &Path, text: &str, checkpoint: &str, steps: u64) -> Result<Vec<u8>> {
    let (path, checkpoint) = (folder.join("text.txt"), folder.join(checkpoint));
    fs::write(&path, text)?;
    let device = Some(Device::cpu());
    train(&Options { text: path, checkpoint: checkpoint.clone(), steps, width: 4, device })?;
    Ok(fs::read(checkpoint)?)
}

#[test]
fn a_resumed_run_ends_with_the_same_bits_as_an_unbroken_one() -> Result<()> {
    let (folder, text) = (tempfile::tempdir()?, "a naïve café");
    let unbroken = run(folder.path(), text, "unbroken", 3)?;
    assert_ne!(run(folder.path(), text, "resumed", 1)?, unbroken);
    assert_eq!(run(folder.path(), text, "resumed", 2)?, unbroken);
    Ok(())
}

#[test]
fn a_byte_order_mark_is_no_part_of_the_text() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let marked = run(folder.path(), "\u{feff}abc", "marked", 1)?;
    assert_eq!(marked, run(folder.path(), "abc", "plain", 1)?);
    Ok(())
}

#[test]
fn bad_input_is_refused_and_no_file_is_changed() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let saved = run(folder.path(), "abc", "saved", 0)?;
    for (text, checkpoint, words) in [
        ("", "saved", "at least two different characters"),
        ("xyz", "saved", "other characters than the text has"),
        ("abcd", "saved", "the file has shape [3], but the model has [4]"),
        ("abc", "text.txt", "not a whole safetensors file"),
    ] {
        let error = run(folder.path(), text, checkpoint, 1).unwrap_err();
        assert!(error.message().contains(words), "{error}");
        assert_eq!(fs::read(folder.path().join("saved"))?, saved);
        assert_eq!(fs::read_to_string(folder.path().join("text.txt"))?, text);
    }
    Ok(())
}

#[test]
fn a_sample_goes_on_from_its_first_token_as_the_model_was_taught() -> Result<()> {
    let (device, adam) = (Device::cpu(), Adam::default());
    let cycle: Vec<i64> = (2..14).map(|place| place % 3).collect();
    let window = Array::new(&cycle, [cycle.len(), 1]);
    let mut model = Model::new(&Key::new(0), 3, 8, &device);
    let mut state = adam.init(&model)?;
    for _ in 0..100 {
        let gradient = grad(|model| model.loss(&window, &model.lstm.zero_state([1])).0, &model)?;
        (model, state) = adam.update(&model, &gradient, &state, 0.1)?;
    }
    assert_eq!(model.sample(2, cycle.len(), &Key::new(1), &device)?, cycle);
    Ok(())
}
