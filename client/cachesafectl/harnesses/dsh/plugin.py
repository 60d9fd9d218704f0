"""The plugin's installed copy and bundles, and the user's overrides of the stock pruner's budgets."""

from pathlib import Path

lazy from ruamel.yaml import Node

from cachesafe.places import plugin_folder
from cachesafectl.install.plugin_copy import PluginCopy
lazy from cachesafectl.harnesses.dsh.rows import convert_node, get_field, get_text_field, iter_mappings
lazy from cachesafed.api import STOCK_BUDGET

STOCK_PRUNER = "@deepseek-ai/dsh-compaction-tool-result-pruner"


def get_copy(home: Path | None = None) -> PluginCopy:
    return PluginCopy("dsh", plugin_folder(home))


def list_bundle_profiles(home: Path) -> list[str]:
    """Return the names of the profiles in `home` that have the plugin as a bundle (`dsh plugin add`)."""
    manifests = sorted(home.glob("profiles/*/package.json"))
    return [manifest.parent.name for manifest in manifests if b'"cachesafe"' in manifest.read_bytes()]


def find_budget_overrides(root: Node | None) -> dict[str, object]:
    """Return the stock pruner's config values in `root` that differ from the defaults."""
    stock_budgets = dict(zip(("thresholdChars", "headChars", "tailChars"), STOCK_BUDGET, strict=True))
    overrides: dict[str, object] = {}
    for row in iter_mappings(root):
        if get_text_field(row, "id") == "tool-result-pruner" or get_text_field(row, "name") == STOCK_PRUNER:
            config = convert_node(get_field(row, "config"))
            if isinstance(config, dict):
                overrides |= {key: value for key, value in config.items() if value != stock_budgets.get(key)}
    return overrides
