"""Portfolios under CVaR: their limits, their linear program and its solver."""
