"""Simulates a logged session under another policy, to estimate what it would have cost."""
