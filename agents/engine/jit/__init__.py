"""The JIT runtime: kernels run interpreted until compilation is cheaper."""
