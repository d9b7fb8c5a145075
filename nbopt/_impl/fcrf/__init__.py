"""Factorial CRFs, built on `nbopt._impl.crf`.

- `joint` has the chains and the joint labels, which both models share.
- `closed` is the closed model, a linear chain over the joint labels.
- `open` is the open model. `recursions` drives its inference on one sequence, by `dense_kernels` and
  `dense_viterbi_kernels`, or by `marked_kernels`.
- `structures` holds a fitted model for `nbopt.kernels.fcrf`.
- `migrations` updates stored models.
- `usual_calls` lists the calls that `nbopt.precompile` makes.
"""
