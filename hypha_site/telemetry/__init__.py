"""Traces and metrics, both read from what runs have already recorded."""
