"""Learning and portfolios under conditional value at risk: the code behind :mod:`nbopt.cvar`."""
