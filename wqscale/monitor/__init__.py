"""Summaries, trends, figures and the report."""
