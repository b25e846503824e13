"""Limits the nesting of YAML documents, since PyYAML builds them recursively."""

import yaml

MAX_YAML_DEPTH = 100


def check_yaml_depth(document: str | bytes) -> None:
    """Raise `yaml.MarkedYAMLError` if `document` is malformed or nested deeper than `MAX_YAML_DEPTH`."""
    depth = 0
    for event in yaml.parse(document, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_YAML_DEPTH:
            line_index = event.start_mark.line if event.start_mark else 0
            mark = yaml.Mark("<document>", 0, line_index, 0, None, 0)
            raise yaml.MarkedYAMLError(problem=f"exceeded the nesting depth of {MAX_YAML_DEPTH}", problem_mark=mark)
