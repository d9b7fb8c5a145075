"""Drivers and estimators of :mod:`nbopt.fmeasure`.

- `decisions` finds the set with the largest expected F among independent items. `decisions_kernels` narrows
  down its size, and `quadrature_kernels` computes the expected F.
- `row_limits` and `row_limits_kernels` decode for macro and micro F under limits on each row.
- `joint` and `joint_kernels` are the general F-measure maximizer, for dependent labels.
- `thresholds` and `thresholds_kernels` find the threshold with the largest empirical F.
- `classifier` is `FMeasureClassifier`, and `scorers` fits and calls the classifiers that it wraps. `rules`
  chooses how their scores become predictions, and `calibration` turns scores into probabilities.
- `smooth` is `SmoothFClassifier`. `targets` reads the two classes of both.
- `usual_calls` lists the calls that `nbopt.precompile` makes.
"""
