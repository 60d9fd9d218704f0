"""Templates: groups of lines with one structure, their rare lines, and an exact description of the others.

`fields` splits lines at separators, `groups` partitions them into columns, `rarity` finds the lines that
differ within a column, and `description` prints what a group's omitted lines have in common.
None uses a word list.
"""
