replies:
  - phase: plan
    turns:
      - calls: [{ReadFile: {file_path: pricing.py}}, {ReadFile: {file_path: tests/test_pricing.py}}]
      - In pricing.py, line_total must compare the quantity with >=, not >. Verify with pytest -q.
  - phase: fix
    turns:
      - calls: [{ReadFile: {file_path: pricing.py}}]
      - calls:
          - EditFile:
              file_path: pricing.py
              old_string: quantity > BULK_QUANTITY
              new_string: quantity >= BULK_QUANTITY
      - calls: [{Bash: {command: pytest -q}}]
      - The discount now starts at ten items.
  - phase: review
    turns:
      - output: {summary: The comparison is fixed and no test was changed., findings: []}
