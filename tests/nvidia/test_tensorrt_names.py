"""Every TensorRT and CUDA name that the camera uses, checked against NVIDIA's own bindings."""

import ast
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from cuda.bindings import runtime as real_cudart

from support import fake_gpu
from trapline_edge import runtime

VERSIONS = ["10.3.0", "10.13.3.9", "10.16.1.11", "11.4.0.106"]
SOURCES = [
    Path(runtime.__file__).with_name(f"{n}.py") for n in ("tensor_rt", "engine_builder", "cuda")
]
CLASSES = {
    "builder": "Builder",
    "network": "INetworkDefinition",
    "parser": "OnnxParser",
    "config": "IBuilderConfig",
    "profile": "IOptimizationProfile",
    "timing_cache": "ITimingCache",
    "runtime": "Runtime",
    "engine": "ICudaEngine",
    "context": "IExecutionContext",
}
DESCRIBE = """
import json, sys, tensorrt_bindings as trt
def describe(path):
    value = trt
    for part in path.split("."):
        value = getattr(value, part)
    return (value.__init__ if isinstance(value, type) else value).__doc__ or ""
print(json.dumps({path: describe(path) for path in sys.argv[1:]}))
"""


def uses(roots):
    """Each dotted name under one of the variables in `roots`, with its argument count if called."""
    found = {}
    for source in SOURCES:
        tree = ast.parse(source.read_text())
        calls = {node.func: len(node.args) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".call"):
                calls[node.args[0]] = len(node.args) - 1
            if isinstance(node, ast.Attribute):
                text = re.sub(r"^(self\._?)?(gpu\.)?", "", ast.unparse(node))
                root, _, rest = text.partition(".")
                if root in roots and re.fullmatch(r"[\w.]+", rest) and rest != "run":
                    found[f"{roots[root]}.{rest}".lstrip(".")] = calls.get(node)
    return found


def argument_counts(documentation):
    """What the signatures at the top of a binding's docstring accept, self aside."""
    counts = set()
    for signature in re.findall(
        r"^(?:\d+\. )?\w+\((.*?)\)(?: ->.*)?$", documentation, re.MULTILINE
    ):
        flat = re.sub(r"\[[^\]]*\]+|<[^>]*>|\([^)]*\)", "", signature)
        names = [
            each for each in flat.split(",") if each.strip() and "self" not in each.split(":")[0]
        ]
        counts |= set(range(sum("=" not in each for each in names), len(names) + 1))
    return counts


@pytest.fixture(scope="module", params=VERSIONS)
def describe(request, tool_cache):
    """The real bindings, over placeholder libraries that export what they link to."""
    folder = tool_cache / f"tensorrt-{request.param}"
    if not (folder / "ready").exists():
        install = ["pip", "install", "-q", "--no-deps", "--upgrade", "--target", folder]
        subprocess.run(
            [sys.executable, "-m", *install, f"tensorrt-cu12-bindings=={request.param}"], check=True
        )
        [module] = folder.glob("tensorrt_bindings/*.so")
        wanted = subprocess.check_output(["nm", "-D", "--undefined-only", module], text=True)
        symbols = re.findall(r" U ((?:create|get|init)[A-Z]\w+)$", wanted, re.MULTILINE)
        (folder / "stub.c").write_text(
            "".join(f"void *{n}(void) {{ return 0; }}\n" for n in symbols)
        )
        for library in ("nvinfer", "nvonnxparser", "nvinfer_plugin"):
            name = f"lib{library}.so.{request.param.split('.')[0]}"
            subprocess.run(["cc", "-shared", "-fPIC", "-o", name, "stub.c"], cwd=folder, check=True)
        (folder / "ready").touch()

    def describe(paths):
        environment = {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}
        command = [sys.executable, "-c", DESCRIBE, *paths]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return describe


def test_every_tensorrt_name_exists_and_takes_our_arguments(describe):
    used = uses({"trt": "", **CLASSES})
    used = {name: count for name, count in used.items() if not name.startswith("__version__.")}
    assert len(used) >= 28
    for name, documentation in describe([*used, "ITensor.shape"]).items():
        if used.get(name) is not None:
            assert used[name] in argument_counts(documentation), (name, documentation)


def test_the_stand_in_for_tensorrt_offers_nothing_that_the_real_one_lacks(describe):
    fake = fake_gpu.make_tensorrt(fake_gpu.Cudart())
    offered = [
        f"{name}.{member}"
        for name, value in vars(fake).items()
        if isinstance(value, type)
        for member in getattr(value, "__members__", vars(value))
        if not member.startswith("_")
    ]
    assert set(describe(offered)) == set(offered)
    assert set(uses(CLASSES)) <= set(offered)


def test_every_cuda_name_exists_and_takes_our_arguments():
    used = uses({"cudart": ""})
    assert len(used) >= 25
    for name, count in used.items():
        real = real_cudart
        for part in name.split("."):
            real = getattr(real, part)
        if count is not None:
            assert count in argument_counts(real.__doc__), name
            assert count == len(inspect.signature(getattr(fake_gpu.Cudart(), name)).parameters)
    for name in uses({"device": ""}):
        assert hasattr(real_cudart.cudaDeviceProp, name.split(".")[0])
