"""A sound contract, for a provider named `fork` that tests/matrix/provider.cpp plays."""

SCHEMA = "fork::norm(Tensor input, Tensor result, Tensor weight, float epsilon) -> Tensor"
SWAPPED = "fork::norm(Tensor result, Tensor input, Tensor weight, float epsilon) -> Tensor"
CONTRACT = {
    "platform": "cpu",
    "implements": "rms_norm",
    "slot": 17,
    "library": {"distribution": "fork", "patterns": ["fork/_C*.so"]},
    "operator": "fork::norm",
    "dispatch_key": "CPU",
    "arguments": {"result": "out", "epsilon": "eps"},
    "requires": {"input": ["H <= 100"]},
    "returns": [{"same_as": "out"}],
    "schemas": [{"schema": SCHEMA}, {"schema": SWAPPED}],
}
