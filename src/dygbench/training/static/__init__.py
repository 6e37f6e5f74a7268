"""The GPU engine: each step of a stack of trials is one CUDA graph over the layers' definitions."""
