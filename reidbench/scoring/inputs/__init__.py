"""Read, check and rank features or distances that were made elsewhere. Start at `ranked.rank_inputs`.

`file_sets` says which file is which fold or seed. `files` reads them, and `arrays` knows their arrays' names.
`checks` and `self_matches` look for causes of a wrong score. `pool` turns labels into a data set.
"""
