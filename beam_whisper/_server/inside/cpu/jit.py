"""Compiles small vector kernels with LLVM as the server starts, so installing needs no compiler.

A kernel is a Python function that runs once, to write the code: `Code.loop` becomes a loop, and
Python's own loops are unrolled.
"""

import contextlib
import ctypes
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import binding, ir
from torch import Tensor

Value = Any  # of llvmlite
LANES = 8
INT8, INT16, INT32, INT64 = map(ir.IntType, (8, 16, 32, 64))
FLOAT = ir.FloatType()
INTS, FLOATS = ir.VectorType(INT32, LANES), ir.VectorType(FLOAT, LANES)


def vector(element: ir.Type, lanes: int = LANES) -> ir.Type:
    return ir.VectorType(element, lanes)


class Code(ir.IRBuilder):
    @contextlib.contextmanager
    def loop(self, count: Value | int) -> Iterator[Value]:
        """Gives the index. It runs at least once."""
        before, body, after = self.block, self.append_basic_block(), self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        index = self.phi(INT64)
        yield index
        following = self.add(index, INT64(1))
        index.add_incoming(INT64(0), before)
        index.add_incoming(following, self.block)
        self.cbranch(self.icmp_signed("<", following, _index(count)), body, after)
        self.position_at_end(after)

    def at(self, array: Value, element: ir.Type, *steps: tuple[Value | int, int]) -> Value:
        """The address so many elements further on: an index times a stride, for each step."""
        for index, stride in steps:
            array = self.gep(array, [self.mul(_index(index), INT64(stride))], source_etype=element)
        return array

    def read(self, address: Value, kind: ir.Type) -> Value:
        return self.load(address, typ=kind, align=1)

    def write(self, address: Value, value: Value) -> None:
        self.store(value, address, align=1)

    def variable(self, first: Value) -> Value:
        """The address of a value that a loop changes. LLVM keeps it in a register."""
        with self.goto_block(self.function.entry_basic_block):
            self.position_at_start(self.block)
            address = self.alloca(first.type)
        self.store(first, address)
        return address

    def broadcast(self, scalar: Value) -> Value:
        lanes = self.insert_element(vector(scalar.type)(ir.Undefined), scalar, INT32(0))
        return self.shuffle_vector(lanes, lanes, INTS(0))

    def intrinsic(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        known = self.module.globals.get(f"llvm.{name}")
        return self.call(known or ir.Function(self.module, kind, f"llvm.{name}"), arguments)

    def prefetch(self, address: Value) -> None:
        self.intrinsic("prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))

    def multiply_add(self, a: Value, b: Value, c: Value) -> Value:
        return self.intrinsic(f"fmuladd.v{LANES}f32", FLOATS, a, b, c)


def compiled(kernel: Callable[..., None]) -> Callable[..., None]:
    """After `Code`, the kernel takes counts, annotated `int`, and the addresses of tensors.

    The result runs on the caller's thread, and lets go of the GIL. It checks no bounds.
    """
    _, *parameters = inspect.signature(kernel).parameters.values()
    kinds = [INT64 if each.annotation is int else ir.PointerType() for each in parameters]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), kinds), "kernel")
    code = Code(function.append_basic_block())
    kernel(code, *function.args)
    code.ret_void()
    engine = _optimised(function.module)
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(kinds))
    native = signature(engine.get_function_address("kernel"))
    native.engine = engine  # type: ignore[attr-defined]  # it owns the machine code
    return lambda *arguments: native(
        *(each.data_ptr() if isinstance(each, Tensor) else each for each in arguments)
    )


def _optimised(source: ir.Module) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), opt=3, jit=True
    )
    module = binding.parse_assembly(str(source))
    options = binding.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


def _index(value: Value | int) -> Value:
    return INT64(value) if isinstance(value, int) else value
