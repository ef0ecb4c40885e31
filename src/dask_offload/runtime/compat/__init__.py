"""Every use of distributed's private names and undocumented internals.

Other code calls these functions, or overrides the hooks of these classes. Each use has a test in
`tests/runtime/test_compat.py` that fails when distributed moves it. `insides` checks the names
again at each start, for the releases of distributed that no test has met.
"""
