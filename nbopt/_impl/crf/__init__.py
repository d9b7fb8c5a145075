"""What the conditional random fields of `nbopt.hocrf` and `nbopt.fcrf` share.

- `base` is the estimators' base class, with `settings` for its options, `weights` for its named weights
  and `fitted` for its read-only attributes. `tagger` holds what prediction derives from a fit.
- `inputs`, `vocabulary` and `labels` encode X and y, whose types are in `typing`. `tags` reads chunk tags.
- `patterns` selects the label patterns, and `automata` compiles them to the types in `kernel_types`.
- `linear` maps attributes to label scores, and `training` is the likelihood.
- `graph` is the interface to inference, and `chain` implements it for a linear chain, with `scaled_kernels`,
  `log_space_kernels`, `viterbi_kernels` and `n_best`.
"""
