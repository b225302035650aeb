"""Products and transposes of float32 matrices, for sizes at which BLAS is slow to start."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from pyspk.arrays import Floats
from pyspk.kernels.jit import helper, inner, kernel, plain
from pyspk.kernels.simd import (
    LANES,
    broadcast,
    load,
    load_first,
    read_vector,
    store,
    store_first,
    transpose,
    write_vector,
)

TILE_ROWS = (0, 6, 4, 4)  # by the vectors across
HAS_MANY_REGISTERS = "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features())
CACHE_LINE = 64


@inner
def padded(size: int) -> int:
    return (size + LANES - 1) // LANES * LANES


@helper
def scratch(rows: int, columns: int) -> Floats:
    """An unset matrix, padded to whole vectors across, none of which straddles two cache lines."""
    width = padded(columns)
    flat = np.empty(rows * width + LANES, np.float32)
    skipped = -np.int64(flat.ctypes.data) % CACHE_LINE // 4
    return flat[skipped : skipped + rows * width].reshape(rows, width)


@helper
def cleared(rows: int, columns: int) -> Floats:
    """The same, of zeros."""
    matrix = scratch(rows, columns)
    matrix[:] = 0.0
    return matrix


def _tile(vectors: int) -> Any:
    """Multiplies some rows by `vectors` vectors of columns, with all sums in registers."""
    vector = ir.VectorType(ir.FloatType(), LANES)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (row, column, adds), kinds = args[3:], signature.args
        arrays = [context.make_array(kinds[n])(context, builder, args[n]) for n in range(3)]
        num_rows, depth = cgutils.unpack_tuple(builder, arrays[1].shape)

        def address(which: int, i: Any, j: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kinds[which], arrays[which], [i, j])

        # Past the last row it repeats that row's work, which needs no second form of the loop.
        last = builder.sub(num_rows, row.type(1))
        rows = [builder.add(row, row.type(n)) for n in range(TILE_ROWS[vectors])]
        rows = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in rows]
        columns = [builder.add(column, row.type(n * LANES)) for n in range(vectors)]
        cells = [(i, j) for i in rows for j in columns]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in cells]
        with cgutils.for_range(builder, depth) as loop:
            factors = [
                broadcast(builder, builder.load(address(1, i, loop.index)), LANES) for i in rows
            ]
            others = [read_vector(builder, address(2, loop.index, j), vector) for j in columns]
            products = [builder.fmul(a, b, flags=["contract"]) for a in factors for b in others]
            for held, product in zip(sums, products, strict=True):
                builder.store(builder.fadd(builder.load(held), product, flags=["contract"]), held)
        with builder.if_then(adds):
            for held, cell in zip(sums, cells, strict=True):
                before = read_vector(builder, address(0, *cell), vector)
                builder.store(builder.fadd(builder.load(held), before), held)
        for held, cell in zip(sums, cells, strict=True):
            write_vector(builder, address(0, *cell), builder.load(held))

    @intrinsic
    def tile(_: Any, result: Any, left: Any, right: Any, row: Any, column: Any, adds: Any) -> Any:
        return types.void(result, left, right, types.intp, types.intp, types.boolean), generate

    return tile


_tile_of_1, _tile_of_2, _tile_of_3 = map(_tile, (1, 2, 3))


@plain
def _multiply(result: Floats, left: Floats, right: Floats, adds: bool) -> None:
    column = 0
    while column < right.shape[1]:
        remaining = (right.shape[1] - column) // LANES
        vectors = (2 if remaining == 4 else min(remaining, 3)) if HAS_MANY_REGISTERS else 1
        for row in range(0, len(left), TILE_ROWS[vectors]):
            if vectors == 3:
                _tile_of_3(result, left, right, row, column, adds)
            elif vectors == 2:
                _tile_of_2(result, left, right, row, column, adds)
            else:
                _tile_of_1(result, left, right, row, column, adds)
        column += vectors * LANES


@intrinsic
def _of_any_layout(_: Any, matrix: Any) -> Any:
    """So that one compiled form serves every caller. Only for `inner` functions."""
    general = matrix.copy(layout="A")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0]

    return general(matrix), generate


@inner
def multiply(result: Floats, left: Floats, right: Floats, adds: bool) -> None:
    """Sets `result` to `left @ right`, or adds that to it; `left` says how many rows of each count.

    `right` is whole vectors wide. It and `result` have adjacent columns; `left` may be any view.
    """
    general = _of_any_layout(result), _of_any_layout(left), _of_any_layout(right)
    _multiply(*general, np.bool_(adds))


@inner
def copy_row(source: Floats, row: int, target: Floats, place: int) -> None:
    """Between matrices of which the narrower says how much is copied. A wider one gets zeros to
    the end of its vector, for which it must have room.
    """
    for d in range(0, min(source.shape[1], target.shape[1]), LANES):
        if source.shape[1] <= target.shape[1] and target.shape[1] % LANES == 0:
            store(target, (place, d), load_first(source, (row, d), source.shape[1] - d))
        else:
            store_first(target, (place, d), load(source, (row, d)), target.shape[1] - d)


@plain
def lay_across(frames: Floats, first: int, end: int, square: Floats, columns: Floats) -> None:
    """Writes frames[first:end] as columns, LANES at a time, the last repeated.

    `square` is scratch(LANES, dim). `columns` has padded(dim) rows.
    """
    for start in range(first, end, LANES):
        for lane in range(LANES):
            copy_row(frames, min(start + lane, end - 1), square, lane)
        for d in range(0, frames.shape[1], LANES):
            transpose(square, (0, d), square.shape[1], columns, (d, start - first))


@plain
def lay_down(columns: Floats, count: int, square: Floats, frames: Floats, first: int) -> None:
    """The inverse: writes `count` columns as the frames from `first` on."""
    for start in range(0, count, LANES):
        for d in range(0, frames.shape[1], LANES):
            transpose(columns, (d, start), columns.shape[1], square, (0, d))
        for lane in range(min(LANES, count - start)):
            copy_row(square, lane, frames, first + start + lane)


@helper
def transposed(rows: Floats) -> Floats:
    """(padded dim, padded count). Spare rows are zeros, and spare columns repeat the last."""
    count, dim = rows.shape
    columns = scratch(padded(dim), count)
    lay_across(rows, 0, count, scratch(LANES, dim), columns)
    return columns


@helper
def widened(matrix: Floats) -> Floats:
    """With zeros up to whole vectors across."""
    wide = scratch(len(matrix), matrix.shape[1])
    for row in range(len(matrix)):
        copy_row(matrix, row, wide, row)
    return wide


@kernel
def project(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`. If the matrix has one row more than that takes, it is a bias."""
    result = np.empty((len(rows), matrix.shape[1]), np.float32)
    project_into(result, 0, rows, widened(matrix), scratch(4 * LANES, matrix.shape[1]))
    return result


@plain
def project_into(result: Floats, first: int, rows: Floats, matrix: Floats, part: Floats) -> None:
    """The same, from row `first` on, for a widened matrix. `part` is scratch of its width."""
    has_bias = len(matrix) > rows.shape[1]
    for start in range(0, len(rows), len(part)):
        some = rows[start : start + len(part)]
        for row in range(len(some) if has_bias else 0):
            copy_row(matrix, len(matrix) - 1, part, row)
        multiply(part, some, matrix, has_bias)
        for row in range(len(some)):
            copy_row(part, row, result, first + start + row)
