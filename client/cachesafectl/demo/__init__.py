"""Running a real harness in a temporary home directory, against a scripted provider on loopback.

Used by `cachesafectl demo`, the tests and the benchmarks. Only the provider is simulated.
"""
