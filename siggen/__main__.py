"""``python -m siggen`` is the ``siggen`` command."""

from siggen.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
