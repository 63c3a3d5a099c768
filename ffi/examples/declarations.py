"""Reads dualcast.h, and declares all of its types, constants and functions to ctypes."""

import ctypes
import re
from pathlib import Path
from typing import Any

PLAIN = "bool char double float size_t int32_t int64_t uint8_t uint32_t uint64_t".split()


class Header:
    def __init__(self, path: Path) -> None:
        text = re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text(), flags=re.DOTALL)
        self.constants = {n: int(v) for n, v in re.findall(r"#define (DC_\w+) (-?\d+)\n", text)}
        self.types: dict[str, Any] = {"void": None}
        for name in PLAIN:
            self.types[name] = getattr(ctypes, "c_" + re.sub(r"(?<=\d)_t", "", name))
        # For each function, the types of its result and its arguments.
        self.functions: dict[str, list[Any]] = {}
        body = re.sub(r"^#.*", "", text.split('extern "C" {')[1], flags=re.MULTILINE)
        for declaration in re.findall(r"[^;{}]+(?:\{[^}]*\}[^;]*)?;", body):
            self.declare(" ".join(declaration.split()))

    def declare(self, text: str) -> None:
        if found := re.fullmatch(r"typedef struct (\w+) \{(.*); \} \w+;", text):
            fields = [self.field(each) for each in found[2].split(";")]
            self.types[found[1]] = type(found[1], (ctypes.Structure,), {"_fields_": fields})
        elif found := re.fullmatch(r"typedef (\w+) \(\*(\w+)\)\((.*)\);", text):
            self.types[found[2]] = ctypes.CFUNCTYPE(self.types[found[1]], *self.arguments(found[3]))
        elif found := re.fullmatch(r"typedef (\w+) (\w+);", text):
            self.types[found[2]] = self.types[found[1]]
        elif found := re.fullmatch(r"([^(]+)\((.*)\);", text):
            name, result = self.field(found[1])
            self.functions[name] = [result, *self.arguments(found[2])]
        else:
            raise ValueError(f"cannot read the declaration {text!r}")

    def arguments(self, text: str) -> list[Any]:
        return [] if text == "void" else [self.field(each)[1] for each in text.split(",")]

    def field(self, text: str) -> tuple[str, Any]:
        """The name and the type in such as `const int64_t *shape` or `float partials[2]`."""
        kind, name, *length = re.findall(r"\w+", re.sub(r"\b(const|struct)\b", "", text))
        stars, own = text.count("*"), self.types.get(kind)
        if stars and kind == "char":
            stars, own = stars - 1, ctypes.c_char_p
        elif stars and own is None:
            stars, own = stars - 1, ctypes.c_void_p
        for _ in range(stars):
            own = ctypes.POINTER(own)  # type: ignore[arg-type]
        return name, own * int(length[0]) if own and length else own
