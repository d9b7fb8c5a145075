"""Double greedy on the integer lattice.

- `double_greedy` chooses a rule, and runs the pass and the polish of `double_greedy_kernels` in slices.
- `rule_kernels` has the rules that choose one coordinate's level, and `sampling_kernels` the draws that Soma
  and Yoshida's rule needs.
- `budget` spends a total budget, by the threshold greedy and the transfers of `budget_kernels`.
- `line_search_kernels` restricts an objective to one coordinate, and searches along it.
- `usual_calls` makes the calls that `nbopt.precompile` compiles.
"""
