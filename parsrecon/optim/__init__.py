"""Iterative solvers and proximal maps."""
