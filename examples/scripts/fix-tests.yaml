price: {input: 2, output: 10}
replies:
  - phase: plan
    turns:
      - calls: [{ReadFile: {file_path: pricing.py}}, {ReadFile: {file_path: tests/test_pricing.py}}]
      - In pricing.py, line_total must compare the quantity with >=, not >.
  - phase: fix
    turns: &repair
      - calls: [{ReadFile: {file_path: pricing.py}}]
      - calls:
          - EditFile:
              file_path: pricing.py
              old_string: quantity > BULK_QUANTITY
              new_string: quantity >= BULK_QUANTITY
      - The discount now starts at ten items.
  # The nightly job's name for that phase.
  - {phase: edit, turns: *repair}
  - phase: review
    turns:
      - output: {summary: The comparison is fixed and no test was changed., findings: []}
