"""Keep the objects of two namespaces equal, in place. Runs in the notebook and on the cluster.

In the order of a cell:

1. `names` and `gathering` find the variables that it may use.
2. `walk` gives each object that those reach a shallow pickle, by its rule in `kinds`. Small lists
   and dicts with one holder go inside a long container's, by `plain_data`.
   `own_pickles` overrules a class's own pickle where that would lose something.
3. `object_table` knows each object on both sides by a token, and finds those that have changed.
4. `messages` has what is sent. Nothing here knows how bytes travel.
5. `loading` applies the changes, and `undo` takes them back where one fails.
6. `survey` finds what the cell has done, and `returning` chooses what of that goes home.
7. `handover` keeps large changes remote, where `letting_go` finds that no old value can be read.

`local_end` and `remote_end` take those steps for a cell, and `call` for an `@offload` call.
`saving` turns what has stayed into a file.
"""
