"""Every message that our processes send each other, defined once. Every process imports it.

`wire` has the version and the rules. `server`, `kernel` and `jobs` have the messages between the
cluster and each of those. Only the standard library is used here.
"""
