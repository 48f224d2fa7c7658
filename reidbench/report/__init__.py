"""Turn records into tables, pictures and the leaderboard page.

`boards` groups records into the tables of `table`, which `formats` and `terminal` print and `page` puts in
HTML, with the `charts`. `site` lists every file of a leaderboard folder, and `generated` writes those that
changed. `meaning` places a new run among the project's `standings`.
"""
