import os
import re
from dataclasses import replace
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select

from mwp_harness.runs.store.run_files import read_run, write_run
from support import example, write_dataset, write_gold, write_lines

MARKUP = "</script><img src=x onerror=document.title=1>"
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking"
FLAGS += " disable-component-update disable-sync"


@pytest.fixture
def browser(chromium, tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = chromium[0]
    as_root = ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in (*FLAGS.split(), *as_root, f"user-data-dir={tmp_path / 'profile'}"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(chromium[1])) as driver:
        yield driver


def test_page_works_in_browser(mwp, demo, browser):
    test = [example(f"{MARKUP}有3个苹果", "3*2", "6", id="odd"), *demo.test[:59]]
    write_dataset("mine", train=demo.train[:150], valid=demo.valid[:15], test=test)
    mwp("run gts mine --profile smoke --set epochs=2 --out runs/gts")
    mwp("submit runs/gts")
    mwp("submit", write_gold("p.jsonl", test[:55]), "--dataset mine --name", [MARKUP])
    mwp("report")
    browser.get(Path("report.html").resolve().as_uri())

    def find_all(selector):
        return browser.find_elements("css selector", selector)

    def get_texts(selector):
        return [element.text for element in find_all(selector)]

    systems = "section > details > .scroll:first-of-type td:first-child"
    assert get_texts(systems) == [MARKUP, "GTS (epochs=2)"]
    for _ in range(2):
        find_all("section th button")[3].click()
    assert get_texts(systems) == ["GTS (epochs=2)", MARKUP]

    captions = "\n".join(get_texts("figcaption"))
    assert all(title in captions for title in ("tree size", "Learning curves", "cost", "t-SNE"))
    assert all(image.size["height"] > 100 for image in find_all("figure > svg"))

    assert get_texts(".problem > p")[0] == f"odd {MARKUP}有3个苹果"
    assert get_texts(".problem pre")[0] == "*\n├─ 3\n└─ 2"
    Select(find_all("select")[-2]).select_by_visible_text("missing")
    assert get_texts(".count") == ["5 of 60 problems"]
    find_all(".filters input")[0].send_keys(test[-1].problem.id)
    assert get_texts(".count") == ["1 of 60 problems"]
    assert browser.title == "Math word problem solvers"
    assert browser.get_log("browser") == []


def test_page_starts_with_best_systems_and_accepts_more(mwp, demo, browser):
    for count in range(1, 7):
        mwp(
            "submit",
            write_gold("p.jsonl", demo.test[: 20 * count]),
            f"--dataset demo --name s{count}",
        )
    mwp("report")
    browser.get(Path("report.html").resolve().as_uri())

    def find_visible(selector):
        return [e for e in browser.find_elements("css selector", selector) if e.is_displayed()]

    def get_systems():
        titles = [title.text[:2] for title in find_visible(".problem:first-child .answers b")[1:]]
        assert len(find_visible("figure:first-child .band:first-of-type .bar")) == len(titles)
        assert (
            len(find_visible("[data-row] select"))
            == len(find_visible("tr[data-row]"))
            == len(titles)
        )
        return titles

    assert get_systems() == ["s6", "s5", "s4", "s3"]
    Select(find_visible("[data-row] select")[0]).select_by_visible_text("missing")
    assert find_visible(".count")[0].text == "80 of 200 problems"
    find_visible(".key summary")[0].click()
    for index in (0, -1):
        find_visible(".key input")[index].click()
    assert get_systems() == ["s5", "s4", "s3", "s1"]
    assert find_visible(".count")[0].text == "200 of 200 problems"  # a hidden filter does not act


def test_dataset_pages_fit_phone(mwp, demo, browser):
    for name in ("shop #1", "mine"):
        write_dataset(
            name, train=demo.train[:40], test=[example("甲有7个，乙有50%", "7*50%", "3.5")]
        )
        mwp("run majority", [name])
    mwp("submit runs --force")
    mwp(
        "submit",
        write_lines("p.jsonl", [{"id": "1", "prediction": "n1*n0"}]),
        "--dataset mine --name",
        ["a long name " * 6],
    )
    mwp("report --out out/all.html")
    Path("out").rename("moved")
    metrics = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(Path("moved/all.html").resolve().as_uri())

    def get_texts(selector):
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
        return [
            element.get_property("textContent")
            for element in browser.find_elements("css selector", selector)
        ]

    assert get_texts("#overview th") == ["System", "Profile", "mine", "shop #1"]
    assert get_texts("#overview td")[2:4] == ["100.0 ●", ""]
    assert get_texts("#overview td")[0].endswith("name (outside)")
    assert get_texts(".problem") == []
    for name, expected in {"shop #1": ["7*50%"], "mine": ["7*50%", "50%*7"]}.items():
        browser.find_element("link text", name).click()
        assert get_texts("h1") == [name]
        assert get_texts(".problem code")[:-1] == expected
        browser.find_element("link text", "All data sets").click()
    assert browser.get_log("browser") == []

    assert mwp("report --one-page --out one.html") == "Wrote one.html\n"
    assert Path("one.html").read_text("utf-8").count('class="browser"') == 2


def test_problem_browser_is_omitted_without_data(mwp, demo):
    write_dataset("mine", train=demo.train[:9], test=demo.test[:9])
    mwp("run majority mine")
    Path("mine").rename("elsewhere")
    mwp("report")
    assert "The data is not available" in Path("report.html").read_text("utf-8")


def write_runs(mwp, changes_by_method):
    mwp("run majority demo --out pattern")
    run = read_run("pattern")
    for method, changes in changes_by_method.items():
        record = replace(run.record, method=method, **changes)
        write_run(Path("runs", method), record, {"main": run.score})


def open_report(browser, width=1200):
    metrics = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(Path("report.html").resolve().as_uri())


def evaluate_all(browser, selector, expression="e.textContent"):
    """Return the JavaScript `expression` for each visible element `e` that `selector` matches."""
    elements = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
    return browser.execute_script(f"return {elements}.map(e => {expression})", selector)


def test_many_systems_keep_legend_scroll_position_and_controls(mwp, browser):
    write_runs(mwp, {f"s{index}": {} for index in range(12)})
    mwp("report demo")
    open_report(browser)
    browser.find_element("css selector", ".key summary").click()
    checkboxes = browser.find_elements("css selector", ".key input")
    for checkbox in checkboxes[4:]:
        checkbox.click()
    color = "getComputedStyle(e, '::before').color"
    legend_colors = evaluate_all(browser, "figure:first-child .legend li", color)
    assert len(set(legend_colors)) == 12
    bars, color = "figure:first-child .band:first-of-type i", color.replace(".c", ".backgroundC")
    assert evaluate_all(browser, bars, color) == legend_colors
    assert evaluate_all(browser, "figure:first-child .axis span")[::5] == ["0", "100"]

    browser.find_element("css selector", ".browser > button").click()
    browser.execute_script("document.querySelectorAll('.problem')[30].scrollIntoView()")
    for checkbox in checkboxes[2:]:
        checkbox.click()
    assert evaluate_all(browser, ".problem", "e.getBoundingClientRect().top")[30] == pytest.approx(
        0, abs=12
    )

    browser.execute_script("addEventListener('unload', () => {})")  # no back/forward cache
    Select(browser.find_element("css selector", "[data-row] select")).select_by_index(1)
    browser.get("about:blank")
    browser.back()
    checked_count = sum(evaluate_all(browser, ".key input", "e.checked"))
    assert len(evaluate_all(browser, "tr[data-row]")) == checked_count
    is_filtered = any(evaluate_all(browser, "select", "e.value"))
    assert is_filtered == (evaluate_all(browser, ".count") != ["200 of 200 problems"])


def test_phone_layout_search_and_labels(mwp, demo, browser):
    deep = example("Ann有((2)/(3))个和3个", "3" + "+3" * 40, "((2)/(3))", id="deep")
    write_dataset("custom", train=demo.train[:40], test=[deep, *demo.test[:30]])
    for seed in "01":
        mwp("run retrieval ./custom --out", f"runs/{seed} --seed {seed}")
    mwp("probe runs/0 --probe shuffled")
    mwp("report custom")
    open_report(browser, width=390)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 390
    headings = "section > details > .scroll th"
    edges = dict(
        evaluate_all(browser, headings, "[e.textContent, e.getBoundingClientRect().right]")
    )
    assert edges["Profile"] < edges["95% interval"] <= 390 - 16

    browser.find_element("css selector", ".filters input").send_keys("aNN ")
    assert evaluate_all(browser, ".count") == ["1 of 31 problems"]
    gold, prediction = evaluate_all(browser, ".answers b")
    assert (gold, prediction.partition(":")[0]) == ("gold: (2/3)", "Retrieval, seed 0")
    error_types = evaluate_all(browser, ".errors th")
    assert (error_types[1], error_types[2][:8]) == ("wrong_value", "of which")
    browser.find_element("css selector", ".robustness summary").click()
    assert evaluate_all(browser, ".robustness td")[0].startswith("shuffled v")
    assert browser.get_log("browser") == []


def test_cost_plots_do_not_mix_hardware(mwp):
    write_runs(mwp, {"a": {}, "b": {"hardware": {"device": "H100"}}})
    mwp("report runs")
    captions = re.findall("against cost: (.*?)<", Path("report.html").read_text("utf-8"))
    assert captions == ["one CPU core", "H100"]
    assert "Did you mean 'demo'?" in mwp.expect_error("report dem")
