"""Turn records into tables, pictures and the leaderboard page.

`rows` decides which records share a row, and names the rows. `paper` lays them out as a paper's table, and
`boards` as leaderboards. Both give a `table.Table`, which `table`, `latex`, `terminal` and `page` write.
`site` makes the files of a leaderboard folder, and `meaning` places a new run among the `standings`.
"""
