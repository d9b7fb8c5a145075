"""What `nbopt.torch` needs. Only `crf` and `tail` import PyTorch.

- `crf` is the layer, and `likelihood` its arithmetic on arrays, built on `nbopt._impl.crf`, with
  `likelihood_kernels`.
- `tail` is `cvar`.
- `usual_calls` lists the calls that `nbopt.precompile` makes.
"""
