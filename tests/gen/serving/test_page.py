import re
import shutil
from itertools import pairwise
from threading import Event
from typing import get_args

import pytest
from playwright.sync_api import expect

import gen
from gen.inference.predictor import Predictor
from gen.types import RowWarning
from tests import toy

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def open_page(browser, serve):
    """On a phone's screen. The page may ask nothing of any other server, and must raise no error."""
    page, faults = browser.new_page(viewport={"width": 320, "height": 600}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    expect.set_options(timeout=30_000)

    def visit(*runs, **options):
        page.client = serve(*runs, **options)
        url = str(page.client.base_url)
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
        return page

    yield visit
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.close()
    assert faults == []


def fill_in(page, *texts):
    """By the keyboard alone."""
    expect(page.locator("textarea").first).to_be_focused()
    for text in texts:
        page.keyboard.insert_text(text)
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")


def test_entities_are_highlighted_in_place_and_text_stays_text(open_page, run_of):
    run, rows = run_of("ner")
    texts = [f"😀 {row['text']} {end}" for row in rows for end in ("<b>", "")]
    text, found = next(
        each for each in zip(texts, gen.load(run).predict(texts), strict=True) if each[1] and "<" in each[0]
    )
    fill_in(page := open_page(run), text)
    expect(page.locator("#prediction mark")).to_have_text([each["text"] + each["label"] for each in found])
    expect(page.locator("#prediction")).to_contain_text("<b>")


def test_an_answer_is_highlighted_in_its_context_beside_others(open_page, run_of):
    run, rows = run_of("qa")
    row, answer = next(each for each in zip(rows, gen.load(run).predict(rows), strict=True) if each[1]["text"])
    fill_in(page := open_page(run), row["question"], row["context"])
    expect(page.locator("#prediction mark")).to_have_text(answer["text"] + "answer")
    assert page.locator("#alternatives tr").count() > 2
    expect(page.locator("#scores")).to_contain_text("Probability of this answer")
    row = next(row for row, answer in zip(rows, gen.load(run).predict(rows), strict=True) if not answer["text"])
    for name in ("question", "context"):
        page.get_by_label(name).fill(row[name])
    page.keyboard.press("Control+Enter")
    expect(page.locator("#prediction")).to_have_text("No answer")
    expect(page.locator("#scores")).to_have_text(re.compile("^Probability that there is no answer: .* threshold"))


def test_entities_in_a_filled_template_are_highlighted_with_a_colour_for_each_label(open_page, run_of):
    run, rows = run_of("ner")
    overrides = ["data.templates={text: '{title} {body}'}"]
    rows = [{"title": first["text"], "body": second["text"]} for first, second in pairwise(rows)]
    predictions = zip(rows, gen.load(run, overrides).predict(rows), strict=True)
    row, found = next((row, found) for row, found in predictions if len({entity["label"] for entity in found}) == 2)
    fill_in(page := open_page(run, overrides=overrides), *row.values())
    marks = page.locator("#prediction mark")
    expect(marks).to_have_text([entity["text"] + entity["label"] for entity in found])
    hues = marks.evaluate_all("marks => marks.map(mark => Number(getComputedStyle(mark).getPropertyValue('--hue')))")
    assert max(hues) - min(hues) == 180


def test_a_text_comes_with_its_alternatives_and_neighbours(open_page, run_folder, cli, tmp_path):
    run, source = shutil.copytree(run_folder, tmp_path / "run"), "red pink grey " + toy.rows(1)[0]["source"]
    row = toy.write_jsonl(tmp_path / "row.jsonl", [{"article": source, "headline": MARKUP + "bal" * 60}])
    cli("extend", "--run", run, "--input", row)
    fill_in(page := open_page(run, explain=True), source)
    expect(page.locator("#prediction")).to_have_text(gen.load(run).predict(source))
    expect(page.locator("#neighbours")).to_contain_text(MARKUP)
    assert (page.locator("#alternatives tr").count() > 2, page.locator("img").count()) == (True, 0)


def test_without_explain_the_page_predicts_and_offers_no_explanation(open_page, run_folder):
    source = toy.rows(1)[0]["source"]
    fill_in(page := open_page(run_folder), source)
    expect(page.locator("#prediction")).to_have_text(gen.load(run_folder).predict(source))
    assert page.locator("#alternatives").count() == 1
    assert page.locator("#neighbours, details").count() == 0


def test_warnings_are_shown_in_plain_words_and_a_blank_text_has_no_prediction(open_page, run_of):
    fill_in(page := open_page(run_of("classify")[0]), " ")
    expect(page.locator("#prediction")).to_have_text("No prediction.")
    expect(page.locator("#warnings")).to_contain_text("The input is blank")
    for text, count in (("bal " * 2000, 1), ("bal", 0)):
        page.get_by_label("text").fill(text)
        page.keyboard.press("Control+Enter")
        expect(page.locator("#warnings li", has_text="read only the start")).to_have_count(count)
    assert page.locator("#warnings").count() == 0


def test_the_page_has_words_for_every_warning(serve, run_folder):
    script = serve(run_folder).get("/page.js").text
    assert [warning for warning in get_args(RowWarning) if f'  {warning}: "' not in script] == []


def test_enter_during_japanese_input_sends_nothing_and_a_refusal_is_shown(open_page, run_of):
    page, sent = open_page(run_of("classify")[0]), []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.post_data_json["rows"]))
    expect(page.get_by_label("text")).to_be_focused()
    composing = {"text": "とうきょう", "selectionStart": 5, "selectionEnd": 5}
    page.context.new_cdp_session(page).send("Input.imeSetComposition", composing)
    page.keyboard.press("Control+Enter")
    page.keyboard.insert_text("東京")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("cannot read this data")
    assert {rows[0]["text"] for rows in sent} == {"東京"}


def stop_server(page):
    page.client.server.should_exit = True
    page.client.server_thread.join()


def test_the_page_keeps_the_text_while_the_server_stops_and_comes_back_with_a_token(open_page, serve, run_of):
    run, _ = run_of("match")
    page = open_page(run)
    expect(page.get_by_role("heading", level=1)).to_have_text(run.name)
    stop_server(page)
    fill_in(page, *toy.PEOPLE[:2])
    expect(page.locator("#error")).to_contain_text("The server does not answer")

    serve(run, token="sesame合言葉", port=page.client.base_url.port)
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#error")).to_contain_text("This server needs a token")
    messages = {"wrong": "^That is not the token.$", "ｓesame": "full-width", "sesame合言葉": "^$"}
    for token, message in messages.items():
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#error")).to_have_text(re.compile(message))
    expect(page.get_by_label("Token")).to_be_hidden()
    expect(page.get_by_label("left")).to_have_value(toy.PEOPLE[0])
    page.keyboard.press("Control+Enter")
    expect(page.locator("#prediction")).to_contain_text("atch")


def test_the_page_asks_for_the_token_before_it_shows_the_run(open_page, run_of):
    page = open_page(run_of("match")[0], token="sesame")
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.locator("textarea").count() == 0
    page.keyboard.insert_text("sesame")
    page.keyboard.press("Enter")
    expect(page.locator("textarea")).to_have_count(2)


def test_a_slow_prediction_shows_that_it_is_working_and_is_scrolled_to(open_page, run_of, monkeypatch):
    page = open_page(run_of("classify")[0])
    page.set_viewport_size({"width": 320, "height": 260})
    released = Event()
    outcomes = Predictor.outcomes
    monkeypatch.setattr(Predictor, "outcomes", lambda *arguments: released.wait(30) and outcomes(*arguments))
    page.get_by_label("text").fill("bal\n" * 10)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_have_text("Predicting…")
    expect(page.get_by_role("status")).to_be_in_viewport()
    released.set()
    expect(page.locator("#prediction")).to_be_in_viewport(ratio=1)
    expect(page.locator("#scores")).to_contain_text("Probability of this label")
    expect(page.get_by_role("status", include_hidden=True)).to_be_empty()


def test_records_stand_side_by_side_and_the_deciding_stage_is_named(open_page, unpacked):
    overrides = ["match={threshold: 0.4, band_low: 0.4, band_high: 0.4}"]
    page = open_page(unpacked("67c8ba8") / "match-encoder/run", overrides=overrides, explain=True)
    fill_in(page, "ban", "bar", "2", "9")
    expect(page.locator("#scores")).to_have_text(re.compile("^Probability of a match: .* 0.40. Decided by the cheap"))
    assert page.locator("details").count() == 0  # the model saw nothing
    boxes = {name: page.get_by_label(name).bounding_box() for name in ("left_name", "right_name", "left_cost")}
    assert boxes["left_name"]["y"] == boxes["right_name"]["y"] < boxes["left_cost"]["y"]
    assert boxes["left_name"]["x"] == boxes["left_cost"]["x"] < boxes["right_name"]["x"]


def test_a_record_is_highlighted_and_listed_with_its_absent_fields_and_its_review_mark(open_page, record_run):
    run, rows = record_run
    predictions = zip(rows, gen.load(run).predict(rows), strict=True)
    row, record = next((row, record) for row, record in predictions if record["地名"] and not record["amount"])
    fill_in(page := open_page(run, overrides=["review.threshold=1"]), *row.values())
    expect(page.locator("#prediction mark").filter(has_text="地名")).to_have_text(record["地名"]["value"] + "地名")
    values = [found["value"] if found else "absent" for found in record.values()]
    expect(page.locator("#record td:nth-child(2)")).to_have_text(values)
    expect(page.locator("#review")).to_have_text(re.compile(r"^Needs review\. .* below the threshold, 1\.$"))


def test_a_pair_gets_all_its_labels_or_none(open_page, tags_run):
    run, rows = tags_run
    predictions = zip(rows, gen.load(run).predict(rows), strict=True)
    by_count = {len(found["labels"]): (row, found["labels"]) for row, found in predictions}
    row, labels = by_count[2]
    fill_in(page := open_page(run, overrides=["review.threshold=0"]), *row.values())
    expect(page.locator("#prediction mark")).to_have_text([chosen["label"] for chosen in labels])
    expect(page.locator("#review")).to_contain_text("Accepted without review")
    for name, text in by_count[0][0].items():
        page.get_by_label(name, exact=True).fill(text)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#prediction")).to_have_text("No label applies.")
