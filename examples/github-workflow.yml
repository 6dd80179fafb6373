# Copy this to .github/workflows/leaseproof.yml.
name: Lease timings
on: pull_request
permissions:
  contents: read
jobs:
  timings:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the diff needs the base commit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      # Install leaseproof the way that your project does, so that CI checks the version you run.
      - run: pip install -r requirements.txt
      - run: leaseproof check --format github
      - if: ${{ !cancelled() }}
        run: leaseproof diff --base "$BASE" --format github
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
      - if: ${{ !cancelled() }}
        run: leaseproof report --format markdown >> "$GITHUB_STEP_SUMMARY"
