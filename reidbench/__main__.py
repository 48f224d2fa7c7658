from reidbench.cli import main

main(prog_name="reidbench")
