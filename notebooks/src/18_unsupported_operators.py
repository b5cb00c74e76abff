# %% [markdown]
# # 18 · Unsupported operators
#
# A colleague sends you a model. It runs well in ONNX Runtime, but TensorRT says `Plugin not found`.
# The first search result tells you to write a plugin, in C++ and CUDA. That is a week's work, and
# you can nearly always avoid it.
#
# **In 30 minutes you will:**
#
# - find the operators that TensorRT doesn't support, and export the model without them
# - rewrite a graph with onnx-graphsurgeon, and catch a rewrite that is silently wrong
# - build a network layer by layer with the network definition API, without ONNX
# - use a plugin, and fix a plan that then fails to load

# %%
import subprocess
import sys

import numpy as np
import onnx
import onnx_graphsurgeon as gs

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.operators import Table, diagrams, figures, props, relative_error, weights_of

trtlab.begin("18_unsupported_operators")

# %%
diagrams.flow(
    "Four solutions: stop at the first one that works",
    {
        "1 export again": "Minutes. You need the original model.",
        "2 rewrite the graph": "An hour. You need only the file.",
        "3 add the layers": "A day. Only TensorRT can run the result.",
        "4 use a plugin": "You must deploy it with the plan.",
    },
)

# %% [markdown]
# Those are the four solutions, with the cheapest first. We will try each in turn.
#
# ## A model that won't parse
#
# Here is what your colleague did. ONNX Runtime can save a model after optimizing it, and an
# optimized model sounds like a good thing to share. Some export tools have an option that does the
# same.

# %% tags=["nbval-check-output"]
import onnxruntime as ort


def saved_by_ort(level: ort.GraphOptimizationLevel) -> onnx.ModelProto:
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(trtlab.scratch_folder() / "optimized.onnx")
    ort.InferenceSession(trtlab.DIGIT_MODEL, options, ["CPUExecutionProvider"])
    return onnx.load(options.optimized_model_filepath)


theirs = saved_by_ort(ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
print(
    *sorted({f"{node.op_type:10} domain {node.domain!r}" for node in theirs.graph.node}), sep="\n"
)

# %% [markdown]
# An operator's **domain** says who defined it. The empty domain holds the standard ONNX operators.
# `FusedConv` is one of Microsoft's **contrib operators**: a convolution and its activation function
# in one node.
#
# **Predict:** TensorRT fuses those two operations as well. Will its parser accept the node?

# %% tags=["words-vary"]
# %%needs builder
trt, logger = trtlab.tensorrt(), trtlab.logger()
builder = trt.Builder(logger)


def refusal(model: onnx.ModelProto) -> str | None:
    """The first operator that the parser refuses, as in lesson 01."""
    network = builder.create_network(trtlab.network_flags())
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(model.SerializeToString()):
        return model.graph.node[parser.get_error(0).node()].op_type


refused = refusal(theirs)
assert refused == "FusedConv"
print("It refuses", refused)

# %% [markdown]
# No. The parser looks up each operator by name in
# [its list of supported operators](https://github.com/onnx/onnx-tensorrt/blob/main/docs/operators.md),
# which covers most of the standard domain. TensorRT 8.6 also stops at the first unsupported node.
# So before you start work on one operator, find out how many others there are.
#
# ### Exercise: count the non-standard operators


# %%
def foreign_operators(graph: onnx.GraphProto) -> dict[str, int]:
    """Count, by op_type, the nodes whose domain is not the standard one: "" or "ai.onnx".

    `If` and `Loop` nodes contain subgraphs. Count their nodes too, at any depth. Each item of
    `node.attribute` has a graph, `.g`, which is empty if that attribute is not a subgraph.
    """
    ...


exercise("operators.foreign_operators").check(foreign_operators)

# %% [markdown]
# ## 1. Export again
#
# First ask where the node came from.
#
# | The node is | Export again with |
# |:--|:--|
# | in the domain `com.microsoft` | ONNX Runtime's optimizations turned off, or at their basic level |
# | newer than your TensorRT, as `Gelu` (opset 20) is for 8.6 | an older opset, in which the exporter writes it as several simpler nodes |
# | preprocessing or postprocessing, such as image decoding or `Unique` | that step left out. Do it in your own code. |

# %%
# %%needs builder
assert refusal(saved_by_ort(ort.GraphOptimizationLevel.ORT_ENABLE_BASIC)) is None
print("At the basic level, it parses. TensorRT will do its own fusing.")

# %% [markdown]
# (TensorRT 8.6 warns about INT64 here and below. As in lesson 01, that is harmless.)
#
# ## 2. Rewrite the graph
#
# Suppose that you have only the ONNX file. In lesson 01 we edited a list of nodes by hand. NVIDIA's
# **onnx-graphsurgeon** makes that easier: it gives you nodes and tensors as objects that point to
# each other.

# %% tags=["nbval-check-output"]
node = gs.import_onnx(theirs).nodes[0]
print(node.op, "reads", [x.name for x in node.inputs], "and writes", node.outputs[0].name)
print("activation:", node.attrs["activation"], "| pads:", node.attrs["pads"])

# %% [markdown]
# ### Break it
#
# Those inputs and attributes look just like a `Conv`'s. So the quick fix is to rename each node,
# and delete the one attribute that a `Conv` doesn't have. **Predict:** which check will reject the
# result?

# %% tags=["nbval-check-output"]
graph = gs.import_onnx(theirs)
for node in graph.nodes:
    if node.op == "FusedConv":
        node.op, node.domain = "Conv", ""
        del node.attrs["activation"]
renamed = gs.export_onnx(graph)
onnx.checker.check_model(renamed, full_check=True)
print("ONNX's checker passes it.")

# %%
# %%needs builder
assert refusal(renamed) is None
print("And so does TensorRT's parser.")

# %% [markdown]
# Neither check rejects it, although we have thrown away four ReLUs. The correct rewrite replaces
# each node with *two*. The second must write the old node's output tensor, so that the nodes which
# read that tensor stay connected.

# %%
figures.splice()

# %%
graph = gs.import_onnx(theirs)
for node in [node for node in graph.nodes if node.op == "FusedConv"]:
    assert len(node.inputs) <= 3 and "activation_params" not in node.attrs  # kinds we don't handle
    activation, y = node.attrs.pop("activation"), node.outputs[0]
    between = gs.Variable(f"{y.name}.before_{activation}")  # each tensor needs its own name
    node.outputs.clear()  # disconnect the old node
    graph.nodes.append(gs.Node("Conv", attrs=node.attrs, inputs=node.inputs[:], outputs=[between]))
    graph.nodes.append(gs.Node(activation, inputs=[between], outputs=[y]))

graph.cleanup()  # removes each node that no output depends on
graph.toposort()  # sorts topologically: each node comes after those that write its inputs
rewritten = gs.export_onnx(graph)

# %% [markdown]
# So a graph can parse and still be wrong. After every rewrite, compare its outputs with those of
# the original model.

# %% tags=["nbval-check-output"]
test = trtlab.load_digits()
images, labels = test.images[:100], test.labels[:100]
expected, rows = trtlab.Reference(theirs)(images)["logits"], []
for name, model in {"renamed": renamed, "rewritten": rewritten}.items():
    got = trtlab.Reference(model)(images)["logits"]
    rows.append([name, f"{relative_error(got, expected):.0%}", (got.argmax(1) == labels).sum()])
Table(["graph", "relative error", "correct, of 100"], rows, "ONNX Runtime, CPU")

# %%
# %%needs gpu
quick = trtlab.Settings(optimization_level=1)
with trtlab.Runner(trtlab.build(rewritten, {"image": images.shape}, settings=quick)) as runner:
    error = relative_error(runner(images)["logits"], expected)
assert error < 0.01
print(f"The rewritten model's engine is {error:.2%} off your colleague's file.")

# %% [markdown]
# ### Exercise: decompose an operator
#
# ONNX Runtime has another fused operator, which it uses in transformers. Its replacement needs a
# constant as a node's input, which you create with `gs.Constant(name, array)`.


# %%
def expand_quick_gelu(graph: "gs.Graph") -> "gs.Graph":
    """Replace each QuickGelu node, which computes x * Sigmoid(alpha * x), with standard nodes.

    x is float32. `alpha` is in the node's attrs, and is 1.702 if it is missing. Return the graph,
    cleaned up and topologically sorted.
    """
    ...


exercise("operators.expand_quick_gelu").check(expand_quick_gelu)

# %% [markdown]
# ## 3. Add the layers yourself
#
# The parser only calls the network's `add_` methods, and you can call them too. They are TensorRT's
# **network definition API**. Use it for a model that no exporter can write. Each method takes
# tensors and returns a **layer**. You set the layer's options, and pass its output to the next
# method.
#
# Here is the whole digit model. A convolution takes its input, the number of filters, their size,
# the weights and the bias. The **stride** is how many pixels a window moves at each step, and
# **padding** is a border of zeros.
#
# The weights are NumPy arrays. For your own ONNX file, call `onnx.numpy_helper.to_array` on each
# item of `model.graph.initializer`. TensorRT doesn't copy the arrays, so keep them alive until the
# build has finished.

# %%
# %%needs builder
w = weights_of(trtlab.DIGIT_MODEL)  # NumPy arrays, by name. Keep them until the build is over.
network = builder.create_network(trtlab.network_flags())
x = network.add_input("image", trt.float32, (100, 1, 28, 28))

for n in (1, 2, 3, 4):
    weight, bias = w[f"conv{n}.weight"], w[f"conv{n}.bias"]
    conv = network.add_convolution_nd(x, len(weight), (3, 3), weight, bias)
    conv.padding_nd = (1, 1)
    x = network.add_activation(conv.get_output(0), trt.ActivationType.RELU).get_output(0)
    if n % 2 == 0:
        pool = network.add_pooling_nd(x, trt.PoolingType.MAX, (2, 2))
        pool.stride_nd = (2, 2)  # PyTorch would take the window's size. Never rely on a default.
        x = pool.get_output(0)
    print(f"after block {n}: {tuple(x.shape)}")

flatten = network.add_shuffle(x)  # a shuffle reshapes, transposes, or both
flatten.reshape_dims = (0, -1)  # 0 keeps that axis as it is

# %% [markdown]
# TensorRT infers each shape as you add the layer, so print the shapes: a forgotten option shows
# there first. The last layer is the `Gemm` of lesson 01, written as a matrix multiplication and an
# addition. Then we mark the network's output.

# %%
# %%needs builder
weight = network.add_constant(w["dense.weight"].shape, w["dense.weight"]).get_output(0)
bias = network.add_constant((1, 10), w["dense.bias"]).get_output(0)  # as many axes as the product
as_it_is, turned = trt.MatrixOperation.NONE, trt.MatrixOperation.TRANSPOSE
product = network.add_matrix_multiply(flatten.get_output(0), as_it_is, weight, turned)
total = network.add_elementwise(product.get_output(0), bias, trt.ElementWiseOperation.SUM)

total.get_output(0).name = "logits"
network.mark_output(total.get_output(0))
print(network.num_layers, "layers, and the logits are", tuple(network.get_output(0).shape))

# %%
# %%needs gpu
config = builder.create_builder_config()
config.builder_optimization_level = 1
plan = builder.build_serialized_network(network, config)
assert plan is not None, "The build failed. TensorRT has logged the reason above."
with trtlab.Runner(trtlab.Plan(bytes(plan))) as runner:
    error = relative_error(runner(images)["logits"], expected)
assert error < 0.01
print(f"The engine that we made by hand is {error:.2%} off.")

# %% [markdown]
# You can also combine the two methods: parse the part of the model that is supported, and add
# layers to the same network. No other runtime can run the result, so save the original model's
# outputs to compare with.
#
# ### Exercise: add a downsampling block


# %%
def add_downsample(
    network: "trt.INetworkDefinition", x: "trt.ITensor", weight: np.ndarray, bias: np.ndarray
) -> "trt.ITensor":
    """Add a convolution of stride 2, then a ReLU, and return the ReLU's output.

    `weight` is filters x channels x k x k, with k odd. Pad each side by k // 2.
    """
    ...


exercise("operators.add_downsample").check(add_downsample)

# %% [markdown]
# ## 4. Use a plugin
#
# Some operations can't be written efficiently with TensorRT's layers. One is **RoiAlign**, which
# many detectors use. It crops boxes (regions of interest) from an image, and resamples each to the
# same size.

# %%
feed = props.page_of_digits()
crops = trtlab.Reference(props.cutter())(feed)["crops"]
figures.crops("What RoiAlign does", feed, crops, "ONNX Runtime, CPU")

# %% [markdown]
# A **plugin** is a custom layer, whose GPU code is in a library outside TensorRT's core. TensorRT
# comes with dozens. Each is listed in the process's **plugin registry** under a name and a version,
# with the settings that it takes, which are called its **fields**.
#
# TensorRT-RTX doesn't have that collection, so there the plugin cells show recordings. Its version
# 1.7 does list `ROIAlign_TRT`, but in our test its parser still refused a `RoiAlign` node.

# %% tags=["words-vary"]
# %%needs plugins
assert trt.init_libnvinfer_plugins(logger, "")  # puts the standard plugins in the registry
registry = trt.get_plugin_registry()
creators = getattr(registry, "all_creators", None) or registry.plugin_creator_list  # 10, or 8.6
ours = max((c for c in creators if c.name == "ROIAlign_TRT"), key=lambda c: c.plugin_version)
print(f"{len(creators)} are registered. Version {ours.plugin_version} of {ours.name} takes:")
print(*(field.name for field in ours.field_names))

# %% [markdown]
# To use a plugin, give a node the plugin's name as its operator, and the fields as its attributes.
# That explains `Plugin not found`: the parser didn't know `FusedConv`, so it looked for a plugin of
# that name. (For the standard `RoiAlign` operator, the parser uses this plugin automatically. So a
# plan may contain a plugin that you never chose.)

# %%
# %%needs plugins
graph = gs.import_onnx(props.cutter())
(node,) = graph.nodes
node.op = "ROIAlign_TRT"
node.attrs["plugin_version"] = ours.plugin_version
node.attrs["coordinate_transformation_mode"] = 1  # the plugin's number for ONNX's "half_pixel"
node.attrs["mode"] = 1  # and for "avg"
node.inputs[2].values = np.zeros(3, np.int32)  # each box's page. It takes no INT64.

network = builder.create_network(trtlab.network_flags())
parser = trt.OnnxParser(network, logger)
assert parser.parse(gs.export_onnx(graph).SerializeToString())
config = builder.create_builder_config()
config.set_tactic_sources(0)  # or 8.6 would start cuDNN, which this plugin doesn't use
built = builder.build_serialized_network(network, config)
assert built is not None, "The build failed. TensorRT has logged the reason above."
plan = bytes(built)

with trtlab.Runner(trtlab.Plan(plan)) as runner:
    got = runner(feed)["crops"]
trtlab.assert_close(got, crops, rtol=0, atol=0.001)
figures.crops("The plugin's crops match", feed, got)

# %% [markdown]
# A field is only a number, and the plugin's README gives its meaning. The widget uses ONNX Runtime
# to show the effect of a wrong number. It starts with `coordinate_transformation_mode` at 0, which
# moves each box by half a pixel. **Predict:** will the digit model still classify the crops as 3, 3
# and 5?

# %%
figures.fields_panel()

# %% [markdown]
# It does, so a test of the labels alone would pass. Compare the values too. `spatial_scale`
# multiplies each box's coordinates: see how wrong it must be before a label changes.
#
# ### Break it: deploy the plan
#
# **Predict:** the plan has just run. Will it load in a new process on the same machine?


# %% tags=["words-vary"]
# %%needs plugins
def loads(first: str = "") -> bool:
    script = f"""import sys, tensorrt as trt
logger = trt.Logger(trt.Logger.ERROR)
{first}
runtime = trt.Runtime(logger)
sys.exit(runtime.deserialize_cuda_engine(sys.stdin.buffer.read()) is None)"""
    done = subprocess.run([sys.executable, "-c", script], input=plan, capture_output=True)
    print((done.stdout + done.stderr).decode(errors="replace"), end="")
    return done.returncode == 0


assert not loads()

# %% [markdown]
# No. The plan contains the plugin's name and fields, but not its code. This notebook's registry has
# the plugin, but a new process starts with an empty registry. The ONNX parser registers the
# standard plugins for you, so you first meet this error in a program that loads a plan and parses
# nothing. The fix is one line, before `deserialize_cuda_engine`.

# %%
# %%needs plugins
assert loads('trt.init_libnvinfer_plugins(logger, "")')
print("Now it loads.")

# %% [markdown]
# `trtlab.Runner` makes that call for you. For a third-party plugin, first load its library with
# `ctypes.CDLL`, and deploy that library with the plan.
#
# ## If none of these is enough
#
# - **To write your own plugin,** start from NVIDIA's
#   [python_plugin sample](https://github.com/NVIDIA/TensorRT/tree/main/samples/python/python_plugin).
#   From TensorRT 10 on, you can write one in Python. We have not run that sample.
# - **If a model parses and then fails to build,** the error may not name a node.
#   [Polygraphy](https://github.com/NVIDIA/TensorRT/tree/main/tools/Polygraphy)'s `debug reduce`
#   shrinks the model until only a few failing nodes are left. Then try the four solutions on those.
#
# ## Key points
#
# - `Plugin not found` means an unsupported operator. Look at its domain, and at the opset.
# - Export again if you can. Otherwise, rewrite the graph with onnx-graphsurgeon. The network
#   definition API and plugins come last.
# - A wrong rewrite parses just as a correct one does. Compare its outputs with the original
#   model's.
# - A plan doesn't contain its plugins' code. Call `init_libnvinfer_plugins` before you deserialize
#   it.

# %% [markdown]
# Previous: [17 PyTorch](17_pytorch.ipynb) ·
# Next: [19 Detection](19_detection.ipynb) ·
# [Course map](00_start_here.ipynb)
