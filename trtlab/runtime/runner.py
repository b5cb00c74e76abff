"""Running an engine on NumPy arrays or GPU arrays, with the TensorRT calls of lesson 02."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from trtlab.builder.plans import Plan, load_plan
from trtlab.builder.profiles import Shape, choose_profile, require_inside
from trtlab.errors import GpuError, ShapeError, UsageError
from trtlab.files.reading import PathLike
from trtlab.files.text import comma_list
from trtlab.graph.batching import Data, run_in_batches
from trtlab.graph.feeds import Inputs, check_feed, check_shape, name_inputs
from trtlab.machine.editions import live_source
from trtlab.machine.gpu import cuda, cuda_error, on_gpu
from trtlab.machine.log import Log, listening
from trtlab.runtime.buffers import Buffer, make_allocator
from trtlab.runtime.cuda_graph import CudaGraph
from trtlab.runtime.engines import deserialize, engine_profiles, engine_tensors
from trtlab.runtime.gpu_arrays import GpuArray, Pool, view_of
from trtlab.samples.arrays import Array

_ALIGNMENT_BYTES = 256
"""TensorRT's kernels require every tensor's address to be a multiple of this."""


def _try_call(log: Log, call: Callable[..., Any], *arguments: Any) -> Any:
    """Make a TensorRT call and return its result. If it raises, log the error and return None.

    For the same failure, some editions raise an exception and others return None or False.
    """
    try:
        return call(*arguments)
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        log.errors.append(str(error))
        return None


class Runner:
    """Runs a Plan or a plan file on the GPU. Call it with NumPy arrays to get a dict of outputs.

    Given GPU arrays, such as PyTorch tensors, it returns GpuArrays and copies nothing to the host.
    It first waits for all work on the GPU, since such arrays may not say which stream writes them.

    Any thread may call it, and calls run one at a time. With `cuda_graph`, a call with NumPy arrays
    is recorded as a CUDA graph, and replayed while the shapes stay the same. A plan that was built
    for a DLA runs on core `dla_core`. Raises PlanError if the plan can't be loaded,
    UnavailableError if there is no GPU, and ShapeError for inputs that don't fit.
    """

    def __init__(
        self, plan: Plan | PathLike, *, cuda_graph: bool = False, dla_core: int | None = None
    ) -> None:
        plan = plan if isinstance(plan, Plan) else load_plan(plan)
        self.engine = deserialize(plan, dla_core)
        self.source = f"{live_source()}, live"
        self.profiles = engine_profiles(self.engine, plan.origin)
        self.profile = 0
        inputs, outputs = engine_tensors(self.engine)
        self._inputs = {spec.name: Buffer(spec.dtype) for spec in inputs}
        self._shape_inputs = [spec.name for spec in inputs if spec.shape_input]
        self._outputs = {spec.name: Buffer(spec.dtype) for spec in outputs}
        # An engine may narrow INT64 to INT32, or fix an axis that its profiles never vary.
        # Callers still use the types and shapes that the model declares.
        declared = (*plan.origin.inputs, *plan.origin.outputs) if plan.origin else ()
        specs = {spec.name: spec for spec in declared}
        self.inputs = tuple(specs.get(spec.name, spec) for spec in inputs)
        self.outputs = tuple(replace(s, dtype=specs.get(s.name, s).dtype) for s in outputs)
        self._declared = [specs.get(spec.name, spec) for spec in outputs]
        self._use_graph = cuda_graph
        self._graph: CudaGraph | None = None
        self._allocators: dict[str, Any] = {}
        self._signature: object = None
        self._pool = Pool()
        self._lock = threading.RLock()
        with on_gpu(), listening() as log:
            self.stream = cuda().Stream()
            self.context = _try_call(log, self.engine.create_execution_context)
        if self.context is None:
            if log.out_of_memory:
                raise cuda_error(MemoryError("out of memory for an execution context"))
            raise GpuError(f"TensorRT could not create an execution context.{log.quote()}")

    def __call__(self, inputs: Inputs | Any, profile: int | None = None) -> dict[str, Any]:
        """Run the engine on `inputs`, and return its outputs by name, as new arrays.

        `inputs` is a dict of arrays by name, or one array for an engine with one input. `profile`
        is the index of an optimization profile. By default, it is chosen from the input shapes.
        """
        with self._lock, on_gpu():
            self._require_open()
            if views := self._gpu_inputs(inputs):
                return self._call_on_gpu(views, profile)
            self._stage(inputs, profile)
            if self._use_graph and not self._allocators:
                self._graph = self._graph or CudaGraph(self.stream, self._enqueue_all)
                self._graph.launch()
            else:
                self._enqueue_all()
            self.stream.synchronize()
            return {s.name: self._outputs[s.name].host.astype(s.dtype) for s in self.outputs}

    def run_all(self, samples: Data, batch_size: int = 50) -> dict[str, Array]:
        """Run any number of samples in batches, and return the joined outputs by name."""
        return run_in_batches(self, self.inputs, self._declared, samples, batch_size)

    @contextmanager
    def staged(self, inputs: Inputs, profile: int | None = None) -> Iterator[None]:
        """Copy `inputs` to pinned memory, so that a `with` block can run a call step by step.

        Inside the block, call `upload`, `compute` and `download`. Other threads can't use the
        runner until the block ends. Leaving the block waits for the stream.
        """
        with self._lock, on_gpu():
            self._require_open()
            self._stage(inputs, profile)
            try:
                yield
            finally:
                self.stream.synchronize()

    def upload(self) -> None:
        """Enqueue the copy of the inputs to the GPU. Call it inside `with runner.staged(...)`."""
        for buffer in self._inputs.values():
            cuda().memcpy_htod_async(buffer.device, buffer.bytes, self.stream)

    def compute(self) -> None:
        """Enqueue one run of the engine. Call it inside `with runner.staged(...)`.

        Raises GpuError if TensorRT can't run the engine.
        """
        try:
            if self.context.execute_async_v3(self.stream.handle):
                return
            why = "See its log above for the reason."
        except (RuntimeError, ValueError) as error:  # `_try_call` would add time to a timed call
            why = f"The error was: {error}"
        raise GpuError(f"TensorRT could not run the engine. {why}")

    def download(self) -> None:
        """Enqueue the copy of the outputs to the host. Call it inside `with runner.staged(...)`."""
        for buffer in self._outputs.values():
            cuda().memcpy_dtoh_async(buffer.bytes, buffer.device, self.stream)

    def _require_open(self) -> None:
        if self.context is None:
            raise UsageError("This runner is closed. Make a new one.")

    def _enqueue_all(self) -> None:
        self.upload()
        self.compute()
        self.download()

    def _gpu_inputs(self, inputs: Any) -> dict[str, GpuArray]:
        """Return the inputs as GpuArrays if they are on the GPU, and otherwise an empty dict."""
        if isinstance(inputs, np.ndarray):
            return {}
        feed = name_inputs(inputs, self.inputs, (object,))
        views = {name: view for name, value in feed.items() if (view := view_of(name, value))}
        if views and self._shape_inputs:
            raise ShapeError(
                f"{self._shape_inputs[0]} is a shape input, which TensorRT reads on the host. "
                "Give all of this engine's inputs as NumPy arrays."
            )
        if views and len(views) < len(feed):
            others = comma_list(sorted(feed.keys() - views))
            raise ShapeError(
                f"{comma_list(views)} is on the GPU, but {others} is not. "
                "Put all the inputs on the GPU, or all on the host."
            )
        return views

    def _call_on_gpu(self, views: dict[str, GpuArray], profile: int | None) -> dict[str, Any]:
        """Run the engine on inputs that are on the GPU, and return the outputs as GpuArrays."""
        driver, context, stream = cuda(), self.context, self.stream
        signature = ["gpu", profile, *((name, v.shape, v.dtype) for name, v in views.items())]
        if signature != self._signature:
            self._check_gpu_inputs(views)
            self._bind({name: view.shape for name, view in views.items()}, profile, {})
            self._signature = signature
        # Wait until the inputs are written, and nothing reads the memory that the pool will reuse.
        driver.Context.synchronize()
        for name, view in views.items():
            address = view.address
            if address % _ALIGNMENT_BYTES or not address:  # a slice, or an empty array
                address = int(self._inputs[name].device)
                driver.memcpy_dtod_async(address, view.address, view.nbytes, stream)
            context.set_tensor_address(name, address)
        results = {}
        for name, buffer in self._outputs.items():
            if name not in self._allocators:
                results[name] = self._pool.empty_like(buffer.host)
                context.set_tensor_address(name, results[name].address)
        self.compute()
        for name in self._allocators:  # only now is its size known
            buffer = self._outputs[name]
            result = results[name] = self._pool.empty_like(buffer.host)
            driver.memcpy_dtod_async(result.address, buffer.device, result.nbytes, stream)
        stream.synchronize()
        return {name: results[name] for name in self._outputs}

    def _check_gpu_inputs(self, views: dict[str, GpuArray]) -> None:
        for spec in self.inputs:
            view, dtype = views[spec.name], self._inputs[spec.name].host.dtype
            if view.dtype.str[1:] != dtype.str[1:]:  # BF16 has no byte order in the interface
                raise ShapeError(
                    f"{spec.name} is {view.dtype}, but the engine takes {dtype}. "
                    f"Convert it on the GPU, for example with .to(torch.{dtype})."
                )
            check_shape(spec, view.shape)

    def _stage(self, inputs: Inputs, profile: int | None) -> None:
        """Copy the inputs to pinned memory. They are checked when their shapes or types change."""
        feed = name_inputs(inputs, self.inputs)
        values = {name: tuple(feed[name].ravel().tolist()) for name in self._shape_inputs}
        signature = [profile, values, *((name, x.shape, x.dtype) for name, x in feed.items())]
        if signature != self._signature:
            check_feed(feed, self.inputs)
            self._bind({name: array.shape for name, array in feed.items()}, profile, values)
            self._signature = signature
        for name, buffer in self._inputs.items():
            buffer.host[...] = array = feed[name]
            if array.dtype == np.int64 != buffer.host.dtype and (buffer.host != array).any():
                raise ShapeError(
                    f"{name} has values outside INT32's range, and this TensorRT has no INT64. "
                    "Use TensorRT 10 or later."
                )

    def _bind(
        self, shapes: dict[str, Shape], profile: int | None, values: dict[str, Shape]
    ) -> None:
        """Give the execution context its profile, its input shapes and every tensor's address.

        `values` holds the values of each shape input.
        """
        index = choose_profile(self.profiles, shapes | values) if profile is None else profile
        require_inside(self.profiles, index, shapes | values)
        self._forget_binding()
        context = self.context
        with listening() as log:
            if index != self.profile:
                if not _try_call(
                    log, context.set_optimization_profile_async, index, self.stream.handle
                ):
                    raise GpuError(f"TensorRT could not switch to profile {index}.{log.quote()}")
                self.profile = index
            accepted = [_try_call(log, context.set_input_shape, *given) for given in shapes.items()]
            for name, numbers in values.items():  # TensorRT reads these to find the output shapes
                (buffer := self._inputs[name]).reshape(shapes[name])
                buffer.host[...] = np.reshape(numbers, shapes[name])
                address = buffer.host.ctypes.data
                accepted.append(_try_call(log, context.set_tensor_address, name, address))
            output_shapes = {n: _try_call(log, context.get_tensor_shape, n) for n in self._outputs}
            if log.errors or not all(accepted):
                raise ShapeError(
                    f"The input shapes {shapes | values} don't fit together.{log.quote()}"
                )
            shapes |= {name: tuple(shape) for name, shape in output_shapes.items()}
            for name, buffer in (*self._inputs.items(), *self._outputs.items()):
                if name in values:
                    continue
                if -1 in shapes[name]:
                    allocator = self._allocators.setdefault(name, make_allocator(buffer))
                    placed = _try_call(log, context.set_output_allocator, name, allocator)
                else:
                    buffer.reshape(shapes[name])
                    placed = _try_call(log, context.set_tensor_address, name, int(buffer.device))
                if not placed:
                    raise GpuError(f"TensorRT refused the memory for {name}.{log.quote()}")

    def _forget_binding(self) -> None:
        self.stream.synchronize()  # an interrupted call may have left work that uses the buffers
        if self._graph:
            self._graph.free()
        self._graph = self._signature = None

    def close(self) -> None:
        """Release the runner's GPU memory. The runner can't be called after this."""
        if getattr(self, "context", None) is None:
            return
        with self._lock, on_gpu():
            if self.context is not None:
                self._forget_binding()
                self.context = None
                self.engine = self.stream = None
                self._pool.free()
                for buffer in (*self._inputs.values(), *self._outputs.values()):
                    buffer.free()

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        with suppress(Exception):  # the interpreter may be shutting down
            self.close()
