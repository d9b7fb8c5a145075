"""The built-in objectives, and what every submodular solver does with an objective.

- `objectives` holds the built-in ones, and `function` wraps a plain Python function.
- `types` states the methods of an objective, and `protocol` checks an instance. `checked_fields` marks a
  built-in one as checked, and `trials` runs a user's methods in Python before they are compiled.
- `point` evaluates gains and moves at a point, and `greedy` extends one by lazy greedy, within what
  `limits_kernels` says is left.
- `witnesses` searches for counterexamples to monotonicity or submodularity.
- `usual_calls` makes the calls that `nbopt.precompile` compiles.
"""
