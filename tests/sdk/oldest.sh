#!/usr/bin/env bash
# Runs these tests against the oldest SDK releases that the adapters accept, in a venv of their own.
# Needs uv. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."

oldest() { sed -n 's/^OLDEST = "\(.*\)"/\1/p' "adapters/safeguard_adapters/$1/__init__.py"; }

uv run --quiet --isolated --no-project --python python3 --with-editable . \
    --with "openai==$(oldest openai)" --with "anthropic[bedrock]==$(oldest anthropic)" \
    --with pytest --with pytest-asyncio --with hypothesis \
    python -m pytest -q -p no:cacheprovider tests/sdk "$@"
