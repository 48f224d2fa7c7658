name: Manual and leaderboards

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  boards:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install "./slim[images]"
      - name: Check the committed boards, and run the cheap rows again
        run: reidbench leaderboard --check --rerun hog

  manual:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
      # The Python reference imports the training code, and ruff lays out its signatures.
      - run: pip install ".[docs]" ruff
      - name: Regenerate the boards from the records alone
        run: |
          mkdir boards
          cp -r leaderboards/records leaderboards/leaderboard.toml boards
          reidbench leaderboard boards
          rm -r leaderboards
          mv boards leaderboards
      - name: Build the manual, with the boards under leaderboards/
        run: python docs/_site/build.py
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  publish:
    if: github.ref == 'refs/heads/main'
    needs: [boards, manual]
    runs-on: ubuntu-latest
    timeout-minutes: 10
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
