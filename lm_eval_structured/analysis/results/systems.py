"""Identification of systems, the units that are ranked.

A system is a model together with every setting that affects its output. `--metadata system=NAME` overrides this:
all results with the same name are one system.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from more_itertools import map_reduce

from lm_eval_structured.analysis.results.models_file import ModelMetadata
from lm_eval_structured.analysis.results.results_file import LANGUAGE_MODEL_FAMILY, ResultsFile, TaskMetadata

type AttributeItems = tuple[tuple[str, str], ...]

# Model arguments are read by allowlist, because others can contain API keys and access tokens.
_WEIGHT_ARGUMENTS = ("subfolder", "gguf_file", "quantization", "load_in_4bit", "load_in_8bit")
_SIZE_PATTERN = re.compile(r"[-_](\d+(\.\d+)?[mb]|small|base|medium|large|xx?l)(?![a-z\d])", re.IGNORECASE)
_STEP_PATTERN = re.compile(r"[-_/]?(?:step|checkpoint)[-_]?(\d+)")


@dataclass(eq=False)
class System:
    name: str
    model: str
    attributes: dict[str, str]  # The settings that identify the system, such as its revision and dtype.
    family: str  # By default, the model name without its organization, size and training step.
    size: int | None  # Number of parameters.
    step: int | None  # Training step of the checkpoint.

    @property
    def lookup_keys(self) -> list[str]:
        """The keys of the `--models` file that match this system, from least to most specific."""
        return [self.model, f"{self.model}@{self.attributes.get('revision', 'main')}", self.name]


class SystemRegistry:
    """A mapping from results files to systems, in which equal attributes give the same `System` object."""

    def __init__(self, results_files: Sequence[ResultsFile]) -> None:
        self._systems: dict[tuple[AttributeItems, str | None], System] = {}
        # lm_eval records no commit in offline mode. Such a file gets the newest commit with the same attributes.
        self._commits = {
            _extract_attributes(file): file.config.model_sha[:8] for file in results_files if file.config.model_sha
        }

    def resolve_system(self, results_file: ResultsFile, metadata: TaskMetadata) -> System:
        """Return the system of the task in `results_file` that has `metadata`."""
        step_items = () if metadata.step is None else (("step", str(metadata.step)),)
        if metadata.system is not None:
            return self._get_or_create_system((("model", str(metadata.system)), *step_items), None, results_file)
        attributes, compute_dtype = _extract_attributes(results_file), metadata.compute_dtype
        if commit := (results_file.config.model_sha or "")[:8] or self._commits.get(attributes):
            attributes = (*attributes, ("commit", commit))
        if metadata.family != LANGUAGE_MODEL_FAMILY:
            attributes = (*attributes, ("scorer", metadata.family))
        attributes = (*attributes, *step_items)
        # A result that records no compute dtype was computed in the model's dtype.
        system = self._get_or_create_system(attributes, compute_dtype or dict(attributes).get("dtype"), results_file)
        if compute_dtype:
            system.attributes["compute dtype"] = compute_dtype
        return system

    def assign_names(self, model_metadata: Mapping[str, ModelMetadata], notes: list[str]) -> None:
        """Give each system a unique name and apply `model_metadata`. Report keys that match no system in `notes`."""
        systems = list(self._systems.values())
        _disambiguate_names(systems)
        for key in sorted(model_metadata.keys() - {key for system in systems for key in system.lookup_keys}):
            notes.append(f"The key `{key}` of the --models file matches no result.")
        for system in systems:
            for key in system.lookup_keys:
                if key in model_metadata:
                    vars(system).update((name, value) for name, value in model_metadata[key] if value not in (None, ""))
        _disambiguate_names(systems)

    def _get_or_create_system(
        self, attributes: AttributeItems, compute_dtype: str | None, results_file: ResultsFile
    ) -> System:
        if (attributes, compute_dtype) not in self._systems:
            self._systems[attributes, compute_dtype] = _create_system(dict(attributes), results_file)
        return self._systems[attributes, compute_dtype]


def _extract_attributes(results_file: ResultsFile) -> AttributeItems:
    """Return the settings in `results_file` that affect the model's output, omitting empty ones."""
    config, model_args = results_file.config, results_file.config.model_args
    # lm_eval generates a random `model_name` if no model argument names a model.
    has_model_name = results_file.model_name in set(map(str, model_args.values()))
    is_single_turn_chat = results_file.chat_template_sha and not results_file.fewshot_as_multiturn
    attributes = {
        "model": results_file.model_name if has_model_name else config.model,
        "revision": None if model_args.get("revision") == "main" else model_args.get("revision"),
        "base": model_args.get("pretrained") if {"peft", "delta"} & model_args.keys() else None,
        **{name: model_args.get(name) for name in _WEIGHT_ARGUMENTS},
        "dtype": str(config.model_dtype or model_args.get("dtype", "")).removeprefix("torch."),
        "backend": config.model,
        "chat template": (results_file.chat_template_sha or "")[:8],
        "examples": "in one turn" if is_single_turn_chat else None,
        "system instruction": (results_file.system_instruction_sha or "")[:8],
    }
    return tuple((name, str(value)) for name, value in attributes.items() if value or name == "model")


def _create_system(attributes: dict[str, str], results_file: ResultsFile) -> System:
    """Create a system, inferring its family and training step from the model name and revision."""
    model, revision = attributes["model"], attributes.get("revision")
    name = f"{model}@{revision}" if revision else model
    step_match = _STEP_PATTERN.search(f"{name}/{attributes.get('subfolder', '')}")
    step = int(step_match[1]) if step_match else None
    family = _SIZE_PATTERN.sub("", _STEP_PATTERN.sub("", model).rstrip("/").rpartition("/")[2])
    if "step" in attributes:  # A recorded step identifies a checkpoint of the training run `name`.
        step, family = int(attributes.pop("step")), name
        name = f"{name}@step{step}"
    num_parameters = max(0, results_file.config.model_num_parameters or 0)  # lm_eval writes -1 if it is unknown.
    return System(name, model, attributes, family or model, num_parameters or None, step)


def _disambiguate_names(systems: Sequence[System]) -> None:
    """Append the attributes that differ to the names of systems that have the same name.

    The commit is appended only if the other attributes do not make the names unique.
    """
    for group in map_reduce(systems, lambda system: system.name).values():
        all_keys = dict.fromkeys(key for system in group for key in system.attributes)
        keys = [key for key in all_keys if len({system.attributes.get(key) for system in group}) > 1]
        keys_without_commit = [key for key in keys if key != "commit"]
        if len({tuple(map(system.attributes.get, keys_without_commit)) for system in group}) == len(group):
            keys = keys_without_commit
        for system in group:
            if qualifier := ", ".join(f"{key} {system.attributes[key]}" for key in keys if key in system.attributes):
                system.name += f" ({qualifier})"
