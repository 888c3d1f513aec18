"""Sparrow search and the other optimisers."""
