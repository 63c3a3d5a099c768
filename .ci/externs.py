"""Turn Cargo's JSON messages into the rustc flags that use what it built, one on each line."""

import json
import sys
from pathlib import Path

# The crates that the first release's tests, examples, benchmarks and docs name.
NAMED = """bytemuck clap criterion cudarc cust dualcast image indicatif libc memmap2 ndarray
num_complex num_traits plotters rayon rlimit rsparse serde_json signal_hook tempfile""".split()

flags = set()
externs = {}
for message in map(json.loads, sys.stdin):
    if message["reason"] != "compiler-artifact" or message["profile"]["test"]:
        continue
    name, kinds = message["target"]["name"], message["target"]["kind"]
    file = Path(message["filenames"][0])
    if "cdylib" in kinds:
        flags.add(f"-Lnative={file.parent}")
    elif "lib" in kinds:
        flags.add(f"-Ldependency={file.parent}")
        # Beside a checked crate, there may be a built one that only build scripts use.
        if name in NAMED and (name not in externs or file.suffix == ".rmeta"):
            externs[name] = f"--extern={name}={file}"
        if name == "dualcast":
            flags.update(f'--cfg=feature="{feature}"' for feature in message["features"])
print(*sorted(flags), *externs.values(), sep="\n")
