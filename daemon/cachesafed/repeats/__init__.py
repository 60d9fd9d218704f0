"""Repeats: replacing runs of lines that the model's context already holds by a reference to them.

A reference always names text that the model received literally. A `[REPEATED` result is never a source, so
references form no chains.
"""
