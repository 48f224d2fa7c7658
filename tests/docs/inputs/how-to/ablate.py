PROMISE = """
import csv
import reidbench

rows = list(csv.DictReader(reidbench.table("ablation", format="csv").splitlines()))
assert [(row["Method"], row["align"]) for row in rows] == [("Ours", "0"), ("Ours", "1"), ("Ours", "10")]
assert all("over 3 seeds" in row["Notes"] for row in rows)
assert {path.stem for path in Path().glob("*.pdf")} == {"sensitivity", "matches", "chosen"}
"""
