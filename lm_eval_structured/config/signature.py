"""Formats, parses and compares signatures, which determine whether results may be ranked together.

A signature is a line of `key:value` fields, separated by `|`, with every task setting that can change a score.
Demonstrations are few-shot examples, and `runs` lists the sets of them with which a tagging task is evaluated.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence

type SignatureFields = Mapping[str, str]

# Maps a key to the keys whose values can change as a consequence, and so do not count as further differences.
_DEPENDENT_KEYS = {
    "shots": {"demonstrations"},
    "runs": {"demonstrations"},
    "size": {"data", "demonstrations"},
    "labels": {"demonstrations"},
    "variant": {"task", "labels"},
}
_DATA_SPECIFIC_KEYS = {"task", "version", "data", "split", "size", "labels", "demonstrations", "treebank", "sha256"}
_REQUIRED_KEYS = {"task", "data", "demonstrations", "shots", "labels"}
_MISSING_VALUE = "default"


def format_signature(**fields: object) -> str:
    return "|".join(f"{key}:{value}" for key, value in fields.items())


def compute_fingerprint(value: object) -> str:
    """Return the first 12 hexadecimal digits of the SHA-256 of `value` as JSON."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def parse_signature(signature: object) -> SignatureFields | None:
    """Return the fields of `signature`, or None if it does not come from a task of this package."""
    parts = (field.partition(":") for field in str(signature).split("|"))
    fields = {key: value for key, _, value in parts}
    return fields if fields.keys() >= _REQUIRED_KEYS else None


def find_differing_keys(first: SignatureFields, second: SignatureFields, across: str | None = None) -> list[str]:
    """Return the keys whose values differ, except `across` and those that differ only because another key does.

    `across` is a key that the caller varies on purpose, such as `shots` in a comparison of few-shot counts.
    """
    keys = [key for key in {**first, **second} if first.get(key) != second.get(key)]
    ignored_keys = {dependent for key in keys for dependent in _DEPENDENT_KEYS.get(key, ())} | {across}
    if (
        "shots" not in keys
        and across != "demonstrations"
        and get_demonstration_source(first) != get_demonstration_source(second)
    ):
        ignored_keys.discard("demonstrations")
    if (first.get("shots") == "0") != (second.get("shots") == "0"):
        ignored_keys.add("runs")  # without demonstrations, all runs are identical
    return [key for key in keys if key not in ignored_keys]


def format_differences(first: SignatureFields, second: SignatureFields, keys: Sequence[str]) -> str:
    """Format both values of each of `keys`, as in `shots 5 against 10; score mean against sum`."""
    return "; ".join(
        f"{key} {first.get(key, _MISSING_VALUE)} against {second.get(key, _MISSING_VALUE)}" for key in keys
    )


def format_distinguishing_fields(fields: SignatureFields, others: Sequence[SignatureFields]) -> list[str]:
    """Return `key value` for each of `fields` that differs from any of the signatures in `others`."""
    keys = dict.fromkeys(key for other in others for key in find_differing_keys(fields, other))
    return [f"{key} {fields.get(key, _MISSING_VALUE)}" for key in keys]


def get_protocol_fields(fields: SignatureFields) -> SignatureFields:
    """Return the fields that describe the evaluation protocol, which tasks on different data can share."""
    protocol_fields = {key: value for key, value in fields.items() if key not in _DATA_SPECIFIC_KEYS}
    return protocol_fields | {"demonstrations": get_demonstration_source(fields)}


def get_demonstration_source(fields: SignatureFields) -> str:
    """Return `paper`, `sampled-<seed>` or `none`: the field `demonstrations` without its fingerprint.

    `paper` stands for the published lists of Blevins et al. (arXiv 2211.07830).
    """
    return fields.get("demonstrations", "").rsplit("-", 1)[0]
