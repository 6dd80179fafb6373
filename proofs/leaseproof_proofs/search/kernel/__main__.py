"""Compiles stages to object code, and pickles that to standard output. See `native`."""

import pickle
import sys
from typing import Any

import llvmlite.binding as llvm
import numba

from leaseproof_proofs.search.frame import FRAME
from leaseproof_proofs.search.kernel import arrange, expand, store
from leaseproof_proofs.search.native import machine, symbol_of

_STAGES = {f.__name__: f for f in (expand.expand, arrange.arrange, store.sift, store.commit)}
_numba: Any = numba


def compiled(name: str, entry_type: str) -> bytes:
    zones = _numba.types.CPointer(getattr(_numba, entry_type))
    signature = _numba.int64(_numba.from_dtype(FRAME), zones)
    stage = _numba.cfunc(signature, _nrt=False, error_model="numpy")(_STAGES[name])
    module = llvm.parse_assembly(stage.inspect_llvm())
    for each in module.functions:
        if each.name == stage.native_name:
            each.name = symbol_of(name, entry_type)
        elif not each.is_declaration:
            each.linkage = "internal"
    # Numba's own optimiser is off, since it would run again for each part. Its loops are too
    # short for vectors.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_unrolling = False
    target = machine()
    passes = llvm.create_pass_builder(target, tuning)
    passes.getModulePassManager().run(module, passes)
    for each in module.functions:
        if each.is_declaration and not each.name.startswith(("llvm.", "mem")):
            raise RuntimeError(f"the kernel's {name} would need Numba's {each.name} to run")
    code: bytes = target.emit_object(module)
    return code


if __name__ == "__main__":
    pickle.dump({name: compiled(name, sys.argv[1]) for name in sys.argv[2:]}, sys.stdout.buffer)
