"""Pure functions that cut a tool result: `stock` is the harness's head-and-tail cut, `guided` is cachesafe's.

A guided cut parses the result (`body`) and classifies it (`classifier`). The package for that kind,
`document` or `output`, renders an `excerpt`. The `notice` states what is omitted, and includes the call that
reads it (`retrieval`).
"""
