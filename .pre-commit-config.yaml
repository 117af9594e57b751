# These use the project's own .venv, so that they agree with CI.
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff
        entry: .venv/bin/ruff check --fix
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types_or: [python, jupyter]
      - id: layers
        name: import layers
        entry: .venv/bin/lint-imports
        language: system
        pass_filenames: false
        files: ^peria/
