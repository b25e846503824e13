"""Assembly of the report's sections, and rendering of the page with its figures and tables."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from lm_eval_structured.analysis.ranking import build_leaderboards
from lm_eval_structured.analysis.rendering.figures import ReportFigure
from lm_eval_structured.analysis.rendering.output_directory import OutputDirectory
from lm_eval_structured.analysis.rendering.tables import ReportTable, format_single_line
from lm_eval_structured.analysis.report import ablation_sections, error_sections, ranking_sections, scaling_sections
from lm_eval_structured.analysis.report.classification_errors_section import build_classification_error_section
from lm_eval_structured.analysis.report.classification_section import build_classification_section
from lm_eval_structured.analysis.report.cost_section import build_cost_section
from lm_eval_structured.analysis.report.overview_section import build_overview_section
from lm_eval_structured.analysis.report.section import ReportSection, drop_suite_members
from lm_eval_structured.analysis.report.sentence_browser import build_sentence_data
from lm_eval_structured.analysis.report.suite_section import build_suite_section
from lm_eval_structured.analysis.results.discovery import has_suite_details
from lm_eval_structured.analysis.results.task_result import TaskResult


def write_report(
    results: Sequence[TaskResult],
    output_directory: OutputDirectory,
    title: str,
    notes: Sequence[str],
    num_plotted: int,
    include_text: bool,
) -> Path:
    """Write the report of `results`, and return the path of its page.

    The `num_plotted` best results of each task get per-result figures. `include_text` embeds the tagged sentences.
    """
    all_leaderboards, has_member_details = build_leaderboards(results), has_suite_details(results)
    leaderboards = all_leaderboards if has_member_details else drop_suite_members(all_leaderboards)
    sections = [
        build_overview_section(drop_suite_members(leaderboards)),
        build_suite_section(leaderboards, has_member_details),
        ranking_sections.build_leaderboard_section(leaderboards),
        ranking_sections.build_separate_rankings_section(leaderboards),
        build_cost_section(leaderboards),
        scaling_sections.build_model_size_section(leaderboards),
        scaling_sections.build_training_step_section(leaderboards),
        scaling_sections.build_fewshot_section(leaderboards),
        ablation_sections.build_label_variant_section(leaderboards),
        ablation_sections.build_free_generation_section(leaderboards),
        error_sections.build_label_error_section(leaderboards, num_plotted),
        error_sections.build_zero_shot_section(leaderboards, num_plotted),
        error_sections.build_error_correlation_section(leaderboards),
        build_classification_section(leaderboards, num_plotted),
        build_classification_error_section(leaderboards),
        ranking_sections.build_systems_section(all_leaderboards),
    ]
    sentences = build_sentence_data(leaderboards) if include_text else None
    summary = _format_summary(results)
    page_name = _add_page(output_directory, sections, title=title, summary=summary, notes=notes, sentences=sentences)
    output_directory.write_files()
    return output_directory.path / page_name


def _format_summary(results: Sequence[TaskResult]) -> str:
    systems, tasks = {result.system for result in results}, {result.task for result in results}
    summary = f"Systems: {len(systems)}. Tasks: {len(tasks)}. Results: {len(results)}. Scores range from 0 to 1"
    summary += ", except for losses, which are in nats." if any(result.is_loss for result in results) else "."
    if num_missing_logs := sum(not result.sample_log for result in results):
        summary += (
            f" Results without a sample log: {num_missing_logs}."
            " The error analysis and the tagged sentences require lm_eval's --log_samples."
        )
    return summary


def _add_break_points(text: str) -> Markup:
    """Escape `text` as HTML, and allow a line break after each underscore and slash."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/])", text))


def _add_page(output_directory: OutputDirectory, sections: Sequence[ReportSection], **template_variables: Any) -> str:
    """Add the page and its figure and table files to `output_directory`, and return the page's file name."""

    def add_table(table: ReportTable) -> str:
        return output_directory.add_files("tables/", table.file_stem or table.title, table.render_files())

    def add_figure(figure: ReportFigure) -> tuple[str, str]:
        contents = figure.render_files()
        path = output_directory.add_files("figures/", figure.file_stem or figure.title, contents)
        return path, base64.b64encode(contents["svg"]).decode()

    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_single_line"] = format_single_line
    environment.filters["add_break_points"] = _add_break_points
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    page = environment.get_template("page.html").render(
        sections=[section for section in sections if section.panels or section.selectable_panels],
        add_table=add_table,
        add_figure=add_figure,
        **template_variables,
    )
    return output_directory.add_files("", "index", {"html": page.encode()}) + ".html"
