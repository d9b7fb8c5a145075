"""The online learners of :mod:`nbopt.csdpp`.

- `base` is the estimators' base class. `state` allocates and reads a learner, whose types are in
  `kernel_types`.
- `stream_kernels` is the loop that predicts and learns each row.
- `costs` and `costs_kernels` turn a cost into label weights.
- `ridge_kernels` is online ridge regression.
- `pca_kernels` is online PCA of the labels, and `secular_kernels` solves its eigenproblem.
- `product_kernels` has matrix products whose bits do not depend on the batching.
- `usual_calls` lists the calls that `nbopt.precompile` makes.
"""
