"""Raw pointers for Numba. They carry no shape, so code on them is quick to compile and to run."""

from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

Pointer = Any
Frame = Any

_intrinsic: Any = intrinsic
_ir: Any = ir
lowest_bit: Any = trailing_zeros


def part[F: Callable[..., Any]](function: F) -> F:
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    jit: Any = numba.njit
    return cast(F, jit(_nrt=False, forceinline=True, **options)(function))


def _pointing_to(kind: Any) -> Any:
    pointer: Any = types.CPointer

    def typed(_: object, address: object) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return pointer(kind)(types.int64), emit

    return _intrinsic(typed)


ints, halves = _pointing_to(types.int64), _pointing_to(types.uint32)


def _like(_: object, other: Any, address: object) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[1], arguments[0].type)

    return other(other, types.int64), emit


def _past(_: object, pointer: Any, count: object) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.int64), emit


def _prefetch(_: object, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32, address = _ir.IntType(32), builder.bitcast(arguments[0], cgutils.voidptr_t)
        kind = _ir.FunctionType(_ir.VoidType(), [address.type, int32, int32, int32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, int32(0), int32(3), int32(1)])  # to read, keep near, data
        return context.get_dummy_value()

    return types.void(pointer), emit


def _count_bits(_: object, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


like, past, prefetch, count_bits = map(_intrinsic, (_like, _past, _prefetch, _count_bits))
