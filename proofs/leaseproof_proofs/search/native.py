"""The kernel's stages as machine code. Numba compiles each once, and is not loaded again: its
import takes longer than most searches.
"""

import contextlib
import ctypes
import functools
import hashlib
import importlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import platformdirs

Stage = Callable[[int, int], int]
"""Takes the addresses of a frame and of the graph's zones, and runs without the GIL."""

_HERE = Path(__file__).parent
_MODULES = {"expand": "expand", "arrange": "arrange", "sift": "store", "commit": "store"}
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_DIGEST_BYTES = 32


@functools.cache
def stage(name: str, entry_type: str) -> Stage:
    """`entry_type` is that of a zone's entries, such as "int32"."""
    symbol = f"leaseproof_{name}_{entry_type}"
    file_name = f"{symbol}-{_version()}.bin"
    code = next(_cached(file_name), None)
    if code is None:
        code = _compiled(name, entry_type, symbol)
        _save(file_name, code)
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return _SIGNATURE(_engine().get_function_address(symbol))


def _folders() -> Iterator[Path]:
    """An install may be read-only."""
    if chosen := os.environ.get("LEASEPROOF_CACHE"):
        yield Path(chosen)
    else:
        yield _HERE / "__pycache__"
        yield platformdirs.user_cache_path("leaseproof")


def _cached(file_name: str) -> Iterator[bytes]:
    for folder in _folders():
        with contextlib.suppress(OSError):
            content = (folder / file_name).read_bytes()
            if content[:_DIGEST_BYTES] == hashlib.sha256(content[_DIGEST_BYTES:]).digest():
                yield content[_DIGEST_BYTES:]


def _save(file_name: str, code: bytes) -> None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
                draft.write(hashlib.sha256(code).digest() + code)
            Path(draft.name).chmod(0o644)
            Path(draft.name).replace(folder / file_name)
            return


@functools.cache
def _version() -> str:
    sources = [Path(__file__), _HERE / "frame.py", *sorted((_HERE / "kernel").glob("*.py"))]
    machine = f"{llvmlite.__version__} {sys.platform} {_processor()}".encode()
    return hashlib.sha256(machine + b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


def _processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*_processor(), opt=2, codemodel="jitdefault", jit=True)


@functools.cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())


def _compiled(name: str, entry_type: str, symbol: str) -> bytes:
    from leaseproof_proofs.search.kernel.pointers import as_llvm

    function = getattr(importlib.import_module(f"{__package__}.kernel.{_MODULES[name]}"), name)
    text, entry = as_llvm(function, entry_type)
    module = llvm.parse_assembly(text)
    for each in module.functions:
        if each.name == entry:
            each.name = symbol
        elif not each.is_declaration:
            each.linkage = "internal"
        elif not each.name.startswith(("llvm.", "mem")):
            raise RuntimeError(f"the kernel's {name} needs Numba's {each.name} to run")
    code: bytes = _machine().emit_object(module)
    return code
