"""What nvcc makes of the NVIDIA kernels. No GPU is needed."""

from ..programs import (
    build,
    tool,
)


def test_nvidia_compiles_and_leaves_awq_to_its_provider(tmp_path):
    nvcc = tool("nvcc")
    build(tmp_path, WITH_CPU="OFF", WITH_NVIDIA="ON", CMAKE_CUDA_ARCHITECTURES="80-virtual",
          CMAKE_CUDA_COMPILER=nvcc, CMAKE_CUDA_FLAGS="--no-compress")  # fmt: skip
    library = (tmp_path / "lib/libopyard_nvidia.so").read_bytes()
    assert b"mma.sync" in library
    assert b"marlin" not in library.lower()
    assert b"WITH_LINKED=ON and install vLLM" in (tmp_path / "lib/libopyard.so").read_bytes()
