"""Keep track of where tensors belong, while a cell runs where their GPU is not. For both sides.

The marks on their storages, by which they get there, are in `sync/kinds/devices.py`.
"""
