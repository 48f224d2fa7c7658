"""Each feature as a short script on the usual libraries would do it, with no cache or record.

Networks and the simulator's drawing are reidbench's own, since a script would copy them too. Libraries are
imported where they are used, so that each script pays only for its own.
"""
