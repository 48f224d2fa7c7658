"""Read, check and rank features or distances that were made elsewhere.

`file_sets` says which file is which fold or seed. `files` reads them, and `arrays` knows their arrays' names.
`ranked` ranks one input, after `checks` and `self_matches` have looked for causes of a wrong score.
For a protocol, `pool` first turns the input's labels into a data set.
"""
