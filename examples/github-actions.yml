# Copy to .github/workflows/chargeproof.yml, and fill in the three places marked FILL IN.
name: chargeproof

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # FILL IN: chargeproof is not on PyPI. Give a path in your repository, such as
  # ./vendor/chargeproof, or a URL of the form git+https://HOST/OWNER/REPOSITORY.git@COMMIT.
  CHARGEPROOF_SOURCE: ""
  PYTHON_VERSION: "3.12"

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false # `merge` needs every shard
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ env.PYTHON_VERSION }}
      - name: Install chargeproof
        run: python -m pip install "${CHARGEPROOF_SOURCE:?Fill it in at the top of the workflow}"

      # FILL IN: the steps that build your gateway, so that `start` in chargeproof.toml works.

      - name: Run one shard
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
          SEED: ${{ github.run_number }} # the same in every shard, and in a re-run
          # FILL IN: each ${NAME} that chargeproof.toml uses.
          ADMIN_KEY: ${{ secrets.ADMIN_KEY }}
        # A failed (1) or inconclusive (3) shard is for `merge` to judge. Other errors stop here.
        run: |
          status=0
          chargeproof run --shard "$SHARD" --seed "$SEED" --subject "gateway=$GITHUB_SHA" \
            --report-dir shard || status=$?
          case "$status" in 0 | 1 | 3) ;; *) exit "$status" ;; esac
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard
          if-no-files-found: error
          overwrite: true
          retention-days: 7

  verdict:
    needs: shard
    # A skipped job would count as a passed check, so this runs, and fails, if a shard is missing.
    if: ${{ always() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ env.PYTHON_VERSION }}
      - name: Install chargeproof
        run: python -m pip install "${CHARGEPROOF_SOURCE:?Fill it in at the top of the workflow}"
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - name: Merge the shards
        run: chargeproof merge shards/* -o evidence
      - name: Write the step summary
        if: ${{ !cancelled() && hashFiles('evidence/summary.md') != '' }}
        run: cat evidence/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && hashFiles('evidence/report.json') != '' }}
        with:
          name: chargeproof-evidence
          path: evidence
          overwrite: true
