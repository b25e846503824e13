"""The report's page in Chromium, and its LaTeX tables in pdflatex."""

import shutil
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from reporting import (
    MARKUP_STRINGS,
    MARKUP_TITLE,
    STUDY_MODEL,
    flatten_tags,
    make_suite_outputs,
    read_report_table,
    read_study_tags,
    run_analysis,
    write_markup_report,
)
from synthetic_logs import write_results

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--no-first-run",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def report_directory(study_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    run_analysis("report", study_directory, "--output", directory, "--figures", 1, "--text")
    return directory


@pytest.fixture(scope="module")
def markup_report_directory(tmp_path_factory):
    return write_markup_report(tmp_path_factory.mktemp("markup"))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def open_page(browser):
    """Yield a function that opens a report. Fail on any console message, page error, dialog or network request."""
    page, unexpected_events = browser.new_page(), []

    def record_request(request):
        if not request.url.startswith("data:"):
            unexpected_events.append(request.url)

    def open_report(directory):
        url = (directory / "index.html").as_uri()
        page.goto(url)
        unexpected_events.remove(url)
        return page

    for event_name in ("console", "pageerror", "dialog"):
        page.on(event_name, lambda event: unexpected_events.append(event))
    page.on("request", record_request)
    yield open_report
    page.close()
    assert not unexpected_events


def test_latex_table_typesets_markup_as_text(markup_report_directory, tmp_path):
    if not shutil.which("pdflatex") or not shutil.which("pdftotext"):
        pytest.skip("pdflatex or pdftotext is not on PATH")
    tabular = (markup_report_directory / "tables" / "systems.tex").read_text()
    (tmp_path / "a.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{tabular}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, capture_output=True)
    pdf_text = subprocess.check_output(["pdftotext", "a.pdf", "-"], cwd=tmp_path, text=True)
    assert all(text.rstrip("_") in pdf_text for text in MARKUP_STRINGS[:6])  # LaTeX draws an underscore as a rule.


def test_page_escapes_markup(markup_report_directory, open_page):
    page = open_page(markup_report_directory)
    expect(page.locator("h1")).to_have_text(MARKUP_TITLE)
    expect(page.locator("#sentences li").first.locator("bdi")).to_have_text(MARKUP_STRINGS)
    assert set(MARKUP_STRINGS) <= set(page.locator("td").all_text_contents())
    assert (page.locator("script").count(), page.locator("b, img:not(figure > img)").count()) == (3, 0)


def test_page_matches_output_files_and_fits_narrow_viewport(report_directory, open_page):
    page = open_page(report_directory)
    links = page.locator(".caption a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert sorted(report_directory / link for link in links) == sorted(report_directory.glob("*/*"))
    assert page.locator("img").evaluate_all("images => images.every(image => image.naturalWidth > 0)")
    tables = page.locator(".table").evaluate_all(
        "tables => tables.map(table => [table.querySelector('a').getAttribute('href'),"
        "[...table.querySelectorAll('td')].map(cell => cell.textContent)])"
    )
    for link, cells in tables:
        rows = read_report_table(report_directory, link.removeprefix("tables/").removesuffix(".csv"))
        for cell, value in zip(cells, [value for row in rows for value in row.values()], strict=True):
            if link == "tables/overview.csv" and cell.endswith("M"):
                assert float(cell.removesuffix("M")) * 1e6 == value
            elif isinstance(value, float):
                assert abs(float(cell.replace(",", "")) - value) < 0.000501
            else:
                assert cell == (value or "")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_page_sorts_tables_and_selects_panels(report_directory, open_page):
    page = open_page(report_directory)
    rows = read_report_table(report_directory, "leaderboard-structured_pos")
    leaderboard = page.locator(".table", has_text="Leaderboard: structured_pos")
    by_stderr = [row["system"] for row in sorted(rows, key=lambda row: row["run SE"])]
    by_name = ["lab/tiny-70m", STUDY_MODEL, f"{STUDY_MODEL}@step0", f"{STUDY_MODEL}@step1000", "other/big-160m"]
    for column, expected_systems in [("run SE", by_stderr[::-1]), ("run SE", by_stderr), ("system", by_name)]:
        leaderboard.get_by_role("button", name=column).click()
        expect(leaderboard.locator("td:nth-child(2)")).to_have_text(expected_systems)
    expect(leaderboard.locator(".marked")).to_have_text(["other/big-160m"])
    section = page.locator("section", has=page.get_by_role("heading", name="Errors by label"))
    section.locator("select").select_option("structured_pos: lab/tiny-70m")
    expect(section.locator("summary:visible").first).to_have_text("Confusions: structured_pos: lab/tiny-70m")


def test_page_sorts_heat_map_in_both_directions(tmp_path, open_page):
    for seed, model in enumerate("abcd"):
        write_results(tmp_path / model, model, make_suite_outputs(0.7, seed))
    run_analysis("report", tmp_path, "--output", tmp_path / "report", "--figures", 0)
    rows = read_report_table(tmp_path / "report", "score-by-language-structured_pos_pud")
    page = open_page(tmp_path / "report")
    heatmap = page.locator(".table", has_text="Score by language")
    heatmap.get_by_role("button", name="th", exact=False).last.click()
    systems = sorted("abcd", key=lambda model: -rows[-1][model])
    assert systems != list(rows[0])[3:]
    expect(heatmap.locator("th.score")).to_have_text(systems)
    heatmap.locator("th.score button").last.click()
    rows.sort(key=lambda row: -row[systems[-1]])
    expect(heatmap.locator("td:first-child")).to_have_text([row["language"] for row in rows])
    expect(heatmap.locator("td[data-value]")).to_have_text([f"{row[model]:.3f}" for row in rows for model in systems])
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_page_filters_sentences(study_directory, report_directory, open_page):
    section = open_page(report_directory).locator("#sentences")
    gold, runs = read_study_tags(study_directory, "structured_ner_generate")
    section.get_by_label("Result").select_option(f"structured_ner_generate: {STUDY_MODEL}")
    for run, gold_tag, predicted_tag in [(0, "B-PER", "(no tag)"), (2, "O", "I-LOC"), (1, "B-LOC", "B-LOC")]:
        for label, value in (("Run", str(run)), ("Gold tag", gold_tag), ("Predicted tag", predicted_tag)):
            section.get_by_label(label).select_option(value)
        is_error = gold_tag != predicted_tag
        section.get_by_label("Only errors").set_checked(is_error)
        match_counts = [
            list(zip(gold_tags, flatten_tags([predicted_tags]), strict=True)).count((gold_tag, predicted_tag))
            for gold_tags, predicted_tags in zip(gold, runs[run], strict=True)
        ]
        num_matches = sum(match_counts)
        expected_status = f"Matching words: {num_matches}. Sentences: {np.count_nonzero(match_counts)} of 40."
        expect(section.get_by_role("status")).to_have_text(expected_status)
        while section.locator(".show-more").is_visible():
            section.locator(".show-more").click()
        assert section.locator(".match").count() == num_matches > 0
        assert section.locator(".match del").all_text_contents() == ([predicted_tag] * num_matches if is_error else [])
