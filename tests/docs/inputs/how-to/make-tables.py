PROMISE = """
assert r"\\multicolumn{6}{c}{simulator (simulated)}" in Path("table.tex").read_text(encoding="utf-8")
assert len(list(Path("results").glob("*.pdf"))) == 2
"""
