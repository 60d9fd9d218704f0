"""Selectors return the indexes of the lines to show, best first. `ranking.py` orders them."""
