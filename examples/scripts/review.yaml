# Two reviewers each propose a finding. The second pass confirms one and drops the other.
price: {input: 2, output: 10}
replies:
  - phase: logic
    turns:
      - calls: [{ReadFile: {file_path: pricing.py}}]
      - output:
          summary: The discount starts one item late.
          findings:
            - &boundary
              file: pricing.py
              line: 10
              severity: high
              title: An order of exactly ten misses the discount
              detail: The docstring says "ten or more", but line_total(200, 10) gives 2000, not 1700. Use >=.
  - phase: maintainability
    turns:
      - output:
          summary: The discount may be untested.
          findings:
            - {file: pricing.py, line: 11, severity: medium, title: The discount has no test, detail: Add one.}
  - phase: confirm
    turns:
      - calls: [{ReadFile: {file_path: pricing.py}}, {Grep: {pattern: discount, path: tests}}]
      - output:
          summary: The change adds a bulk discount, which starts one item too late.
          findings: [*boundary]
  - turns:
      - output: {summary: Nothing to report., findings: []}
