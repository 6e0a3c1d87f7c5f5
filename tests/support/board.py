"""Fixtures for the simulated board."""
