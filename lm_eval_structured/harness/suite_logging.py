"""A logging filter that keeps a suite from repeating one warning for each of its members."""

import logging
from collections import defaultdict
from collections.abc import Iterable

from lm_eval_structured.utils.log import logger

MAX_LOGGED_MEMBERS = 2  # for each suite and message


class MemberLogFilter(logging.Filter):
    """Pass each message for the first `MAX_LOGGED_MEMBERS` members of a suite, and replace the next with a notice.

    A record belongs to the member whose task name is its first argument.
    """

    def __init__(self) -> None:
        super().__init__()
        self._suite_by_task: dict[str, str] = {}
        self._logged_tasks: dict[str, dict[str, list[str]]] = {}  # [suite][format string], in the order of logging

    def add_suite(self, suite: str, task_names: Iterable[str]) -> None:
        """Limit the messages about `task_names`, which are evaluated as the group `suite`."""
        self._suite_by_task |= dict.fromkeys(task_names, suite)
        self._logged_tasks[suite] = defaultdict(list)
        # lm_eval's evaluator warns for each task whose `num_fewshot` is overridden.
        for source_logger in (logger, logging.getLogger("lm_eval.evaluator")):
            source_logger.addFilter(self)

    def remove_task(self, task_name: str) -> None:
        """Stop limiting the messages about `task_name`, which an earlier evaluation loaded as part of a suite."""
        self._suite_by_task.pop(task_name, None)

    def filter(self, record: logging.LogRecord) -> bool:
        task_name = str(record.args[0]) if isinstance(record.args, tuple) and record.args else ""
        if (suite := self._suite_by_task.get(task_name)) is None:
            return True
        logged_tasks = self._logged_tasks[suite][record.msg]
        if task_name not in logged_tasks:
            logged_tasks.append(task_name)
        task_index = logged_tasks.index(task_name)
        if task_index == MAX_LOGGED_MEMBERS:
            record.msg, record.args = "%s: omitting this message for the suite's other tasks.", (suite,)
        return task_index <= MAX_LOGGED_MEMBERS


member_log_filter = MemberLogFilter()
