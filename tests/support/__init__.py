"""What tests share: models, servers, and drivers of the registry and the engine."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
