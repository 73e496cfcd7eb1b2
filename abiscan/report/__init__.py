"""Findings to text, JSON and the CI formats."""
