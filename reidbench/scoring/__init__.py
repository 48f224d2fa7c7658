"""Turn distances into ranks, ranks into metrics, and metrics into intervals.

Read the modules in this order:

1. `distances` gives a queries × gallery matrix, block by block (with `pooling` and `gpu`).
2. `matches` finds each query's true matches and exclusions from the labels alone.
3. `ranking` counts where each true match ranks, and `ranks` holds and stores the result.
4. `metrics` computes each query's metrics from its ranks. A new metric goes there.
5. `intervals` computes confidence intervals over identities.
6. `open_set` adds what needs a threshold, when some queries' people are not in the gallery.
7. `scores` gathers all of it in the `Scores` that users get.

`inputs` reads and checks features made elsewhere. `clustering` builds on the encoding in `rerank`.
`neighbours` gives top-k lists for search, and `kernels` holds the compiled loops.
"""
