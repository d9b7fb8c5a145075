"""The online learners of :mod:`nbopt.csdpp`.

- `base` is the estimators' base class. `state` allocates and reads a learner, whose types are in
  `kernel_types`.
- `rows` and `rows_kernels` check a batch and pack it for the kernels.
- `costs` and `costs_kernels` turn a cost into label weights.
- `stream_kernels` is the loop of the exact solver, `ridge_kernels` its regression, and `penalty_kernels` its
  penalties.
- `diagonal_kernels` is the diagonal solver, and `diagonal` grows its arrays.
- `pca_kernels` is online PCA of the labels, and `secular_kernels` solves its eigenproblem.
- `product_kernels` has matrix products whose bits do not depend on the batching.
- `migrations` updates stored models.
- `usual_calls` lists the calls that `nbopt.precompile` makes.
"""
