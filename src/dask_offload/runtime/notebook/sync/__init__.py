"""Keep the objects of two namespaces equal, in place. Runs in the notebook and on the cluster.

`walk` takes a picture of what some variables reach, with one shallow pickle for each object, as
`kinds` prescribes. `twins` gives each object a token that both sides know, and finds those that
have changed. `loading` applies the changes, and `undo` takes them back where one fails. `near` and
`far` are the two ends of a cell's exchange, and `call` those of an `@offload` call. Nothing here
knows how bytes travel.
"""
