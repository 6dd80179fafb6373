"""The kernel's stages as machine code. Numba compiles them once, in processes of its own, and is
not loaded again: its import takes longer than most searches.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from leaseproof_proofs.budget import Budget, OutOfTime

Stage = Callable[[int, int], int]
"""Takes the addresses of a frame and of the graph's zones, and runs without the GIL."""

_HERE = Path(__file__).parent
_COMPILERS = (("expand", "arrange"), ("sift", "commit"))  # two processes, of like work
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_DIGEST_BYTES = 32
_LONGEST_COMPILE_S = 24 * 3600


class Stages(NamedTuple):
    expand: Stage
    arrange: Stage
    sift: Stage
    commit: Stage


_loaded: dict[str, Stages] = {}


def stages(entry_type: str, budget: Budget) -> Stages:
    """`entry_type` is that of a zone's entries, such as "int32"."""
    if entry_type not in _loaded:
        _loaded[entry_type] = _load(entry_type, budget)
    return _loaded[entry_type]


def _load(entry_type: str, budget: Budget) -> Stages:
    symbols = {name: symbol_of(name, entry_type) for name in Stages._fields}
    files = {name: f"{symbol}-{_version()}.bin" for name, symbol in symbols.items()}
    codes = {name: next(_cached(file), b"") for name, file in files.items()}
    if not all(codes.values()):
        codes = _compiled(entry_type, budget)
        for name, code in codes.items():
            _save(files[name], code)
    for code in codes.values():
        _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return Stages(*(_SIGNATURE(_engine().get_function_address(s)) for s in symbols.values()))


def symbol_of(name: str, entry_type: str) -> str:
    return f"leaseproof_{name}_{entry_type}"


def _folders() -> Iterator[Path]:
    """An install may be read-only."""
    if chosen := os.environ.get("LEASEPROOF_CACHE"):
        yield Path(chosen)
    else:
        yield _HERE / "__pycache__"
        with contextlib.suppress(RuntimeError):  # there is no home folder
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
    host = f"{llvmlite.__version__} {sys.platform} {_processor()}".encode()
    return hashlib.sha256(host + b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


def _processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*_processor(), opt=2, codemodel="jitdefault", jit=True)


@functools.cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())


def _compiled(entry_type: str, budget: Budget) -> dict[str, bytes]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    path = filter(None, [str(_HERE.parent.parent), env.get("PYTHONPATH")])
    env |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(path)}
    seconds = min(budget.seconds_left(), _LONGEST_COMPILE_S)

    def run(names: tuple[str, ...]) -> Any:
        command = [sys.executable, "-P", "-m", f"{__package__}.kernel", entry_type, *names]
        try:
            return pickle.loads(subprocess.check_output(command, env=env, timeout=seconds))
        except subprocess.TimeoutExpired:
            raise OutOfTime from None

    with ThreadPoolExecutor(len(_COMPILERS), "leaseproof-compile") as pool:
        return {name: code for each in pool.map(run, _COMPILERS) for name, code in each.items()}
