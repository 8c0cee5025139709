"""The requests are those of `ml/api_connector.py` in Label Studio 1.23."""

import pytest

import gen
from tests.release.test_3701067 import nearly


def labeling(control, options="", shown='Text value="$body"'):
    return f'<View><{shown} name="doc"/><{control} name="tag" toName="doc">{options}</{control}></View>'


def choices(*labels):
    return "".join(f'<Choice value="{label}"/>' for label in labels)


RECORD_CONFIG = f"""<View><Text name="doc" value="$text"/>
  <Labels name="spans" toName="doc"><Label value="person"/><Label value="地名"/></Labels>
  <TextArea name="Amount" toName="doc"/>
  <Choices name="kind" toName="doc">{choices("someone", "nobody")}</Choices>
</View>"""
TAGS_CONFIG = f"""<View><Text name="first" value="$premise"/><Text name="second" value="$hypothesis"/>
  <Choices name="tags" toName="first" choice="multiple">{choices("red", "green")}</Choices>
</View>"""


def span_value(found, label):
    text = found.get("text") or found["value"]
    return {"start": found["start"], "end": found["end"], "text": text, "labels": [label]}


def field_spans(record, fields):
    return [span_value(record[field], field) for field in fields if record[field]]


def record_values(record):
    amount = [{"text": [record["amount"]["value"]]}] if record["amount"] else []
    return [*field_spans(record, ["person", "地名"]), *amount, {"choices": [record["kind"]["value"]]}]


def tag_values(found):
    return [{"choices": [chosen["label"] for chosen in found["labels"]]}] if found["labels"] else []


def renamed_pairs(rows):
    return [{"premise": row["text"], "hypothesis": row["text_pair"]} for row in rows]


def results(client, data, config):
    tasks = [{"id": number, "data": each, "project": 1} for number, each in enumerate(data)]
    request = {"tasks": tasks, "project": "1.170", "label_config": config, "params": {"login": None, "context": None}}
    return client.post("/predict", json=request).json()


def values(answer):
    return [[each["value"] for each in prediction["result"]] for prediction in answer["results"]]


def test_a_project_connects_if_it_can_show_the_predictions(serve, run_of):
    client = serve(run_of("ner")[0])

    def setup(config):
        return client.post("/setup", json={"project": "1.170", "schema": config, "access_token": "t"}).json()

    assert setup(labeling("Labels")) == setup("<View></View>") == {"model_version": "gen-test"}
    assert "has no <Labels>" in setup(labeling("Choices"))["error"]
    assert "not valid" in setup('<!DOCTYPE a [<!ENTITY b "toName">]><a>&b;</a>')["error"]
    assert client.post("/webhook", json={"action": "ANNOTATION_CREATED"}).is_success
    assert client.get("/versions").json() == {"versions": ["gen-test"]}


def test_entities_get_the_projects_names_and_labels(serve, run_of):
    run, rows = run_of("ner")
    options = '<Label value="Person" predicted_values="X, PER"/><Label value="Place" alias="loc"/>'
    answer = results(serve(run), [{"body": row["text"], "text": "other"} for row in rows], labeling("Labels", options))
    names, found = {"PER": "Person", "LOC": "loc"}, gen.load(run).predict(rows)
    wanted = [
        [{key: each[key] for key in ("start", "end", "text")} | {"labels": [names[each["label"]]]} for each in own]
        for own in found
    ]
    assert values(answer) == wanted and any(wanted)
    first = next(each for each in answer["results"] if each["result"])
    assert first["result"][0].items() >= {"from_name": "tag", "to_name": "doc", "type": "labels"}.items()
    assert (first["model_version"], 0 < first["score"] <= 1) == ("gen-test", True)


def spans(answer):
    return [[(value["start"], value["end"], value["text"]) for value in own] for own in values(answer)]


def test_the_text_is_the_one_that_the_project_shows(serve, run_of):
    run, rows = run_of("ner")
    client = serve(run)
    wanted = spans(results(client, [{"body": row["text"]} for row in rows], labeling("Labels")))
    assert any(wanted)
    layouts = {
        "$doc.body": lambda text: {"doc": {"body": text}},
        "$doc.pages[1]": lambda text: {"doc": {"pages": ["other", text]}},
        "$a.b": lambda text: {"a.b": text},
        "$本文-1": lambda text: {"本文-1": text},
        "$start $rest": lambda text: dict(zip(["start", "rest"], text.split(" ", 1), strict=True)),
    }
    kept = [index for index, row in enumerate(rows) if " " in row["text"]]
    for value, layout in layouts.items():
        data = [layout(rows[index]["text"]) | {"text": "other"} for index in kept]
        answer = results(client, data, labeling("Labels", shown=f'Text value="{value}"'))
        assert spans(answer) == [wanted[index] for index in kept], value


def test_with_a_template_the_offsets_refer_to_the_text_that_is_shown(serve, run_of):
    run, rows = run_of("ner")
    overrides = ["data.templates={text: '{title} {body}'}"]
    data = [{"title": rows[0]["text"], "body": row["text"]} for row in rows[1:]]
    client = serve(run, overrides=overrides)
    found = spans(results(client, data, labeling("Labels")))
    skipped = len(rows[0]["text"]) + 1
    assert any(found)
    assert found == [
        [(span["start"] - skipped, span["end"] - skipped, span["text"]) for span in own if span["start"] >= skipped]
        for own in gen.load(run, overrides).predict(data)
    ]
    other = [row | {"shown": row["body"] + " ."} for row in data]
    found = spans(results(client, other, labeling("Labels", shown='Text value="$shown"')))
    assert any(found)
    assert all(
        row["shown"][start:end] == text for row, own in zip(other, found, strict=True) for start, end, text in own
    )


@pytest.mark.parametrize(
    ("task", "control", "shown", "named"),
    [
        ("ner", "Labels", 'Text valueType="url"', 'valueType="url"'),
        ("classify", "Choices", 'Text valueType="url"', 'valueType="url"'),
        ("ner", "Labels", "HyperText", "<HyperText>"),
        ("qa", "Labels", "Paragraphs", "<Paragraphs>"),
    ],
)
def test_an_object_without_plain_text_is_refused_by_name_and_logged(serve, run_of, caplog, task, control, shown, named):
    client = serve(run_of(task)[0])
    config = labeling(control, shown=f'{shown} value="$text"')
    assert named in client.post("/setup", json={"schema": config}).json()["error"]
    assert named in results(client, [{"text": "bal", "question": "red"}], config)["error"]
    assert named in caplog.text


def test_an_answer_gets_the_projects_label(serve, run_of):
    run, rows = run_of("qa")
    data = [{"question": row["question"], "body": row["context"]} for row in rows]
    found = values(results(serve(run), data, labeling("Labels", '<Label value="回答"/>')))
    wanted = [each["text"] for each in gen.load(run).predict(rows)]
    assert [own[0]["text"] if own else "" for own in found] == wanted
    assert {each["labels"][0] for own in found for each in own} == {"回答"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "control", "value"),
    [
        ("seq2seq", "TextArea", lambda each: {"text": [each]}),
        ("classify", "Choices", lambda each: {"choices": [each["label"]]}),
        ("match", "Choices", lambda each: {"choices": ["match" if each["match"] else "no match"]}),
    ],
)
def test_texts_and_choices(serve, run_of, task, control, value):
    (run, rows), client = run_of(task), serve(run_of(task)[0])
    assert values(results(client, rows, labeling(control))) == [[value(each)] for each in gen.load(run).predict(rows)]
    assert "tasks[1].data: no field" in results(client, [rows[0], {}], labeling(control))["error"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "control"),
    [("seq2seq", "TextArea"), ("classify", "Choices"), ("match", "Choices"), ("ner", "Labels"), ("qa", "Labels")],
)
def test_a_blank_text_has_an_empty_result(serve, run_of, task, control):
    client = serve(run_of(task)[0])
    blank = dict.fromkeys(client.get("/run").json()["fields"], " ")
    assert results(client, [blank], labeling(control)) == {"results": [{"result": [], "model_version": "gen-test"}]}


@pytest.mark.slow
def test_a_field_goes_to_the_control_with_its_name_or_else_becomes_a_span(serve, record_run, caplog):
    run, rows = record_run
    client = serve(run)
    records = gen.load(run).predict(rows)
    found = values(results(client, rows, RECORD_CONFIG))
    assert found == list(map(record_values, records))
    assert max(map(len, found)) == 4
    only_spans = values(results(client, rows, labeling("Labels", shown='Text value="$text"')))
    assert only_spans == [field_spans(record, ["person", "地名", "amount"]) for record in records]
    assert "no <Choices> or <TextArea> named kind" in caplog.text
    assert "with the name of a field" in results(client, rows, labeling("Choices"))["error"]


@pytest.mark.slow
def test_two_texts_get_several_choices_and_the_score_that_review_uses(serve, tags_run):
    run, rows = tags_run
    client = serve(run, overrides=["review.threshold=0.5"])
    answer = results(client, renamed_pairs(rows), TAGS_CONFIG)
    wanted = gen.load(run, ["review.threshold=0.5"]).predict(rows, scores=True)
    assert values(answer) == [tag_values(row["prediction"]) for row in wanted]
    assert [result["score"] for result in answer["results"]] == nearly([row["confidence"] for row in wanted])
    assert 'choice="multiple"' in results(client, rows, labeling("Choices"))["error"]
