"""Numerical building blocks that several papers share."""
