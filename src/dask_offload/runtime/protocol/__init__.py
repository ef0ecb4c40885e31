"""The messages that our processes send each other, each defined once. Every process imports it.

`wire` has the version and the rules. `server`, `kernel` and `jobs` have the messages between the
scheduler and each of those, and `cells` and `store` those on their subject. Only the standard
library is used here.
"""
