"""The drivers of :mod:`nbopt.invariance`.

- `models` is the interface to a classifier. `estimators` adapts scikit-learn's, and `pytorch` a PyTorch
  module.
- `steps` takes a scikit-learn model apart, `smoothness` refuses one without a useful gradient, and
  `categories` handles its categorical columns.
- `inputs` checks the inputs, and `limits` reads the bounds on the perturbation and the groups of features.
- `boxes` and `boxes_kernels` linearise the model, and turn the linear programs' solutions into scores.
  `removal` scores groups that move to a baseline.
- `programs` drives the dual simplex method of `simplex_kernels` and `simplex_basis`.
- `masking` evaluates scores by masking features.
- `usual_calls` lists the calls that `nbopt.precompile` makes.
"""
