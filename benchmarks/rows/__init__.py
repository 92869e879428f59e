"""One module a row. Each has `cases(bench)`, what to measure, and `lines(results)`, what to report."""
