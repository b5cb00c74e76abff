import trtlab  # noqa: F401 (it switches ONNX Runtime's telemetry off, before any test loads that)

pytest_plugins = ["scripts.nbval_plugin", "scripts.failure_report", "scripts.gpu_workers"]
