# The hooks run in the project's environment, so uv.lock is the only record of tool versions.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: uv run ruff check --fix --force-exclude
        language: unsupported
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: uv run ruff format --force-exclude
        language: unsupported
        types: [python]
      - id: import-linter
        name: import layers
        entry: uv run lint-imports
        language: unsupported
        types: [python]
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: uv run mypy
        language: unsupported
        types: [python]
        pass_filenames: false
