"""Analyses the cost and cache drops of sessions, and renders the result as text or HTML."""
