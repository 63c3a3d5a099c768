//! Listing and partly loading safetensors, archives, and files of the wrong kind.

use std::collections::BTreeMap;
use std::fs;

use dualcast::ErrorKind::{Format, OutOfMemory, Shape, Structure};
use dualcast::*;

use crate::common::*;

#[track_caller]
fn refused<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.err().expect("this should fail");
    assert!(error.kind() == kind && error.message().contains(words), "{error}");
}

/// A temporary copy of a file that `files/make.py` wrote.
macro_rules! sample {
    ($name:literal) => {{
        let path = tempfile::NamedTempFile::new()?.into_temp_path();
        fs::write(&path, include_bytes!(concat!("../files/", $name)))?;
        path
    }};
}

#[test]
fn a_file_is_listed_and_loaded_whole_or_in_part() -> Result<()> {
    let (folder, layer) =
        (tempfile::tempdir()?, nn::Dense::new(&Key::new(0), 2, 3, DType::F32, &device()));
    let path = folder.path().join("model.safetensors");
    io::save(
        &path,
        &BTreeMap::from(
            [("head", &layer), ("body", &layer)].map(|(name, own)| (name, own.clone())),
        ),
    )?;
    let listed = io::contents(&path)?;
    assert_eq!(
        Vec::from_iter(listed.iter().map(|entry| &*entry.name)),
        ["body.bias", "body.weight", "head.bias", "head.weight"]
    );
    assert_eq!((&*listed[1].shape, &*listed[1].stored_as), (&[2, 3][..], "F32"));
    assert_alike(&io::load_all(&path)?["head.weight"], &layer.weight, 0.0);
    let blank = layer.map_leaves(Array::ones_like);
    assert_alike(&io::load_part(&path, "head", &blank)?.weight, &layer.weight, 0.0);
    assert_alike(&io::load_part(&path, "body.bias", &blank.bias)?, &layer.bias, 0.0);
    refused(
        io::load_part(&path, "tail", &blank),
        Structure,
        "the file lacks `tail.bias`, `tail.weight`",
    );
    refused(io::load_part(&path, "head.weight", &blank.weight.transpose()), Shape, "its transpose");
    Ok(())
}

#[test]
fn archives_hold_every_type_and_those_of_numpy_open() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (plain, packed) = (folder.path().join("plain.npz"), folder.path().join("packed.npz"));
    let all = [DType::F32, DType::F64, DType::C64, DType::C128, DType::I64, DType::Bool];
    let arrays = all.map(|dtype| (3.0 * noise(1, [300, 2], DType::F64)).round().cast(dtype));
    io::save_npz(&plain, &arrays)?;
    io::save_npz_compressed(&packed, &arrays)?;
    assert!(3 * fs::metadata(&packed)?.len() < fs::metadata(&plain)?.len());
    for path in [&plain, &packed] {
        io::load_npz(path)?
            .values()
            .zip(&arrays)
            .for_each(|(found, saved)| assert_alike(found, saved, 0.0));
    }
    for path in [sample!("plain.npz"), sample!("compressed.npz")] {
        let found = io::load_npz(path)?;
        assert_eq!(Vec::from_iter(found.keys()), ["arr_0", "é/x"]);
        assert_close(
            &Array::concat(&[found["arr_0"].flatten(), found["é/x"].flatten()], 0),
            [0.0, 2.0, 1.0, 3.0, 0.5],
            0.0,
        );
    }
    Ok(())
}

#[test]
fn a_damaged_or_boastful_archive_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x.npz");
    io::save_npz(&path, &vector([1.0; 4]))?;
    let whole = fs::read(&path)?;
    let load = |bytes: &[u8]| {
        fs::write(&path, bytes).map_err(Error::from).and_then(|()| io::load_npz(&path))
    };
    assert_eq!(load(&whole)?["arr_0"].shape()?, [4]);
    (0..whole.len()).for_each(|len| refused(load(&whole[..len]), Format, "x.npz"));
    let changed = |from: [u8; 8], to: [u8; 8]| {
        let mut bytes = whole.clone();
        let places: Vec<usize> =
            (0..whole.len() - 8).filter(|&at| whole[at..at + 8] == from).collect();
        places.into_iter().for_each(|at| bytes[at..at + 8].copy_from_slice(&to));
        bytes
    };
    refused(load(&changed(1_f64.to_le_bytes(), 2_f64.to_le_bytes())), Format, "checksum");
    io::save_npz(
        &path,
        &BTreeMap::from([("a_name_1", vector([1.0])), ("a_name_2", vector([2.0]))]),
    )?;
    assert_eq!(Vec::from_iter(io::load_npz_named(&path, &["a_name_2"])?.into_keys()), ["a_name_2"]);
    refused(io::load_npz_named(&path, &["b"]), Structure, "lacks `b`");
    let pair = fs::read(&path)?;
    let last = pair.windows(8).rposition(|word| word == b"a_name_2").unwrap() + 7;
    for (at, byte) in [(last, b'1'), (last, b'3'), (pair.len() - 14, 1)] {
        refused(load(&[&pair[..at], &[byte], &pair[at + 1..]].concat()), Format, "damaged");
    }
    refused(io::load_npz(sample!("boastful.npz")), OutOfMemory, "claims to unpack to");
    Ok(())
}

#[test]
fn a_file_of_another_kind_is_named_with_its_remedy() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let old = folder.path().join("old.pth");
    fs::write(&old, b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.")?;
    for path in [&*old, &sample!("pickled.pt")] {
        refused(io::load_all(path), Format, "PyTorch pickle");
        refused(io::load_npz(path), Format, "safetensors.torch.save_file");
    }
    refused(io::contents(sample!("plain.npz")), Format, "use io::load_npz");
    refused(io::load_npz(sample!("0d.npy")), Format, "use io::load_npy");
    Ok(())
}
