"""Vectors that live in registers, for use inside kernels.

numba vectorises only innermost loops, through memory. Matrix-like kernels need running sums held
in registers across a loop, which these types give. LLVM splits them into whatever width the
processor has. They support + - * /, also with a plain number, and the functions below.

An index is a tuple into a C-ordered array, and nothing checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16  # float32 values in a vector; it holds half as many float64
WIDE = 4 * LANES  # four vectors as one: enough separate sums to hide the latency of each
Lanes = Any  # for annotations

_INT = ir.IntType(32)
_BYTES = ir.VectorType(ir.IntType(8), LANES)
_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23


class _Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"{dtype}x{width}")

    @property
    def ir(self) -> Any:
        single = self.dtype == types.float32
        return ir.VectorType(ir.FloatType() if single else ir.DoubleType(), self.width)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.ir)


def _vector_of(array: Any, width: int = LANES) -> _Vector:
    if array.layout != "C" or array.dtype not in (types.float32, types.float64):
        raise TypeError(f"cannot take vectors from {array}")
    return _Vector(array.dtype, width * 32 // array.dtype.bitwidth)


def _shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(list(order)))


def broadcast(builder: Any, value: Any, width: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, _INT(0))
    return _shuffle(builder, one, one, [0] * width)


def _as_vectors(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    vector = _first_vector(*signature.args)
    return [
        value
        if kind == vector
        else broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.width)
        for value, kind in zip(args, signature.args, strict=True)
    ]


def _first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Vector)), None)


def _address(context: Any, builder: Any, signature: Any, args: Any, first: int = 0) -> Any:
    """Of the element that the arguments `first` and the next, an array and an index, name."""
    array_type, index_type = signature.args[first : first + 2]
    array = context.make_array(array_type)(context, builder, args[first])
    values = cgutils.unpack_tuple(builder, args[first + 1])
    indices = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(values, index_type, strict=True)
    ]
    return cgutils.get_item_pointer(context, builder, array_type, array, indices)


def read_vector(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=4, typ=vector)


def write_vector(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)


def _llvm(builder: Any, name: str, vector: Any, result: Any, *args: Any, suffix: str = "") -> Any:
    kind = ir.FunctionType(result, [value.type for value in args])
    full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}{suffix}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), args)


def _masked(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> tuple[Any, ...]:
    """The address, alignment and mask for as many lanes as the last argument says."""
    count = context.cast(builder, args[-1], signature.args[-1], types.int32)
    limit = broadcast(builder, count, vector.count)
    mask = builder.icmp_signed("<", limit.type(list(range(vector.count))), limit)
    address = builder.bitcast(_address(context, builder, signature, args), vector.as_pointer())
    return address, _INT(1), mask


def _masked_load(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    given = *_masked(context, builder, signature, args, vector), vector(None)
    return _llvm(builder, "masked.load", vector, vector, *given, suffix=".p0")


def _masked_store(context: Any, builder: Any, signature: Any, args: Any, value: Any) -> None:
    given = value, *_masked(context, builder, signature, args, value.type)
    _llvm(builder, "masked.store", value.type, ir.VoidType(), *given, suffix=".p0")


def _loader(width: int) -> Any:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = _address(context, builder, signature, args)
            return read_vector(builder, address, signature.return_type.ir)

        return _vector_of(array, width)(array, index), generate

    return load


def _splatter(vector: _Vector) -> Any:
    @intrinsic
    def splat(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            single = context.cast(builder, args[0], value, vector.dtype)
            return broadcast(builder, single, vector.width)

        return vector(value), generate

    return splat


load, load_wide = _loader(LANES), _loader(WIDE)
# One number in every lane.
splat, splat_wide = (_splatter(_Vector(types.float32, width)) for width in (LANES, WIDE))
splat_double = _splatter(_Vector(types.float64, LANES // 2))


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        write_vector(builder, _address(context, builder, signature, args), args[2])

    fits = _vector_of(array).dtype == value.dtype
    return (types.void(array, index, value), generate) if fits else None


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Reads no more than `count` values. The other lanes are 0."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _masked_load(context, builder, signature, args, signature.return_type.ir)

    return _vector_of(array)(array, index, count), generate


@intrinsic
def store_first(_: Any, array: Any, index: Any, value: Any, count: Any) -> Any:
    """Writes no more than `count` values."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _masked_store(context, builder, signature, args, args[2])

    fits = _vector_of(array) == value
    return (types.void(array, index, value, count), generate) if fits else None


@intrinsic
def load_bytes(_: Any, array: Any, index: Any, count: Any) -> Any:
    """As `load_first`, from uint8 to float32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = _masked_load(context, builder, signature, args, _BYTES)
        return builder.uitofp(whole, signature.return_type.ir)

    return _Vector(types.float32, LANES)(array, index, count), generate


@intrinsic
def store_bytes(_: Any, array: Any, index: Any, value: Any, count: Any) -> Any:
    """As `store_first`, from whole float32 numbers to uint8."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _masked_store(context, builder, signature, args, builder.fptoui(args[2], _BYTES))

    return types.void(array, index, value, count), generate


@intrinsic
def transpose(_: Any, source: Any, start: Any, step: Any, target: Any, corner: Any) -> Any:
    """LANES vectors of `source`, `step` values apart, become the columns of a square in the rows
    of `target`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def places(first: int, distance: Any) -> list[Any]:
            address = _address(context, builder, signature, args, first)
            return [
                builder.gep(address, [builder.mul(distance, distance.type(n))])
                for n in range(LANES)
            ]

        sources = places(0, context.cast(builder, args[2], step, types.intp))
        rows = [read_vector(builder, place, _vector_of(source).ir) for place in sources]
        half = LANES // 2
        zips = [[n // 2 + offset + n % 2 * LANES for n in range(LANES)] for offset in (0, half)]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [_shuffle(builder, *pair, order) for pair in pairs for order in zips]
        shape = context.make_array(target)(context, builder, args[3]).shape
        width = cgutils.unpack_tuple(builder, shape)[-1]
        for place, row in zip(places(3, width), rows, strict=True):
            write_vector(builder, place, row)

    fits = _vector_of(source).width == _vector_of(target).width == LANES
    return (types.void(source, start, step, target, corner), generate) if fits else None


def _lane_by_lane(build: Callable[..., Any], result: Any = None) -> Any:
    """A function of vectors and numbers, from `build(builder, *vectors)`."""

    def function(*_: Any) -> Any:
        raise NotImplementedError("only kernels can call this")

    _declare(function, build, result)
    return function


def _declare(function: Any, build: Callable[..., Any], result: Any = None) -> None:
    count = build.__code__.co_argcount - 1

    def result_type(*kinds: Any) -> Any:
        vector = _first_vector(*kinds)
        if vector and all(kind == vector or isinstance(kind, types.Number) for kind in kinds):
            return result(vector) if result else vector
        return None

    typers = {
        1: lambda a: result_type(a),
        2: lambda a, b: result_type(a, b),
        4: lambda a, b, c, d: result_type(a, b, c, d),
    }
    type_callable(function)(lambda _: typers[count])

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return build(builder, *_as_vectors(context, builder, signature, args))

    lower_builtin(function, _Vector, *[types.Any] * (count - 1))(generate)
    if count > 1:
        lower_builtin(function, types.Number, _Vector, *[types.Any] * (count - 2))(generate)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _declare(getattr(operator, _prefix + _name), _arithmetic(_instruction))


def _where_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _bits_where_less(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count))
    return builder.zext(bits, ir.IntType(64))


def _reduction(combine: Callable[..., Any]) -> Any:
    def build(builder: Any, a: Any) -> Any:
        while (half := a.type.count // 2) > 0:
            a = combine(builder, *(_shuffle(builder, a, a, range(n, n + half)) for n in (0, half)))
        return builder.extract_element(a, _INT(0))

    return _lane_by_lane(build, lambda vector: vector.dtype)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return _where_less(builder, a, b, a, b)


def _shifted(builder: Any, before: Any, a: Any) -> Any:
    return _shuffle(builder, before, a, range(a.type.count - 1, 2 * a.type.count - 1))


def _integers(like: Any, value: int) -> Any:
    return ir.VectorType(_INT, like.type.count)([value] * like.type.count)


def _times_power_of_two(builder: Any, a: Any, exponent: Any) -> Any:
    shift = _integers(a, _MANTISSA_BITS)
    added = builder.shl(builder.fptosi(exponent, shift.type), shift)
    return builder.bitcast(builder.add(builder.bitcast(a, shift.type), added), a.type)


def _exponent(builder: Any, a: Any) -> Any:
    shift = _integers(a, _MANTISSA_BITS)
    above = builder.sub(builder.bitcast(a, shift.type), _integers(a, _SQRT_HALF_BITS))
    return builder.sitofp(builder.ashr(above, shift), a.type)


where_less = _lane_by_lane(_where_less)  # (a, b, then, otherwise)
bits_where_less = _lane_by_lane(_bits_where_less, lambda _: types.int64)  # lane n gives bit n
minimum = _lane_by_lane(_minimum)
maximum = _lane_by_lane(lambda builder, a, b: _where_less(builder, b, a, a, b))
sqrt = _lane_by_lane(lambda builder, a: _llvm(builder, "sqrt", a.type, a.type, a))
rounded = _lane_by_lane(lambda builder, a: _llvm(builder, "rint", a.type, a.type, a))
total, smallest = _reduction(_arithmetic("fadd")), _reduction(_minimum)  # of the lanes
shifted = _lane_by_lane(_shifted)  # (before, a): a one lane up, under the last lane of `before`
# For float32. `exponent` is that of the power of two which is nearest in ratio.
exponent, times_power_of_two = _lane_by_lane(_exponent), _lane_by_lane(_times_power_of_two)
