"""Offline and online k-submodular maximization.

- `offline` labels the items of one objective, by the rules and the polish of `offline_kernels`.
- `counts` does so when only some items may get a label.
- `online` is the learner's public class, and `online_kernels` plays its rounds.
- `game_kernels` solves one item's selection game, by Blackwell approachability.
- `usual_calls` makes the calls that `nbopt.precompile` compiles.
"""
