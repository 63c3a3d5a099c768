//! Saving and loading, against files that NumPy and Python's safetensors wrote (`files/make.py`).

use std::collections::BTreeMap;
use std::fs;

use dualcast::*;
use tempfile::{NamedTempFile, tempdir};

use crate::common::{array, assert_alike, device, noise, vector};

macro_rules! fixture {
    ($name:literal) => {
        include_bytes!(concat!("files/", $name))
    };
}

const REAL: [f64; 6] = [1.5, -2.0, 3.0, 4.0, 0.25, -6.0];
const DTYPES: [DType; 6] =
    [DType::F32, DType::F64, DType::C64, DType::C128, DType::I64, DType::Bool];

fn real() -> Array {
    array(REAL, [2, 3])
}

fn pairs() -> Array {
    let pair = |index: usize| Complex64::new(REAL[index], REAL[(index + 3) % 6]);
    Array::new(Vec::from_iter((0..6).map(pair)), [2, 3]).to(&device())
}

fn named<const N: usize>(leaves: [(&'static str, Array); N]) -> BTreeMap<&'static str, Array> {
    leaves.into()
}

/// The tree in `saved.safetensors`.
fn saved() -> BTreeMap<&'static str, Array> {
    named([
        ("bool", real().gt(0.0)),
        ("c128", pairs()),
        ("c64", pairs().cast(DType::C64)),
        ("empty", Array::zeros([0, 2], DType::F32, &device())),
        ("i64", Array::new([i64::MIN, (1 << 53) + 1], [2])),
        ("layers.0", real().cast(DType::F32)),
        ("layers.1", real()),
        ("rate", Array::scalar(0.1)),
    ])
}

/// Loads a file that holds `bytes`, and checks that any error names it.
fn from_file<T>(bytes: &[u8], load: impl FnOnce(&NamedTempFile) -> Result<T>) -> Result<T> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    load(&file).inspect_err(|error| {
        assert!(error.message().starts_with(file.path().to_str().unwrap()), "{error}");
        assert_eq!(error.location().unwrap().file(), file!());
    })
}

fn npy(bytes: &[u8]) -> Result<Array> {
    from_file(bytes, |file| io::load_npy(file))
}

fn tensors<T: Tree>(bytes: &[u8], like: &T) -> Result<T> {
    from_file(bytes, |file| io::load(file, like))
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, kind: ErrorKind, cause: &str) {
    let error = result.err().expect("it must be refused");
    assert!(error.kind() == kind && error.message().contains(cause), "{:?}: {error}", error.kind());
}

#[test]
fn numpys_files_load_in_any_order_and_width() {
    let cases: [(&[u8], Array); 11] = [
        (fixture!("fortran.npy"), Array::arange(24, DType::F64, &device()).reshape([2, 3, 4])),
        (fixture!("big_endian_f8.npy"), real()),
        (fixture!("big_endian_c8.npy"), pairs().cast(DType::C64)),
        (fixture!("big_endian_i2.npy"), Array::new([-32768_i64, 258], [2])),
        (fixture!("f2.npy"), real().cast(DType::F32)),
        (fixture!("c16.npy"), pairs()),
        (fixture!("u1.npy"), Array::new([0_i64, 255], [2])),
        (fixture!("bool.npy"), real().gt(0.0)),
        (fixture!("0d.npy"), Array::new([2.5_f32], [])),
        (fixture!("empty.npy"), array([], [2, 0, 3])),
        (fixture!("version_3.npy"), real()),
    ];
    for (bytes, expected) in cases {
        assert_alike(&npy(bytes).unwrap(), &expected, 0.0);
    }
}

#[test]
fn npy_files_of_other_elements_are_refused() {
    assert_refused(npy(fixture!("text.npy")), ErrorKind::Type, "`<U1`");
    assert_refused(npy(fixture!("records.npy")), ErrorKind::Format, "records");
    assert_refused(npy(fixture!("u8_too_large.npy")), ErrorKind::Type, "9223372036854775808");
    assert_refused(npy(b"PK\x03\x04"), ErrorKind::Format, ".npz");
    assert_refused(npy(fixture!("saved.safetensors")), ErrorKind::Format, "does not start as");
}

#[test]
fn every_type_and_shape_comes_back_from_both_formats() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("x");
    for dtype in DTYPES {
        for shape in [&[][..], &[3], &[2, 0], &[3, 2]] {
            let x = (noise(1, shape, dtype).to(&Device::cpu()) * 9).cast(dtype).to(&device());
            io::save_npy(&path, &x).unwrap();
            assert_alike(&io::load_npy(&path).unwrap(), &x, 0.0);
            io::save(&path, &x).unwrap();
            assert_alike(&io::load(&path, &x.zeros_like()).unwrap(), &x, 0.0);
        }
    }
}

#[test]
fn a_view_is_saved_with_the_elements_that_numpy_writes() {
    let file = NamedTempFile::new().unwrap();
    let columns = Array::new(pairs().transpose().to_vec::<Complex64>().unwrap(), [3, 2]);
    io::save_npy(&file, &columns.to(&device()).transpose()).unwrap();
    let (ours, numpys) = (fs::read(&file).unwrap(), fixture!("c16.npy"));
    assert!(ours.ends_with(&numpys[numpys.len() - 6 * 16..]));
    assert!(String::from_utf8_lossy(&ours).contains("'descr': '<c16', 'fortran_order': False"));
}

#[test]
fn a_tree_is_saved_byte_for_byte_as_python_saves_it() {
    let file = NamedTempFile::new().unwrap();
    io::save(&file, &saved()).unwrap();
    assert_eq!(fs::read(&file).unwrap(), fixture!("saved.safetensors"));
}

#[test]
fn loaded_leaves_have_the_files_values_and_the_models_devices() {
    let like = saved().map_leaves(Array::zeros_like);
    let loaded = tensors(fixture!("saved.safetensors"), &like).unwrap();
    for (found, expected) in loaded.values().zip(saved().values()) {
        assert_alike(found, expected, 0.0);
        assert_eq!(found.device().unwrap(), expected.device().unwrap());
    }
    assert_eq!(loaded["i64"].to_vec::<i64>().unwrap(), [i64::MIN, (1 << 53) + 1]);
}

#[test]
fn half_floats_and_narrow_integers_take_the_models_types() {
    let limits = |min: i64, max: i64| Array::new([min, max], [2]);
    let expected = named([
        ("f16", real().cast(DType::F32)),
        ("bf16", real()),
        ("int8", limits(-128, 127)),
        ("int16", limits(-32768, 32767)),
        ("int32", limits(-(1 << 31), (1 << 31) - 1)),
        ("uint8", limits(0, 255)),
        ("uint16", limits(0, 65535)),
        ("uint32", limits(0, (1 << 32) - 1)),
        ("uint64", limits(0, i64::MAX)),
    ]);
    let like = expected.map_leaves(Array::zeros_like);
    let loaded = tensors(fixture!("narrow.safetensors"), &like).unwrap();
    loaded.values().zip(expected.values()).for_each(|(a, b)| assert_alike(a, b, 0.0));
}

#[test]
fn a_weak_number_stays_weak_and_a_strong_one_strong() {
    let file = NamedTempFile::new().unwrap();
    let tree = [Array::scalar(0.1), Array::scalar(Complex64::I), Array::new([0.1], [])];
    io::save(&file, &tree).unwrap();
    let single = Array::ones([2], DType::F32, &device());
    let dtypes = io::load(&file, &tree).unwrap().map(|leaf| (leaf * &single).dtype().unwrap());
    assert_eq!(dtypes, [DType::F32, DType::C64, DType::F64]);
}

#[test]
fn a_file_that_does_not_fit_the_model_is_refused_by_name() {
    let with = |name, leaf: Option<Array>| {
        let mut model = saved();
        model.remove(name);
        model.extend(leaf.map(|leaf| (name, leaf)));
        tensors(fixture!("saved.safetensors"), &model)
    };
    assert_refused(with("bias", Some(real())), ErrorKind::Structure, "the file lacks `bias`");
    assert_refused(with("rate", None), ErrorKind::Structure, "the model lacks `rate`");
    assert_refused(
        with("layers.1", Some(real().transpose())),
        ErrorKind::Shape,
        "in `layers.1`, the file has shape [2, 3], but the model has [3, 2]",
    );
    assert_refused(with("c64", Some(real())), ErrorKind::Type, "has C64 elements, but the model");
    assert_refused(with("layers.1", Some(pairs())), ErrorKind::Type, "the model has C128");
    assert_refused(with("rate", Some(Array::scalar(1))), ErrorKind::Type, "the model has I64");
}

#[test]
fn names_that_a_file_cannot_tell_apart_are_refused() {
    let file = NamedTempFile::new().unwrap();
    let twins = BTreeMap::from([("a", named([("b.c", real())])), ("a.b", named([("c", real())]))]);
    assert_refused(
        io::save(&file, &twins),
        ErrorKind::Structure,
        "two leaves have the name `a.b.c`",
    );
    assert_refused(io::load(&file, &twins), ErrorKind::Structure, "two leaves");
    let reserved = named([("__metadata__", real())]);
    assert_refused(io::save(&file, &reserved), ErrorKind::Structure, "reserves");
}

#[test]
fn a_file_that_is_cut_short_or_too_long_is_refused() {
    let like = saved();
    let wrong_lengths = |bytes: &'static [u8]| {
        (0..bytes.len()).map(|len| bytes[..len].to_vec()).chain([[bytes, b"\n"].concat()])
    };
    for bytes in wrong_lengths(fixture!("c16.npy")) {
        assert_refused(npy(&bytes), ErrorKind::Format, "file");
    }
    for bytes in wrong_lengths(fixture!("saved.safetensors")) {
        assert_refused(tensors(&bytes, &like), ErrorKind::Format, "not a whole safetensors file");
    }
}

#[test]
fn every_header_that_numpy_reads_is_loaded_or_its_type_is_named() {
    let npy_of = |code: &str, shape: &str| {
        let header = format!("{{\"shape\" : {shape}, 'fortran_order':False,'descr':'{code}', }}\n");
        let (len, elements) = ((header.len() as u16).to_le_bytes(), REAL.map(f64::to_le_bytes));
        npy(&[b"\x93NUMPY\x01\x00", &len[..], header.as_bytes(), &elements.concat()].concat())
    };
    for code in ["<f8", "=f8", "f8", "|f8", "<d", "float64"] {
        for shape in ["(2, 3)", "(2L, 3L)", "( 2,3, )"] {
            assert_alike(&npy_of(code, shape).unwrap(), &real(), 0.0);
        }
    }
    for (code, shape, dtype) in [
        ("intp", "(6,)", DType::I64),
        ("short", "(24,)", DType::I64),
        ("cdouble", "(3,)", DType::C128),
    ] {
        assert_eq!(npy_of(code, shape).unwrap().dtype().unwrap(), dtype);
    }
    for (codes, cause) in [
        (["<M8[ns]", "datetime64[s]"], "dates"),
        (["<m8[D]", "timedelta64[D]"], "durations"),
        (["|O", "|O8"], "objects"),
        (["object", "object_"], "objects"),
    ] {
        for code in codes {
            assert_refused(npy_of(code, "(6,)"), ErrorKind::Type, cause);
        }
    }
}

#[test]
fn a_header_that_claims_more_than_the_file_holds_is_refused() {
    // No machine has 8 PB, so a reader that allocated first would not get to these errors.
    let npy_of = |shape: &str| {
        let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}\n");
        let len = (header.len() as u16).to_le_bytes();
        npy(&[b"\x93NUMPY\x01\x00", &len[..], header.as_bytes()].concat())
    };
    assert_refused(
        npy_of("(1000000000000000,)"),
        ErrorKind::Format,
        "takes 8000000000000000 bytes",
    );
    assert_refused(npy_of("(4294967296, 4294967296)"), ErrorKind::Format, "impossible shape");
    assert_refused(npy_of("(0, 1000000000000000000)"), ErrorKind::Limit, "too large");
    assert_refused(npy_of("(-1,)"), ErrorKind::Format, "negative");
    assert_refused(
        npy(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"),
        ErrorKind::Format,
        "4294967295 bytes",
    );

    let header =
        br#"{"":{"dtype":"F64","shape":[1000000000000000],"data_offsets":[0,8000000000000000]}}"#;
    for len in [header.len() as u64, 1 << 26, u64::MAX] {
        let bytes = [&len.to_le_bytes()[..], header].concat();
        assert_refused(tensors(&bytes, &real()), ErrorKind::Format, "its header claims");
    }
}

#[test]
fn a_path_that_cannot_be_used_is_named() {
    let folder = tempdir().unwrap();
    let (absent, name) = (folder.path().join("absent/x"), folder.path().to_str().unwrap());
    for path in [&absent, folder.path()] {
        assert_refused(io::load_npy(path), ErrorKind::Io, name);
        assert_refused(io::load(path, &real()), ErrorKind::Io, name);
        assert_refused(io::save_npy(path, &real()), ErrorKind::Io, name);
        assert_refused(io::save(path, &real()), ErrorKind::Io, name);
    }
}

#[test]
fn saving_a_faulty_array_leaves_the_old_file_whole() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, "old").unwrap();
    let faulty = vector([1.0]).gather(0, Array::new([5_i64], [1]).to(&device()));
    assert_refused(io::save(&file, &(real(), faulty.clone())), ErrorKind::Index, "out of range");
    assert_refused(io::save_npy(&file, &faulty), ErrorKind::Index, "out of range");
    assert_eq!(fs::read(&file).unwrap(), b"old");
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_that_fails_halfway_leaves_the_old_file_whole_and_no_other() {
    crate::common::alone(|| {
        let folder = tempdir().unwrap();
        let (path, large) = (folder.path().join("x"), Array::new(vec![0.0; 1000], [1000]));
        fs::write(&path, "old").unwrap();
        // Once its signal is handled, a write beyond the limit fails as on a full disk.
        signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Default::default()).unwrap();
        rlimit::Resource::FSIZE.set(4096, 4096).unwrap();
        assert_refused(io::save(&path, &large), ErrorKind::Io, "too large");
        assert_refused(io::save_npy(&path, &large), ErrorKind::Io, "too large");
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    });
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempdir().unwrap();
    let [old, link, new, plain] = ["old", "link", "new", "plain"].map(|n| folder.path().join(n));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&old, "old").unwrap();
    fs::set_permissions(&old, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&old, &link).unwrap();
    io::save(&link, &real()).unwrap();
    assert_alike(&io::load(&old, &real()).unwrap(), &real(), 0.0);
    assert_eq!(mode(&old), 0o640);

    fs::write(&plain, "").unwrap();
    io::save(&new, &real()).unwrap();
    assert_eq!(mode(&new), mode(&plain));

    fs::remove_file(&old).unwrap();
    io::save(&link, &real()).unwrap();
    assert!(link.is_symlink() && old.is_file());
    fs::remove_file(&old).unwrap();
    symlink("link", &old).unwrap();
    assert_refused(io::save(&link, &real()), ErrorKind::Io, "in a circle");
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarrays_convert_both_ways_whatever_their_strides() {
    let matrix = ndarray::Array2::from_shape_vec((2, 3), REAL.to_vec()).unwrap();
    let view = matrix.slice(ndarray::s![..;-1, ..;2]).reversed_axes();
    assert_alike(&Array::from(view), &array([4.0, 1.5, -6.0, 3.0], [2, 2]), 0.0);
    assert_eq!(ndarray::Array2::<f64>::try_from(&real()).unwrap(), matrix);
    assert_eq!(ndarray::ArrayD::<f64>::try_from(&array([], [2, 0])).unwrap().shape(), [2, 0]);
    assert_refused(ndarray::Array3::<f64>::try_from(&real()), ErrorKind::Shape, "3 axes");
    assert_refused(ndarray::Array2::<i64>::try_from(&real()), ErrorKind::Type, "cast first");
}
