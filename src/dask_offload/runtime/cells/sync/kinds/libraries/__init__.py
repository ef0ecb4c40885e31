"""What is known of one library each: `FORMS` for its objects, `read` and `write` for its settings.

For both sides. A file is loaded only where its library is, by `kinds` or by `state/table.py`.
"""
