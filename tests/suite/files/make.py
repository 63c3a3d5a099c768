"""Writes the files that the tests read, with NumPy, PyTorch and Python's safetensors.

`saved.safetensors` is also, byte for byte, what dualcast writes.
"""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

os.chdir(Path(__file__).parent)
real = np.array([[1.5, -2, 3], [4, 0.25, -6]])
pairs = real + 1j * real[::-1]

np.save("fortran.npy", np.asfortranarray(np.arange(24.0).reshape(2, 3, 4)))
np.save("big_endian_f8.npy", real.astype(">f8"))
np.save("big_endian_c8.npy", pairs.astype(">c8"))
np.save("big_endian_i2.npy", np.array([-32768, 258], ">i2"))
np.save("f2.npy", real.astype("f2"))
np.save("c16.npy", pairs)
np.save("u1.npy", np.array([0, 255], "u1"))
np.save("u8_too_large.npy", np.array([1, 2**63], "u8"))
np.save("bool.npy", real > 0)
np.save("0d.npy", np.float32(2.5))
np.save("empty.npy", np.zeros((2, 0, 3)))
np.save("text.npy", np.array(["a"]))
np.save("records.npy", np.zeros(1, [("x", "f4")]))
with Path("version_3.npy").open("wb") as file:
    np.lib.format.write_array(file, real, version=(3, 0))

saved = {
    "bool": real > 0,
    "c128": pairs.view("f8").reshape(2, 3, 2),
    "c64": pairs.astype("c8"),
    "empty": np.zeros((0, 2), "f4"),
    "i64": np.array([-(2**63), 2**53 + 1]),
    "layers.0": real.astype("f4"),
    "layers.1": real,
    "rate": np.array(0.1),
}
safetensors.numpy.save_file(saved, "saved.safetensors")

narrow = {"f16": torch.tensor(real).half(), "bf16": torch.tensor(real).bfloat16()}
for name in ["int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64"]:
    limits = np.iinfo(name)
    narrow[name] = torch.from_numpy(np.array([limits.min, min(limits.max, 2**63 - 1)], name))
safetensors.torch.save_file(narrow, "narrow.safetensors", metadata={"format": "pt"})

for name, write in [("plain.npz", np.savez), ("compressed.npz", np.savez_compressed)]:
    write(name, np.arange(4, dtype=np.int16).reshape(2, 2).T, **{"é/x": np.float32(0.5)})
with zipfile.ZipFile("boastful.npz", "w", zipfile.ZIP_DEFLATED) as archive:
    archive.write("0d.npy")
    archive.filelist[0].file_size = 2**60
# The layout of torch.save.
with zipfile.ZipFile("pickled.pt", "w") as archive:
    archive.writestr("model/data.pkl", pickle.dumps({}))
