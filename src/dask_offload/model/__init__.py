"""Typed values that every other part shares. Pure: no I/O, and no import from outside it."""
