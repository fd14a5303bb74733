"""The kit for plugin authors. Our own tests, the demo and the benchmark use it too."""
